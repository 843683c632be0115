//! Patterns of paths: `*` within a name, `**` for any number of folders.

use std::collections::BTreeMap;

use crate::location::{Location, Origins, Volume, is_slash};
use crate::names::fold;
use crate::readings::check_literal;

/// A pattern from the settings.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    /// `None` for a pattern that matches at any depth, on any volume.
    volume: Option<Volume>,
    /// Folded names, joined by `/`. It starts with `/` if it names one place.
    pub(crate) glob: String,
}

/// How a path stands to what a pattern names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// It is a match, or lies inside one.
    Inside,
    /// It is a folder whose name the pattern relies on: renamed, its files would no longer match.
    Above,
    Apart,
}

impl Pattern {
    pub(crate) fn parse(text: &str, origins: &Origins) -> Result<Self, String> {
        check_literal(text).map_err(|refusal| refusal.to_string())?;
        if text.strip_prefix(r"\\?\").unwrap_or(text).contains(['?', '[', '{']) || text.starts_with('!') {
            return Err("has syntax other than `*` and `**`".to_owned());
        }
        let first = text.split(is_slash).next().unwrap_or_default();
        let is_anchored = matches!(first, "" | "." | "..") || first.starts_with('~') || first.ends_with(':');
        if is_anchored && !text.is_empty() {
            let location = Location::resolve(text, origins).map_err(|refusal| refusal.to_string())?;
            let names: Vec<String> = location.names.iter().map(|name| fold(name)).collect();
            return Ok(Self { volume: Some(location.volume), glob: format!("/{}", names.join("/")) });
        }
        let names: Vec<String> = text.split(is_slash).filter(|name| !name.is_empty()).map(fold).collect();
        if names.is_empty() || names.iter().any(String::is_empty) {
            return Err("is empty, or has `.` or `..` in it".to_owned());
        }
        Ok(Self { volume: None, glob: names.join("/") })
    }

    pub(crate) fn is_on_windows(&self) -> bool {
        self.volume.as_ref().is_some_and(Volume::is_windows)
    }

    /// `path` must be folded.
    pub(crate) fn reach(&self, path: &Location) -> Reach {
        match &self.volume {
            Some(own) if *own != path.volume => Reach::Apart,
            _ => reach(&self.glob, &path.names),
        }
    }
}

/// A built-in list of globs, indexed so that a path is compared with few of them.
pub(crate) struct GlobSet {
    by_first_name: BTreeMap<&'static str, Vec<&'static str>>,
    /// Those whose first name has a `*`, with the text before and after it.
    others: Vec<(&'static str, &'static str, &'static str)>,
}

impl GlobSet {
    pub(crate) fn new(globs: &[&'static str]) -> Self {
        let mut set = Self { by_first_name: BTreeMap::new(), others: Vec::new() };
        for glob in globs {
            let first = glob.trim_start_matches('/').split('/').next().unwrap_or_default();
            match first.split_once('*').zip(first.rsplit_once('*')) {
                Some(((head, _), (_, tail))) => set.others.push((head, tail, glob)),
                None => set.by_first_name.entry(first).or_default().push(glob),
            }
        }
        set
    }

    /// A glob that these folded names are inside, or else one that they are above.
    pub(crate) fn find(&self, names: &[String]) -> Option<(&'static str, Reach)> {
        let named = names.iter().filter_map(|name| self.by_first_name.get(name.as_str())).flatten();
        let bytes = |pick: fn(&[u8]) -> Option<&u8>| {
            names.iter().filter_map(|name| pick(name.as_bytes())).fold(0, |bytes, byte| bytes | bit(*byte))
        };
        let (first_bytes, last_bytes) = (bytes(<[u8]>::first), bytes(<[u8]>::last));
        let fits = |head: &str, tail: &str| {
            let has = |bytes: u64, byte: Option<&u8>| byte.is_none_or(|byte| bytes & bit(*byte) != 0);
            has(first_bytes, head.as_bytes().first())
                && has(last_bytes, tail.as_bytes().last())
                && names.iter().any(|name| name.ends_with(tail) && name.starts_with(head))
        };
        let others = self.others.iter().filter(|(head, tail, _)| fits(head, tail)).map(|(_, _, glob)| glob);
        let found = named.chain(others).map(|glob| (*glob, reach(glob, names)));
        found.filter(|(_, reach)| *reach != Reach::Apart).min_by_key(|(_, reach)| *reach != Reach::Inside)
    }
}

/// A byte's place in a set that rules most globs out at once. Bytes may share a place.
fn bit(byte: u8) -> u64 {
    1 << (byte % 64)
}

/// Matches folded names against a glob, without backtracking.
fn reach(glob: &str, names: &[String]) -> Reach {
    // Bit n is set when the glob so far matches the first n names.
    let mut matched: u128 = if glob.starts_with('/') { 1 } else { u128::MAX };
    let mut above = names.is_empty() && glob.starts_with('/');
    for part in glob.split('/').filter(|part| !part.is_empty()) {
        if part == "**" {
            matched = u128::MAX << matched.trailing_zeros();
            continue;
        }
        let mut next: u128 = 0;
        for (depth, name) in names.iter().enumerate() {
            if (matched >> depth) & 1 == 1 && name_matches(part, name) {
                next |= 1 << (depth + 1);
            }
        }
        if next == 0 {
            return if above { Reach::Above } else { Reach::Apart };
        }
        matched = next;
        above |= (matched >> names.len()) & 1 == 1;
    }
    Reach::Inside
}

fn name_matches(part: &str, name: &str) -> bool {
    // Nearly every pair differs in its first byte.
    if !part.starts_with('*') && part.as_bytes().first() != name.as_bytes().first() {
        return false;
    }
    let Some((head, rest)) = part.split_once('*') else { return part == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    name.strip_prefix(head)
        .and_then(|name| name.strip_suffix(tail))
        .and_then(|name| middle.split('*').try_fold(name, |name, piece| Some(name.split_once(piece)?.1)))
        .is_some()
}
