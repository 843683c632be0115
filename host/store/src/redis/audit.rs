//! The copy of the audit log that the console reads: one capped stream for the whole store.

use super::{RedisStore, scripts};
use crate::StoreError;

const MAX_LINES: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
/// A stream that nothing is added to goes after 30 days.
const TTL_MS: u64 = 30 * 24 * 3_600_000;

impl RedisStore {
    /// Adds lines to the stream, which keeps the last 100,000, or the last 64 MiB.
    pub async fn append_audit(&self, lines: &[Vec<u8>]) -> Result<(), StoreError> {
        if lines.is_empty() {
            return Ok(());
        }
        self.run(&scripts::APPEND_AUDIT, 0, (MAX_LINES, MAX_BYTES, TTL_MS, lines)).await
    }

    /// Up to `count` entry ids and lines, oldest first, from the start or after the id `after`.
    pub async fn read_audit(
        &self,
        after: Option<&str>,
        count: usize,
    ) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let from = after.map_or_else(|| "-".to_owned(), |id| format!("({id}"));
        self.run(&scripts::READ_AUDIT, 0, (from, count.min(MAX_LINES))).await
    }
}
