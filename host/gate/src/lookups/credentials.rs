//! Some services quote the token that they refuse, which would take it to the plugin and the audit log.

use callgate_policy::ServiceSpec;

use crate::secrets::ExactValues;

/// A header whose name has one of these words holds a credential.
const CREDENTIAL_WORDS: [&str; 6] = ["authorization", "cookie", "key", "password", "secret", "token"];
/// A shorter text would be found in answers by chance.
const MIN_CREDENTIAL_BYTES: usize = 12;

/// Replaces the service's credentials in a body, whether they stand as they were sent, escaped or encoded.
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
    let (mut redacted, mut copied) = (String::new(), 0);
    for place in ExactValues::new(credentials).places_in(text.as_bytes()) {
        redacted.push_str(&text[copied..place.start]);
        redacted.push_str("[redacted]");
        copied = place.end;
    }
    redacted + &text[copied..]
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
