//! The secrets that have no format of their own, and are known by what stands before them.

use std::ops::Range;

use crate::disguise::from_base64;
use crate::formats::{is_base64, is_token, run};
use crate::gap::{self, Gap};

/// How a secret's name ends, in any case and with or without `_` and `-`. A bare `token` is missing on
/// purpose: page tokens must get through.
const NAMES: [&str; 14] = [
    "secret",
    "password",
    "passwd",
    "apikey",
    "secretkey",
    "accesskey",
    "accountkey",
    "privatekey",
    "apitoken",
    "authtoken",
    "accesstoken",
    "refreshtoken",
    "sessiontoken",
    "bottoken",
];
const PLACEHOLDERS: [&str; 6] = ["password", "pass", "passwd", "pwd", "secret", "token"];
/// The longest type in `name: type = value`.
const MAX_TYPE_BYTES: usize = 24;
const MIN_OPAQUE_BYTES: usize = 16;

/// The value after the `=` or `:` at `at`, if the name before it says that it is a secret.
pub(crate) fn assigned(text: &[u8], at: usize) -> Option<Range<usize>> {
    let name = gap::trim_end(&text[..at]);
    let is_typed = || text[at] == b'=' && before_type(name).is_some_and(is_secret_name);
    if !is_secret_name(name) && !is_typed() {
        return None;
    }
    // `:=` and `=>`
    let at = at + usize::from(matches!(text[at..], [b':', b'=', ..] | [b'=', b'>', ..]));
    let is_colon = text[at] == b':';
    let after = at + 1 + if is_colon { block_header(&text[at + 1..]) } else { 0 };
    let gap = Gap::starting(&text[after..]);
    let start = after + gap.len;
    // The mask covers the backslashes of any other escape, such as `\/`. One left before it would break JSON.
    let value = start + gap::backslashes(&text[start..]);
    let end = value + opaque_value(&text[value..])?;
    // After an empty value, the next line holds another setting.
    let continues = || (gap.is_quoted || (is_colon && gap.is_indented)) && !follows_key(&text[end..]);
    (!gap.has_line_break || continues()).then_some(start..end)
}

/// The text up to the colon, if `text` ends like `name: str`.
fn before_type(text: &[u8]) -> Option<&[u8]> {
    let is_type = |byte: &&u8| byte.is_ascii_alphabetic() || matches!(**byte, b' ' | b'\t' | b'&');
    let start = text.len() - text.iter().rev().take(MAX_TYPE_BYTES).take_while(is_type).count();
    let escape = text[..start].iter().rev().take_while(|byte| **byte == b'\\').count();
    let (name, kind) = text.split_at(start - escape);
    name.strip_suffix(b":").filter(|_| escape == 0 || gap::blanks(kind) > 0)
}

/// The length of the `|`, `>-` or the like with which YAML announces a value on the next line.
fn block_header(text: &[u8]) -> usize {
    let start = gap::blanks(text);
    let len = match text[start..] {
        [b'|' | b'>', b'-' | b'+', ..] => start + 2,
        [b'|' | b'>', ..] => start + 1,
        _ => return 0,
    };
    if Gap::starting(&text[len..]).has_line_break { len } else { 0 }
}

/// Whether `rest` starts with the colon that makes the word before it a key.
fn follows_key(rest: &[u8]) -> bool {
    let gap = Gap::starting(rest);
    let after_colon = rest[gap.len..].strip_prefix(b":").filter(|_| !gap.has_line_break);
    after_colon.is_some_and(|after| !after.first().copied().is_some_and(is_token))
}

/// Whether `text` ends in the name of a secret.
pub(crate) fn is_secret_name(text: &[u8]) -> bool {
    if !text.last().is_some_and(|last| b"tdyn".contains(&last.to_ascii_lowercase())) {
        return false;
    }
    let letters = || {
        text.iter().rev().take(24).filter(|byte| !matches!(**byte, b'_' | b'-')).map(u8::to_ascii_lowercase)
    };
    let is_variable =
        text.ends_with(b"_TOKEN") && !text.ends_with(b"PAGE_TOKEN") && !text.ends_with(b"NEXT_TOKEN");
    is_variable || NAMES.iter().any(|name| letters().take(name.len()).eq(name.bytes().rev()))
}

/// The length of the value at the start of `text`, if it looks generated and not like code or a path.
pub(crate) fn opaque_value(text: &[u8]) -> Option<usize> {
    let len = run(text, |byte| is_token(byte) || matches!(byte, b'+' | b'/' | b'.' | b'~'));
    let value = &text[..len];
    let is_code = matches!(text.get(len), Some(b'(' | b'['));
    let is_mixed = value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic);
    // Words joined by punctuation, as in `settings.oauth2_secret`, have no part that is long or has digits inside.
    let has_random_part = || {
        value.split(|byte| !byte.is_ascii_alphanumeric()).any(|part| {
            part.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count() > 1
                || part.len() >= 12
        })
    };
    (len >= MIN_OPAQUE_BYTES && is_mixed && !is_code && has_random_part())
        .then(|| len + padding(&text[len..]))
}

pub(crate) fn bearer(rest: &[u8]) -> Option<Range<usize>> {
    let start = Some(gap::blanks(rest)).filter(|&len| len > 0)?;
    Some(start..start + opaque_value(&rest[start..])?)
}

/// `user:password` in base64.
pub(crate) fn basic(rest: &[u8]) -> Option<Range<usize>> {
    let start = Some(gap::blanks(rest)).filter(|&len| len > 0)?;
    let rest = &rest[start..];
    let len = run(rest, is_base64);
    let decoded = from_base64(&rest[..len]);
    let is_login =
        len >= 11 && decoded.contains(&b':') && decoded.iter().all(|byte| (b' '..=b'~').contains(byte));
    is_login.then(|| start..start + len + padding(&rest[len..]))
}

pub(crate) fn webhook(rest: &[u8]) -> Option<Range<usize>> {
    let len = run(rest, |byte| byte.is_ascii_alphanumeric() || byte == b'/');
    (len >= 40).then_some(0..len)
}

/// The password in `user:password@host`, unless it only stands for one.
pub(crate) fn url_password(rest: &[u8]) -> Option<Range<usize>> {
    let authority = &rest[..run(rest, |byte| byte.is_ascii_graphic() && !b"/?#\"'`\\<>,".contains(&byte))];
    let end = authority.iter().rposition(|&byte| byte == b'@')?;
    let colon = authority[..end].iter().position(|&byte| byte == b':')?;
    let (user, password) = (&authority[..colon], &authority[colon + 1..end]);
    let is_placeholder = matches!(password, [] | [b'$' | b'{' | b'[' | b'*', ..] | [b'%', b's'])
        || password == user
        || PLACEHOLDERS.iter().any(|word| password.eq_ignore_ascii_case(word.as_bytes()));
    (!is_placeholder).then_some(colon + 1..end)
}

fn padding(text: &[u8]) -> usize {
    text.iter().take(2).take_while(|&&byte| byte == b'=').count()
}
