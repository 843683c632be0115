//! The records of scanned servers.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use callgate_gate::Approver;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::Reply;
use crate::Console;
use crate::failure::Failure;

/// Each request holds every record in memory, so only one runs at a time.
static READINGS: Semaphore = Semaphore::const_new(1);

/// Records cover the whole state folder, and an approver is trusted with one policy's calls only.
pub(super) async fn records(
    State(console): State<Arc<Console>>,
    Extension(who): Extension<Approver>,
) -> Reply<Value> {
    if !matches!(who, Approver::Admin { .. }) {
        return Err(Failure::forbidden("only the admin may see the catalog"));
    }
    let proxies = console.admin.proxies().await.map_err(Failure::unavailable)?;
    let running: Vec<_> = proxies.into_iter().rev().map(|proxy| proxy.item.policy_file).collect();
    let permit = READINGS.acquire().await.map_err(Failure::unavailable)?;
    let reading = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        (console.catalog)(running).map_err(Failure::unavailable)
    });
    reading.await.map_err(Failure::unavailable)?.map(Json)
}
