//! What every store must do.

mod model;
mod suite;

use crate::{Limit, Receipt, Store, Take, Window};

pub(crate) fn sliding(counter: &str, max: i64, window_ms: u64) -> Limit {
    Limit {
        counter: counter.to_owned(),
        label: counter.to_uppercase(),
        max,
        cost: 1,
        window: Window::Sliding(window_ms),
        monitor: false,
    }
}

pub(crate) async fn admit(store: &dyn Store, limit: &Limit, now_ms: u64) -> Receipt {
    match store.take(std::slice::from_ref(limit), now_ms).await.unwrap() {
        Take::Taken { receipt, .. } => receipt,
        Take::Refused(refusal) => panic!("{limit:?} at {now_ms}: {refusal:?}"),
    }
}

pub(crate) async fn used(store: &dyn Store, limit: &Limit, now_ms: u64) -> i64 {
    store.peek(std::slice::from_ref(limit), now_ms).await.unwrap().used[0]
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Sets a state for a second.
pub(crate) async fn put(store: &dyn Store, key: &str, value: Option<&str>, now_ms: u64) {
    let version = store.state(key, now_ms).await.unwrap().version;
    assert!(store.set_state(key, version, value, 1000, now_ms).await.unwrap());
}

pub(crate) async fn value(store: &dyn Store, key: &str, now_ms: u64) -> Option<String> {
    store.state(key, now_ms).await.unwrap().value
}
