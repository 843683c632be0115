use std::fs;
use std::path::Path;
use std::task::{Context, Waker};

use rusqlite::Connection;
use tempfile::tempdir;

use super::SqliteStore;
use super::checkpoint::LONG_LOG_PAGES;
use super::database::Access;
use super::open::FILE_NAME;
use super::state::Capacity;
use crate::tests::{admit, block_on, put, sliding, used, value};
use crate::{Limit, Store, StoreError, Take};

async fn number(store: &SqliteStore, sql: &str) -> i64 {
    store.database.run(Access::Read, |db, _| db.query_row(sql, [], |row| row.get(0))).await.unwrap()
}

fn outsider(dir: &Path, sql: &str) -> Connection {
    let db = Connection::open(dir.join(FILE_NAME)).unwrap();
    db.execute_batch(sql).unwrap();
    db
}

#[test]
fn racing_connections_create_one_store_and_share_one_limit() {
    let dir = tempdir().unwrap();
    let start = std::sync::Barrier::new(10);
    let limits = [sliding("wide", 5000, 3_600_000), sliding("narrow", 500, 3_600_000)];
    let race = || {
        start.wait();
        let store = SqliteStore::open(dir.path(), "p").unwrap();
        block_on(async {
            let mut taken = 0;
            for now in 0..100 {
                taken += i64::from(matches!(store.take(&limits, now).await.unwrap(), Take::Taken { .. }));
            }
            taken
        })
    };
    let taken: i64 = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..10).map(|_| scope.spawn(race)).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!(taken, 500);
    let reopened = SqliteStore::open(dir.path(), "p").unwrap();
    assert_eq!(block_on(reopened.peek(&limits, 100)).unwrap().used, [500, 500]);
}

#[tokio::test]
async fn prefixes_are_kept_apart() {
    let one = SqliteStore::in_memory("one").unwrap();
    let two = one.with_prefix("two");
    let limit = sliding("c", 1, 1000);
    admit(&one, &limit, 0).await;
    admit(&two, &limit, 0).await;
    two.forget("").await.unwrap();
    assert_eq!((used(&one, &limit, 0).await, used(&two, &limit, 0).await), (1, 0));
}

#[tokio::test]
async fn a_locked_store_is_unavailable_and_then_recovers() {
    let dir = tempdir().unwrap();
    let store = SqliteStore::open(dir.path(), "p").unwrap();
    let limits = [sliding("c", 1, 60_000)];
    let holder = outsider(dir.path(), "BEGIN IMMEDIATE");

    let mut abandoned = store.take(&limits, 0);
    assert!(abandoned.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    drop(abandoned);
    assert!(matches!(store.take(&limits, 0).await, Err(StoreError::Unavailable(_))));

    let (take, ()) = tokio::join!(store.take(&limits, 0), async move { drop(holder) });
    assert!(matches!(take, Ok(Take::Taken { .. })));
}

#[test]
fn a_newer_or_damaged_file_is_an_error_that_says_so() {
    let dir = tempdir().unwrap();
    drop(outsider(dir.path(), "PRAGMA user_version = 3"));
    for open in [SqliteStore::open, SqliteStore::read_only] {
        let error = open(dir.path(), "p").unwrap_err().to_string();
        assert!(error.contains("has format version 3"), "{error}");
    }
    fs::write(dir.path().join(FILE_NAME), "text ".repeat(1000)).unwrap();
    let error = SqliteStore::open(dir.path(), "p").unwrap_err().to_string();
    assert!(error.contains("not a database") && error.contains(FILE_NAME), "{error}");
}

#[tokio::test]
async fn looking_creates_and_changes_nothing() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("100% odd #name");
    let limit = sliding("c", 5, 1000);
    let look = || SqliteStore::read_only(&dir, "p").unwrap();
    assert_eq!(used(&look(), &limit, 0).await, 0);
    assert!(!dir.exists());

    let store = SqliteStore::open(&dir, "p").unwrap();
    admit(&store, &limit, 0).await;
    assert_eq!(used(&look(), &limit, 0).await, 1);
    drop(store);

    let before = fs::read(dir.join(FILE_NAME)).unwrap();
    assert_eq!(used(&look(), &limit, 0).await, 1);
    assert!(look().take(&[limit], 0).await.is_err());
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    assert_eq!(fs::read(dir.join(FILE_NAME)).unwrap(), before);
}

