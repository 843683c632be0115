//! Reads a client's header for comparison with its message.

use http::HeaderMap;

/// Returns every value of a header, since one that is repeated must be refused.
pub(crate) fn header_values(headers: &HeaderMap, name: &str) -> Vec<Vec<u8>> {
    headers.get_all(name).iter().map(|value| value.as_bytes().to_vec()).collect()
}
