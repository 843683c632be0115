//! Creates and opens the database file, and checks its format.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use callgate_os::private;
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Result};

use super::database::{Access, is_busy, transaction};
use super::{checkpoint, describe, upgrade};
use crate::StoreError;

pub(super) const FILE_NAME: &str = "state.db";
const FORMAT_VERSION: i64 = 2;

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(2);

/// A commit writes and checksums whole pages, so small ones are quicker.
const SETTINGS: &str = "
    PRAGMA page_size = 1024;
    PRAGMA secure_delete = ON;
    PRAGMA synchronous = NORMAL;
    PRAGMA temp_store = MEMORY;";

pub(super) fn read_write(state_dir: &Path, time_limit: Duration) -> Result<Connection, StoreError> {
    let path = file_in(state_dir)?;
    create_owner_only(state_dir, &path).map_err(cannot_open(&path))?;
    let mut db = connect(&path).map_err(cannot_open(&path))?;
    let version = with_timeout(time_limit, || set_up(&db)).map_err(describe).map_err(cannot_open(&path))?;
    check_version(&path, version)?;
    checkpoint::in_background(&mut db, path.clone()).map_err(cannot_open(&path))?;
    Ok(db)
}

pub(super) fn read_only(state_dir: &Path) -> Result<Connection, StoreError> {
    let path = file_in(state_dir)?;
    if path.try_exists().map_err(cannot_open(&path))? {
        // Even a read-only connection creates the log's files, unless told that nobody writes.
        let in_use = path.with_extension("db-wal").exists();
        let escaped: String =
            path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
        let uri = format!("file:{escaped}?immutable={}", u8::from(!in_use));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let db = Connection::open_with_flags(&uri, flags).and_then(tuned).map_err(cannot_open(&path))?;
        let version = with_timeout(TIMEOUT, || format_version(&db)).map_err(cannot_open(&path))?;
        if version == 1 {
            return with_timeout(TIMEOUT, || upgraded_copy(&uri)).map_err(cannot_open(&path));
        }
        if version != 0 {
            check_version(&path, version)?;
            return Ok(db);
        }
    }
    let empty = in_memory()?;
    empty.execute_batch("PRAGMA query_only = ON")?;
    Ok(empty)
}

/// Reads a store of format 1 without changing its file.
fn upgraded_copy(uri: &str) -> Result<Connection> {
    let db = tuned(Connection::open_in_memory()?)?;
    db.execute_batch(include_str!("schema.sql"))?;
    upgrade::copy_from(&db, &format!("{uri}&mode=ro"))?;
    upgrade::to_format_2(&db)?;
    db.execute_batch("PRAGMA query_only = ON")?;
    Ok(db)
}

pub(super) fn in_memory() -> Result<Connection> {
    let db = tuned(Connection::open_in_memory()?)?;
    set_up(&db)?;
    Ok(db)
}

/// Connects to a file that exists.
pub(super) fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    tuned(Connection::open_with_flags(path, flags)?)
}

fn tuned(db: Connection) -> Result<Connection> {
    db.busy_timeout(Duration::ZERO)?;
    db.set_prepared_statement_cache_capacity(48);
    // Otherwise SQLite may compile a cached statement again for each new value bound to it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(db)
}

/// Creates or upgrades the tables, and returns the file's format version. An unknown version is left as it is.
fn set_up(db: &Connection) -> Result<i64> {
    db.execute_batch(SETTINGS)?;
    if (0..FORMAT_VERSION).contains(&format_version(db)?) {
        db.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
        transaction(db, Access::Write, |db| {
            match format_version(db)? {
                0 => {
                    db.execute_batch(include_str!("schema.sql"))?;
                    upgrade::to_format_2(db)?;
                }
                1 => {
                    upgrade::to_format_2(db)?;
                    db.execute_batch("UPDATE upkeep SET erased = -1")?;
                }
                // Another process has won the race.
                _ => return Ok(()),
            }
            db.execute_batch(&format!("PRAGMA user_version = {FORMAT_VERSION}"))
        })?;
    }
    format_version(db)
}

fn format_version(db: &Connection) -> Result<i64> {
    db.query_row("PRAGMA user_version", [], |row| row.get(0))
}

fn check_version(path: &Path, found: i64) -> Result<(), StoreError> {
    match found {
        FORMAT_VERSION => Ok(()),
        ..FORMAT_VERSION => Err(cannot_open(path)("it is not a Callgate store")),
        _ => Err(StoreError::NewerFormat { path: path.to_owned(), found, known: FORMAT_VERSION }),
    }
}

/// Retries `work` while the database is locked. SQLite's own busy timeout does not cover every lock that the switch
/// to WAL mode takes.
fn with_timeout<T>(time_limit: Duration, work: impl Fn() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        let outcome = work();
        if !is_busy(&outcome) || started.elapsed() > time_limit {
            return outcome;
        }
        std::thread::sleep(PAUSE);
    }
}

/// Creates the database file so that only its owner can use it. SQLite gives its write-ahead log the same
/// permissions.
fn create_owner_only(state_dir: &Path, path: &Path) -> io::Result<()> {
    // Closing a file drops all of the process's locks on it, so no other thread may get to SQLite
    // while this one has the new file open.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = CREATING.lock();

    private::create_folder(state_dir)?;
    match private::options().write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Returns the database's absolute path. SQLite would read a relative path that starts with `file:` as a URI.
fn file_in(state_dir: &Path) -> Result<PathBuf, StoreError> {
    let path = state_dir.join(FILE_NAME);
    std::path::absolute(&path).map_err(cannot_open(&path))
}

fn cannot_open<E: Display>(path: &Path) -> impl FnOnce(E) -> StoreError {
    move |cause| StoreError::Open { path: path.to_owned(), cause: cause.to_string() }
}
