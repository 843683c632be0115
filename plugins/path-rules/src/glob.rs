//! Finds the listed files that a shell's wildcards are aimed at. No folder is read.
//!
//! `*` or `*.json` could match a secret in any folder, so a wildcard counts only if it spells part of a listed
//! name, or stands in the one folder where that name matters.

use crate::location::Location;
use crate::refusal::Refusal;
use crate::request::{Access, Request, Syntax};
use crate::rules::Resolved;
use crate::{code, secrets};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MAX_MATCHES: usize = 256;
/// With fewer leading characters, as in `s*`, a wildcard is aimed at nothing in particular.
const MIN_SPELT: usize = 3;

pub(crate) fn applies(request: &Request<'_>) -> bool {
    request.syntax == Syntax::Glob && request.access != Access::List
}

/// The paths to judge in place of a folded path with wildcards.
pub(crate) fn matches(
    path: &Location,
    settings: &Resolved,
    access: Access,
) -> Result<Vec<Location>, Refusal> {
    let mut found: Vec<Vec<String>> = vec![Vec::new()];
    for name in &path.names {
        let mut next = Vec::new();
        for folder in &found {
            let names = candidates(name, folder, settings, access).into_iter();
            next.extend(names.map(|name| [folder.as_slice(), &[name]].concat()));
            if next.len() > MAX_MATCHES {
                return Err(Refusal::Expansion);
            }
        }
        found = next;
    }
    Ok(found.into_iter().map(|names| Location { volume: path.volume.clone(), names }).collect())
}

fn candidates(name: &str, folder: &[String], settings: &Resolved, access: Access) -> Vec<String> {
    if !name.contains(WILDCARDS) {
        return vec![name.to_owned()];
    }
    let wildcard = Wildcard::new(name);
    let mut found = vec![wildcard.example()];
    let denied = settings.deny.iter().map(|pattern| pattern.glob.as_str());
    let code = code::globs().filter(|_| access.changes());
    for glob in denied.chain(secrets::globs().chain(code).map(|glob| -> &str { glob })) {
        let parents = [""].into_iter().chain(glob.split('/'));
        for (parent, part) in
            parents.zip(glob.split('/')).filter(|(_, part)| !matches!(*part, "" | "*" | "**"))
        {
            if folder.last().is_some_and(|last| last == parent) || wildcard.is_aimed_at(part) {
                found.extend(Some(part.replace('*', "x")).filter(|example| wildcard.matches(example)));
            }
        }
    }
    if access.changes() || wildcard.spelt() >= MIN_SPELT {
        let protected = settings.protect.iter().filter_map(|it| it.0.names.strip_prefix(folder)?.first());
        found.extend(protected.filter(|name| wildcard.matches(name)).cloned());
    }
    found.sort();
    found.dedup();
    found
}

/// One name of a glob, with `?` in place of each bracket expression.
struct Wildcard(Vec<char>);

impl Wildcard {
    fn new(mut name: &str) -> Self {
        let mut chars = Vec::new();
        while let Some((head, rest)) = name.split_once('[') {
            let Some((_, after)) = rest.split_once("]]").or_else(|| rest.split_once(']')) else { break };
            chars.extend(head.chars().chain(['?']));
            name = after;
        }
        chars.extend(name.chars());
        Self(chars)
    }

    /// A name that it matches, and that says no more than it does.
    fn example(&self) -> String {
        self.0.iter().map(|c| if WILDCARDS.contains(c) { 'x' } else { *c }).collect()
    }

    /// How many characters it fixes before its first `*`.
    fn spelt(&self) -> usize {
        self.0.iter().take_while(|c| **c != '*').filter(|c| **c != '?').count()
    }

    fn is_aimed_at(&self, part: &str) -> bool {
        match (self.0.as_slice(), part.strip_prefix('*')) {
            ([.., '*'], Some(_)) if !self.0.starts_with(&['*', '.']) => false,
            (chars, Some(extension)) => {
                let spelt =
                    chars.iter().rev().take_while(|c| **c != '.').filter(|c| c.is_alphanumeric()).count();
                extension.rfind('.') == Some(0) && spelt >= 2
            }
            (chars, None) => chars.first() == Some(&'.') || self.spelt() >= MIN_SPELT,
        }
    }

    /// As in a shell, only a dot matches a leading dot.
    fn matches(&self, name: &str) -> bool {
        if name.starts_with('.') && self.0.first() != Some(&'.') {
            return false;
        }
        let name: Vec<char> = name.chars().collect();
        let (mut at, mut seen, mut last_star) = (0, 0, None);
        while let Some(c) = name.get(seen) {
            match (self.0.get(at), last_star) {
                (Some('*'), _) => (at, last_star) = (at + 1, Some((at + 1, seen))),
                (Some(own), _) if own == c || *own == '?' => (at, seen) = (at + 1, seen + 1),
                (_, Some((after, from))) => {
                    (at, seen, last_star) = (after, from + 1, Some((after, from + 1)))
                }
                (_, None) => return false,
            }
        }
        self.0.iter().skip(at).all(|c| *c == '*')
    }
}
