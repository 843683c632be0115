//! Finds the secrets in one text, in one pass for the built-in formats.

use std::ops::Range;

use crate::context;
use crate::formats::FORMATS;
use crate::settings::Pattern;

const NAMED: &str = "named-secret";

pub(crate) struct Secret {
    pub(crate) span: Range<usize>,
    pub(crate) kind: &'static str,
}

/// For each byte, one bit for each format whose prefix has that byte first, and second.
static FIRST: [u64; 256] = formats_by_byte(0);
static SECOND: [u64; 256] = formats_by_byte(1);

/// The secrets in `text`, in order and apart. `key` is the JSON key that the text is the value of.
pub(crate) fn secrets(text: &str, key: &str, patterns: &[Pattern]) -> Vec<Secret> {
    let mut found = built_in(text.as_bytes());
    if context::is_secret_name(key.as_bytes()) && context::opaque_value(text.as_bytes()) == Some(text.len()) {
        found.push(Secret { span: 0..text.len(), kind: NAMED });
    }
    for pattern in patterns {
        let spans = std::iter::successors(pattern.find(text, 0), |last| pattern.find(text, last.end));
        found.extend(spans.map(|span| Secret { span, kind: "pattern" }));
    }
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

fn built_in(text: &[u8]) -> Vec<Secret> {
    let mut found = Vec::new();
    let (mut prefixed_end, mut assigned_end) = (0, 0);
    for (at, pair) in text.windows(2).enumerate() {
        let candidates = FIRST[usize::from(pair[0])] & SECOND[usize::from(pair[1])];
        if candidates != 0
            && at >= prefixed_end
            && let Some(secret) = prefixed(text, at, candidates)
        {
            // A URL's user name lies between the prefix and the password, and may itself be a token.
            if secret.span.start == at {
                prefixed_end = secret.span.end;
            }
            found.push(secret);
        }
        if matches!(pair[0], b'=' | b':')
            && at >= assigned_end
            && let Some(span) = context::assigned(text, at)
        {
            assigned_end = span.end;
            found.push(Secret { span, kind: NAMED });
        }
    }
    // Where both find a secret, the known format gives the mask its name.
    found.sort_by_key(|secret| secret.kind == NAMED);
    found
}

fn prefixed(text: &[u8], at: usize, mut candidates: u64) -> Option<Secret> {
    while candidates != 0 {
        let format = &FORMATS[candidates.trailing_zeros() as usize];
        if let Some(span) = format.span(text, at) {
            return Some(Secret { span, kind: format.kind });
        }
        candidates &= candidates - 1;
    }
    None
}

const fn formats_by_byte(position: usize) -> [u64; 256] {
    let mut table = [0_u64; 256];
    let mut index = 0;
    while index < FORMATS.len() {
        table[FORMATS[index].prefix.as_bytes()[position] as usize] |= 1 << index;
        index += 1;
    }
    table
}
