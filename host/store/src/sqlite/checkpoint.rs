//! Keeps the write-ahead log short, on a thread that exists only while there is work for it, and empties the log
//! when it holds a deleted approval.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::hooks::Wal;
use rusqlite::{Connection, Result};

use super::open;

/// 16 MiB. Restarting the log holds up writers for a moment, so it should be rare.
pub(super) const LONG_LOG_PAGES: c_int = 16 * 1024;

const TIME_BETWEEN_TRIES: Duration = Duration::from_millis(250);
const LOCK_PAUSE: Duration = Duration::from_micros(100);
const LOCK_TRIES: i32 = 300;

/// Replaces SQLite's own checkpoints, which would make the call that commits wait for the disk.
pub(super) fn in_background(db: &mut Connection, path: PathBuf) -> Result<()> {
    let mut last: Option<(Instant, JoinHandle<()>)> = None;
    let long_log = long_log_pages();
    db.wal_hook(Some(move |_: &mut Wal, pages: c_int| -> Result<()> {
        let due = pages >= long_log
            && last
                .as_ref()
                .is_none_or(|(began, worker)| worker.is_finished() && began.elapsed() >= TIME_BETWEEN_TRIES);
        if due {
            last = spawn(path.clone()).map(|worker| (Instant::now(), worker));
        }
        Ok(())
    }))
}

fn spawn(path: PathBuf) -> Option<JoinHandle<()>> {
    thread::Builder::new()
        .name("checkpoint".to_owned())
        .spawn(move || {
            if let Err(error) = restart_log(&path) {
                tracing::warn!(%error, "cannot checkpoint the store");
            }
        })
        .inspect_err(|error| tracing::warn!(%error, "cannot start a thread to checkpoint the store"))
        .ok()
}

/// Under a file-size limit, the log must restart well before it reaches that limit.
fn long_log_pages() -> c_int {
    let quarter = callgate_os::signals::file_size_limit().and_then(|bytes| (bytes / 4096).try_into().ok());
    LONG_LOG_PAGES.min(quarter.unwrap_or(c_int::MAX))
}

/// Empties the log, whose older pages still hold what `secure_delete` has overwritten. If another connection is in
/// the way, the `upkeep` table still shows the work as due. This blocks its thread.
pub(super) fn erase_deleted(path: &Path) -> Result<()> {
    let db = connect(path)?;
    let (deleted, erased): (i64, i64) =
        db.query_row("SELECT deleted, erased FROM upkeep", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    if erased < 0 {
        db.execute_batch(
            "PRAGMA temp_store = MEMORY; VACUUM; UPDATE upkeep SET deleted = deleted + 1, erased = 0",
        )?;
    }
    let deleted = deleted + i64::from(erased < 0);
    checkpoint(&db, "PRAGMA wal_checkpoint(PASSIVE)")?;
    if checkpoint(&db, "PRAGMA wal_checkpoint(TRUNCATE)")?.is_some() {
        db.execute("UPDATE upkeep SET erased = max(erased, ?1)", [deleted])?;
    }
    Ok(())
}

fn connect(path: &Path) -> Result<Connection> {
    let mut db = open::connect(path)?;
    db.busy_handler(Some(wait_for_lock))?;
    db.execute_batch("PRAGMA synchronous = NORMAL")?;
    Ok(db)
}

fn restart_log(path: &Path) -> Result<()> {
    let db = connect(path)?;
    // The passive checkpoint copies most of the log while writers continue. Under steady load it never catches up,
    // so a second checkpoint blocks writers for the rest. A short log means that another process has just done
    // this.
    let long =
        checkpoint(&db, "PRAGMA wal_checkpoint(PASSIVE)")?.is_some_and(|pages| pages >= long_log_pages());
    if long && checkpoint(&db, "PRAGMA wal_checkpoint(RESTART)")?.is_some() {
        // The first write to a restarted log waits for the disk. Writing here keeps that wait out of a call.
        db.execute("UPDATE tally SET checkpoints = checkpoints + 1", [])?;
    }
    Ok(())
}

/// The log's length in pages, or `None` if another connection was in the way.
fn checkpoint(db: &Connection, pragma: &str) -> Result<Option<c_int>> {
    let (busy, pages): (bool, c_int) = db.query_row(pragma, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok((!busy).then_some(pages))
}

fn wait_for_lock(tries: i32) -> bool {
    thread::sleep(LOCK_PAUSE);
    tries < LOCK_TRIES
}
