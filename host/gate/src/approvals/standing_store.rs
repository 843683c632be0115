//! Reads and writes standing approvals in the store.
//!
//! A key is `approval/standing/SUBJECT/ARGUMENTS/SESSION/ID`, so one listing finds those that may cover a request.

use std::sync::Arc;

use callgate_store::{APPROVALS, Store, StoreError};

use super::record::Status;
use super::standing::{FORMAT_VERSION, StandingApproval, StandingRecord};
use super::store::{ApprovalStore, STANDING};
use crate::clock::now_ms;
use crate::evaluation::Evaluation;

pub(super) const MAX_STANDING: usize = 1000;
pub(super) const MAX_FOR_SESSION: usize = 100;
/// Stands in a key for any arguments, or any session.
const ANY: &str = "any";
/// Every state has a lifetime, so one that never lapses gets a hundred years.
const ALWAYS_MS: u64 = 100 * 366 * 86_400_000;

/// The standing approvals under one state prefix.
pub(crate) struct StandingStore(pub(crate) Arc<dyn Store>);

/// A standing approval as it was read.
pub(crate) struct StandingEntry {
    key: String,
    version: u64,
    pub(crate) record: StandingRecord,
}

impl StandingStore {
    /// Those for this request's caller, server, item, arguments and session. `request_key` is its approval's key.
    pub(crate) async fn for_request(
        &self,
        evaluation: &Evaluation,
        request_key: &str,
    ) -> Result<Vec<StandingEntry>, StoreError> {
        let (own_arguments, own_session) =
            (arguments_part(request_key), evaluation.request.requester.session.as_str());
        self.read_where(&format!("{STANDING}{}/", ApprovalStore::subject(evaluation)), |key| {
            [ANY, own_arguments].contains(&key.arguments) && [ANY, own_session].contains(&key.session)
        })
        .await
    }

    pub(crate) async fn of_session(&self, session: &str) -> Result<Vec<StandingEntry>, StoreError> {
        self.read_where(STANDING, |key| key.session == session).await
    }

    pub(crate) async fn all(&self) -> Result<Vec<StandingEntry>, StoreError> {
        self.read_where(STANDING, |_| true).await
    }

    pub(super) async fn with_id(&self, id: &str) -> Result<Option<StandingEntry>, StoreError> {
        Ok(self.read_where(STANDING, |key| key.id == id).await?.pop())
    }

    pub(super) async fn has_room_for(&self, record: &StandingRecord) -> Result<bool, StoreError> {
        let (keys, session) = (self.0.keys(STANDING, now_ms()).await?, record.approval.session.as_deref());
        let of_session =
            keys.iter().filter_map(|key| KeyParts::of(key)).filter(|key| Some(key.session) == session);
        Ok(keys.len() < MAX_STANDING && of_session.count() < MAX_FOR_SESSION)
    }

    /// Returns `None`, and writes nothing, if somebody else has just given the same one.
    pub(super) async fn add(&self, record: StandingRecord) -> Result<Option<StandingEntry>, StoreError> {
        let key = key_of(&record);
        loop {
            let stored = self.0.state(&key, now_ms()).await?;
            if stored.value.is_some() {
                return Ok(None);
            }
            if self.write(&key, stored.version, &record).await? {
                let version = self.0.state(&key, now_ms()).await?.version;
                return Ok(Some(StandingEntry { key, version, record }));
            }
        }
    }

    /// Binds one to its tool's definition. Returns `None` if something else has changed it first.
    pub(crate) async fn bind(
        &self,
        mut entry: StandingEntry,
        definition: &str,
    ) -> Result<Option<StandingApproval>, StoreError> {
        entry.record.binding.definition = Some(definition.into());
        Ok(self.write(&entry.key, entry.version, &entry.record).await?.then_some(entry.record.approval))
    }

    /// Returns false if something else has deleted it first.
    pub(crate) async fn delete(&self, entry: &StandingEntry) -> Result<bool, StoreError> {
        self.0.set_state(&entry.key, entry.version, None, 0, now_ms()).await
    }

    /// Deletes the approved request that it was made from, if that call has not come back for it yet.
    pub(crate) async fn delete_request(
        &self,
        StandingEntry { record, .. }: &StandingEntry,
    ) -> Result<(), StoreError> {
        let requests = ApprovalStore(Arc::clone(&self.0));
        let stored = requests.read(&record.request_key).await?;
        if stored.approval.is_some_and(|it| it.id == record.approval.id && it.status == Status::Approved) {
            requests.delete(&record.request_key, stored.version).await?;
        }
        Ok(())
    }

    async fn write(&self, key: &str, version: u64, record: &StandingRecord) -> Result<bool, StoreError> {
        let text =
            serde_json::to_string(record).map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let now = now_ms();
        let ttl_ms = record.approval.expires_ms.map_or(ALWAYS_MS, |end| end.saturating_sub(now).max(1));
        self.0.set_state(key, version, Some(&text), ttl_ms, now).await
    }

    async fn read_where(
        &self,
        family: &str,
        wanted: impl Fn(KeyParts<'_>) -> bool,
    ) -> Result<Vec<StandingEntry>, StoreError> {
        let mut entries = Vec::new();
        for key in self.0.keys(family, now_ms()).await? {
            if KeyParts::of(&key).is_some_and(&wanted) {
                let stored = self.0.state(&key, now_ms()).await?;
                let record = stored.value.and_then(|text| serde_json::from_str::<StandingRecord>(&text).ok());
                let record = record.filter(|it| it.v == FORMAT_VERSION && it.approval.is_current(now_ms()));
                entries.extend(record.map(|record| StandingEntry { key, version: stored.version, record }));
            }
        }
        Ok(entries)
    }
}

struct KeyParts<'a> {
    arguments: &'a str,
    session: &'a str,
    id: &'a str,
}

impl<'a> KeyParts<'a> {
    fn of(key: &'a str) -> Option<Self> {
        let mut parts = key.strip_prefix(STANDING)?.split('/').skip(1);
        Some(Self { arguments: parts.next()?, session: parts.next()?, id: parts.next()? })
    }
}

fn key_of(StandingRecord { approval, binding, request_key, .. }: &StandingRecord) -> String {
    let arguments = if approval.any_arguments { ANY } else { arguments_part(request_key) };
    let session = approval.session.as_deref().unwrap_or(ANY);
    format!("{STANDING}{}/{arguments}/{session}/{}", binding.subject, approval.id)
}

/// A request's key is already a hash that covers the arguments which the client sent.
fn arguments_part(request_key: &str) -> &str {
    request_key.trim_start_matches(APPROVALS)
}
