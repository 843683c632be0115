//! One spelling for the names that a lenient server treats as the same.

/// Lowers the case, and drops whitespace and control characters from both ends.
pub(crate) fn fold(name: &str) -> String {
    let name = name.trim_matches(|c: char| c.is_whitespace() || c.is_control());
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    // Going through upper case turns U+017F into `s`.
    name.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}
