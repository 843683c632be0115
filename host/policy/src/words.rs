//! Puts other people's text into messages.

use std::borrow::Cow;

use callgate_mcp::shorten;

const MAX_QUOTED: usize = 80;
/// Bounds the work of one suggestion.
const MAX_CANDIDATES: usize = 256;

/// `text`, cut to a length that fits in a message.
pub(crate) fn clip(text: &str) -> Cow<'_, str> {
    shorten(text, MAX_QUOTED)
}

pub(crate) fn quote(text: &str) -> String {
    format!("`{}`", clip(text))
}

/// "`a`, `b` or `c`".
pub(crate) fn one_of<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut words: Vec<String> = words.into_iter().map(quote).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}

/// Suggests the candidate that `written` is most likely a slip for.
pub(crate) fn did_you_mean<'a>(
    written: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let written = clip(written).to_lowercase();
    let tolerance = (written.chars().count() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .take(MAX_CANDIDATES)
        .map(|candidate| (strsim::osa_distance(&written, &clip(candidate).to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| format!("did you mean {}?", quote(candidate)))
}
