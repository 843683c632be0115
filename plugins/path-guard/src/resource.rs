//! Finds the files that a resource's URI may name.

use path_rules::percent_decode;

/// The plain `file:` URLs or paths that a server may take `uri` for. A URI with no scheme is a path, and the
/// list is empty for any scheme but `file:`.
///
/// A URL parser ends the path at `?` or `#`, while a server that only strips the scheme keeps them as part of
/// the file's name. So there is one item for each place where the path may end.
pub(crate) fn paths(uri: &str) -> Vec<String> {
    let ends = ['?', '#'].into_iter().filter_map(|end| Some(uri.split_once(end)?.0)).chain([uri]);
    if has_file_scheme(uri) {
        ends.map(|url| url.replace('?', "%3F").replace('#', "%23")).collect()
    } else if has_scheme(uri) {
        Vec::new()
    } else {
        ends.map(str::to_owned).collect()
    }
}

/// Also recognises a scheme that is padded or percent-encoded, so that the later checks refuse it.
fn has_file_scheme(uri: &str) -> bool {
    let start = uri.split('/').next().unwrap_or_default();
    let start = percent_decode(start).unwrap_or_else(|_| start.to_owned());
    let visible = start.chars().filter(|c| !c.is_whitespace() && !c.is_control());
    visible.take("file:".len()).collect::<String>().eq_ignore_ascii_case("file:")
}

/// A single letter before the colon is a Windows drive.
fn has_scheme(uri: &str) -> bool {
    uri.split_once(':').is_some_and(|(scheme, _)| {
        scheme.len() > 1
            && scheme.starts_with(|c: char| c.is_ascii_alphanumeric())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))
    })
}
