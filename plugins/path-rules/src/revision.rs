//! The files that a git revision names.

/// The paths in a revision such as `HEAD~1:src/main.rs`, `:0:.env` or `a:x..b:y`.
///
/// Both the commit (`main@{10:30}`) and the path may have a colon, so every colon counts as the separator.
pub fn revision_paths(revision: &str) -> Vec<&str> {
    /// More separators than any real revision has, which keeps the work linear.
    const MAX_COLONS: usize = 16;
    let ends = revision.split("..").map(|end| end.trim_start_matches('.')).filter(|end| *end != revision);
    let mut paths = Vec::new();
    // In `:/text`, the text is looked for in commit messages.
    for part in [revision].into_iter().chain(ends).filter(|part| !part.starts_with(":/")) {
        let colons = part.match_indices(':').take(MAX_COLONS).chain(part.rmatch_indices(':').take(1));
        paths.extend(colons.filter_map(|(at, _)| part.get(at + 1..)).filter(|path| !path.is_empty()));
    }
    paths.dedup();
    paths
}
