//! A request for approval, as it is stored.

use callgate_mcp::Json;
use callgate_policy::Caller;
use callgate_store::{Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::clock::now_ms;

pub(crate) const FAMILY: &str = "approval/";
pub(super) const FORMAT_VERSION: u32 = 1;

/// A request for approval. Its text comes from agents and plugins: escape it before showing it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub(super) v: u32,
    /// Names it to people. It grants nothing.
    pub id: String,
    /// The policy's name for the tool.
    pub tool: String,
    /// What the server will get.
    pub arguments: Json,
    /// The objections' reasons, as one text.
    pub reason: String,
    /// Who objects.
    pub objections: Vec<Objection>,
    /// The server's alias, origin or program.
    pub server: String,
    /// The caller's id.
    pub caller: String,
    /// The label of the session that asked first.
    pub session: String,
    /// The digest of the policy that objected.
    pub policy: String,
    /// That policy's `approvers`.
    pub approvers: Vec<String>,
    /// When it was asked for, in milliseconds since the Unix epoch.
    pub created_ms: u64,
    /// When it lapses.
    pub expires_ms: u64,
    pub(super) timeout_ms: u64,
    /// How it stands.
    pub status: Status,
    /// Who approved or refused.
    pub by: Option<Approver>,
    /// What they said.
    pub note: Option<String>,
    /// Whether a retry has joined it.
    pub(super) joined: bool,
    /// Whether an agent has heard of its refusal.
    pub(super) heard: bool,
}

/// One rule's or plugin's reason to hold a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objection {
    /// The rule, if it is a rule's.
    pub rule: Option<String>,
    /// The plugin, if it is a plugin's.
    pub plugin: Option<String>,
    /// Why.
    pub reason: String,
}

/// How a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Status {
    Pending,
    Approved,
    Refused,
}

/// Who answers a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields are a caller's")]
pub enum Approver {
    /// Someone who can reach the store, under a name for the log.
    Admin { id: String },
    /// Someone whose token the policy knows.
    Person { id: String, groups: Vec<String> },
    /// The prompt of the client that made the call.
    Client,
}

/// What they answer.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The call may run, once.
    Approve,
    /// It may not, and the agent is told why.
    Refuse(Option<String>),
}

/// What the store held under a request's key.
pub(crate) struct Filed {
    /// `None` if there is none, or it has lapsed.
    pub(crate) approval: Option<Approval>,
    pub(crate) version: u64,
}

impl Filed {
    pub(crate) async fn read(store: &dyn Store, key: &str) -> Result<Self, StoreError> {
        let stored = store.state(key, now_ms()).await?;
        let approval = stored.value.and_then(|text| serde_json::from_str::<Approval>(&text).ok());
        Ok(Self {
            approval: approval.filter(|it| it.v == FORMAT_VERSION && it.expires_ms > now_ms()),
            version: stored.version,
        })
    }
}

impl Approval {
    /// False if the key has changed since it had `version`.
    pub(crate) async fn write(&self, store: &dyn Store, key: &str, version: u64) -> Result<bool, StoreError> {
        let (text, now) = (
            serde_json::to_string(self).map_err(|error| StoreError::Unavailable(error.to_string()))?,
            now_ms(),
        );
        store.set_state(key, version, Some(&text), self.expires_ms.saturating_sub(now).max(1), now).await
    }

    pub(crate) fn without_arguments(&self) -> Self {
        Self { arguments: Json::null(), ..self.clone() }
    }

    /// An answer has the whole timeout again, for the agent's retry to come.
    pub(crate) fn answered(self, by: Approver, answer: &Answer) -> Self {
        let (status, note) = match answer {
            Answer::Approve => (Status::Approved, None),
            Answer::Refuse(note) => (
                Status::Refused,
                note.as_deref()
                    .map(str::trim)
                    .filter(|note| !note.is_empty())
                    .map(|note| callgate_mcp::shorten(note, 2000).into()),
            ),
        };
        Self { status, note, by: Some(by), expires_ms: now_ms() + self.timeout_ms, ..self }
    }

    /// The audit log's record of what has just happened to it.
    pub(crate) fn event<'a>(&'a self, stage: callgate_audit::Stage) -> callgate_audit::Approval<'a> {
        let reason = if self.by.is_some() { self.note.as_deref() } else { Some(self.reason.as_str()) };
        callgate_audit::Approval {
            approval_id: &self.id,
            tool: &self.tool,
            caller: &self.caller,
            stage,
            by: self.by.as_ref().map(Approver::id),
            reason,
        }
    }
}

impl Approver {
    /// Their name in the log.
    pub fn id(&self) -> &str {
        match self {
            Self::Admin { id } | Self::Person { id, .. } => id,
            Self::Client => "client",
        }
    }

    /// Why they may not answer a call by `caller` under these `approvers`, if they may not.
    pub fn bar(&self, caller: &str, approvers: &[String]) -> Option<&'static str> {
        match self {
            Self::Admin { .. } => None,
            Self::Client => (!approvers.is_empty()).then_some("only an approver may answer"),
            Self::Person { id, .. } if id == caller => Some("nobody may answer for their own call"),
            Self::Person { id, groups } => {
                let person = Caller { id: id.clone(), groups: groups.clone(), ..Caller::anonymous() };
                (!person.is_among(approvers)).then_some("you are not one of its approvers")
            }
        }
    }
}
