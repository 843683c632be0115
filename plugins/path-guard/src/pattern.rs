//! Patterns of paths: `*` within a name, `**` for any number of folders.

use crate::location::{Location, Origins, Volume, is_slash};
use crate::names::fold;
use crate::readings::check_literal;

/// A pattern from the settings.
#[derive(Debug)]
pub(crate) struct Pattern {
    /// `None` for a pattern that matches at any depth, on any volume.
    volume: Option<Volume>,
    /// Folded names, joined by `/`.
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
        Ok(Self { volume: None, glob: format!("**/{}", names.join("/")) })
    }

    pub(crate) fn is_on_windows(&self) -> bool {
        self.volume.as_ref().is_some_and(Volume::is_windows)
    }

    pub(crate) fn reach(&self, volume: &Volume, names: &[String]) -> Reach {
        match &self.volume {
            Some(own) if own != volume => Reach::Apart,
            _ => reach(&self.glob, names),
        }
    }
}

/// Matches folded names against a glob, without backtracking.
pub(crate) fn reach(glob: &str, names: &[String]) -> Reach {
    // Bit n is set when the glob so far matches the first n names.
    let mut matched: u128 = 1;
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

/// A glob as a reason shows it.
pub(crate) fn shown(glob: &str) -> String {
    glob.trim_start_matches("**/").to_owned()
}
