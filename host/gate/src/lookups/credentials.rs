//! Some services quote the token that they refuse, which would take it to the plugin and the audit log.

use std::ops::Range;

use callgate_policy::ServiceSpec;

/// A header whose name has one of these words holds a credential.
const CREDENTIAL_WORDS: [&str; 6] = ["authorization", "cookie", "key", "password", "secret", "token"];
/// A shorter text would be found in answers by chance.
const MIN_CREDENTIAL_BYTES: usize = 12;
/// A gateway may put another service's JSON in a string of its own, which escapes the escapes.
const MAX_ESCAPE_LEVELS: usize = 4;

/// Replaces the service's credentials in a body, whether they stand as they were sent or with JSON's escapes.
///
/// It works on the text, so that it covers keys, strings and JSON that does not parse, and changes nothing else.
pub(super) fn without_credentials(text: &str, service: &ServiceSpec) -> String {
    let is_credential =
        |name: &str| CREDENTIAL_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word));
    let values = service.headers.iter().filter(|(name, _)| is_credential(name));
    let words = values.flat_map(|(_, value)| value.expose().split_whitespace());
    redact(text, &words.filter(|word| word.len() >= MIN_CREDENTIAL_BYTES).collect::<Vec<_>>())
}

fn redact(text: &str, credentials: &[&str]) -> String {
    let mut places = Vec::new();
    let first = (!credentials.is_empty()).then(|| Decoded::new(text));
    for decoded in std::iter::successors(first, Decoded::unescaped).take(1 + MAX_ESCAPE_LEVELS) {
        places.extend(credentials.iter().flat_map(|credential| decoded.places_of(credential)));
    }
    places.sort_by_key(|place| place.start);

    let (mut redacted, mut copied) = (String::new(), 0);
    for place in places {
        if place.start >= copied {
            redacted.push_str(&text[copied..place.start]);
            redacted.push_str("[redacted]");
        }
        copied = copied.max(place.end);
    }
    redacted + &text[copied..]
}

/// A body with some levels of its escapes decoded.
struct Decoded {
    text: String,
    /// The offset in the body of each byte of `text`, and of its end.
    offsets: Vec<usize>,
}

#[expect(clippy::indexing_slicing, reason = "`offsets` has an entry for each position in `text`")]
impl Decoded {
    fn new(body: &str) -> Self {
        Self { text: body.to_owned(), offsets: (0..=body.len()).collect() }
    }

    fn places_of(&self, word: &str) -> impl Iterator<Item = Range<usize>> {
        self.text.match_indices(word).map(|(at, word)| self.offsets[at]..self.offsets[at + word.len()])
    }

    /// Decodes one more level, if there is one.
    fn unescaped(&self) -> Option<Self> {
        let (mut next, mut at) = (Self { text: String::new(), offsets: Vec::new() }, 0);
        while let Some(plain) = self.text[at..].chars().next() {
            let (letter, length) = leading_escape(&self.text[at..]).unwrap_or((plain, plain.len_utf8()));
            next.text.push(letter);
            next.offsets.resize(next.text.len(), self.offsets[at]);
            at += length;
        }
        next.offsets.push(self.offsets[at]);
        (next.text.len() < self.text.len()).then_some(next)
    }
}

/// The character that the text's first bytes stand for and their number, if they are an escape. Those of control
/// characters, such as `\n`, are left alone, since no credential has them.
fn leading_escape(text: &str) -> Option<(char, usize)> {
    if let letter @ ('"' | '/' | '\\') = text.strip_prefix('\\')?.chars().next()? {
        return Some((letter, 2));
    }
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let letter = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((letter, 6 * letter.len_utf16()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_found_however_it_is_escaped() {
        for (credential, quoted) in [
            ("a/b+c", "a/b+c"),
            ("a/b+c", r"a\/b\u002Bc"),
            ("a/b+c", r"\u0061\u002fb+\u0063"),
            ("a/b+c", r"a\\\/b\\u002bc"),
            (r#"a"b\c"#, r#"a\"b\\c"#),
            (r"a\/b", r"a\/b"),
            ("é😀", r"\u00e9\ud83d\ude00"),
        ] {
            let body = |word: &str| format!(r#"{{"{word}": "ü\\{word}{word}\/\n"}}"#);
            assert_eq!(redact(&body(quoted), &[credential]), body("[redacted]"), "{quoted}");
        }
    }

    #[test]
    fn credentials_that_overlap_leave_no_part() {
        assert_eq!(redact("<abcdef>", &["abcd", "bc", "cdef"]), "<[redacted]>");
    }

    #[test]
    fn other_text_is_kept_as_it_is() {
        for text in ["", r#"{"n": 1.50, "a": "a\/c\u00e9"}"#, r"\ud83d \u12 \uééé \x \"] {
            assert_eq!(redact(text, &["a/b"]), text);
        }
    }
}
