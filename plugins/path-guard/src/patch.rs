//! The files that a patch changes.

/// The headers of a unified diff, of git's renames, and of the `apply_patch` format.
const HEADERS: [&str; 8] = [
    "+++ ",
    "--- a/",
    "rename from ",
    "rename to ",
    "*** Add File: ",
    "*** Update File: ",
    "*** Delete File: ",
    "*** Move to: ",
];

pub(crate) fn paths(patch: &str) -> impl Iterator<Item = &str> {
    let named = patch.lines().filter_map(|line| HEADERS.iter().find_map(|header| line.strip_prefix(header)));
    let paths = named.map(|rest| rest.split('\t').next().unwrap_or_default().trim().trim_matches('"'));
    paths.map(|path| path.strip_prefix("b/").unwrap_or(path)).filter(|path| *path != "/dev/null")
}
