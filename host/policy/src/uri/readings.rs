//! Works out the readings of a URI, by taking the steps that servers take in every possible order.

use url::Url;

use super::normalize::{decode, normalize};
use super::parts::Parts;

/// An ordinary URI has a handful of readings. One that exceeds either bound is refused.
const MAX_READINGS: usize = 256;
const MAX_TOTAL_BYTES: usize = 256 << 10;

/// A set of the bits below: the kinds of step that led to a reading.
pub(super) type Changes = u8;
const DECODED: Changes = 1;
pub(super) const RESOLVED: Changes = 1 << 1;
const HOST_LOWERED: Changes = 1 << 2;
const NO_QUERY: Changes = 1 << 3;
const NO_FRAGMENT: Changes = 1 << 4;
const NO_USER: Changes = 1 << 5;
const NO_ADDRESS: Changes = 1 << 6;
const SCHEME_ADDED: Changes = 1 << 7;
/// The changes that drop a part of the URI, instead of spelling it differently.
pub(super) const DROPPED_PARTS: Changes = NO_QUERY | NO_FRAGMENT | NO_USER | NO_ADDRESS;

/// Something that some servers do to a URI. It returns `None` if it does not apply.
type Step = fn(&str) -> Option<String>;

const STEPS: [(Changes, Step); 17] = [
    (DECODED, |uri| uri.contains('%').then(|| decode(uri))),
    (RESOLVED, strip_whitespace),
    (RESOLVED, |uri| cut_at(uri, '\0')),
    (RESOLVED, |uri| uri.contains('\\').then(|| uri.replace('\\', "/"))),
    (RESOLVED, parse_as_url),
    (RESOLVED, resolve_path),
    (RESOLVED, resolve_as_file_name),
    (RESOLVED, fix_leading_slashes),
    (RESOLVED, drop_localhost),
    (HOST_LOWERED, lower_host),
    (NO_QUERY, |uri| cut_at(uri, '?')),
    (NO_FRAGMENT, |uri| cut_at(uri, '#')),
    (NO_USER, |uri| uri.contains('@').then(|| Parts { user: "", ..Parts::of(uri) }.join())),
    (NO_ADDRESS, drop_address),
    (SCHEME_ADDED, path_as_file),
    (SCHEME_ADDED, |uri| drive_as_file(uri, str::to_ascii_lowercase)),
    (SCHEME_ADDED, |uri| drive_as_file(uri, str::to_ascii_uppercase)),
];

/// Every reading of one URI. The first is the URI as it was sent, normalized.
pub(crate) struct Readings(Vec<Reading>);

#[derive(Clone)]
pub(crate) struct Reading {
    pub(crate) text: String,
    pub(super) changes: Changes,
    /// Whether no step changes it any further.
    is_final: bool,
}

impl Readings {
    /// Returns `None` if the URI has too many readings to check.
    pub(crate) fn of(uri: &str) -> Option<Self> {
        Self::normalized_by(normalize, uri)
    }

    pub(super) fn normalized_by(normalize: fn(&str) -> String, uri: &str) -> Option<Self> {
        let mut readings = vec![Reading { text: normalize(uri), changes: 0, is_final: true }];
        let (mut index, mut bytes) = (0, 0);
        while let Some(from) = readings.get(index).cloned() {
            for (change, step) in STEPS {
                let stepped = step(&from.text).filter(|text| *text != from.text);
                let Some(text) = stepped.map(|text| normalize(&text)).filter(|text| *text != from.text)
                else {
                    continue;
                };
                readings.get_mut(index)?.is_final = false;
                let next = Reading { text, changes: from.changes | change, is_final: true };
                if !readings.iter().any(|known| known.text == next.text && next.has_all(known.changes)) {
                    bytes += next.text.len();
                    readings.push(next);
                }
            }
            if readings.len() > MAX_READINGS || bytes > MAX_TOTAL_BYTES {
                return None;
            }
            index += 1;
        }
        Some(Self(readings))
    }

    /// The readings to check against anything that restricts the caller.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Reading> {
        self.0.iter()
    }

    /// The readings that must each be allowed.
    ///
    /// Those with a lowered host are left out. To a server that ignores the host's case, they name the same
    /// resource as the reading that they came from. The same goes for a path that was read as a `file:` URI.
    pub(crate) fn to_allow(&self) -> impl Iterator<Item = &Reading> {
        self.all().filter(|reading| reading.changes & (HOST_LOWERED | SCHEME_ADDED) == 0)
    }

    /// The one text that all spellings of the URI share: decoded, resolved, and with no query or fragment.
    ///
    /// Returns `None` if servers disagree on where a `..` leads. A caller could otherwise get a new counter
    /// for each request, by varying a segment that only some servers remove.
    pub(crate) fn canonical(&self) -> Option<&str> {
        let finals = || self.all().filter(|reading| reading.is_final).map(|reading| reading.text.as_str());
        let shortest = finals().min_by_key(|text| (text.len(), *text))?;
        let is_disputed = finals().any(|text| text != shortest)
            && self.all().any(|reading| has_parent_segment(&reading.text));
        (!is_disputed).then_some(shortest)
    }
}

