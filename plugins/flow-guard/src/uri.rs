//! The ways in which a server might read a resource's URI.
//!
//! Servers normalise a URI in different ways and in different orders, and a URL library gives only one of the
//! results. So this module applies each step to each reading, until no new reading appears.

use percent_encoding::percent_decode_str;

use crate::fold::fold;

const MAX_BYTES: usize = 8192;
const MAX_READINGS: usize = 128;

const STEPS: [fn(&str) -> String; 10] = [
    decode,
    |uri| uri.replace(['\t', '\n', '\r'], ""),
    |uri| uri.replace('\\', "/"),
    |uri| uri.split('?').next().unwrap_or_default().to_owned(),
    |uri| uri.split('#').next().unwrap_or_default().to_owned(),
    normalize_scheme_slashes,
    normalize_host,
    remove_empty_segments,
    resolve_dots_in_path,
    resolve_dots_in_host_and_path,
];

/// Every reading of `uri`, in lower case. Returns `None` if the URI is too long or has too many readings.
pub(crate) fn readings(uri: &str) -> Option<Vec<String>> {
    if uri.len() > MAX_BYTES {
        return None;
    }
    let (mut all, mut done) = (vec![fold(uri)], 0);
    while let Some(reading) = all.get(done) {
        for next in STEPS.map(|step| step(reading)) {
            if !all.contains(&next) {
                all.push(next);
            }
        }
        if all.len() > MAX_READINGS {
            return None;
        }
        done += 1;
    }
    Some(all)
}

/// Undoes one layer of percent-encoding, and lowers the case of what that uncovers.
pub(crate) fn decode(uri: &str) -> String {
    fold(&percent_decode_str(uri).decode_utf8_lossy())
}

/// Turns `file:/a` into `file:///a`, and `https:host` into `https://host`.
fn normalize_scheme_slashes(uri: &str) -> String {
    match uri.split_once(':') {
        Some(("file", rest)) => format!("file:///{}", rest.trim_start_matches('/')),
        Some((scheme @ ("http" | "https"), rest)) => format!("{scheme}://{}", rest.trim_start_matches('/')),
        _ => uri.to_owned(),
    }
}

/// Drops a user name, a default port and a trailing dot. A `file:` URI loses its whole host.
fn normalize_host(uri: &str) -> String {
    let (scheme, authority, path) = split(uri);
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = match (scheme, host.rsplit_once(':')) {
        ("file://", _) => "",
        ("http://", Some((host, "80"))) | ("https://", Some((host, "443"))) | (_, Some((host, ""))) => host,
        _ => host,
    };
    format!("{scheme}{}{path}", host.trim_end_matches('.'))
}

/// Drops doubled and trailing slashes from the path.
fn remove_empty_segments(uri: &str) -> String {
    let (scheme, authority, path) = split(uri);
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    [scheme, authority].into_iter().chain(segments.flat_map(|segment| ["/", segment])).collect()
}

/// Resolves `.` and `..` as a URL parser does, which never removes the host.
fn resolve_dots_in_path(uri: &str) -> String {
    let (scheme, authority, path) = split(uri);
    format!("{scheme}{authority}/{}", resolve_dots(path.strip_prefix('/').unwrap_or(path)))
}

/// Resolves `.` and `..` as a server does that takes everything after the scheme for a path.
fn resolve_dots_in_host_and_path(uri: &str) -> String {
    let (scheme, authority, path) = split(uri);
    format!("{scheme}{}", resolve_dots(&format!("{authority}{path}")))
}

fn resolve_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            "." | "%2e" => {}
            ".." | ".%2e" | "%2e." | "%2e%2e" => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    kept.join("/")
}

/// Splits a URI into its scheme with the `:` or `://`, the text up to the next slash, and the rest.
fn split(uri: &str) -> (&str, &str, &str) {
    let rest = uri.split_once(':').map_or(uri, |(_, rest)| rest.strip_prefix("//").unwrap_or(rest));
    let (scheme, rest) = uri.split_at(uri.len() - rest.len());
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    (scheme, authority, path)
}
