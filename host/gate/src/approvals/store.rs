//! Reads and writes approvals in the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use callgate_mcp::{ItemKind, Json};
use callgate_store::{APPROVALS, Store, StoreError};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::record::{Approval, Binding, FORMAT_VERSION, Status};
use crate::clock::now_ms;
use crate::evaluation::Evaluation;

/// The start of each standing approval's key. It is under [`APPROVALS`] because these hold arguments too.
pub(super) const STANDING: &str = "approval/standing/";

/// The approvals under one state prefix.
#[derive(Clone)]
pub(crate) struct ApprovalStore(pub(crate) Arc<dyn Store>);

/// What the store held under a key.
pub(crate) struct StoredApproval {
    /// `None` if there is none, or it has expired.
    pub(crate) approval: Option<Approval>,
    /// For the compare-and-swap that changes it.
    pub(crate) version: u64,
}

/// An approval that a person gave, to be spent together with the request's limits.
pub(crate) struct Approved {
    pub(crate) key: String,
    pub(crate) version: u64,
    pub(crate) approval: Approval,
}

#[derive(Serialize)]
struct WithBinding<'a> {
    #[serde(flatten)]
    approval: &'a Approval,
    binding: &'a Option<Binding>,
}

impl ApprovalStore {
    /// The key binds an approval to its caller, server, client's roots and item, and to the arguments that the client sent.
    pub(crate) fn key(evaluation: &Evaluation) -> String {
        format!("{APPROVALS}{}", hash(evaluation, evaluation.sent().arguments().with_sorted_keys()))
    }

    /// A hash of the caller, the server, the client's roots and the item, whatever the arguments.
    pub(crate) fn subject(evaluation: &Evaluation) -> String {
        hash(evaluation, Json::null())
    }

    pub(crate) async fn read(&self, key: &str) -> Result<StoredApproval, StoreError> {
        let stored = self.0.state(key, now_ms()).await?;
        let approval = stored.value.and_then(|text| serde_json::from_str::<Approval>(&text).ok());
        Ok(StoredApproval {
            approval: approval.filter(|it| it.v == FORMAT_VERSION && it.is_current(now_ms())),
            version: stored.version,
        })
    }

    /// Returns false, and writes nothing, if the key has changed since it had `version`.
    pub(crate) async fn write(
        &self,
        key: &str,
        version: u64,
        approval: &Approval,
    ) -> Result<bool, StoreError> {
        let text = serde_json::to_string(&WithBinding { approval, binding: &approval.binding })
            .map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let now = now_ms();
        self.0.set_state(key, version, Some(&text), approval.expires_ms.saturating_sub(now).max(1), now).await
    }

    /// Returns false, and deletes nothing, if the key has changed since it had `version`.
    pub(crate) async fn delete(&self, key: &str, version: u64) -> Result<bool, StoreError> {
        self.0.set_state(key, version, None, 0, now_ms()).await
    }

    /// Returns each pending approval with its store key.
    pub(crate) async fn pending(&self) -> Result<Vec<(String, Approval)>, StoreError> {
        let mut pending = Vec::new();
        for key in
            self.0.keys(APPROVALS, now_ms()).await?.into_iter().filter(|key| !key.starts_with(STANDING))
        {
            let approval = self.read(&key).await?.approval;
            pending
                .extend(approval.filter(|it| it.status == Status::Pending).map(|approval| (key, approval)));
        }
        Ok(pending)
    }
}

fn hash(evaluation: &Evaluation, arguments: Json) -> String {
    let request = &evaluation.request;
    let parts = [
        Json::string(&request.requester.caller.id),
        Json::string(&request.requester.server.address),
        Json::string(&request.name),
        arguments,
    ];
    // With the method, approving a subscription allows no read, and approving a prompt no tool of its name.
    let method = (request.kind != ItemKind::Tool).then(|| Json::string(evaluation.sent().message().method()));
    let roots = request.client_roots.as_ref().map(|roots| {
        let sorted: BTreeSet<_> = roots.iter().collect();
        Json::array(sorted.into_iter().map(|root| Json::string(root)))
    });
    hex::encode(Sha256::digest(Json::array(parts.into_iter().chain(method).chain(roots))))
}
