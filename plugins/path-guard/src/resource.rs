//! Finds the files that a resource's URI may name.

use crate::readings::percent_decode;

/// The plain `file:` URLs that a server may take `uri` for. The list is empty for any other scheme.
///
/// A URL parser ends the path at `?` or `#`, while a server that only strips the scheme keeps them as part of
/// the file's name. So there is one URL for each place where the path may end.
pub(crate) fn file_urls(uri: &str) -> Vec<String> {
    if !has_file_scheme(uri) {
        return Vec::new();
    }
    let shortened = ['?', '#'].into_iter().filter_map(|end| Some(uri.split_once(end)?.0));
    shortened.chain([uri]).map(|url| url.replace('?', "%3F").replace('#', "%23")).collect()
}

/// Also recognises a scheme that is padded or percent-encoded, so that the later checks refuse it.
fn has_file_scheme(uri: &str) -> bool {
    let start = uri.split('/').next().unwrap_or_default();
    let start = percent_decode(start).unwrap_or_else(|_| start.to_owned());
    let visible = start.chars().filter(|c| !c.is_whitespace() && !c.is_control());
    visible.take("file:".len()).collect::<String>().eq_ignore_ascii_case("file:")
}
