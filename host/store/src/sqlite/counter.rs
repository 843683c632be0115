//! One counter's window, kept as running totals.
//!
//! Each row of `charges` holds the counter's running total before that charge. The amount in a window is therefore
//! the current total minus that of the oldest unexpired row. That takes one look-up, however many rows there are.
//! Totals wrap at 2^63, which is more than any window can hold.

use rusqlite::{Connection, Error, OptionalExtension, Result, params};

use super::sweep;
use crate::limit::{Charge, MAX_SKEW_MS};
use crate::{Limit, Receipt};

/// Deleting expired rows in batches spares most takes a page write.
const ROWS_PER_SWEEP: i64 = 32;

pub(super) struct Counter<'a> {
    prefix: &'a str,
    limit: &'a Limit,
    stored: Stored,
    /// The call's time, or that of the newest charge if that is a little later.
    now: i64,
    /// Set if `stored` was corrected after a jump of the clock: the amount that now counts until `stored.until`.
    correction: Option<i64>,
}

#[derive(Default)]
struct Stored {
    id: Option<i64>,
    total: i64,
    clock: i64,
    until: i64,
    added: i64,
    moved: i64,
    moved_until: i64,
}

/// A window as seen at some moment.
struct Contents {
    used: i64,
    /// When its oldest row stops counting.
    next_expiry: i64,
}

impl<'a> Counter<'a> {
    pub(super) fn load(db: &Connection, prefix: &'a str, limit: &'a Limit, now: i64) -> Result<Self> {
        let Limit { counter, window, .. } = limit;
        let stored = db
            .prepare_cached(
                "SELECT id, total, clock, until, added, moved, moved_until FROM counters
                 WHERE prefix = ?1 AND name = ?2 AND window_ms = ?3 AND fixed = ?4",
            )?
            .query_row(params![prefix, counter.as_bytes(), window.length(), window.is_fixed()], |row| {
                Ok(Stored {
                    id: row.get(0)?,
                    total: row.get(1)?,
                    clock: row.get(2)?,
                    until: row.get(3)?,
                    added: row.get(4)?,
                    moved: row.get(5)?,
                    moved_until: row.get(6)?,
                })
            })
            .optional()?
            .unwrap_or_default();
        let mut counter = Self { prefix, limit, now: now.max(stored.clock), stored, correction: None };
        if counter.now - now > MAX_SKEW_MS {
            counter.move_back(db, now)?;
        } else {
            counter.restore_moved(db)?;
        }
        Ok(counter)
    }

    /// Dates the charges that lie in the future at `now`, so that they count for one more window.
    fn move_back(&mut self, db: &Connection, now: i64) -> Result<()> {
        let until = self.limit.window.until(now);
        if self.stored.until > until {
            let moved = self.contents_at(db, until.max(self.stored.clock))?.used;
            let expired = self.contents_at(db, until)?.used.wrapping_sub(moved);
            let total = self.stored.total.wrapping_sub(expired) & i64::MAX;
            self.stored = Stored { total, until, moved, moved_until: self.stored.until, ..self.stored };
            self.correction = Some(moved);
        } else {
            self.correction = Some(0);
        }
        (self.now, self.stored.clock) = (now, now);
        Ok(())
    }

    /// Counts the moved charges again if the clock returns to their time: it was the earlier time that was wrong.
    fn restore_moved(&mut self, db: &Connection) -> Result<()> {
        let Stored { moved, moved_until, total, until, .. } = self.stored;
        if (moved_until - self.limit.window.length()..moved_until).contains(&self.now)
            && let missing @ 1.. = moved - self.used(db)?
        {
            let (total, until) = (total.wrapping_add(missing) & i64::MAX, until.max(moved_until));
            self.stored = Stored { total, until, clock: self.now, moved: 0, ..self.stored };
            self.correction = Some(missing);
        }
        Ok(())
    }

    /// Writes what [`Self::load`] corrected. A refused call must do this too, or the wait would never shrink.
    pub(super) fn save_correction(&self, db: &Connection) -> Result<()> {
        let Some(amount) = self.correction else { return Ok(()) };
        let Stored { id, total, clock, until, moved, moved_until, .. } = self.stored;
        db.execute("DELETE FROM charges WHERE counter = ?1 AND until > ?2", params![id, until])?;
        db.execute(
            "INSERT OR IGNORE INTO charges (counter, until, total_before) VALUES (?1, ?2, ?3)",
            params![id, until, total.wrapping_sub(amount) & i64::MAX],
        )?;
        db.execute(
            "UPDATE counters SET total = ?2, clock = ?3, until = ?4, moved = ?5, moved_until = ?6 WHERE id = ?1",
            params![id, total, clock, until, moved, moved_until],
        )
        .map(drop)
    }

    pub(super) fn is_new(&self) -> bool {
        self.stored.id.is_none()
    }

