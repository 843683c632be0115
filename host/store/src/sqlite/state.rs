//! Plugins' states, changed by compare-and-swap.
//!
//! Versions come from one sequence for the whole store. A write gives its state the next odd number. Reading an
//! absent state returns the sequence's current even number, which means "absent at that point". So a version is
//! never reused, and a deleted state needs no tombstone row.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::sweep;
use crate::Versioned;

/// How much a store may hold. The bytes are those of keys and values.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    pub(super) states: i64,
    pub(super) bytes: usize,
}

/// Identifies one state's row, with the time against which its expiry is checked.
#[derive(Clone, Copy)]
pub(super) struct StateRow<'a> {
    pub(super) prefix: &'a str,
    pub(super) key: &'a str,
    pub(super) now: i64,
}

struct Stored {
    version: i64,
    expires: i64,
    bytes: i64,
}

struct Tally {
    states: i64,
    bytes: i64,
    version: i64,
    deleted_version: i64,
}

impl StateRow<'_> {
    pub(super) fn read(self, db: &Connection) -> Result<Versioned> {
        let live: Option<(Option<String>, i64)> = db
            .prepare_cached(
                "SELECT value, version FROM states WHERE prefix = ?1 AND name = ?2 AND expires > ?3",
            )?
            .query_row(params![self.prefix, self.key.as_bytes(), self.now], |row| {
                Ok((row.get(0)?, row.get(1)?))
            })
            .optional()?;
        let (value, version) = match live {
            Some(live) => live,
            None => (None, Tally::load(db)?.version),
        };
        Ok(Versioned { value, version: version.cast_unsigned() })
    }

    /// Writes or deletes the state if it still has the `expected` version, and says whether it did. `None` means
    /// that the store is full. That is not an error here, because the cleanup must still be committed.
    pub(super) fn swap(
        self,
        db: &Connection,
        expected: i64,
        value: Option<&str>,
        ttl: i64,
        capacity: Capacity,
    ) -> Result<Option<bool>> {
        let Tally { states, bytes, .. } = Tally::load(db)?;
        let most_growth = signed(self.key.len() + value.map_or(0, str::len));
        let needs_room = states >= capacity.states || most_growth > signed(capacity.bytes) - bytes;
        sweep::expired_states(db, if needs_room { self.now } else { sweep::trusted_time(db, self.now)? })?;
        let (stored, tally) = (self.stored(db)?, Tally::load(db)?);
        let unchanged = match &stored {
            Some(stored) if stored.expires > self.now => expected == stored.version,
            Some(expired) => tally.is_later(expected, expired.version),
            None => tally.is_later(expected, tally.deleted_version),
        };
        if !unchanged {
            return Ok(Some(false));
        }
        let Some(value) = value else {
            self.delete(db)?;
            return Ok(Some(true));
        };

        let bytes = signed(self.key.len() + value.len());
        let growth = bytes - stored.as_ref().map_or(0, |stored| stored.bytes);
        if (stored.is_none() && tally.states >= capacity.states)
            || growth > signed(capacity.bytes) - tally.bytes
        {
            return Ok(None);
        }
        db.prepare_cached(
            "INSERT INTO states (prefix, name, version, expires, bytes, value) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (prefix, name) DO UPDATE SET version = ?3, expires = ?4, bytes = ?5, value = ?6",
        )?
        .execute(params![self.prefix, self.key.as_bytes(), tally.version + 1, self.now + ttl, bytes, value])?;
        db.prepare_cached(
            "UPDATE state_tally SET states = states + ?1, bytes = bytes + ?2, version = version + 2",
        )?
        .execute([i64::from(stored.is_none()), growth])?;
        Ok(Some(true))
    }

    pub(super) fn has_version(self, db: &Connection, version: i64) -> Result<bool> {
        Ok(self.stored(db)?.is_some_and(|stored| stored.expires > self.now && stored.version == version))
    }

    pub(super) fn delete(self, db: &Connection) -> Result<()> {
        db.prepare_cached("DELETE FROM states WHERE prefix = ?1 AND name = ?2")?
            .execute(params![self.prefix, self.key.as_bytes()])
            .map(drop)
    }

    fn stored(self, db: &Connection) -> Result<Option<Stored>> {
        db.prepare_cached("SELECT version, expires, bytes FROM states WHERE prefix = ?1 AND name = ?2")?
            .query_row(params![self.prefix, self.key.as_bytes()], |row| {
                Ok(Stored { version: row.get(0)?, expires: row.get(1)?, bytes: row.get(2)? })
            })
            .optional()
    }
}

impl Tally {
    fn load(db: &Connection) -> Result<Self> {
        db.prepare_cached("SELECT states, bytes, version, deleted_version FROM state_tally")?.query_row(
            [],
            |row| {
                Ok(Self {
                    states: row.get(0)?,
                    bytes: row.get(1)?,
                    version: row.get(2)?,
                    deleted_version: row.get(3)?,
                })
            },
        )
    }

    /// Whether the store reached `version` after the write of `written`.
    fn is_later(&self, version: i64, written: i64) -> bool {
        written < version && version <= self.version
    }
}

fn signed(bytes: usize) -> i64 {
    i64::try_from(bytes).unwrap_or(i64::MAX)
}
