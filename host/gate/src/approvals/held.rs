//! A call that only a person can let through: filing its request, waiting, and redeeming the answer.

use std::time::Duration;

use callgate_audit::{Event, Stage};
use callgate_mcp::{Json, printable};
use callgate_policy::Approvals;
use callgate_store::StoreError;
use sha2::{Digest, Sha256};
use tokio::sync::OwnedSemaphorePermit;

use super::record::FORMAT_VERSION;
use super::{Answer, Approval, Approver, FAMILY, Filed, Objection, Status};
use crate::clock::now_ms;
use crate::denial::{Code, Denial};
use crate::judge::{Clearance, Evaluation, Judged, Ruling};

/// Nobody can be asked to read more.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(100);
/// Each try loses only to another call or an approver that got through.
const MAX_TRIES: usize = 100;

/// A call that needs an approval. It has taken nothing, and does not run if it is dropped.
pub struct Held<'a> {
    case: Evaluation<'a>,
    key: String,
    server: String,
    /// The request that it waits on, as last seen, and whether this call made it.
    waiting: Option<(Approval, bool)>,
    room: Option<OwnedSemaphorePermit>,
}

impl<'a> Held<'a> {
    pub(crate) fn new(case: Evaluation<'a>, server: &crate::Place) -> Self {
        let parts = [
            Json::string(&case.subject.caller.id),
            Json::string(&server.address),
            Json::string(&case.subject.tool),
            case.sent.arguments().with_sorted_keys(),
        ];
        let key = format!("{FAMILY}{}", hex::encode(Sha256::digest(Json::array(parts))));
        let room = case.gate.quota.room_for(case.sent.message().json().text().len());
        Self { case, key, server: server.name.clone(), waiting: None, room }
    }