#[cfg(unix)]
#[test]
fn the_folder_and_its_files_are_owner_only() {
    use std::os::unix::fs::PermissionsExt;
    let parent = tempdir().unwrap();
    let dir = parent.path().join("state");
    let _store = SqliteStore::open(&dir, "p").unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let files: Vec<_> = fs::read_dir(&dir).unwrap().map(|file| mode(&file.unwrap().path())).collect();
    assert_eq!((mode(&dir), files), (0o700, vec![0o600; 3]));
}

#[tokio::test]
async fn expired_rows_and_idle_counters_are_swept() {
    let store = SqliteStore::in_memory("p").unwrap();
    for now in 0..1000 {
        admit(&store, &sliding("burst", 1000, 1000), now).await;
    }
    for step in 1..1000 {
        admit(&store, &sliding("steady", 10, 100_000), step * 10_000).await;
        admit(&store, &sliding(&format!("once {step}"), 1, 1000), step * 10_000).await;
    }
    assert!(number(&store, "SELECT count(*) FROM charges").await < 80);
    let counters = number(&store, "SELECT count(*) FROM counters").await;
    assert!(counters < 16);
    assert_eq!(number(&store, "SELECT counters FROM tally").await, counters);
}

#[tokio::test]
async fn a_full_store_fails_closed_until_the_sweep_makes_room() {
    let store = SqliteStore { max_counters: 1, ..SqliteStore::in_memory("p").unwrap() };
    let (old, new) = (sliding("old", 5, 1000), [sliding("new", 5, 1000)]);
    admit(&store, &old, 0).await;
    assert!(matches!(store.take(&new, 0).await, Err(StoreError::Full(1))));
    admit(&store, &old, 0).await;
    assert!(admit(&store, &Limit { monitor: true, ..new[0].clone() }, 0).await.is_empty());
    assert!(!admit(&store, &new[0], 100_000).await.is_empty());
}

#[tokio::test]
async fn the_log_is_restarted_under_steady_calls() {
    let dir = tempdir().unwrap();
    let store = SqliteStore::open(dir.path(), "p").unwrap();
    let limit = sliding("c", i64::MAX, 1 << 40);
    let mut takes = 0;
    while number(&store, "SELECT checkpoints FROM tally").await == 0 {
        assert!(takes < i64::from(LONG_LOG_PAGES) * 50, "the log only grows");
        admit(&store, &limit, takes.unsigned_abs()).await;
        takes += 1;
    }
    assert_eq!(used(&store, &limit, 0).await, takes);
}

#[test]
fn racing_connections_lose_no_update_of_a_state() {
    let dir = tempdir().unwrap();
    let count = || {
        let store = SqliteStore::open(dir.path(), "p").unwrap();
        block_on(async {
            let mut added = 0;
            while added < 50 {
                let read = store.state("k", 0).await.unwrap();
                let next = (read.value.map_or(0, |text| text.parse::<u32>().unwrap()) + 1).to_string();
                added += u32::from(store.set_state("k", read.version, Some(&next), 1000, 0).await.unwrap());
            }
        });
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(count);
        }
    });
    let look = SqliteStore::read_only(dir.path(), "p").unwrap();
    assert_eq!(block_on(value(&look, "k", 0)).as_deref(), Some("200"));
    assert_eq!(block_on(value(&look.with_prefix("other"), "k", 0)), None);
}

