//! Tells from a name, such as `DB_PASS` or `clientSecret`, whether its value is a secret.

use crate::bytes::{after_start, before_end, is_one_of};
use crate::words::pieces;

/// What a name says about its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    /// A secret that a person may have chosen.
    Password,
    /// A secret that is usually generated.
    Key,
    /// The name has other uses too, so only a generated value is a secret.
    Ambiguous,
    /// A header whose value may start with a scheme.
    Authorization,
    /// A header whose value is a list of `name=value`.
    Cookie,
}

/// Every name of a secret has one of these, in some case.
pub(crate) const STEMS: &[&str] = &[
    "pass",
    "pw",
    "psk",
    "secret",
    "key",
    "token",
    "auth",
    "cred",
    "cookie",
    "salt",
    "sig",
    "_pat",
    "identified",
];

/// Words that may follow the one that matters, as in `API_KEY_PROD`.
const SUFFIXES: &[&str] = &[
    "b",
    "base",
    "hex",
    "data",
    "value",
    "string",
    "str",
    "plain",
    "v",
    "old",
    "new",
    "prod",
    "production",
    "live",
    "staging",
    "dev",
    "test",
    "ci",
    "primary",
    "secondary",
    "backup",
    "admin",
    "ro",
    "rw",
];
const SECRET_KEYS: &[&str] =
    &["api", "secret", "access", "private", "account", "master", "signing", "encryption"];
const LIKELY_KEYS: &[&str] = &[
    "app",
    "application",
    "auth",
    "client",
    "license",
    "licence",
    "subscription",
    "service",
    "admin",
    "hmac",
    "jwt",
    "aes",
    "shared",
    "preshared",
    "priv",
    "consumer",
    "deploy",
    "webhook",
    "session",
    "functions",
];
const PLAIN_KEYS: &[&str] = &[
    "public",
    "pub",
    "publishable",
    "site",
    "cache",
    "primary",
    "foreign",
    "partition",
    "sort",
    "object",
    "storage",
    "idempotency",
    "row",
    "index",
    "gpg",
    "host",
    "s",
];
const SECRET_TOKENS: &[&str] = &["api", "auth", "access", "refresh", "bot", "secret", "private", "bearer"];
/// Tokens that an agent must pass back to continue its work.
const PLAIN_TOKENS: &[&str] = &[
    "page",
    "paging",
    "pagination",
    "next",
    "prev",
    "previous",
    "continuation",
    "continue",
    "cursor",
    "sync",
    "delta",
    "skip",
    "resume",
    "resumption",
    "progress",
    "cancel",
    "cancellation",
    "idempotency",
    "request",
    "forward",
    "backward",
    "sequence",
    "start",
    "starting",
    "scroll",
    "change",
    "lock",
    "task",
    "key",
];
/// What stands before `pass` in ordinary words.
const NOT_BEFORE_PASS: &[&str] =
    &["by", "com", "encom", "sur", "over", "under", "tres", "low", "high", "band", "multi", "sub", "render"];
/// A value with one of these words names a secret rather than being one.
const NOUNS: &[&str] =
    &["password", "passwd", "pass", "pwd", "pw", "secret", "secrets", "key", "token", "credentials", "auth"];

/// The class of a name, if it is that of a secret.
pub(crate) fn class_of(name: &[u8]) -> Option<Class> {
    let mut words: Vec<&[u8]> = pieces(name).filter(|word| !word[0].is_ascii_digit()).collect();
    while words.last().is_some_and(|last| is_one_of(last, SUFFIXES)) {
        words.pop();
    }
    let last = words.pop()?;
    let previous = words.pop().unwrap_or_default();
    // The word before a noun may be glued to it, as in `PGPASSWORD` and `apikey`.
    let before =
        |noun: &str| before_end(last, noun).map(|glued| if glued.is_empty() { previous } else { glued });
    let is_variable = !previous.is_empty() && !name.iter().any(u8::is_ascii_lowercase);

    if ["password", "passwd", "passphrase", "passcode"].into_iter().any(|noun| before(noun).is_some())
        || is_one_of(last, &["pwd", "pw", "psk", "rootpw", "bindpw", "dbpwd"])
    {
        Some(Class::Password)
    } else if let Some(word) = before("pass") {
        (!is_one_of(word, NOT_BEFORE_PASS)).then_some(Class::Password)
    } else if before("secret").is_some() {
        Some(Class::Key)
    } else if let Some(word) = before("key") {
        key_class(word, is_variable)
    } else if let Some(word) = before("token") {
        token_class(word, is_variable)
    } else if is_one_of(last, &["authorization"]) {
        Some(Class::Authorization)
    } else if is_one_of(last, &["cookie"]) {
        Some(Class::Cookie)
    } else {
        let is_likely = is_one_of(last, &["auth", "credential", "credentials", "creds"])
            || (is_variable && is_one_of(last, &["pat", "salt", "secrets", "keys", "tokens"]));
        is_likely.then_some(Class::Ambiguous)
    }
}

fn key_class(word: &[u8], is_variable: bool) -> Option<Class> {
    if SECRET_KEYS.iter().any(|known| before_end(word, known).is_some()) {
        return Some(Class::Key);
    }
    (is_one_of(word, LIKELY_KEYS) || (is_variable && !is_one_of(word, PLAIN_KEYS)))
        .then_some(Class::Ambiguous)
}

fn token_class(word: &[u8], is_variable: bool) -> Option<Class> {
    let is_plain = is_one_of(word, PLAIN_TOKENS) || before_end(word, "page").is_some();
    let is_secret = is_variable || is_one_of(word, SECRET_TOKENS);
    (!is_plain).then_some(if is_secret { Class::Key } else { Class::Ambiguous })
}

/// The class of a name in a URL's query, where a few more names are those of secrets.
pub(crate) fn class_in_query(name: &[u8]) -> Option<Class> {
    let is_secret = is_one_of(name, &["key", "sig"]) || before_end(name, "signature").is_some();
    class_of(name).or(is_secret.then_some(Class::Ambiguous))
}

pub(crate) fn starts_with_stem(text: &[u8]) -> bool {
    let first = text.first().map(u8::to_ascii_lowercase);
    STEMS.iter().any(|stem| stem.bytes().next() == first && after_start(text, stem).is_some())
}

/// Whether one of the text's words is `password`, `key` or the like.
pub(crate) fn has_noun(text: &[u8]) -> bool {
    pieces(text).any(|piece| is_one_of(piece, NOUNS))
}
