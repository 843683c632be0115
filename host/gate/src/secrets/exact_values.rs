//! Finds known values in a text, as they are and in the forms that programs print them in.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};

/// The encodings of a shorter value would be found by chance.
const MIN_ENCODED_BYTES: usize = 8;

/// One way of escaping text.
struct Escaping {
    /// The bytes that an escape starts with.
    starts: [u8; 2],
    /// What the escape at the start of a text stands for, and its length.
    read: fn(&[u8]) -> Option<(Unit, usize)>,
    /// How often it is undone. JSON in a string of other JSON has its escapes escaped.
    levels: usize,
}

/// What an escape stands for.
enum Unit {
    Char(char),
    Byte(u8),
    Nothing,
}

const ESCAPINGS: [Escaping; 3] = [
    Escaping { starts: *b"\\\\", read: backslash_escape, levels: 4 },
    Escaping { starts: *b"%%", read: percent_escape, levels: 2 },
    // `base64` and terminals wrap long lines.
    Escaping { starts: *b"\r\n", read: |_| Some((Unit::Nothing, 1)), levels: 1 },
];

pub(crate) struct ExactValues(Result<AhoCorasick, BuildError>);

impl ExactValues {
    pub(crate) fn new(values: &[impl AsRef<str>]) -> Self {
        Self(AhoCorasick::new(values.iter().flat_map(|value| spellings(value.as_ref()))))
    }

    /// Where the values stand, in order and apart. If there were too many to search for, that is the whole text.
    pub(crate) fn places_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let Ok(values) = &self.0 else { return std::iter::once(0..text.len()).collect() };
        let mut places = plain_places(values, text);
        for escaping in &ESCAPINGS {
            places.extend(escaping.places(values, text, escaping.levels));
        }
        merged(places)
    }
}

/// A value as it is, as a form sends it, in hex, and in base64 at each place in a group of three bytes.
fn spellings(value: &str) -> Vec<String> {
    let mut all = vec![value.to_owned(), value.replace(' ', "+")];
    if value.len() >= MIN_ENCODED_BYTES {
        all.extend([hex::encode(value), hex::encode_upper(value)]);
        for (before, engine) in
            (0..3).flat_map(|at| [(at, BASE64_STANDARD_NO_PAD), (at, BASE64_URL_SAFE_NO_PAD)])
        {
            let encoded = engine.encode(" ".repeat(before) + value);
            // The first and last digits also have bits of the bytes around the value.
            let own = (before * 4).div_ceil(3)..(before + value.len()) * 4 / 3;
            all.extend(encoded.get(own).map(String::from));
        }
    }
    all.sort();
    all.dedup();
    all
}

fn plain_places(values: &AhoCorasick, text: &[u8]) -> Vec<Range<usize>> {
    values.find_overlapping_iter(text).map(|found| found.range()).collect()
}

fn merged(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    places.sort_by_key(|place| place.start);
    places.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    places
}

impl Escaping {
    /// Where the values stand in `text` once up to so many levels of escapes are undone.
    fn places(&self, values: &AhoCorasick, text: &[u8], levels: usize) -> Vec<Range<usize>> {
        if levels == 0 || self.escapes(text).next().is_none() {
            return Vec::new();
        }
        let plain = self.undone(text);
        let mut places = plain_places(values, &plain);
        places.extend(self.places(values, &plain, levels - 1));

        let (mut escapes, mut saved) = (self.escapes(text).peekable(), 0);
        let mut in_text = |offset: usize, is_start: bool| {
            // A line break before a value's first byte is outside it, like one after its last.
            while let Some((span, unit)) = escapes
                .next_if(|(span, unit)| span.start - saved + unit.len().max(usize::from(!is_start)) <= offset)
            {
                saved += span.len() - unit.len();
            }
            offset + saved
        };
        merged(places)
            .into_iter()
            .map(|place| in_text(place.start, true)..in_text(place.end, false))
            .collect()
    }

    fn undone(&self, text: &[u8]) -> Vec<u8> {
        let (mut plain, mut copied) = (Vec::with_capacity(text.len()), 0);
        for (span, unit) in self.escapes(text) {
            plain.extend_from_slice(text.get(copied..span.start).unwrap_or_default());
            match unit {
                Unit::Char(letter) => plain.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
                Unit::Byte(byte) => plain.push(byte),
                Unit::Nothing => {}
            }
            copied = span.end;
        }
        plain.extend_from_slice(text.get(copied..).unwrap_or_default());
        plain
    }

    fn escapes(&self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, Unit)> {
        let ([first, second], mut end) = (self.starts, 0);
        memchr::memchr2_iter(first, second, text).filter_map(move |start| {
            let (unit, len) = (self.read)(text.get(start..).filter(|_| start >= end)?)?;
            end = start + len;
            Some((start..end, unit))
        })
    }
}

impl Unit {
    fn len(&self) -> usize {
        match self {
            Self::Char(letter) => letter.len_utf8(),
            Self::Byte(_) => 1,
            Self::Nothing => 0,
        }
    }
}

/// The escapes of JSON, and those that a shell puts before punctuation.
fn backslash_escape(text: &[u8]) -> Option<(Unit, usize)> {
    let byte = match *text.get(1)? {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        byte if byte.is_ascii_punctuation() || byte == b' ' => byte,
        _ => {
            let unit = |at: usize| hex_number(text.get(at..at + 6)?.strip_prefix(b"\\u")?);
            let letter = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
            return Some((Unit::Char(letter), 6 * letter.len_utf16()));
        }
    };
    Some((Unit::Byte(byte), 2))
}

fn percent_escape(text: &[u8]) -> Option<(Unit, usize)> {
    Some((Unit::Byte(hex_number(text.get(1..3)?)?.try_into().ok()?), 3))
}

fn hex_number(digits: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    const VALUE: &str = "opén \"sesame\" 4/2&$";

    fn found<'a>(value: &str, text: &'a str) -> Vec<&'a str> {
        ExactValues::new(&[value]).places_in(text.as_bytes()).into_iter().map(|place| &text[place]).collect()
    }

    #[test]
    fn a_value_is_found_whole_in_each_form_that_programs_print() {
        for printed in [
            VALUE,
            r#"op\u00e9n \"sesame\" 4\/2\u0026$"#,
            r#"opén \\\"sesame\\\" 4/2&$"#,
            r#"opén\ \"sesame\"\ 4/2\&\$"#,
            "op%C3%A9n%20%22sesame%22%204%2F2%26%24",
            "op%C3%A9n+%22sesame%22+4%2f2%26%24",
            "opén \"ses\r\name\" 4/2&$",
            &hex::encode(VALUE),
        ] {
            let text = format!("%41\\n\\u00e9\n{printed}\n\\\\{printed}{printed}%");
            assert_eq!(found(VALUE, &text), [printed; 3]);
        }
    }

    #[test]
    fn a_value_is_found_anywhere_in_base64() {
        for before in ["", "a", "ab", "abc"] {
            let encoded = BASE64_STANDARD.encode(format!("{before}{VALUE}\n"));
            let wrapped = format!("{}\n{}", &encoded[..12], &encoded[12..]);
            assert!(found(VALUE, &wrapped).concat().len() >= VALUE.len() * 4 / 3 - 1, "{wrapped}");
        }
    }

    #[test]
    fn a_part_of_a_value_is_not_found() {
        assert!(found(VALUE, "opén \"sesame\" 4/2& \\ud83d %zz %").is_empty());
    }
}