#[tokio::test]
async fn states_fail_closed_until_the_sweep_makes_room() {
    let capacity = Capacity { states: 2, bytes: 10 };
    let store = SqliteStore { capacity, ..SqliteStore::in_memory("p").unwrap() };
    put(&store, "a", Some("1"), 0).await;
    put(&store, "b", Some("1"), 0).await;
    for (key, text) in [("c", "1"), ("a", "12345678")] {
        let version = store.state(key, 0).await.unwrap().version;
        let outcome = store.set_state(key, version, Some(text), 1000, 0).await;
        assert!(matches!(outcome, Err(StoreError::StatesFull { .. })));
    }
    put(&store, "a", Some("1234567"), 0).await;
    put(&store, "c", Some("12"), 100_000).await;
    assert_eq!(number(&store, "SELECT count(*) FROM states").await, 1);
    assert_eq!(number(&store, "SELECT states FROM state_tally").await, 1);
    assert_eq!(number(&store, "SELECT bytes FROM state_tally").await, 3);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_replaced_by_junk_and_then_deleted_is_opened_anew() {
    let parent = tempdir().unwrap();
    let (dir, limit) = (parent.path().join("state"), sliding("c", 5, 1000));
    let store = SqliteStore::open(&dir, "p").unwrap();
    let stale = admit(&store, &limit, 0).await;
    fs::remove_dir_all(&dir).unwrap();
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join(FILE_NAME), "text ".repeat(1000)).unwrap();
    std::thread::sleep(callgate_os::file::ThrottledCheck::TRUSTED_FOR);
    assert!(matches!(store.take(std::slice::from_ref(&limit), 0).await, Err(StoreError::Unavailable(_))));

    fs::remove_file(dir.join(FILE_NAME)).unwrap();
    admit(&store, &limit, 0).await;
    store.refund(stale).await.unwrap();
    assert_eq!(used(&SqliteStore::open(&dir, "p").unwrap(), &limit, 0).await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn takes_that_are_charged_together_stop_at_the_limit_and_are_refunded_apart() {
    let (store, limit) = (SqliteStore::in_memory("p").unwrap(), sliding("c", 7, 3_600_000));
    let five_at_once = async || {
        let (store, limit) = (store.clone(), limit.clone());
        let takes = tokio::spawn(async move {
            let take = || store.take(std::slice::from_ref(&limit), 0);
            <[_; 5]>::from(tokio::join!(take(), take(), take(), take(), take()))
        });
        let receipt = |take: Result<Take, _>| match take.unwrap() {
            Take::Taken { receipt, .. } => Some(receipt),
            Take::Refused(_) => None,
        };
        takes.await.unwrap().into_iter().filter_map(receipt).collect::<Vec<_>>()
    };
    let mut first = five_at_once().await;
    assert_eq!((first.len(), five_at_once().await.len()), (5, 2));
    store.refund(first.remove(0)).await.unwrap();
    assert_eq!(used(&store, &limit, 0).await, 6);
}

#[tokio::test]
async fn a_clock_that_is_briefly_a_year_ahead_sweeps_nothing_live() {
    let (store, day) = (SqliteStore::in_memory("p").unwrap(), 86_400_000);
    let (charged, idle) = (sliding("charged", 100, day), sliding("idle", 100, day));
    for now in day..day + 40 {
        admit(&store, &charged, now).await;
    }
    admit(&store, &idle, day).await;
    put(&store, "kept", Some("1"), day).await;
    for now in 366 * day..366 * day + 40 {
        admit(&store, &charged, now).await;
        admit(&store, &sliding(&format!("new {now}"), 1, 1000), now).await;
        put(&store, "other", Some("1"), now).await;
    }
    assert_eq!(store.peek(&[charged, idle], day + 50).await.unwrap().used, [80, 1]);
    assert_eq!(value(&store, "kept", day + 50).await.as_deref(), Some("1"));
}

#[tokio::test]
async fn an_approval_that_is_spent_withdrawn_or_expired_is_in_no_file() {
    let dir = tempdir().unwrap();
    let store = SqliteStore::open(dir.path(), "p").unwrap();
    let on_disk = |word: &str| {
        let mut files = fs::read_dir(dir.path()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| String::from_utf8_lossy(&bytes).contains(word))
    };
    for (key, word) in
        [("approval/1", "s3cret-spent"), ("approval/2", "s3cret-withdrawn"), ("approval/3", "s3cret-expired")]
    {
        for size in [500, 1] {
            put(&store, key, Some(&word.repeat(size)), 0).await;
        }
        assert!(on_disk(word));
    }
    let version = store.state("approval/1", 0).await.unwrap().version;
    assert!(store.take_spending(&[], "approval/1", version, 0).await.unwrap().is_some());
    assert!(!on_disk("s3cret-spent"));
    put(&store, "approval/2", None, 0).await;
    assert!(!on_disk("s3cret-withdrawn"));
    store.maintain(999).await.unwrap();
    assert!(on_disk("s3cret-expired"));
    store.maintain(1000).await.unwrap();
    assert!(!on_disk("s3cret"));
}

#[tokio::test]
async fn a_clock_that_is_briefly_ahead_deletes_no_pending_approval() {
    const NOW: u64 = 1_800_000_000_000;
    const NEXT_YEAR: u64 = NOW + 365 * 24 * 3_600_000;
    let store = SqliteStore::in_memory("p").unwrap();
    put(&store, "approval/1", Some("1"), NOW).await;
    for now in [NEXT_YEAR, NEXT_YEAR + 300, NOW + 500, NEXT_YEAR + 600] {
        put(&store, "heartbeat", Some("1"), now).await;
        store.maintain(now).await.unwrap();
        assert_eq!(store.keys("approval/", NOW).await.unwrap(), ["approval/1"]);
    }
    store.maintain(NEXT_YEAR + 61_000).await.unwrap();
    assert!(store.keys("approval/", NOW).await.unwrap().is_empty());
}
