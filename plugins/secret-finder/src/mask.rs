//! Replaces secrets with masks, leaves everything else byte for byte, and recognises those masks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::bytes::{is_token, run};
use crate::disguise::from_base64;
use crate::find::Secret;
use crate::formats::FORMATS;
use crate::strings::{self, JsonString};

/// The kind of a secret that is known by the name before it.
pub(crate) const NAMED: &str = "named-secret";
/// The kind of a secret that one of the policy's patterns matches.
pub(crate) const PATTERN: &str = "pattern";
/// The kind of a value from a server's environment or headers.
pub const SERVER_SECRET: &str = "server-secret";
const OPENING: &str = "[REDACTED:";

/// Finds the secrets in a text, in order and apart, given the text and its name in JSON.
pub type Finder<'a> = &'a dyn Fn(&str, &str) -> Vec<Secret>;

/// A text whose secrets are masked.
pub struct Masked {
    /// The text.
    pub text: String,
    /// How many masks were put in.
    pub count: usize,
}

/// Masks every string in a server's message but its `requestState`, which the client must send back unchanged.
/// Returns `None` if there is no secret.
pub fn in_response(json: &str, find: Finder<'_>) -> Option<Masked> {
    in_strings(
        json,
        strings::of(json).filter(|string| string.depth != 1 || string.key != "requestState"),
        find,
    )
}

/// Masks every string in valid JSON. Returns `None` if there is no secret.
pub fn in_json(json: &str, find: Finder<'_>) -> Option<Masked> {
    in_strings(json, strings::of(json), find)
}

/// Replaces these secrets, which must be in order and apart.
pub fn in_text(text: &str, secrets: &[Secret]) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for secret in secrets {
        masked.push_str(&text[copied..secret.span.start]);
        masked.push_str(&of(secret.kind));
        copied = secret.span.end;
    }
    masked + &text[copied..]
}

/// The masks in a text, each as the secret that it stands for.
pub fn masks(text: &str) -> impl Iterator<Item = Secret> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let rest = &text.as_bytes()[start + OPENING.len()..];
        let (name, rest) = rest.split_at(run(rest, is_token));
        let mut kinds = FORMATS.iter().map(|format| format.kind).chain([NAMED, PATTERN, SERVER_SECRET]);
        let kind = kinds.find(|kind| kind.as_bytes() == name)?;
        let number =
            rest.strip_prefix(b":").map_or(0, |digits| 1 + run(digits, |byte| byte.is_ascii_digit()));
        let end = start + OPENING.len() + name.len() + number + 1;
        (rest.get(number) == Some(&b']')).then_some(Secret { span: start..end, kind })
    })
}

fn in_strings<'a>(
    json: &str,
    strings: impl Iterator<Item = JsonString<'a>>,
    find: Finder<'_>,
) -> Option<Masked> {
    let (mut text, mut copied, mut count) = (String::new(), 0, 0_usize);
    for string in strings {
        if (string.key == "blob" || string.is_encoded())
            && let Some(blob) = in_blob(&string.text(), find)
        {
            count += blob.count;
            text.push_str(&json[copied..string.span().start]);
            text.push_str(&blob.text);
            copied = string.span().end;
            continue;
        }
        if string.is_encoded() {
            continue;
        }
        let mut places = string.places();
        for secret in find(&string.text(), string.name) {
            count += 1;
            text.push_str(&json[copied..places.in_json(secret.span.start)]);
            // Two masked keys of one object must still differ, so a mask in a key has a number.
            text.push_str(&if string.is_key {
                of(&format!("{}:{count}", secret.kind))
            } else {
                of(secret.kind)
            });
            copied = places.in_json(secret.span.end);
        }
    }
    (count > 0).then(|| Masked { text: text + &json[copied..], count })
}

/// Masks the text in a base64 blob, and encodes it again. Returns `None` if it is binary or has no secret.
fn in_blob(encoded: &str, find: Finder<'_>) -> Option<Masked> {
    if strings::encodes_binary(encoded.as_bytes()) {
        return None;
    }
    let decoded = from_base64(encoded.as_bytes());
    let (mut bytes, mut count) = (Vec::with_capacity(decoded.len()), 0);
    // Bytes that are not UTF-8, such as the accents in a Latin-1 file, are copied as they are.
    for chunk in decoded.utf8_chunks() {
        let secrets = find(chunk.valid(), "");
        count += secrets.len();
        bytes.extend_from_slice(in_text(chunk.valid(), &secrets).as_bytes());
        bytes.extend_from_slice(chunk.invalid());
    }
    (count > 0).then(|| Masked { text: STANDARD.encode(bytes), count })
}

/// The mask for a secret of this kind.
pub fn of(kind: &str) -> String {
    format!("{OPENING}{kind}]")
}
