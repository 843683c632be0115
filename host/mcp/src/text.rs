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

/// Reads UTF-8, or the encoding that a byte order mark names.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, encoding, true) => {
            let good = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER);
            Err(TextError { encoding: encoding.name(), line: 1 + good.filter(|c| *c == '\n').count() })
        }
    }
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
        let text = "\u{feff}a: é\r\n";
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in ["a: é\r\n".as_bytes(), text.as_bytes(), &little, &big] {
            assert_eq!(decode_text(bytes).unwrap(), "a: é\r\n");
        }
        assert_eq!(decode_text(b"a\nb\xe9").unwrap_err().to_string(), "line 2 is not valid UTF-8");
    }

    #[test]
    fn text_cannot_drive_a_terminal() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
        assert_eq!(shorten("aéb", 2), "a…");
    }
}
