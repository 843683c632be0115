//! Tells text that people write from text that a machine has drawn at random.

use crate::bytes::{has_digit, has_letter, is_one_of, run};

const SHORT_WORDS: &[&str] =
    &["as", "at", "by", "db", "go", "id", "if", "in", "is", "me", "my", "no", "of", "on", "or", "to", "up"];
/// For each letter, those that commonly follow it in English words.
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxyz",
    "aceijlmoprstuy",
    "acehiklorstuy",
    "abdegilnorstuvy",
    "abcdefghijklmnopqrstuvwxy",
    "aefilorstuy",
    "aeghilmnorstu",
    "aeilmorstuy",
    "abcdefgklmnoprstvxz",
    "aeiosuw",
    "aeilnswy",
    "abcdefgilnopstuvy",
    "abeilmopsu",
    "acdefghijklmnoprstuvy",
    "abcdefgijklmnoprstuvwxyz",
    "adehiloprstuwy",
    "lu",
    "abcdefgiklmnoprstuvwy",
    "acdefhiklmnopqstuwy",
    "acdefhilmoprstuwy",
    "abcdefgilmnoprstx",
    "aeio",
    "adehilnorst",
    "aceipt",
    "acegilmnoprstw",
    "aehio",
];
/// A shorter run of letters and digits says too little about where it comes from.
const MIN_RANDOM_BYTES: usize = 8;

/// The runs of ASCII letters and digits.
pub(crate) fn parts(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|part| !part.is_empty())
}

/// The words and numbers in a text: `getHTTPKey_v2` has `get`, `HTTP`, `Key`, `v` and `2`.
pub(crate) fn pieces(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        text = &text[text.iter().position(u8::is_ascii_alphanumeric)?..];
        let capitals = run(text, |byte| byte.is_ascii_uppercase());
        let small = run(&text[capitals..], |byte| byte.is_ascii_lowercase());
        let len = match (capitals, small) {
            (0, 0) => run(text, |byte| byte.is_ascii_digit()),
            (2.., 1..) => capitals - 1,
            _ => capitals + small,
        };
        let piece;
        (piece, text) = text.split_at(len);
        Some(piece)
    })
}

/// Whether a piece reads like a word.
pub(crate) fn is_word(piece: &[u8]) -> bool {
    let is_vowel = |byte: &u8| matches!(byte.to_ascii_lowercase(), b'a' | b'e' | b'i' | b'o' | b'u' | b'y');
    if piece.len() < 3 || !piece.iter().all(u8::is_ascii_alphabetic) {
        return is_one_of(piece, SHORT_WORDS);
    }
    let is_rare = |pair: &&[u8]| {
        let followers = FOLLOWERS[usize::from(pair[0].to_ascii_lowercase() - b'a')];
        !followers.as_bytes().contains(&pair[1].to_ascii_lowercase())
    };
    // Where words are glued together, any two letters may meet.
    piece.iter().filter(|byte| is_vowel(byte)).count() * 6 >= piece.len()
        && piece.windows(2).filter(is_rare).count() <= piece.len() / 7
        && piece.split(is_vowel).all(|consonants| consonants.len() < 5)
}

/// Whether a run of letters and digits is anything but words with a number or two.
pub(crate) fn is_irregular(part: &[u8]) -> bool {
    let (mut count, mut numbers, mut in_words) = (0, 0, 0);
    for piece in pieces(part) {
        count += 1;
        numbers += usize::from(piece[0].is_ascii_digit());
        in_words += if is_word(piece) { piece.len() } else { 0 };
    }
    in_words * 10 < part.len() * 6 || numbers > 2 || count > part.len() / 4 + 2
}

/// Whether a run has a digit with letters on both sides, or a letter between digits.
pub(crate) fn alternates(part: &[u8]) -> bool {
    part.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count() > 1
}

/// Whether some of the text was evidently drawn at random.
pub(crate) fn is_random(text: &[u8]) -> bool {
    let is_long_and_odd =
        |part: &[u8]| part.len() >= MIN_RANDOM_BYTES && has_letter(part) && is_irregular(part);
    parts(text).any(is_long_and_odd)
        || parts(text)
            .filter(|part| has_digit(part) && pieces(part).count() > 2 && is_irregular(part))
            .count()
            > 1
}
