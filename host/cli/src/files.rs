//! Reads files whose size is not known.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads at most one byte more than `limit`, so that the file's parser can tell that it is too large.
pub(crate) fn read_capped(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
