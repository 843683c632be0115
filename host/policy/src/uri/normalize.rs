//! Gives one spelling to URIs that differ only in ways that cannot change which resource they name.

use percent_encoding::{percent_decode_str, percent_encode_byte};
use url::Host;

use super::parts::Parts;
use super::wildcards::is_placeholder;

/// The escapes of `%`, `/`, `\`, `?`, `#` and `.`. Decoding one can change the structure of a URI.
const STRUCTURAL: [&str; 6] = ["25", "2F", "5C", "3F", "23", "2E"];
/// The escape of `&`, which is structural in a query.
const AMPERSAND: &str = "26";

/// Decodes harmless escapes and lowers the scheme. A web URL also gets its usual host, port and root path.
pub(crate) fn normalize(uri: &str) -> String {
    let uri = normalize_escapes(uri);
    let scheme = Parts::of(&uri).scheme.to_ascii_lowercase();
    let parts = Parts { scheme: &scheme, ..Parts::of(&uri) };
    if !parts.is_web() || parts.host.is_empty() {
        return parts.join();
    }
    let port = match parts.port.trim_start_matches(':').parse::<u16>().ok() {
        Some(port) if Some(port) == parts.default_port() => String::new(),
        Some(port) => format!(":{port}"),
        None => parts.port.trim_end_matches(':').to_owned(),
    };
    // A wildcard at the end of a glob's authority matches the path too.
    let is_open = [parts.host, parts.port].concat().ends_with(is_placeholder);
    let path = if parts.path.is_empty() && !is_open { "/" } else { parts.path };
    Parts { host: &web_host(parts.host), port: &port, path, ..parts }.join()
}

/// Decodes every escape but the structural ones, and escapes each `%` that starts none.
pub(super) fn normalize_escapes(uri: &str) -> String {
    let mut pieces = uri.split('%');
    let mut protected = pieces.next().unwrap_or_default().to_owned();
    let mut in_query = protected.contains('?');
    for piece in pieces {
        let escape = piece.split_at_checked(2).filter(|(hex, _)| hex.chars().all(|c| c.is_ascii_hexdigit()));
        let (hex, rest) =
            escape.map_or(("25".to_owned(), piece), |(hex, rest)| (hex.to_ascii_uppercase(), rest));
        // Escaping the `%` itself makes the escape survive the decoding below.
        let stays = STRUCTURAL.contains(&hex.as_str()) || (in_query && hex == AMPERSAND);
        protected.extend([if stays { "%25" } else { "%" }, hex.as_str(), rest]);
        in_query |= rest.contains('?');
    }
    decode(&protected)
}

/// Decodes every escape once. Bytes that are not UTF-8 stay escaped.
pub(super) fn decode(uri: &str) -> String {
    let bytes: Vec<u8> = percent_decode_str(uri).collect();
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
    }
    text
}

/// A host with a wildcard does not parse as a whole, so its labels are converted one by one.
fn web_host(host: &str) -> String {
    let label = |label: &str| match Host::parse(label) {
        Ok(Host::Domain(name)) => name,
        _ => label.to_ascii_lowercase(),
    };
    match Host::parse(host) {
        Ok(host) => host.to_string(),
        Err(_) => host.split('.').map(label).collect::<Vec<_>>().join("."),
    }
}