    /// Finds the call's request, or makes one, and acts on how it stands. Do not cancel this.
    pub async fn seek(mut self: Box<Self>) -> Result<Ruling<'a>, Denial> {
        for _ in 0..MAX_TRIES {
            match self.step().await {
                Ok(Step::Lost) => {}
                Ok(Step::Waiting) => return Ok(Ruling::Held(self)),
                Ok(Step::Cleared) => return Ok(Ruling::Cleared(Judged(self.case))),
                Err(denial) => return Err(self.case.deny(denial)),
            }
        }
        Err(self.case.deny(StoreError::Unavailable("a request for approval keeps changing".into()).into()))
    }

    /// The policy's `approvals`.
    pub fn settings(&self) -> &Approvals {
        self.case.version.policy().approvals()
    }

    /// Whether the process has the memory to keep it waiting.
    pub fn can_wait(&self) -> bool {
        self.room.is_some()
    }

    /// The request that it waits on, once it has been sought.
    pub fn request(&self) -> Option<&Approval> {
        self.waiting.as_ref().map(|(approval, _)| approval)
    }

    /// Waits until the request is no longer pending. This may be cancelled.
    pub async fn answered(&self) {
        let is_waiting = |filed: Filed| {
            filed.approval.is_some_and(|it| it.status == Status::Pending && self.waits_on(&it))
        };
        while Filed::read(&*self.case.gate.store, &self.key).await.is_ok_and(is_waiting) {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Takes what the client's own prompt said of the request `id`. It counts only under `ask_client`.
    pub async fn answer_for_client(&self, id: &str, answer: &Answer) {
        if !self.case.gate.snapshot().policy().approvals().ask_client {
            return;
        }
        let store = &*self.case.gate.store;
        while let Ok(Filed { approval: Some(approval), version }) = Filed::read(store, &self.key).await
            && approval.id == id
            && approval.status == Status::Pending
        {
            let approval = approval.answered(Approver::Client, answer);
            if approval.write(store, &self.key, version).await.unwrap_or(true) {
                return self.note(
                    &approval,
                    if approval.status == Status::Approved { Stage::Approved } else { Stage::Refused },
                );
            }
        }
    }

    /// Ends the hold. The request stays, for a retry to redeem.
    pub fn release(self) -> Denial {
        let reason = self.request().map_or("", |approval| &approval.reason).trim_end_matches('.');
        self.case.deny(self.denial(
            Code::ApprovalPending,
            format!("{reason}. A person has been asked, and has not answered yet"),
        ))
    }

    /// The client has given the call up. Its request goes too, unless a retry has joined it.
    pub async fn withdraw(self) {
        self.case
            .deny(self.denial(Code::ApprovalExpired, "the client cancelled the call while it waited".into()));
        let store = &*self.case.gate.store;
        while let Some((_, true)) = self.waiting
            && let Ok(Filed { approval: Some(approval), version }) = Filed::read(store, &self.key).await
            && self.waits_on(&approval)
            && !approval.joined
            && approval.status != Status::Refused
        {
            if store.set_state(&self.key, version, None, 0, now_ms()).await.unwrap_or(true) {
                return self.note(&approval, Stage::Withdrawn);
            }
        }
    }

    async fn step(&mut self) -> Result<Step, Denial> {
        let gate = self.case.gate;
        let Filed { approval, version } = Filed::read(&*gate.store, &self.key).await?;
        let Some(mut approval) = approval else {
            return match self.request() {
                Some(old) if old.expires_ms <= now_ms() => {
                    Err(self.denial(Code::ApprovalExpired, "nobody approved the call in time".into()))
                }
                Some(_) => Err(self.denial(Code::ApprovalExpired, crate::denial::SPENT.into())),
                None => self.file(version).await,
            };
        };
        let is_known = self.waits_on(&approval);
        if approval.status == Status::Approved || (self.waiting.is_some() && !is_known) {
            let shown = (approval.status == Status::Approved).then_some(&approval);
            self.case.evaluate_again(shown).await?;
        }
        let fits = match approval.status {
            Status::Refused => is_known || !approval.heard,
            Status::Pending => is_known || self.case.is_covered_by(&approval),
            Status::Approved => {
                self.case.is_covered_by(&approval) && self.case.accepts_approver_of(&approval)
            }
        };
        if !fits {
            return self.file(version).await;
        }
        if approval.status == Status::Approved {
            self.case.clearance = Some(Box::new(Clearance { key: self.key.clone(), version, approval }));
            return Ok(Step::Cleared);
        }
        if approval.status == Status::Pending && !is_known {
            self.case.look_at_limits().await?;
        }
        let is_refused = approval.status == Status::Refused;
        let is_stale = !is_known && approval.approvers != self.settings().approvers;
        if is_stale {
            approval.approvers.clone_from(&self.settings().approvers);
        }
        let mark = if is_refused { &mut approval.heard } else { &mut approval.joined };
        let is_news = (is_refused || !is_known) && !std::mem::replace(mark, true);
        if (is_news || is_stale) && !approval.write(&*gate.store, &self.key, version).await? {
            return Ok(Step::Lost);
        }
        let refusal = is_refused.then(|| match &approval.note {
            Some(note) => format!("a person refused this call: {note}"),
            None => "a person refused this call".into(),
        });
        self.waiting = Some((approval, is_known && matches!(self.waiting, Some((_, true)))));
        refusal.map_or(Ok(Step::Waiting), |reason| Err(self.denial(Code::ApprovalRefused, reason)))
    }

    /// Makes a new request, in place of whatever has this version.
    async fn file(&mut self, version: u64) -> Result<Step, Denial> {
        let gate = self.case.gate;
        if self.case.holds.is_empty() {
            return Err(self
                .denial(Code::ApprovalExpired, "the policy has changed since the request was made".into()));
        }
        if self.case.subject.arguments.text().len() > MAX_ARGUMENT_BYTES {
            return Err(self.denial(
                Code::Denied,
                format!(
                    "the call needs an approval, and its arguments are over the limit of {} MiB for one",
                    MAX_ARGUMENT_BYTES >> 20
                ),
            ));
        }
        self.case.look_at_limits().await?;
        let approval = self.draft();
        gate.quota
            .reserve(&*gate.store, &self.key, &approval)
            .await
            .map_err(|limit| self.denial(Code::RateLimited, limit))?;
        let written = approval.write(&*gate.store, &self.key, version).await;
        gate.quota.settle(&self.key, written.is_ok());
        if !written? {
            return Ok(Step::Lost);
        }
        tracing::info!(
            "{} waits for a person: `callgate approvals approve {}`",
            printable(&approval.tool),
            approval.id
        );
        self.note(&approval, Stage::Requested);
        gate.announce(&approval);
        self.waiting = Some((approval, true));
        Ok(Step::Waiting)
    }

    fn draft(&self) -> Approval {
        let (Evaluation { subject, holds, version, .. }, now) = (&self.case, now_ms());
        let timeout_ms = self.settings().timeout.as_millis() as u64;
        let mut reasons: Vec<_> = holds.iter().map(|hold| hold.reason.as_str()).collect();
        reasons.dedup();
        Approval {
            v: FORMAT_VERSION,
            id: format!("{:.12}", hex::encode(Sha256::digest(crate::clock::unique_id()))),
            tool: subject.tool.clone(),
            arguments: subject.arguments.clone(),
            reason: reasons.join("; "),
            objections: holds.iter().map(Objection::from).collect(),
            server: self.server.clone(),
            caller: subject.caller.id.clone(),
            session: subject.session.0.clone(),
            policy: version.digest().into(),
            approvers: self.settings().approvers.clone(),
            created_ms: now,
            expires_ms: now + timeout_ms,
            timeout_ms,
            status: Status::Pending,
            by: None,
            note: None,
            joined: false,
            heard: false,
        }
    }

    fn waits_on(&self, approval: &Approval) -> bool {
        self.request().is_some_and(|own| own.id == approval.id)
    }

    fn note(&self, approval: &Approval, stage: Stage) {
        _ = self.case.gate.record(Event::Approval(&approval.event(stage)));
    }

    fn denial(&self, code: Code, reason: String) -> Denial {
        let first = self.case.holds.first().cloned().unwrap_or_else(|| Denial::new(code, ""));
        Denial { code, reason, approval_id: self.request().map(|approval| approval.id.clone()), ..first }
    }
}

enum Step {
    /// Something else changed the request first.
    Lost,
    Waiting,
    Cleared,
}
