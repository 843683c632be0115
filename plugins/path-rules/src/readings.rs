//! The ways in which a server might read the text of a path.

use crate::location::{drive, is_slash};
use crate::refusal::Refusal;
use crate::request::Syntax;

const MAX_BYTES: usize = 4096;
const MAX_ENCODING_LAYERS: usize = 3;

pub(crate) fn of(text: &str, syntax: Syntax) -> Result<Vec<String>, Refusal> {
    let text = if syntax == Syntax::Guess { text.trim_matches(is_padding) } else { text };
    if text.len() > MAX_BYTES {
        return Err(Refusal::TooLong);
    }
    if text.contains(char::is_control) {
        return Err(Refusal::Control);
    }
    match syntax {
        // To a shell, `//etc` is `/etc` and no share.
        Syntax::Literal | Syntax::Glob if text.starts_with("//") => {
            Ok(vec![format!("/{}", text.trim_start_matches('/'))])
        }
        Syntax::Literal | Syntax::Glob => Ok(vec![text.to_owned()]),
        Syntax::Argument | Syntax::Remote => by_servers(text),
        Syntax::Guess => by_servers(text).or_else(|_| Ok(vec![text.to_owned()])),
    }
}

/// The path as given and after each round of percent-decoding; each of those with and without trailing
/// quotes and whitespace, and with `\` as a character and as a separator.
fn by_servers(text: &str) -> Result<Vec<String>, Refusal> {
    let mut path = match file_url_path(text)? {
        Some(path) => path,
        None => text.to_owned(),
    };
    let mut readings = Vec::new();
    for _ in 0..=MAX_ENCODING_LAYERS {
        check_literal(&path)?;
        if path.contains('*') {
            return Err(Refusal::Expansion);
        }
        for form in [path.as_str(), path.trim_end_matches(is_padding)] {
            for reading in [form.to_owned(), form.replace('\\', "/")] {
                if !readings.contains(&reading) {
                    readings.push(reading);
                }
            }
        }
        let decoded = percent_decode(&path)?;
        if decoded == path {
            return Ok(readings);
        }
        path = decoded;
    }
    Err(Refusal::Encoding)
}

/// Refuses text that a server may turn into a different path altogether.
pub(crate) fn check_literal(path: &str) -> Result<(), Refusal> {
    let is_scheme = |text: &str| {
        text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    let is_url = |(scheme, rest): (&str, &str)| {
        scheme.eq_ignore_ascii_case("file") || (is_scheme(scheme) && rest.starts_with("//"))
    };
    if path.contains('\0') {
        Err(Refusal::Control)
    } else if path.starts_with(is_padding) {
        Err(Refusal::Padded)
    } else if path.starts_with(['$', '%']) || path.contains("${") || path.contains("$(") {
        Err(Refusal::Expansion)
    } else if path.split_once(':').is_some_and(is_url) {
        Err(Refusal::Url)
    } else {
        Ok(())
    }
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || c.is_control() || matches!(c, '"' | '\'' | '`' | '\u{feff}')
}

/// The decoded path of a local `file:` URL, or `None` for text that is no `file:` URL.
fn file_url_path(text: &str) -> Result<Option<String>, Refusal> {
    let Some((_, rest)) = text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))
    else {
        return Ok(None);
    };
    let path = match rest.split_at_checked("//localhost".len()) {
        Some((host, path)) if host.eq_ignore_ascii_case("//localhost") => path,
        _ => rest.strip_prefix("//").unwrap_or(rest),
    };
    // In `file:////host/share`, the path starts with a host.
    let unrooted = path.strip_prefix('/').filter(|rest| !rest.starts_with('/')).ok_or(Refusal::Url)?;
    check_url_path(unrooted)?;
    // URL parsers read `C|` as the drive `C:`, and other servers read it as a folder.
    if matches!(unrooted.as_bytes(), [letter, b'|', ..] if letter.is_ascii_alphabetic()) {
        return Err(Refusal::Url);
    }
    // Decoding comes first, since some clients write a drive as `c%3A`.
    let decoded = percent_decode(unrooted)?;
    Ok(Some(if drive(&decoded).is_some() { decoded } else { format!("/{decoded}") }))
}

/// Refuses the path of a URL if servers disagree on which file it names.
fn check_url_path(path: &str) -> Result<(), Refusal> {
    if path.contains(['?', '#']) {
        return Err(Refusal::UrlSuffix);
    }
    let has_odd_separator = |text: &str| ["\\", "%2f", "%5c"].into_iter().any(|part| text.contains(part));
    let lower = path.to_ascii_lowercase();
    // A resource's query and fragment arrive here escaped, and often hold encoded slashes.
    let suffix = ["%3f", "%23"].into_iter().filter_map(|start| lower.find(start)).min();
    if has_odd_separator(lower.split_at(suffix.unwrap_or(lower.len())).0) {
        return Err(Refusal::UrlSeparator);
    }
    // Servers disagree on whether `..` removes an empty name, and on whether it is applied before decoding.
    if lower.contains("//") || has_odd_separator(&lower) {
        let decoded = (0..=MAX_ENCODING_LAYERS).try_fold(lower, |text, _| percent_decode(&text))?;
        if decoded.split(is_slash).any(|name| name.trim_matches(is_padding) == "..") {
            return Err(Refusal::UrlParent);
        }
    }
    Ok(())
}

/// Decodes one layer of percent-encoding. A `%` that starts no escape stays as it is.
pub fn percent_decode(text: &str) -> Result<String, Refusal> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let escape = piece
            .split_at_checked(2)
            .filter(|(hex, _)| hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (byte, rest) = escape.unwrap_or((b'%', piece));
        // These only ever start an overlong form of an ASCII character, such as `.` or `/`.
        if matches!(byte, 0xc0 | 0xc1) {
            return Err(Refusal::Encoding);
        }
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
