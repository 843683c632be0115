//! Merged names: `ALIAS__NAME`, within the 64 of `A-Za-z0-9_-` that every client takes.

use callgate_mcp::merged_name;
use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 64;
const HASH_DIGITS: usize = 8;

/// A name that does not fit is cut and cleaned, and ends in a hash of what it was.
pub(super) fn merged(alias: &str, name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let whole = merged_name::join(alias, name);
    if whole.len() <= MAX_LENGTH && whole.chars().all(plain) {
        return whole;
    }
    let kept: String =
        whole.chars().map(|c| if plain(c) { c } else { '_' }).take(MAX_LENGTH - HASH_DIGITS - 1).collect();
    format!("{kept}-{:.HASH_DIGITS$}", hex::encode(Sha256::digest(name)))
}

/// Whether a name may have been cut, so that only the server's list can tell what it was.
pub(super) fn ends_in_hash(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(_, hash)| {
        hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}