    pub(super) fn used(&self, db: &Connection) -> Result<i64> {
        Ok(self.contents_at(db, self.now)?.used)
    }

    /// Returns the time at which enough charges have expired for the window to hold `allowance` or less, or `None`
    /// if that never happens.
    pub(super) fn drains_to(&self, db: &Connection, allowance: i64) -> Result<Option<i64>> {
        if allowance < 0 {
            return Ok(None);
        }
        let mut earliest = self.contents_at(db, self.now)?.next_expiry;
        let mut latest = self.stored.until;
        // The next expiry is nearly always enough, so it is tried before bisecting.
        let mut guess = earliest;
        while earliest < latest {
            let contents = self.contents_at(db, guess)?;
            if contents.used <= allowance {
                latest = guess;
            } else {
                earliest = contents.next_expiry;
            }
            guess = earliest.midpoint(latest);
        }
        Ok(Some(latest))
    }

    pub(super) fn sweep_is_due(&self) -> bool {
        self.needs_row() && self.stored.added % ROWS_PER_SWEEP == ROWS_PER_SWEEP - 1
    }

    pub(super) fn charge(self, db: &Connection, amount: i64) -> Result<Charge> {
        let until = self.limit.window.until(self.now);
        let id = match self.stored.id {
            Some(id) => id,
            None => self.create(db, until)?,
        };
        if self.needs_row() {
            db.prepare_cached("INSERT INTO charges (counter, until, total_before) VALUES (?1, ?2, ?3)")?
                .execute([id, until, self.stored.total])?;
        }
        if self.sweep_is_due() {
            sweep::expired_charges(db, id, sweep::trusted_time(db, self.now)? - sweep::GRACE_MS)?;
        }
        let total = self.stored.total.wrapping_add(amount) & i64::MAX;
        db.prepare_cached(
            "UPDATE counters SET total = ?2, clock = ?3, until = ?4, added = added + ?5, label = ?6, max = ?7
             WHERE id = ?1",
        )?
        .execute(params![
            id,
            total,
            self.now,
            until,
            self.needs_row(),
            self.limit.label,
            self.limit.max
        ])?;
        Ok(Charge { key: String::new(), counter: id, until, amount })
    }

    /// Whether this charge needs a new row. One that expires at the same time as the previous charge shares its
    /// row, which saves a page write.
    fn needs_row(&self) -> bool {
        self.limit.window.until(self.now) != self.stored.until
    }

    fn create(&self, db: &Connection, until: i64) -> Result<i64> {
        let Limit { counter, window, .. } = self.limit;
        let review = until + sweep::GRACE_MS;
        db.prepare_cached(
            "INSERT INTO counters (prefix, name, window_ms, fixed, review) VALUES (?1, ?2, ?3, ?4, ?5)",
        )?
        .execute(params![
            self.prefix,
            counter.as_bytes(),
            window.length(),
            window.is_fixed(),
            review
        ])?;
        Ok(db.last_insert_rowid())
    }

    fn contents_at(&self, db: &Connection, time: i64) -> Result<Contents> {
        let Some(id) = self.stored.id.filter(|_| self.stored.until > time) else {
            return Ok(Contents { used: 0, next_expiry: time });
        };
        let oldest = db
            .prepare_cached(
                "SELECT total_before, until FROM charges WHERE counter = ?1 AND until > ?2 ORDER BY until LIMIT 1",
            )?
            .query_row([id, time], |row| {
                let used = self.stored.total.wrapping_sub(row.get(0)?) & i64::MAX;
                Ok(Contents { used, next_expiry: self.stored.until.min(row.get(1)?) })
            });
        match (oldest, self.correction) {
            // A correction has no row until it is saved.
            (Err(Error::QueryReturnedNoRows), Some(used)) => {
                Ok(Contents { used, next_expiry: self.stored.until })
            }
            (oldest, _) => oldest,
        }
    }
}

/// Takes each charge out of every total that includes it. One that no longer counts, or that a jump of the clock
/// has moved out of its row, is left alone.
pub(super) fn refund(db: &Connection, receipt: &Receipt) -> Result<()> {
    for charge in &receipt.charges {
        let values = [charge.counter, charge.until, charge.amount, i64::MAX];
        let changed = db
            .prepare_cached(
                "UPDATE counters SET total = (total - ?3) & ?4 WHERE id = ?1 AND clock < ?2 AND ?3 <= (?4 & (
                     coalesce(
                         (SELECT total_before FROM charges WHERE counter = ?1 AND until > ?2 ORDER BY until LIMIT 1),
                         total
                     ) - (SELECT total_before FROM charges WHERE counter = ?1 AND until = ?2)
                 ))",
            )?
            .execute(values)?;
        if changed > 0 {
            db.prepare_cached(
                "UPDATE charges SET total_before = (total_before - ?3) & ?4
                 WHERE counter = ?1 AND until > ?2",
            )?
            .execute(values)?;
        }
    }
    Ok(())
}
