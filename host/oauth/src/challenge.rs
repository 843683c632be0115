//! Reads what a server asks for when it refuses a request (RFC 6750, section 3).

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

use crate::scopes;

const MAX_HEADER_BYTES: usize = 16 << 10;

/// A server's demand for a token, or for one with more scopes. The default is a 401 that gave no details.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub(crate) is_bearer: bool,
    /// Whether the token was valid, but had too few scopes.
    pub lacks_scope: bool,
    pub(crate) resource_metadata: Option<String>,
    pub(crate) scopes: Vec<String>,
}

impl Challenge {
    /// Returns the challenge of a 401, or of a 403 that says `insufficient_scope`.
    pub fn from_response(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        if status != StatusCode::UNAUTHORIZED && status != StatusCode::FORBIDDEN {
            return None;
        }
        let mut challenge = Self::default();
        for line in headers.get_all(WWW_AUTHENTICATE).iter().filter(|line| line.len() <= MAX_HEADER_BYTES) {
            challenge.read(&String::from_utf8_lossy(line.as_bytes()));
        }
        (status == StatusCode::UNAUTHORIZED || challenge.lacks_scope).then_some(challenge)
    }

    /// One line may hold several schemes, each followed by its parameters.
    fn read(&mut self, line: &str) {
        let (mut rest, mut is_in_bearer) = (line, false);
        while !rest.is_empty() {
            let (name, after) = word(rest.trim_start_matches([' ', '\t', ',']), &[' ', '\t', ',', '=']);
            let Some(after) = after.trim_start().strip_prefix('=') else {
                is_in_bearer = name.eq_ignore_ascii_case("bearer");
                self.is_bearer |= is_in_bearer;
                rest = after;
                continue;
            };
            let (value, after) = value(after.trim_start());
            rest = after;
            match name.to_ascii_lowercase().as_str() {
                _ if !is_in_bearer => {}
                "error" => self.lacks_scope |= value == "insufficient_scope",
                "resource_metadata" => self.resource_metadata = Some(value),
                "scope" => self.scopes = scopes::union([value]),
                _ => {}
            }
        }
    }
}

/// Splits before the first of `ends`.
fn word<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

/// Splits off a parameter's value, which may be quoted.
fn value(text: &str) -> (String, &str) {
    let Some(inside) = text.strip_prefix('"') else {
        let (value, rest) = word(text, &[' ', '\t', ',']);
        return (value.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), inside.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => value.extend(characters.next()),
            _ => value.push(character),
        }
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: u16, lines: &[&str]) -> Option<Challenge> {
        let headers = lines.iter().map(|line| (WWW_AUTHENTICATE, line.parse().unwrap())).collect();
        Challenge::from_response(StatusCode::from_u16(status).unwrap(), &headers)
    }

    #[test]
    fn only_the_bearer_schemes_parameters_count() {
        for lines in [
            &[r#"Bearer resource_metadata="https://s.example/m", scope="a b""#][..],
            &[r#"bearer Scope = "a  b a" resource_metadata=https://s.example/m"#],
            &[r#"Basic abc==, Bearer scope="a b",resource_metadata="https://s.example/m", DPoP scope="c""#],
            &[r#"Basic scope="c""#, r#"Bearer scope="a b", resource_metadata="https://s.example/m""#],
            &[r#"Bearer scope="a b", realm="\", scope=\"c", resource_metadata="https://s.example/m"#],
        ] {
            let challenge = read(401, lines).unwrap();
            assert_eq!(challenge.scopes, ["a", "b"], "{lines:?}");
            assert_eq!(challenge.resource_metadata.as_deref(), Some("https://s.example/m"), "{lines:?}");
        }
    }

    #[test]
    fn a_403_is_a_challenge_only_if_it_asks_for_scopes() {
        assert!(read(403, &[r#"Bearer error="insufficient_scope""#]).unwrap().lacks_scope);
        assert_eq!(read(403, &[r#"Bearer error="invalid_token""#]), None);
        assert_eq!(read(500, &[r#"Bearer error="insufficient_scope""#]), None);
        assert_eq!(read(401, &["=,= \"", ""]), Some(Challenge::default()));
    }
}
