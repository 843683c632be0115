//! The secrets that have no format of their own, and are known by what stands before them.

use std::ops::Range;

use crate::disguise::from_base64;
use crate::formats::{is_base64, is_token, run};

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
/// How much space and quoting may stand on each side of `=` or `:`.
const MAX_PADDING: usize = 24;
const MIN_OPAQUE_BYTES: usize = 16;

/// The value after the `=` or `:` at `at`, if the name before it says that it is a secret.
pub(crate) fn assigned(text: &[u8], at: usize) -> Option<Range<usize>> {
    let is_padding = |byte: &&u8| matches!(**byte, b' ' | b'\t' | b'"' | b'\'' | b'\\');
    let name_end = at - text[..at].iter().rev().take(MAX_PADDING).take_while(is_padding).count();
    // `name: str = value`
    let before_type = || {
        let kind = text[..name_end].iter().rev().take(MAX_PADDING).take_while(|byte| is_type(**byte)).count();
        text[..name_end - kind].strip_suffix(b":").filter(|_| text[at] == b'=')
    };
    if !is_secret_name(&text[..name_end]) && !before_type().is_some_and(is_secret_name) {
        return None;
    }
    // `:=` and `=>`
    let at = at + usize::from(matches!(text[at..], [b':', b'=', ..] | [b'=', b'>', ..]));
    let start = at + 1 + text[at + 1..].iter().take(MAX_PADDING).take_while(is_padding).count();
    Some(start..start + opaque_value(&text[start..])?)
}

fn is_type(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b' ' | b'&')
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
    Some(0..opaque_value(rest)?)
}

/// `user:password` in base64.
pub(crate) fn basic(rest: &[u8]) -> Option<Range<usize>> {
    let len = run(rest, is_base64);
    let decoded = from_base64(&rest[..len]);
    let is_login =
        len >= 11 && decoded.contains(&b':') && decoded.iter().all(|byte| (b' '..=b'~').contains(byte));
    is_login.then(|| 0..len + padding(&rest[len..]))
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
