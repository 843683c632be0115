use std::fs;
use std::time::Instant;

use callgate_store::SqliteStore;

use super::*;

#[tokio::test]
async fn a_change_that_raised_no_event_is_found_by_polling() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.yaml");
    fs::write(&path, "version: 1").unwrap();
    let mut loader = Loader::new(&path, Default::default());
    let gate = Gate::new(
        loader.load().await.unwrap(),
        Arc::new(SqliteStore::in_memory("").unwrap()),
        None,
        Default::default(),
    );
    gate.start_reloader(loader, |_| Watch::default()).unwrap();

    tokio::time::sleep(QUIET).await;
    fs::write(&path, "version: 1\nprompts: deny").unwrap();
    let start = Instant::now();
    while gate.snapshot().policy().allows_prompts(None) {
        assert!(start.elapsed() < Duration::from_secs(60), "the change was never applied");
        tokio::time::sleep(QUIET).await;
    }
}
