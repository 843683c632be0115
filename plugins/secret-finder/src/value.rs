//! Decides whether the value that goes with a secret's name is a secret.

use crate::bytes::{contains, has_digit, has_inside, has_letter, has_symbol, is_one_of, is_opaque, run};
use crate::names::{Class, has_noun};
use crate::placeholder::{is_example, is_stock, is_template};
use crate::words::{alternates, is_irregular, is_random, is_word, parts, pieces};

const MIN_GENERATED_BYTES: usize = 16;
const MIN_CHOSEN_BYTES: usize = 8;
const MIN_SETTING_BYTES: usize = 6;
/// Pieces of regular expressions, selectors and escapes.
const SYNTAX: &[&str] =
    &["[a-z", "[A-Z", "[0-9", "[^", "(?", ".*", "\\d", "\\w", "\\s", "\\x", "\\0", "::", "[type=", "[name="];
/// Words that messages have, and passphrases hardly ever.
const MESSAGE_WORDS: &[&str] = &[
    "the", "and", "for", "not", "must", "should", "too", "required", "invalid", "error", "field", "input",
    "was", "has", "with", "from", "please", "label", "name", "tls", "cert",
];

/// Where a value stands, which says how likely it is to be a real secret.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// In an environment variable, as in `DB_PASS=value`.
    Variable,
    /// Anywhere else, where it may be part of a program, a test or a message.
    Text,
}

pub(crate) fn is_secret(value: &[u8], class: Class, place: Place) -> bool {
    let has_shape = match (class, place) {
        _ if value.len() < MIN_SETTING_BYTES => false,
        (Class::Password, Place::Variable) => is_set_password(value),
        (Class::Password, Place::Text) => is_chosen(value) || is_passphrase(value) || is_long_key(value),
        (Class::Key, Place::Variable) => is_chosen(value) || is_passphrase(value) || is_long_key(value),
        (Class::Key, Place::Text) => is_chosen(value) || is_long_key(value),
        _ => is_generated(value),
    };
    has_shape && !is_template(value) && !is_location(value) && !is_example(value)
}

/// Whether the value is long, random and free of punctuation that keys do not have.
pub(crate) fn is_generated(value: &[u8]) -> bool {
    let is_address = value.len() == 42 && value.starts_with(b"0x");
    let body = &value[..value.iter().rposition(|&byte| byte != b'=').map_or(0, |last| last + 1)];
    value.len() >= MIN_GENERATED_BYTES
        && body.iter().all(|&byte| is_opaque(byte) || matches!(byte, b':' | b'|' | b'%' | b'\\'))
        && (is_random(value)
            || parts(value).any(|part| part.len() >= MIN_GENERATED_BYTES && is_scrambled(part)))
        && !is_address
}

/// Random letters are often pronounceable by chance, but they have no capitals at the starts of words.
fn is_scrambled(part: &[u8]) -> bool {
    let has_one_case = !part.iter().any(u8::is_ascii_uppercase) || !part.iter().any(u8::is_ascii_lowercase);
    has_digit(part)
        && has_letter(part)
        && (has_one_case || !pieces(part).all(|it| has_digit(it) || is_word(it)))
}

fn is_long_key(value: &[u8]) -> bool {
    is_generated(value) && !is_stock(value) && (has_digit(value) || !has_noun(value))
}

/// In a variable, any password counts that is not a default or the name of another.
fn is_set_password(value: &[u8]) -> bool {
    if value.iter().any(u8::is_ascii_whitespace) {
        return is_passphrase(value) || has_digit(value) && has_symbol(value) && !has_syntax(value);
    }
    if has_digit(value) || has_symbol(value) {
        let is_for_tests = is_stock(value) && contains(&value.to_ascii_lowercase(), "test");
        return value.iter().any(u8::is_ascii_alphanumeric) && !is_for_tests && !has_syntax(value);
    }
    let is_variable = value.contains(&b'_') && !value.iter().any(u8::is_ascii_lowercase);
    has_letter(value) && !is_stock(value) && !has_noun(value) && !is_variable && !value.contains(&b'(')
}

/// Whether the value mixes letters with digits or symbols, as a password does and a name or a message does not.
fn is_chosen(value: &[u8]) -> bool {
    let plain = value.iter().filter(|byte| byte.is_ascii_alphanumeric()).count();
    if value.len() < MIN_CHOSEN_BYTES
        || plain * 5 < value.len() * 2
        || !has_letter(value)
        || value.iter().any(u8::is_ascii_whitespace)
        || has_syntax(value)
        || is_stock(value)
    {
        return false;
    }
    if has_symbol(value) {
        return has_digit(value) || has_inside(value, b"!@#$%^&*") || is_random(value);
    }
    let has_both_cases = value.iter().any(u8::is_ascii_uppercase) && value.iter().any(u8::is_ascii_lowercase);
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_joined = parts(value).count() > 1;
    let is_disguised = |part: &[u8]| part.len() > 4 && alternates(part);
    let is_name = has_noun(value) && (digits == 1 || is_joined && !has_both_cases);
    let is_odd = parts(value).any(|part| is_disguised(part) && is_irregular(part));
    if digits == 0 {
        return has_both_cases
            && !is_joined
            && !has_noun(value)
            && value.is_ascii()
            && value.len() >= 10
            && is_random(value);
    }
    is_odd || !is_name && (!is_joined || has_both_cases || parts(value).any(is_disguised))
}

/// Whether the value is several plain words that make no name or message, as in `correct-horse-battery`.
fn is_passphrase(value: &[u8]) -> bool {
    let has_words = |separator: u8, at_least: usize| {
        let mut words = value.split(|&byte| byte == separator);
        words.clone().count() >= at_least
            && words.all(|word| {
                word.len() >= 2
                    && (word.iter().all(u8::is_ascii_digit)
                        || word.len() > 2 && word.iter().all(u8::is_ascii_lowercase))
                    && !is_one_of(word, MESSAGE_WORDS)
            })
    };
    value.len() >= MIN_GENERATED_BYTES
        && has_letter(value)
        && (has_words(b'-', 3) || has_words(b' ', 4))
        && !has_noun(value)
}

fn has_syntax(value: &[u8]) -> bool {
    SYNTAX.iter().any(|piece| contains(value, piece))
}

/// Whether the value says where something is: a path, a URL, an ARN, an email address or a version.
pub(crate) fn is_location(value: &[u8]) -> bool {
    let is_folder = |rest: &[u8]| {
        let len = run(rest, |byte| byte.is_ascii_lowercase());
        (len >= 3 || rest.starts_with(b".")) && matches!(rest.get(len), None | Some(b'/' | b'.'))
            || rest.starts_with(b"Users/")
    };
    let has_ending = |endings: &[&str]| {
        value.rsplit(|&byte| byte == b'.').next().is_some_and(|last| is_one_of(last, endings))
    };
    match value {
        [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..] | [b'A'..=b'Z', b':', b'\\' | b'/', ..] => true,
        [b'/', rest @ ..] if is_folder(rest) => true,
        [b'^' | b'~' | b'>' | b'=', b'0'..=b'9' | b'=', ..] if contains(value, ".") && !is_random(value) => {
            true
        }
        _ => {
            contains(value, "://")
                || value.starts_with(b"arn:")
                || has_ending(&["pem", "key", "json", "txt", "html", "js", "ts", "py", "com", "org", "net"])
        }
    }
}
