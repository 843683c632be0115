//! Finds the secrets in one text, in one pass for the built-in kinds.

use std::ops::Range;

use crate::assignment::Name;
use crate::bytes::{is_token, run};
use crate::formats::{FORMATS, Format};
use crate::mask::{NAMED, PATTERN};
use crate::names::{self, Class, STEMS};
use crate::pattern::Pattern;
use crate::value::{self, Place};

/// The bits of [`CANDIDATES`] that stand for formats. Each bit above them stands for a stem of secrets' names.
const FORMAT_BITS: u128 = (1 << FORMATS.len()) - 1;

/// How many places are ruled out at once.
const BLOCK: usize = 8;

/// A secret in a text.
#[derive(Debug)]
pub struct Secret {
    /// Where it is.
    pub span: Range<usize>,
    /// What its mask calls it.
    pub kind: &'static str,
}

/// For each byte, one bit for each prefix or stem that has that byte first, second, and third. Two bytes would
/// not do, since ordinary words are full of the pairs that stems start with.
static CANDIDATES: [[u128; 256]; 3] = [candidates_by_byte(0), candidates_by_byte(1), candidates_by_byte(2)];

/// The same with the two halves of each entry merged, which is quicker to read and wrong only in finding too much.
static ROUGH_CANDIDATES: [[u64; 256]; 3] = [halved(0), halved(1), halved(2)];

/// The secrets in `text`, in order and apart. `key` is the name that the text is the value of in JSON.
pub fn secrets(text: &str, key: &str, patterns: &[Pattern]) -> Vec<Secret> {
    let mut found = built_in(text.as_bytes());
    found.extend(member(text, key).into_iter().map(|span| Secret { span, kind: NAMED }));
    for pattern in patterns {
        let spans = std::iter::successors(pattern.find(text, 0), |last| pattern.find(text, last.end));
        found.extend(spans.map(|span| Secret { span, kind: PATTERN }));
    }
    merged(found)
}

/// Sorts secrets, and makes one of those that overlap. Of two that start together, the first names it.
pub fn merged(mut found: Vec<Secret>) -> Vec<Secret> {
    found.sort_by_key(|secret| secret.span.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.span.start < kept.span.end;
        if overlaps {
            kept.span.end = kept.span.end.max(next.span.end);
        }
        overlaps
    });
    found
}

/// The secrets that a JSON string holds because of its key.
fn member(text: &str, key: &str) -> Vec<Range<usize>> {
    let key = key.as_bytes();
    let has_stem = key.len() <= 128 && (0..key.len()).any(|at| names::starts_with_stem(&key[at..]));
    match has_stem.then(|| names::class_of(key)).flatten() {
        None => Vec::new(),
        Some(class @ (Class::Authorization | Class::Cookie)) => {
            let name = if class == Class::Cookie { "Cookie" } else { "Authorization" };
            let (line, shift) = (format!("{name}:{text}"), name.len() + 1);
            let spans =
                Name::at(line.as_bytes(), 0, name.len()).map(|name| name.secrets()).unwrap_or_default();
            spans.into_iter().map(|span| span.start - shift..span.end - shift).collect()
        }
        Some(class) => {
            let place = if key.iter().any(u8::is_ascii_lowercase) { Place::Text } else { Place::Variable };
            value::is_secret(text.as_bytes(), class, place).then_some(0..text.len()).into_iter().collect()
        }
    }
}

fn built_in(text: &[u8]) -> Vec<Secret> {
    let mut found = Vec::new();
    let (mut prefixed_end, mut named_end) = (0, 0);
    let mut next = 0;
    while let Some((at, candidates)) = next_candidates(text, next) {
        next = at + 1;
        if at >= prefixed_end
            && let Some((format, span)) = prefixed(text, at, candidates & FORMAT_BITS)
        {
            // A URL's user name lies between the prefix and the password, and may itself be a token.
            if span.start == at {
                prefixed_end = span.end;
            }
            if !format.is_harmless(&text[span.clone()]) {
                found.push(Secret { span, kind: format.kind });
            }
        }
        if candidates & !FORMAT_BITS != 0 && at >= named_end && names::starts_with_stem(&text[at..]) {
            named_end = at + run(&text[at..], is_token);
            for span in Name::at(text, at, named_end).map(|name| name.secrets()).unwrap_or_default() {
                named_end = span.end;
                found.push(Secret { span, kind: NAMED });
            }
        }
    }
    // Where both find a secret, the known format gives the mask its name.
    found.sort_by_key(|secret| secret.kind == NAMED);
    found
}

/// The first place at or after `from` where a prefix or stem may start, with their bits. Nearly all of the search's
/// time is spent in this loop, and inlining it would leave it too few registers.
#[inline(never)]
fn next_candidates(text: &[u8], from: usize) -> Option<(usize, u128)> {
    let [first, second, third] = &CANDIDATES;
    let candidates = |bytes: &[u8]| {
        first[usize::from(bytes[0])] & second[usize::from(bytes[1])] & third[usize::from(bytes[2])]
    };
    let mut start = from;
    loop {
        while text[start..].first_chunk().is_some_and(has_no_candidates) {
            start += BLOCK;
        }
        let mut block = text[start..].windows(3).take(BLOCK);
        if block.len() == 0 {
            return None;
        }
        let end = start + block.len();
        match block.position(|bytes| candidates(bytes) != 0) {
            Some(at) => return Some((start + at, candidates(&text[start + at..]))),
            None => start = end,
        }
    }
}

/// Rules out a block of places with no branch for each.
fn has_no_candidates(bytes: &[u8; BLOCK + 2]) -> bool {
    let [first, second, third] = &ROUGH_CANDIDATES;
    let byte = |at: usize| usize::from(bytes[at]);
    (0..BLOCK).fold(0, |any, at| any | first[byte(at)] & second[byte(at + 1)] & third[byte(at + 2)]) == 0
}

fn prefixed(text: &[u8], at: usize, mut candidates: u128) -> Option<(&'static Format, Range<usize>)> {
    while candidates != 0 {
        let format = &FORMATS[candidates.trailing_zeros() as usize];
        if let Some(span) = format.span(text, at) {
            return Some((format, span));
        }
        candidates &= candidates - 1;
    }
    None
}

const fn halved(position: usize) -> [u64; 256] {
    let (whole, mut table, mut byte) = (candidates_by_byte(position), [0; 256], 0);
    while byte < table.len() {
        table[byte] = (whole[byte] | whole[byte] >> 64) as u64;
        byte += 1;
    }
    table
}

const fn candidates_by_byte(position: usize) -> [u128; 256] {
    let mut table = [0_u128; 256];
    let mut index = 0;
    while index < FORMATS.len() {
        table[FORMATS[index].prefix.as_bytes()[position] as usize] |= 1 << index;
        index += 1;
    }
    index = 0;
    while index < STEMS.len() {
        let (stem, mut byte) = (STEMS[index].as_bytes(), 0);
        while byte < table.len() {
            // Any byte may follow a stem as short as `pw`.
            if position >= stem.len() || stem[position] == (byte as u8).to_ascii_lowercase() {
                table[byte] |= 1 << (FORMATS.len() + index);
            }
            byte += 1;
        }
        index += 1;
    }
    table
}
