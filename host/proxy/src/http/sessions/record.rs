//! A session as the store holds it for all replicas.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::now_ms;
use callgate_store::{Store, StoreError};
use callgate_upstream::{ServerSession, SharedSession};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::session::Negotiated;

const FORMAT: u32 = 1;
/// A session whose record would be larger stays on its replica.
const MAX_BYTES: usize = 8 << 10;
/// How many times a write is tried while other replicas keep writing first.
pub(super) const TRIES: usize = 16;

/// The field names are the stored format, which replicas of other versions read too.
#[derive(Deserialize, Serialize)]
pub(super) struct Record {
    format: u32,
    pub(super) caller: String,
    pub(super) alias: String,
    pub(super) label: String,
    pub(super) terms: Negotiated,
    /// The number of the newest copy. The first is 0.
    pub(super) copy: u64,
    renewed_ms: u64,
    servers: BTreeMap<String, Server>,
}

#[derive(Deserialize, Serialize)]
struct Server {
    place: String,
    id: Option<String>,
    version: Option<String>,
}

/// Reads and writes one session's record. Its key is a digest, so the store never sees the session's id.
#[derive(Clone)]
pub(super) struct RecordHandle {
    store: Arc<dyn Store>,
    key: String,
    idle: Duration,
}

impl Record {
    pub(super) fn new(caller: String, alias: String, label: String, terms: Negotiated) -> Self {
        Self { format: FORMAT, caller, alias, label, terms, copy: 0, renewed_ms: 0, servers: BTreeMap::new() }
    }

    /// Adds the servers' sessions that this replica opened and has not saved. Returns false if there are none.
    pub(super) fn copy_servers_from(&mut self, shared_session: &SharedSession) -> bool {
        let unsaved = shared_session.unsaved();
        let any = !unsaved.is_empty();
        for (name, ServerSession { place, id, version }) in unsaved {
            self.servers.insert(name, Server { place, id, version });
        }
        any
    }

    pub(super) fn copy_servers_to(&self, shared_session: &SharedSession) {
        for (name, Server { place, id, version }) in &self.servers {
            let session = ServerSession { place: place.clone(), id: id.clone(), version: version.clone() };
            shared_session.learn(name, session);
        }
    }
}

impl RecordHandle {
    pub(super) fn new(store: &Arc<dyn Store>, id: &str, idle: Duration) -> Self {
        Self { store: Arc::clone(store), key: format!("http-session/{}", digest(id)), idle }
    }

    /// The shortest time between two renewals.
    pub(super) fn renewal_interval(&self) -> Duration {
        self.idle / 8
    }

    /// How long the store keeps the record: the idle limit, plus the most that a renewal may lag behind the last use.
    pub(super) fn lifetime(&self) -> Duration {
        self.idle.saturating_add(self.idle / 4)
    }

    pub(super) fn needs_renewal(&self, record: &Record) -> bool {
        now_ms().abs_diff(record.renewed_ms) >= millis(self.renewal_interval())
    }

    /// Returns the record, with the version that the next write must name.
    pub(super) async fn read(&self) -> Result<(Option<Record>, u64), StoreError> {
        let state = self.store.state(&self.key, now_ms()).await?;
        let Some(text) = state.value else { return Ok((None, state.version)) };
        match serde_json::from_str::<Record>(&text) {
            Ok(record) if record.format == FORMAT => Ok((Some(record), state.version)),
            _ => Err(StoreError::Unavailable("a session's record is damaged, or of another format".into())),
        }
    }

    /// Writes the record and renews its lifetime. Returns false if another write came first.
    pub(super) async fn write(&self, record: &mut Record, version: u64) -> Result<bool, StoreError> {
        record.renewed_ms = now_ms();
        let text = serde_json::to_string(record).ok().filter(|text| text.len() <= MAX_BYTES);
        let text = text.ok_or_else(|| {
            StoreError::Unavailable(format!("a session's record is larger than {MAX_BYTES} bytes"))
        })?;
        let lifetime = millis(self.lifetime());
        self.store.set_state(&self.key, version, Some(&text), lifetime, record.renewed_ms).await
    }

    pub(super) async fn delete(&self) -> Result<(), StoreError> {
        for _ in 0..TRIES {
            let state = self.store.state(&self.key, now_ms()).await?;
            if state.value.is_none()
                || self.store.set_state(&self.key, state.version, None, 1, now_ms()).await?
            {
                return Ok(());
            }
        }
        Err(contended())
    }
}

pub(super) fn contended() -> StoreError {
    StoreError::Unavailable("other replicas keep changing the session's record".into())
}

pub(super) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
