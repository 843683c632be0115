//! Tells source code from a secret, where a value has no quotes around it.

use crate::bytes::{contains, has_digit, has_letter, has_symbol, is_one_of, run};
use crate::names::has_noun;
use crate::words::{is_irregular, is_random, is_word, parts, pieces};

/// The numbers that the names of types and algorithms end in.
const SIZES: [&[u8]; 8] = [b"16", b"32", b"64", b"128", b"256", b"384", b"512", b"25519"];

const NUMBER_TYPES: &[&str] =
    &["u8", "u16", "u32", "u64", "i16", "i32", "i64", "usize", "u", "l", "ul", "ull", "n"];

/// 64 bits, with a suffix for the type.
const MAX_HEX_NUMBER_BYTES: usize = 22;

/// Whether `text`, which reaches to the next space or quote, reads as a name, a type or an expression.
pub(crate) fn is_expression(text: &[u8]) -> bool {
    let body = &text[run(text, |byte| !byte.is_ascii_alphanumeric())..];
    let (first, rest) = body.split_at(run(body, |byte| byte.is_ascii_alphanumeric() || byte == b'_'));
    if first.starts_with(b"0x") && first.len() <= MAX_HEX_NUMBER_BYTES {
        return true;
    }
    if !parts(first).all(is_name) && !is_snake_case(first) {
        return false;
    }
    let is_open = |end: &u8| b"([{<,;)]}>:".contains(end);
    let is_call = matches!(rest.first(), Some(b'(' | b'[' | b'<')) && text.last().is_some_and(is_open);
    let is_member = matches!(rest, [b'.' | b',' | b';' | b')' | b'}', ..])
        && (contains(rest, "(") || contains(rest, ":"));
    if (is_call || is_member) && !joins(body, b"#@^") {
        return true;
    }
    if joins(body, b"#@%^$~`") || !parts(rest).all(is_name) || is_jumble(text) {
        return false;
    }
    let has_syntax = body.len() < text.len() && !has_symbol(text)
        || text.iter().any(is_open)
        || rest.windows(2).any(|pair| pair[0] == b'.' && !pair[1].is_ascii_digit());
    has_syntax || is_lone_name(body, rest)
}

/// Whether one of `marks` follows a letter or digit and is not the last byte, which no language has.
fn joins(text: &[u8], marks: &[u8]) -> bool {
    text.windows(3).any(|three| three[0].is_ascii_alphanumeric() && marks.contains(&three[1]))
}

/// Whether symbols and capitals are strewn over the text, with hardly a word between them.
fn is_jumble(text: &[u8]) -> bool {
    let in_words: usize = pieces(text).filter(|piece| is_word(piece)).map(<[u8]>::len).sum();
    let has_capitals = text.iter().filter(|byte| byte.is_ascii_uppercase()).count() > 2;
    text.len() >= 12 && has_symbol(text) && has_capitals && in_words * 3 < text.len() && !text.ends_with(b";")
}

/// Whether this is a name of several words in one case, whatever else it has.
fn is_snake_case(name: &[u8]) -> bool {
    let has_one_case = !name.iter().any(u8::is_ascii_lowercase) || !name.iter().any(u8::is_ascii_uppercase);
    has_one_case && parts(name).filter(|part| is_word(part)).count() > 1 && !is_random(name)
}

/// Whether a programmer could have written this run of letters and digits.
fn is_name(part: &[u8]) -> bool {
    match part {
        [b'0', b'x', digits @ ..] => digits.len() <= 8,
        [b'0'..=b'9', ..] => {
            let suffix = &part[run(part, |byte| byte.is_ascii_digit())..];
            !has_letter(part) || part.len() <= 4 || is_one_of(suffix, NUMBER_TYPES)
        }
        _ if has_noun(part) && (part.len() < 12 || !is_random(&without_digits(part))) => true,
        _ if has_digit(part) => pieces(part).count() < 4 && part.len() < 16 || !is_irregular(part),
        _ => part.len() < 16 || !is_random(part),
    }
}

/// Whether words with nothing around them are a name, as `user_input` is, and not a password like `Summer2024!`.
fn is_lone_name(body: &[u8], rest: &[u8]) -> bool {
    let is_long_number = |piece: &[u8]| has_digit(piece) && piece.len() > 1 && !SIZES.contains(&piece);
    let words = pieces(body).filter(|piece| is_word(piece)).count();
    let last_number = pieces(body).skip_while(|piece| !is_long_number(piece)).count();
    // `X509KeyUsage` has its number before its words.
    let ends_in_number = last_number > 0 && (last_number < 3 || words < 2);
    match rest {
        [] if body.contains(&b'_') || !has_digit(body) => {
            has_noun(body) || is_snake_case(body) || !is_random(body)
        }
        [] => !ends_in_number && (has_noun(body) || !is_irregular(body) && !has_digit_for_letter(body)),
        [b'!' | b'?'] => !has_digit(body),
        _ => false,
    }
}

/// Whether a digit stands for a letter inside a word, as in `Passw0rd`.
fn has_digit_for_letter(name: &[u8]) -> bool {
    name.windows(3).any(|three| {
        three[0].is_ascii_lowercase() && b"0135".contains(&three[1]) && three[2].is_ascii_lowercase()
    })
}

fn without_digits(name: &[u8]) -> Vec<u8> {
    name.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect()
}