impl Reading {
    pub(super) fn has_all(&self, changes: Changes) -> bool {
        self.changes & changes == changes
    }
}

fn cut_at(uri: &str, delimiter: char) -> Option<String> {
    uri.split_once(delimiter).map(|(before, _)| before.to_owned())
}

fn strip_whitespace(uri: &str) -> Option<String> {
    let is_blank = |letter: char| letter.is_whitespace() || letter.is_control() || letter == '\u{feff}';
    uri.contains(is_blank).then(|| uri.trim_matches(is_blank).replace(['\t', '\n', '\r'], ""))
}

/// The WHATWG reading, which the TypeScript and Python SDKs use. Other steps deal with a file's host.
fn parse_as_url(uri: &str) -> Option<String> {
    let parts = Parts::of(uri);
    if parts.is_file() && !parts.host.is_empty() {
        return None;
    }
    Url::parse(uri).ok().map(String::from)
}

/// Reads the path as a file system does, which also removes doubled and trailing slashes.
fn resolve_path(uri: &str) -> Option<String> {
    let parts = Parts::of(uri);
    let mut segments = resolve_segments(parts.path);
    segments.retain(|segment| *segment != "..");
    let is_rooted = parts.path.starts_with('/') && (parts.host.is_empty() || !segments.is_empty());
    let path = format!("{}{}", if is_rooted { "/" } else { "" }, segments.join("/"));
    (path != parts.path).then(|| Parts { path: &path, ..parts }.join())
}

/// Reads all that follows the scheme as a file's name, so a `..` can remove the host or stand in the query.
fn resolve_as_file_name(uri: &str) -> Option<String> {
    let name = after_scheme(uri).trim_start_matches('/');
    let start = uri.strip_suffix(name)?;
    has_parent_segment(name).then(|| format!("{start}{}", resolve_segments(name).join("/")))
}

/// A `..` that leads out of the root is kept.
fn resolve_segments(path: &str) -> Vec<&str> {
    let mut segments: Vec<&str> = Vec::new();
    for segment in path.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
        if segment == ".." && segments.last().is_some_and(|last| *last != "..") {
            segments.pop();
        } else {
            segments.push(segment);
        }
    }
    segments
}

fn has_parent_segment(path: &str) -> bool {
    path.split('/').any(|segment| segment == "..")
}

/// Reads `file:/a` and `file://a` as `file:///a`, and `db:/a` and `db:///a` as `db://a`.
fn fix_leading_slashes(uri: &str) -> Option<String> {
    let (parts, rest) = (Parts::of(uri), after_scheme(uri));
    let is_opaque = !rest.starts_with('/') && !parts.is_file() && !parts.is_web();
    let slashes = if parts.is_file() { "///" } else { "//" };
    (!parts.scheme.is_empty() && !is_opaque)
        .then(|| [parts.scheme, slashes, rest.trim_start_matches('/')].concat())
}

/// Reads `/a` as `file:///a`, and `//host/a` as `file://host/a`.
fn path_as_file(uri: &str) -> Option<String> {
    let start = if uri.starts_with("//") { "file:" } else { "file://" };
    uri.starts_with('/').then(|| format!("{start}{uri}"))
}

/// Reads `c:/a` as `file:///c:/a`. Normalizing took the drive for a scheme and lost its case.
fn drive_as_file(uri: &str, case: fn(&str) -> String) -> Option<String> {
    let (drive, path) = uri.split_once(":/")?;
    let is_drive = matches!(drive.as_bytes(), [letter] if letter.is_ascii_alphabetic());
    (is_drive && !path.starts_with('/')).then(|| format!("file:///{}:/{path}", case(drive)))
}

fn after_scheme(uri: &str) -> &str {
    uri.split_at(Parts::of(uri).scheme.len()).1
}

fn drop_localhost(uri: &str) -> Option<String> {
    let parts = Parts::of(uri);
    (parts.is_file() && parts.host.eq_ignore_ascii_case("localhost"))
        .then(|| Parts { host: "", ..parts }.join())
}

/// Also removes the dot that may end a DNS name.
fn lower_host(uri: &str) -> Option<String> {
    let parts = Parts::of(uri);
    let host = parts.host.trim_end_matches('.').to_lowercase();
    (host != parts.host).then(|| Parts { host: &host, ..parts }.join())
}

/// A file server may ignore the host, and any server that is not on the web may ignore the port.
fn drop_address(uri: &str) -> Option<String> {
    let parts = Parts::of(uri);
    let host = if parts.is_file() && !parts.path.is_empty() { "" } else { parts.host };
    (!parts.is_web()).then(|| Parts { host, port: "", ..parts }.join())
}
