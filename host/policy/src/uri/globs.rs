//! Finds the entries whose glob matches a URI.
//!
//! A glob is read in the same ways as a URI, and each of its readings is indexed.

use std::collections::BTreeSet;

use super::normalize::{normalize, normalize_escapes};
use super::parts::Parts;
use super::readings::{Changes, DROPPED_PARTS, RESOLVED, Reading, Readings};
use super::wildcards::{ANY_TEXT, Wildcards, is_placeholder, template_expression};
use crate::names::{Names, Pattern};
use crate::problem::Finding;
use crate::words::quote;

const MAX_GLOB_BYTES: usize = 16 << 10;
const MAX_READINGS_OF_GLOB: usize = 2048;

/// Values, each filed under a URI, a glob or `"*"`.
#[derive(Debug)]
pub(crate) struct UriGlobs<T> {
    items: Vec<(Pattern, T)>,
    readings: Names<GlobReading>,
}

/// Whether entries list a URI.
pub(crate) enum Listing<'a, 'r> {
    /// Every reading is listed, and this glob lists the URI as it was sent.
    Listed(&'a Pattern),
    /// No entry matches the URI as it was sent.
    Unlisted,
    /// The URI is listed as it was sent, but not in this reading.
    UnlistedAs(&'r str),
}

/// One reading of an item's glob.
#[derive(Debug)]
struct GlobReading {
    /// The item's place in `items`.
    item: usize,
    /// The reading, with placeholders for its wildcards.
    masked: String,
    /// It lists only those readings of a URI that had these changes too.
    changes: Changes,
    /// Whether a match makes the item apply. It does not if the reading is wider than the glob as written:
    /// an entry that denies `db://users?admin=1` must not deny `db://users`.
    applies: bool,
    /// What a URL's host must match to be listed. It keeps `https://*.example.com/*` from listing
    /// `https://other.test/.example.com/`.
    host: Option<Box<Names<()>>>,
}

impl<T> UriGlobs<T> {
    /// Indexes `items`, adding to `errors` for each glob that does not compile.
    pub(crate) fn new(items: Vec<(Pattern, T)>, errors: &mut Vec<Finding>) -> Self {
        let mut readings = Vec::new();
        for (item, (pattern, _)) in items.iter().enumerate() {
            if let Err(error) = pattern.glob() {
                errors.push(error);
            } else if let Some(expression) = template_expression(&pattern.text) {
                let message = format!("{} is a URI template, not a glob", quote(&pattern.text));
                let fix = format!("write `*` in place of {}", quote(expression));
                errors.push(Finding::new(pattern.span, message, fix));
            } else if let Some(own) = readings_of_glob(item, pattern, errors) {
                readings.extend(own);
            } else {
                let message =
                    format!("{} is too long, or can be read in too many ways", quote(&pattern.text));
                errors.push(Finding::new(pattern.span, message, "write it plainly, or as several globs"));
            }
        }
        Self { items, readings: Names::new(readings, errors) }
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, (Pattern, T)> {
        self.items.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The items that match any reading, each once: exact URIs, then globs in file order, then `"*"`.
    pub(crate) fn matching(&self, uri: &Readings) -> Vec<&(Pattern, T)> {
        let places = self.applying(uri.all().map(|reading| reading.text.as_str()));
        let mut items = self.items_at(places);
        items.sort_by_key(|(pattern, _)| (pattern.is_wildcard(), !pattern.is_exact()));
        items
    }

    /// Checks that each reading is matched by an item that `counts`.
    pub(crate) fn listing<'a, 'r>(
        &'a self,
        uri: &'r Readings,
        counts: impl Fn(&Pattern, &T) -> bool,
    ) -> Listing<'a, 'r> {
        // An item may list a URI only if its rules apply to that URI too.
        let applying = self.applying(uri.all().map(|reading| reading.text.as_str()));
        let mut listing = Listing::Unlisted;
        for reading in uri.to_allow() {
            let found = self
                .readings
                .matching(&reading.text)
                .filter(|(_, glob)| glob.lists(reading) && applying.contains(&glob.item))
                .filter_map(|(_, glob)| self.items.get(glob.item))
                .find(|(pattern, value)| counts(pattern, value));
            match (found, matches!(listing, Listing::Listed(_))) {
                (Some((pattern, _)), false) => listing = Listing::Listed(pattern),
                (Some(_), true) => {}
                (None, false) => return Listing::Unlisted,
                (None, true) => return Listing::UnlistedAs(&reading.text),
            }
        }
        listing
    }

    /// The items that match every expansion of a URI template.
    pub(crate) fn covering(&self, template: &str) -> Vec<&(Pattern, T)> {
        // An item that matches a URI also applies when a query or a fragment is added to it.
        let end = ["{?", "{#"].into_iter().filter_map(|start| template.find(start)).min();
        let masked = mask_template(template.split_at(end.unwrap_or(template.len())).0);
        self.items_at(self.applying([masked.as_str()]))
    }

    /// The items that may match some expansion of a URI template, judging by how both start and end.
    pub(crate) fn overlapping(&self, template: &str) -> Vec<&(Pattern, T)> {
        let masked = mask_template(template);
        let globs = self.readings.iter().map(|(_, glob)| glob);
        let overlapping = globs.filter(|glob| glob.changes == 0 && may_overlap(&glob.masked, &masked));
        self.items_at(overlapping.map(|glob| glob.item).collect())
    }

    fn applying<'t>(&self, texts: impl IntoIterator<Item = &'t str>) -> BTreeSet<usize> {
        let matches = texts.into_iter().flat_map(|text| self.readings.matching(text));
        matches.filter(|(_, glob)| glob.applies).map(|(_, glob)| glob.item).collect()
    }

    fn items_at(&self, places: BTreeSet<usize>) -> Vec<&(Pattern, T)> {
        places.into_iter().filter_map(|place| self.items.get(place)).collect()
    }
}

impl GlobReading {
    fn lists(&self, reading: &Reading) -> bool {
        let has_host = |host: &Names<()>| host.matching(Parts::of(&reading.text).host).next().is_some();
        reading.has_all(self.changes) && self.host.as_deref().is_none_or(has_host)
    }
}

/// Returns `None` if there are too many.
fn readings_of_glob(
    item: usize,
    pattern: &Pattern,
    errors: &mut Vec<Finding>,
) -> Option<Vec<(Pattern, GlobReading)>> {
    if pattern.text.len() > MAX_GLOB_BYTES {
        return None;
    }
    let mut wildcards = Wildcards::new();
    let mut found: BTreeSet<(String, Changes, bool)> = BTreeSet::new();
    for masked in wildcards.mask(&pattern.text)? {
        // What looks like the host of `https://*.PDF` may be the end of a path, which `normalize` would
        // spoil. So the glob is also read with only its escapes normalized.
        let (normal, literal) =
            (Readings::of(&masked)?, Readings::normalized_by(normalize_escapes, &masked)?);
        for Reading { text, changes, .. } in normal.all().chain(literal.all()) {
            found.insert((text.clone(), *changes, changes & DROPPED_PARTS == 0));
            found.extend(folder_of(text).into_iter().map(|folder| (folder, changes | RESOLVED, false)));
        }
        if found.len() > MAX_READINGS_OF_GLOB {
            return None;
        }
    }
    let glob = |masked: &str| Pattern { text: wildcards.unmask(masked), span: pattern.span };
    let readings = found.into_iter().map(|(masked, changes, applies)| {
        let host = wildcard_host(&masked).map(|host| Box::new(Names::new(vec![(glob(host), ())], errors)));
        (glob(&masked), GlobReading { item, masked, changes, applies, host })
    });
    Some(readings.collect())
}

/// `docs/*` matches `docs/` and `docs/?page=2`, so it must also list their readings without that slash.
fn folder_of(masked: &str) -> Vec<String> {
    match masked.strip_suffix(ANY_TEXT).and_then(|start| start.strip_suffix('/')) {
        Some(folder) if !folder.ends_with(is_placeholder) && !folder.ends_with('/') => {
            vec![folder.to_owned(), format!("{folder}?{ANY_TEXT}"), format!("{folder}#{ANY_TEXT}")]
        }
        _ => Vec::new(),
    }
}

/// The host of a web glob such as `https://*.example.com/*`.
fn wildcard_host(masked: &str) -> Option<&str> {
    let parts = Parts::of(masked);
    let has_wildcard = parts.host.contains(is_placeholder) && !parts.host.ends_with(is_placeholder);
    (parts.is_web() && has_wildcard && !parts.path.is_empty()).then_some(parts.host)
}

/// Replaces each `{expression}` with the placeholder for `*`.
fn mask_template(template: &str) -> String {
    let mut pieces = template.split('{');
    let mut masked = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        masked.push(ANY_TEXT);
        masked.push_str(piece.split_once('}').map_or("", |(_, after)| after));
    }
    normalize(&masked)
}

fn may_overlap(glob: &str, template: &str) -> bool {
    let ((glob_start, glob_end), (start, end)) = (literal_ends(glob), literal_ends(template));
    let is_open = glob.contains(is_placeholder);
    (glob_start.starts_with(start) || (is_open && start.starts_with(glob_start)))
        && (glob_end.ends_with(end) || (is_open && end.ends_with(glob_end)))
}

/// The text before the first wildcard, and the text after the last.
fn literal_ends(masked: &str) -> (&str, &str) {
    let start = masked.split(is_placeholder).next().unwrap_or_default();
    (start, masked.rsplit(is_placeholder).next().unwrap_or_default())
}
