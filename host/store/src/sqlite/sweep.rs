//! Deletes expired counters, charges and states, a few rows at a time.
//!
//! Each write that adds rows also runs a step of this cleanup, and a step can delete more rows than the write
//! added. So the file stops growing, without a background timer.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::APPROVALS;

/// How long an empty counter or an expired state is kept, so that a call whose time is late still finds it.
pub(super) const GRACE_MS: i64 = 60_000;

const COUNTERS_PER_STEP: usize = 4;
const CHARGES_PER_STEP: i64 = 128;
const STATES_PER_STEP: i64 = 8;

/// A counter's `review` column says when to consider deleting it. This value means at the next step.
const AT_ONCE: i64 = 0;

/// Returns the time for a sweep to go by. It follows `now` only once the clock has kept to it for [`GRACE_MS`], so
/// a clock that is briefly far ahead deletes nothing that still counts.
pub(super) fn trusted_time(db: &Connection, now: i64) -> Result<i64> {
    let (mut trusted, seen): (i64, i64) = db
        .prepare_cached("SELECT trusted, seen FROM upkeep")?
        .query_row([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    if (now - seen).abs() >= GRACE_MS {
        trusted = if now > seen { seen } else { trusted.min(now) };
        db.prepare_cached("UPDATE upkeep SET trusted = ?1, seen = ?2")?.execute([trusted, now])?;
    }
    Ok(now.min(trusted + GRACE_MS))
}

pub(super) fn idle_counters(db: &Connection, now: i64, steps: usize) -> Result<()> {
    for _ in 0..steps * COUNTERS_PER_STEP {
        let due: Option<(i64, i64, bool)> = db
            .prepare_cached(
                "SELECT id, max(until, moved_until), name IS NULL FROM counters
                 WHERE review <= ?1 ORDER BY review LIMIT 1",
            )?
            .query_row([now], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
            .optional()?;
        let Some((id, until, dropped)) = due else { break };
        if dropped || until + GRACE_MS <= now {
            remove(db, id)?;
        } else {
            db.prepare_cached("UPDATE counters SET review = ?2 WHERE id = ?1")?
                .execute([id, until + GRACE_MS])?;
        }
    }
    Ok(())
}

/// Deletes some of the rows that stopped counting by `now`, and says whether that was all of them.
pub(super) fn expired_charges(db: &Connection, counter: i64, now: i64) -> Result<bool> {
    let first_spared: Option<i64> = db
        .prepare_cached(
            "SELECT until FROM charges WHERE counter = ?1 AND until <= ?2 ORDER BY until LIMIT 1 OFFSET ?3",
        )?
        .query_row([counter, now, CHARGES_PER_STEP], |row| row.get(0))
        .optional()?;
    db.prepare_cached("DELETE FROM charges WHERE counter = ?1 AND until <= ?2")?
        .execute([counter, first_spared.map_or(now, |until| until - 1)])?;
    Ok(first_spared.is_none())
}

pub(super) fn expired_states(db: &Connection, now: i64) -> Result<()> {
    db.prepare_cached(
        "DELETE FROM states
         WHERE rowid IN (SELECT rowid FROM states WHERE expires <= ?1 ORDER BY expires LIMIT ?2)",
    )?
    .execute([now - GRACE_MS, STATES_PER_STEP])?;
    Ok(())
}

pub(super) fn has_expired_approvals(db: &Connection, now: i64) -> Result<bool> {
    let (first, end) = range_of(APPROVALS);
    db.prepare_cached("SELECT 1 FROM states WHERE expires <= ?1 AND name >= ?2 AND name < ?3")?
        .exists(params![now, first, end])
}

/// Approvals get no grace, under any prefix, because they hold arguments. But after a jump in the clock, only those
/// that had expired before it are deleted, until the clock has kept to the new time for [`GRACE_MS`].
pub(super) fn expired_approvals(db: &Connection, now: i64) -> Result<()> {
    trusted_time(db, now)?;
    // A new store has no earlier time to compare with. In a running proxy the two times are about a minute apart.
    let now: i64 = db
        .prepare_cached("SELECT iif(trusted = 0 OR seen - trusted < ?2, ?1, min(trusted, ?1)) FROM upkeep")?
        .query_row([now, 2 * GRACE_MS], |row| row.get(0))?;
    let (first, end) = range_of(APPROVALS);
    db.prepare_cached("DELETE FROM states WHERE expires <= ?1 AND name >= ?2 AND name < ?3")?
        .execute(params![now, first, end])
        .map(drop)
}

pub(super) fn forget(db: &Connection, prefix: &str, name_prefix: &str) -> Result<()> {
    let (first, end) = range_of(name_prefix);
    db.prepare_cached("DELETE FROM states WHERE prefix = ?1 AND name >= ?2 AND name < ?3")?
        .execute(params![prefix, first, end])?;
    let dropped = db
        .prepare_cached(
            "UPDATE counters SET name = NULL, review = ?4 WHERE prefix = ?1 AND name >= ?2 AND name < ?3",
        )?
        .execute(params![prefix, first, end, AT_ONCE])?;
    idle_counters(db, AT_ONCE, dropped.min(COUNTERS_PER_STEP))
}

/// Returns the start and the exclusive end of the names that begin with `name_prefix`. UTF-8 never contains 0xFF,
/// so the end sorts after all of them.
pub(super) fn range_of(name_prefix: &str) -> (&[u8], Vec<u8>) {
    (name_prefix.as_bytes(), [name_prefix.as_bytes(), b"\xFF"].concat())
}

pub(super) fn counters_held(db: &Connection) -> Result<i64> {
    db.prepare_cached("SELECT counters FROM tally")?.query_row([], |row| row.get(0))
}

/// Deletes a counter. One with too many charges for a single step only loses its name for now, so that no call
/// finds it half deleted.
fn remove(db: &Connection, id: i64) -> Result<()> {
    if expired_charges(db, id, i64::MAX)? {
        db.prepare_cached("DELETE FROM counters WHERE id = ?1")?.execute([id])?;
    } else {
        db.prepare_cached("UPDATE counters SET name = NULL WHERE id = ?1")?.execute([id])?;
    }
    Ok(())
}
