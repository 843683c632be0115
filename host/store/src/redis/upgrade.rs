//! Renames the counters that release 1 stored with arguments in their names.
//!
//! Each process does this once, because a replica of that release may have written more since the last time.

use super::{RedisStore, scripts};
use crate::{StoreError, name};

const BATCH: usize = 500;

impl RedisStore {
    pub(super) async fn upgrade(&self) -> Result<(), StoreError> {
        self.upgraded.get_or_try_init(|| Box::pin(self.rename_counters())).await.copied()
    }

    async fn rename_counters(&self) -> Result<(), StoreError> {
        let mut from = "-".to_owned();
        loop {
            let keys: Vec<String> = self.run(&scripts::COUNTER_KEYS, 0, (&from, BATCH)).await?;
            let renames: Vec<_> =
                keys.iter().filter_map(|key| Some((key, self.upgraded_key(key)?))).collect();
            if !renames.is_empty() {
                self.run::<()>(&scripts::RENAME_COUNTERS, 0, renames).await?;
            }
            let Some(last) = keys.get(BATCH - 1) else { return Ok(()) };
            from = format!("({last}");
        }
    }

    /// A key is the root, `LENGTH:PREFIX:c:`, the name, and `:WINDOW:FIXED`.
    fn upgraded_key(&self, key: &str) -> Option<String> {
        let (length, rest) = key.strip_prefix(self.root)?.split_once(':')?;
        let (prefix, rest) = rest.split_at_checked(length.parse().ok()?)?;
        let (rest, fixed) = rest.strip_prefix(":c:")?.rsplit_once(':')?;
        let (old, window) = rest.rsplit_once(':')?;
        Some(format!("{}{length}:{prefix}:c:{}:{window}:{fixed}", self.root, name::upgraded(old)?))
    }
}
