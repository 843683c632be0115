//! The secrets that have no format of their own, and are known by a fixed text before them.
//!
//! Each function takes what follows that text, and gives the secret's place in it.

use std::ops::Range;

use crate::bytes::{contains, has_symbol, is_base64, is_opaque, is_token, padding, run};
use crate::disguise::from_base64;
use crate::gap::{self, Gap};
use crate::names::{Class, has_noun};
use crate::placeholder::{is_example, is_stock, is_template};
use crate::value::{Place, is_secret};
use crate::words::is_random;

/// How far a URL's login or a command's options are read.
const MAX_READ_BYTES: usize = 256;

pub(crate) fn bearer(rest: &[u8]) -> Option<Range<usize>> {
    let start = Some(gap::blanks(rest)).filter(|&len| len > 0)?;
    let end = start + run(&rest[start..], is_opaque);
    (is_secret(&rest[start..end], Class::Ambiguous, Place::Text) && rest.get(end) != Some(&b'('))
        .then(|| start..end + padding(&rest[end..]))
}

/// `user:password` in base64.
pub(crate) fn basic(rest: &[u8]) -> Option<Range<usize>> {
    let start = Some(gap::blanks(rest)).filter(|&len| len > 0)?;
    let rest = &rest[start..];
    let len = run(rest, is_base64);
    let decoded = from_base64(&rest[..len]);
    let is_login = len >= 11 && decoded.iter().all(|byte| (b' '..=b'~').contains(byte));
    (is_login && (password_in(&decoded).is_some() || decoded.ends_with(b":")))
        .then(|| start..start + len + padding(&rest[len..]))
}

pub(crate) fn webhook(rest: &[u8]) -> Option<Range<usize>> {
    let len = run(rest, |byte| is_token(byte) || byte == b'/');
    (len >= 40 && !is_example(&rest[..len])).then_some(0..len)
}

/// The password in `user:password@host`.
pub(crate) fn url_password(rest: &[u8]) -> Option<Range<usize>> {
    let login =
        |authority: &[u8]| password_in(&authority[..authority.iter().rposition(|&byte| byte == b'@')?]);
    let is_in_url = |byte: u8| byte.is_ascii_graphic() && !b"\"'`\\<>".contains(&byte);
    let authority = &rest[..run(rest, |byte| is_in_url(byte) && !b"/?#,".contains(&byte))];
    if authority.contains(&b'@') {
        return login(authority);
    }
    // People leave `/`, `?` and `#` unescaped in passwords, so what follows a colon is read on unless it is a port.
    let after_colon = &authority[authority.iter().position(|&byte| byte == b':')? + 1..];
    if after_colon.iter().all(u8::is_ascii_digit) || authority.starts_with(b"[") {
        return None;
    }
    let url = &rest[..run(&rest[..rest.len().min(MAX_READ_BYTES)], is_in_url)];
    login(url).filter(|span| {
        let password = &url[span.clone()];
        is_secret(password, Class::Password, Place::Text) && !password.ends_with(b"/")
    })
}

/// The password in `curl -u user:password`.
pub(crate) fn curl_login(rest: &[u8]) -> Option<Range<usize>> {
    let login = option(rest, &[" -u", " --user"])?;
    let password = password_in(&rest[login.clone()])?;
    Some(login.start + password.start..login.end)
}

/// The password in `mysql -pPASSWORD`. After a space there comes a database's name.
pub(crate) fn attached_password(rest: &[u8]) -> Option<Range<usize>> {
    password_option(rest).filter(|span| rest[span.start - 1] != b' ')
}

/// The password in `sshpass -p PASSWORD`.
pub(crate) fn password_option(rest: &[u8]) -> Option<Range<usize>> {
    option(rest, &[" -p"]).filter(|span| is_secret(&rest[span.clone()], Class::Password, Place::Text))
}

/// The password in `redis-cli -a PASSWORD`.
pub(crate) fn redis_password(rest: &[u8]) -> Option<Range<usize>> {
    option(rest, &[" -a "]).filter(|span| is_secret(&rest[span.clone()], Class::Password, Place::Text))
}

/// The value of the first of these options in the rest of a command.
fn option(rest: &[u8], flags: &[&str]) -> Option<Range<usize>> {
    let read = &rest[..rest.len().min(MAX_READ_BYTES)];
    let line = &read[..run(read, |byte| !matches!(byte, b'\n' | b'|' | b';'))];
    let end = (0..line.len()).filter(|&at| line[at] == b' ').find_map(|at| {
        flags.iter().find(|flag| line[at..].starts_with(flag.as_bytes())).map(|flag| at + flag.len())
    })?;
    let start = end + Gap::starting(&read[end..]).on_one_line()?.len;
    let len = run(&rest[start..rest.len().min(start + MAX_READ_BYTES)], |byte| {
        byte.is_ascii_graphic() && !b"\"'\\`".contains(&byte)
    });
    Some(start..start + len)
}

/// The password in `user:password`, unless it only stands for one.
fn password_in(login: &[u8]) -> Option<Range<usize>> {
    let colon = login.iter().position(|&byte| byte == b':')?;
    let (user, password) = (&login[..colon], &login[colon + 1..]);
    let digits = password.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_placeholder = password.len() < 4
        || password == user
        || is_stock(password) && (digits <= 1 || contains(login, "test"))
        || has_noun(password) && digits == 0 && !has_symbol(password) && !is_random(password)
        || is_template(password)
        || is_example(password);
    (!is_placeholder).then_some(colon + 1..login.len())
}
