//! Text on its way in from a file, and on its way out to a person.

use std::borrow::Cow;

/// Why a file is not text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not valid {encoding}")]
pub struct TextError {
    encoding: &'static str,
    /// The line of the first bad character, from 1.
    pub line: usize,
}

/// Reads UTF-8 or UTF-16, with or without a byte order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    match bytes {
        [0xFF, 0xFE, rest @ ..] | rest @ [1..=255, 0, ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] | rest @ [0, 1..=255, ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.into()).map_err(|error| {
            let good = rest.iter().take(error.utf8_error().valid_up_to());
            TextError { encoding: "UTF-8", line: 1 + good.filter(|byte| **byte == b'\n').count() }
        }),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, TextError> {
    let (pairs, odd) = bytes.as_chunks();
    let bad = |text: &str| TextError { encoding: "UTF-16", line: 1 + text.matches('\n').count() };
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| bad(&text))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(bad(&text)) }
}

/// Spells out every character that could drive a terminal, start a log line, or hide or reorder text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    if !text.contains(hidden) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if hidden(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    Cow::Owned(out)
}

/// At most `max` bytes of `text`, and an ellipsis if that is not all of it.
pub fn shorten(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", text.split_at(text.floor_char_boundary(max)).0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_reads_the_same() {
        for text in ["a: é\r\n", "\u{feff}a: é\r\n"] {
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big] {
                assert_eq!(decode_text(bytes).unwrap(), "a: é\r\n");
            }
        }
        assert_eq!(decode_text(b"a\nb\xe9").unwrap_err().to_string(), "line 2 is not valid UTF-8");
    }

    #[test]
    fn text_cannot_drive_a_terminal() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
        assert_eq!(shorten("aéb", 2), "a…");
    }
}
