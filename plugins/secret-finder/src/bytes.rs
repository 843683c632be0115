//! Small questions about bytes.

/// How many bytes at the start of `text` belong.
pub(crate) fn run(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|&byte| !belongs(byte)).unwrap_or(text.len())
}

pub(crate) fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

pub(crate) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// Whether generated keys and tokens have such bytes, apart from their padding.
pub(crate) fn is_opaque(byte: u8) -> bool {
    is_token(byte) || matches!(byte, b'+' | b'/' | b'.' | b'~')
}

/// Whether this is punctuation that passwords have, and names and paths do not.
pub(crate) fn is_symbol(byte: u8) -> bool {
    b"!@#$%^&*?+=~".contains(&byte)
}

pub(crate) fn has_digit(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
}

pub(crate) fn has_letter(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_alphabetic)
}

pub(crate) fn has_symbol(text: &[u8]) -> bool {
    text.iter().copied().any(is_symbol)
}

/// Whether one of `marks` stands between two letters or digits.
pub(crate) fn has_inside(text: &[u8], marks: &[u8]) -> bool {
    let first = text.iter().position(u8::is_ascii_alphanumeric).unwrap_or(0);
    let last = text.iter().rposition(u8::is_ascii_alphanumeric).unwrap_or(0);
    text[first..last].iter().any(|byte| marks.contains(byte))
}

pub(crate) fn contains(text: &[u8], part: &str) -> bool {
    text.windows(part.len()).any(|window| window[0] == part.as_bytes()[0] && window == part.as_bytes())
}

/// Whether `word` is in the list, in any case.
pub(crate) fn is_one_of(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// What stands before `end`, if the text ends in it in any case.
pub(crate) fn before_end<'a>(text: &'a [u8], end: &str) -> Option<&'a [u8]> {
    let (before, found) = text.split_at(text.len().checked_sub(end.len())?);
    found.eq_ignore_ascii_case(end.as_bytes()).then_some(before)
}

/// What stands after `start`, if the text begins with it in any case.
pub(crate) fn after_start<'a>(text: &'a [u8], start: &str) -> Option<&'a [u8]> {
    let (found, after) = text.split_at_checked(start.len())?;
    found.eq_ignore_ascii_case(start.as_bytes()).then_some(after)
}

/// The length of the `=` signs that end a text in base64.
pub(crate) fn padding(text: &[u8]) -> usize {
    text.iter().take(2).take_while(|&&byte| byte == b'=').count()
}
