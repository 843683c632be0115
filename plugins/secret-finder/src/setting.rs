//! Picks out the secrets in a server's environment variables and headers.

use crate::bytes::{is_one_of, is_opaque};
use crate::disguise::from_base64;
use crate::find::secrets;
use crate::names::{Class, class_of, has_noun};
use crate::placeholder::{is_example, is_stock};
use crate::value::{is_generated, is_location};
use crate::words::pieces;

/// A shorter value would be found in answers by chance.
const MIN_BYTES: usize = 6;
const MIN_WORD_BYTES: usize = 8;
/// Under a name that says nothing, a random value must be this long.
const MIN_UNNAMED_BYTES: usize = 20;
/// The last words of names whose values identify or describe something, however random they look.
const PUBLIC: &[&str] = &[
    "id",
    "ids",
    "uuid",
    "guid",
    "sha",
    "hash",
    "commit",
    "rev",
    "revision",
    "ref",
    "digest",
    "checksum",
    "version",
    "name",
    "user",
    "username",
    "host",
    "hostname",
    "path",
    "dir",
    "file",
    "home",
    "root",
    "region",
    "bucket",
    "project",
    "tenant",
    "org",
    "workspace",
    "database",
    "branch",
    "image",
    "model",
    "address",
    "arn",
    "type",
    "method",
    "mode",
    "header",
    "provider",
    "scope",
    "scopes",
    "endpoint",
    "domain",
    "prefix",
    "fingerprint",
];

/// The secrets in one variable or header: the whole value, or the parts of it that are secret. A value with
/// an empty name is only searched.
pub fn secrets_of_setting(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    let mut found: Vec<String> =
        secrets(value, "", &[]).into_iter().map(|it| value[it.span].into()).collect();
    match class_of(name.as_bytes()) {
        Some(Class::Authorization) => found.extend(credentials(value)),
        Some(Class::Cookie) => {
            let values =
                value.split(';').map(|cookie| cookie.split_once('=').map_or(cookie, |(_, value)| value));
            found.extend(values.filter(|value| value.len() >= MIN_WORD_BYTES).map(String::from));
        }
        class if is_secret(name.as_bytes(), value.as_bytes(), class) => {
            found.push(value.into());
            found.extend(value.strip_prefix("Bearer ").map(String::from));
        }
        _ => {}
    }
    // A key of several lines may be printed a line at a time, or with other line breaks.
    let lines = found.iter().flat_map(|secret| secret.lines().flat_map(|line| line.split("\\n")).skip(1));
    let lines: Vec<_> =
        lines.map(str::trim).filter(|line| is_generated(line.as_bytes())).map(String::from).collect();
    found.extend(lines);
    found.retain(|secret| secret.len() >= MIN_BYTES && !is_common_word(secret.as_bytes()));
    found
}

fn is_secret(name: &[u8], value: &[u8], class: Option<Class>) -> bool {
    let is_public = pieces(name).last().is_some_and(|last| is_one_of(last, PUBLIC))
        || pieces(name).any(|word| is_one_of(word, &["public", "publishable"]));
    let is_path = is_location(value) && (value.contains(&b'/') || value.contains(&b'\\'));
    match class {
        _ if is_one_of(name, &["PWD", "OLDPWD"]) || is_path || is_example(value) => false,
        Some(Class::Password | Class::Key) => true,
        Some(Class::Ambiguous) => value.len() >= MIN_WORD_BYTES,
        _ if name.is_empty() || is_public || is_location(value) => false,
        _ if has_noun(name) => is_generated(value),
        _ => {
            let is_key = value.iter().all(|&byte| is_opaque(byte) && byte != b'.' || byte == b'=');
            value.len() >= MIN_UNNAMED_BYTES && is_key && is_generated(value)
        }
    }
}

/// What follows the scheme of an `Authorization` header, and the password in it if the scheme is `Basic`.
fn credentials(value: &str) -> Vec<String> {
    let (scheme, credentials) = value.split_once(' ').unwrap_or(("", value));
    let mut found = vec![credentials.trim().to_owned()];
    if scheme.eq_ignore_ascii_case("basic")
        && let Ok(login) = String::from_utf8(from_base64(credentials.as_bytes()))
        && let Some((user, password)) = login.split_once(':')
    {
        found.push(password.into());
        found.extend(is_generated(user.as_bytes()).then(|| user.into()));
    }
    found
}

/// Whether masking the value would mask ordinary words, as with the password `postgres`.
fn is_common_word(value: &[u8]) -> bool {
    let is_plain = value.iter().all(u8::is_ascii_alphabetic) || value.iter().all(u8::is_ascii_digit);
    is_plain && (value.len() < MIN_WORD_BYTES || value.len() <= 12 && is_stock(value))
}
