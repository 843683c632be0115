use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use callgate_policy::OAuthSpec;
use callgate_store::{SqliteStore, Store};

use super::mock::Mock;
use super::{begin, process, sign_in};
use crate::clock::now_ms;
use crate::{Error, TokenStore};

const HOUR: Duration = Duration::from_secs(3600);

/// SQLite stands in for Redis, whose states behave in the same way.
pub(super) fn shared(folder: &Path) -> (Arc<dyn Store>, TokenStore) {
    let raw: Arc<dyn Store> = Arc::new(SqliteStore::open(folder, "").unwrap());
    (Arc::clone(&raw), TokenStore::shared(raw, Some(&"k".repeat(32))).unwrap())
}

#[tokio::test]
async fn a_value_is_taken_once_and_expires() {
    let folder = tempfile::tempdir().unwrap();
    for store in [TokenStore::on_disk(folder.path(), ""), shared(folder.path()).1] {
        store.put("link", &1, HOUR).await.unwrap();
        assert_eq!(store.get("link").await, Ok(Some(1)));
        assert_eq!(store.take("link").await, Ok(Some(1)));
        assert_eq!(store.take::<u8>("link").await, Ok(None));
        store.put("link", &1, Duration::ZERO).await.unwrap();
        assert_eq!(store.get::<u8>("link").await, Ok(None));
    }
}

#[tokio::test]
async fn a_shared_store_shows_neither_tokens_nor_callers_and_needs_a_key() {
    let mock = Mock::start().await;
    let (raw, store) = shared(mock.folder.path());
    let account =
        |store: &TokenStore| process(store).account(&mock.server(), &OAuthSpec::default(), Some("ann@x"));
    sign_in(&account(&store)).await;
    let keys = raw.keys("token/", now_ms()).await.unwrap();
    assert_eq!(keys.len(), 2);
    for key in keys {
        let stored = format!("{key} {:?}", raw.state(&key, now_ms()).await.unwrap());
        assert!(["access-1", "refresh-1", "ann@x"].iter().all(|text| !stored.contains(text)), "{stored}");
    }
    let keyless = account(&TokenStore::shared(raw, None).unwrap());
    assert_eq!(keyless.token().await, Ok(None));
    assert_eq!(begin(&keyless).await.err(), Some(Error::NoKey));
}

#[tokio::test(start_paused = true)]
async fn a_shared_lock_is_taken_from_a_dead_holder_and_never_from_a_live_one() {
    let folder = tempfile::tempdir().unwrap();
    let (raw, store) = shared(folder.path());
    let _held = store.lock("name").await.unwrap();
    assert!(store.lock("name").await.is_err());

    let key = raw.keys("lock/", now_ms()).await.unwrap().remove(0);
    let version = raw.state(&key, now_ms()).await.unwrap().version;
    assert!(raw.set_state(&key, version, Some("a dead replica"), 600_000, now_ms()).await.unwrap());
    assert!(store.lock("name").await.is_ok());
}

#[tokio::test]
async fn a_damaged_file_is_absent_and_a_later_format_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let store = TokenStore::on_disk(folder.path(), "");
    store.put("name", &1, HOUR).await.unwrap();
    assert_eq!(TokenStore::on_disk(folder.path(), "other").get::<u8>("name").await, Ok(None));
    let file = fs::read_dir(folder.path().join("tokens")).unwrap().next().unwrap().unwrap().path();
    fs::write(&file, "{").unwrap();
    assert_eq!(store.get::<u8>("name").await, Ok(None));
    fs::write(&file, r#"{"version": 2}"#).unwrap();
    assert!(store.get::<u8>("name").await.unwrap_err().to_string().contains("upgrade"));
}

#[cfg(unix)]
#[tokio::test]
async fn files_are_for_their_owner_alone() {
    use std::os::unix::fs::PermissionsExt;

    let mock = Mock::start().await;
    sign_in(&mock.account()).await;
    let folder = mock.folder.path().join("tokens");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&folder), 0o700);
    let modes: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| mode(&entry.unwrap().path())).collect();
    assert_eq!(modes, [0o600; 3]);
}
