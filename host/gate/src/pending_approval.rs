//! A request that only a person can let through: asking for the approval, waiting, and acting on the answer.

use std::sync::Arc;
use std::time::Duration;

use callgate_audit::Stage;
use callgate_mcp::{Operation, printable, shorten};
use callgate_policy::{Approvals, Trace};
use callgate_store::StoreError;
use tokio::sync::{OwnedSemaphorePermit, broadcast};

use crate::approvals::{
    self, Answer, Approval, ApprovalQuota, ApprovalStore, Approved, Approver, Status, Stored, StoredApproval,
    Transition, Waiting,
};
use crate::clock::now_ms;
use crate::context::RequestContext;
use crate::current::CurrentPolicy;
use crate::denial::{Code, Denial};
use crate::evaluation::{Assessment, Evaluator};
use crate::permit::{Permit, PermitIssuer};
use crate::plugins::StateUpdates;

/// Nobody can be asked to read more.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// An attempt fails only because another request or an approver succeeded.
const MAX_ATTEMPTS: usize = 100;

/// The gate's decision on a request.
pub enum Authorization {
    /// It may go to its server. Its limits are taken, and the decision is recorded.
    Allow(Permit),
    /// It needs a person's approval.
    Hold(Box<PendingApproval>),
    /// It must not run. The decision is recorded.
    Deny(Denial),
    /// The client gave it up before it had taken anything.
    Cancelled,
}

/// What all pending approvals of one gate share.
pub(crate) struct ApprovalService {
    pub(crate) store: ApprovalStore,
    pub(crate) quota: ApprovalQuota,
    /// Tells the webhook of each new approval.
    pub(crate) created: broadcast::Sender<Approval>,
    pub(crate) policy: Arc<CurrentPolicy>,
    pub(crate) evaluator: Arc<Evaluator>,
    pub(crate) issuer: Arc<PermitIssuer>,
}

/// A request that needs an approval. It has taken nothing, and does not run if it is dropped.
pub struct PendingApproval {
    service: Arc<ApprovalService>,
    assessment: Assessment,
    updates: StateUpdates,
    context: RequestContext,
    key: String,
    /// The approval that it waits on, as last read.
    approval: Option<Approval>,
    /// Whether it created that approval, and so may withdraw it.
    is_creator: bool,
    memory: Option<OwnedSemaphorePermit>,
}

/// The result of one attempt to act on the stored approval.
enum Attempt {
    /// Something else changed the approval first.
    Conflict,
    Waiting,
    Approved(Box<Approved>),
}

impl PendingApproval {
    pub(crate) fn new(
        service: Arc<ApprovalService>,
        assessment: Assessment,
        updates: StateUpdates,
        context: RequestContext,
    ) -> Self {
        let key = ApprovalStore::key(&assessment.evaluation);
        let evaluation = &assessment.evaluation;
        let looked_up = evaluation.request.lookups.as_ref().map_or(0, |lookups| lookups.bytes());
        let memory = service.quota.memory_for(evaluation.sent().message().json().text().len() + looked_up);
        Self { service, assessment, updates, context, key, approval: None, is_creator: false, memory }
    }

    /// Finds the request's approval or asks for one, and acts on its status. Do not cancel this.
    pub async fn check(mut self: Box<Self>) -> Authorization {
        for _ in 0..MAX_ATTEMPTS {
            match self.attempt().await {
                Ok(Attempt::Conflict) => {}
                Ok(Attempt::Waiting) => return Authorization::Hold(self),
                Ok(Attempt::Approved(_)) if self.context.cancelled.is_cancelled() => {
                    return Authorization::Cancelled;
                }
                Ok(Attempt::Approved(approved)) => {
                    let issued =
                        self.service.issuer.issue(self.assessment, Some(&approved), &self.context.headers);
                    return issued.await.map_or_else(Authorization::Deny, Authorization::Allow);
                }
                Err(denial) => return Authorization::Deny(self.deny(denial)),
            }
        }
        Authorization::Deny(
            self.deny(StoreError::Unavailable("a request for approval keeps changing".into()).into()),
        )
    }

    /// The request, as the client sent it.
    pub fn operation(&self) -> &Operation {
        self.assessment.evaluation.sent()
    }

    /// The policy's `approvals`.
    pub fn settings(&self) -> &Approvals {
        self.assessment.evaluation.snapshot.policy().approvals()
    }

    /// Whether the process has the memory to keep the request waiting.
    pub fn can_wait(&self) -> bool {
        self.memory.is_some()
    }

    /// The approval that it waits on, once it has been [checked](Self::check).
    pub fn approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }

    /// Waits until the approval is no longer pending. This may be cancelled.
    pub async fn answered(&self) {
        let is_pending = |stored: StoredApproval| {
            stored.approval.is_some_and(|it| it.status == Status::Pending && self.waits_on(&it))
        };
        while self.service.store.read(&self.key).await.is_ok_and(is_pending) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Stores the answer that the client's own prompt gave to the approval `id`, if `ask_client` allows that.
    pub async fn answer_for_client(&self, id: &str, answer: &Answer) {
        let store = &self.service.store;
        while self.service.policy.get().policy().approvals().ask_client
            && let Ok(StoredApproval { approval: Some(approval), version }) = store.read(&self.key).await
            && approval.id == id
            && approval.status == Status::Pending
        {
            let approval = approval.answered(Approver::Client, answer);
            if store.write(&self.key, version, &approval).await.unwrap_or(true) {
                return self.record(&approval, approval.stage());
            }
        }
    }

    /// Stops waiting. The approval stays pending, for a retry to use.
    pub fn release(self) -> Denial {
        let reason = self.approval().map_or("", |approval| &approval.reason).trim_end_matches('.');
        let reason = format!("{reason}. A person has been asked, and has not answered yet");
        self.deny(self.denial(Code::ApprovalPending, reason))
    }

    /// Gives the request up for its client. The approval goes too, unless a retry has joined it.
    pub async fn withdraw(self) {
        self.deny(self.denial(Code::ApprovalExpired, "the client cancelled the call while it waited".into()));
        let store = &self.service.store;
        while self.is_creator
            && let Ok(StoredApproval { approval: Some(approval), version }) = store.read(&self.key).await
            && self.waits_on(&approval)
            && !approval.joined
            && approval.status != Status::Refused
        {
            if store.delete(&self.key, version).await.unwrap_or(true) {
                return self.record(&approval, Stage::Withdrawn);
            }
        }
    }

    async fn attempt(&mut self) -> Result<Attempt, Denial> {
        let StoredApproval { approval, version } = self.service.store.read(&self.key).await?;
        let waiting = match &self.approval {
            None => Waiting::No,
            Some(own) if own.expires_ms <= now_ms() => Waiting::Expired,
            Some(_) => Waiting::Yes,
        };
        if let Some(approval) = &approval
            && approvals::needs_evaluation(waiting, approval.status, self.waits_on(approval))
        {
            self.evaluate_again(approval).await?;
        }
        let stored = approval.as_ref().map(|approval| Stored {
            status: approval.status,
            is_own: self.waits_on(approval),
            covers_request: approvals::covers(approval, &self.assessment),
            approver_accepted: approvals::accepts_approver(approval, &self.assessment.evaluation),
            refusal_reported: approval.refusal_reported,
        });
        match (approvals::next(waiting, stored), approval) {
            (Transition::TimedOut, _) => {
                Err(self.denial(Code::ApprovalExpired, "nobody approved the call in time".into()))
            }
            (Transition::Spent, _) => {
                Err(self.denial(Code::ApprovalExpired, Denial::approval_spent().reason))
            }
            (Transition::Create, _) | (_, None) => self.create(version).await,
            (Transition::Run, Some(approval)) => {
                Ok(Attempt::Approved(Box::new(Approved { key: self.key.clone(), version, approval })))
            }
            (Transition::KeepWaiting, Some(approval)) => {
                self.approval = Some(approval);
                Ok(Attempt::Waiting)
            }
            (Transition::Join, Some(approval)) => self.join(approval, version).await,
            (Transition::Refused, Some(approval)) => self.report_refusal(approval, version).await,
        }
    }

    /// Evaluates the request against the policy and the tool as they are now. If an approver saw the request
    /// under this same policy, the arguments become the ones that they saw.
    async fn evaluate_again(&mut self, approval: &Approval) -> Result<(), Denial> {
        let (evaluator, old) = (&self.service.evaluator, &self.assessment.evaluation);
        let mut evaluation =
            evaluator.prepare(old.request.kind, old.sent().clone(), &self.context, true).await;
        evaluation.request.id.clone_from(&old.request.id);
        if let Some(lookups) = &old.request.lookups {
            lookups.forget_real_paths();
            evaluation.request.lookups = Some(Arc::clone(lookups));
        }
        let was_seen = approval.status == Status::Approved && approval.policy == evaluation.snapshot.digest();
        let seen = was_seen.then_some(&approval.arguments);
        self.assessment = evaluator.evaluate(evaluation, seen, &mut self.updates, &mut Trace::off()).await;
        self.assessment.findings.denial.take().map_or(Ok(()), Err)
    }

    /// Stores a new approval, in place of whatever has this version.
    async fn create(&mut self, version: u64) -> Result<Attempt, Denial> {
        if self.assessment.findings.holds.is_empty() {
            return Err(self
                .denial(Code::ApprovalExpired, "the policy has changed since the request was made".into()));
        }
        if self.assessment.evaluation.request.arguments.text().len() > MAX_ARGUMENT_BYTES {
            let limit = MAX_ARGUMENT_BYTES >> 20;
            let reason = format!(
                "the call needs an approval, and its arguments are over the limit of {limit} MiB for one"
            );
            return Err(self.denial(Code::Denied, reason));
        }
        self.check_limits().await?;
        let (ApprovalService { store, quota, created, .. }, approval) =
            (&*self.service, Approval::new(&self.assessment));
        quota
            .reserve(store, &self.key, &approval)
            .await
            .map_err(|limit| self.denial(Code::RateLimited, limit))?;
        let written = store.write(&self.key, version, &approval).await;
        quota.update(&self.key, written.is_ok());
        if !written? {
            return Ok(Attempt::Conflict);
        }
        let name = shorten(&approval.kind.loggable(&approval.tool), 1024).into_owned();
        tracing::info!(
            "{} waits for a person: `callgate approvals approve {}`",
            printable(&name),
            approval.id
        );
        self.record(&approval, Stage::Requested);
        _ = created.send(approval.without_arguments());
        (self.approval, self.is_creator) = (Some(approval), true);
        Ok(Attempt::Waiting)
    }

    async fn join(&mut self, mut approval: Approval, version: u64) -> Result<Attempt, Denial> {
        self.check_limits().await?;
        if !approval.joined || approval.approvers != self.settings().approvers {
            (approval.joined, approval.approvers) = (true, self.settings().approvers.clone());
            if !self.service.store.write(&self.key, version, &approval).await? {
                return Ok(Attempt::Conflict);
            }
        }
        (self.approval, self.is_creator) = (Some(approval), false);
        Ok(Attempt::Waiting)
    }

    async fn report_refusal(&mut self, mut approval: Approval, version: u64) -> Result<Attempt, Denial> {
        if !std::mem::replace(&mut approval.refusal_reported, true)
            && !self.service.store.write(&self.key, version, &approval).await?
        {
            return Ok(Attempt::Conflict);
        }
        let reason = match &approval.note {
            Some(note) => format!("a person refused this call: {note}"),
            None => "a person refused this call".into(),
        };
        self.approval = Some(approval);
        Err(self.denial(Code::ApprovalRefused, reason))
    }

    /// Nobody is asked about a request that a full limit would deny anyway.
    async fn check_limits(&mut self) -> Result<(), Denial> {
        self.service.issuer.accounting.check_limits(&mut self.assessment, &mut Trace::off()).await
    }

    fn waits_on(&self, approval: &Approval) -> bool {
        self.approval().is_some_and(|own| own.id == approval.id)
    }

    fn record(&self, approval: &Approval, stage: Stage) {
        _ = approval.record(stage, |event| self.service.issuer.accounting.recorder.append(event));
    }

    fn deny(&self, denial: Denial) -> Denial {
        self.service.issuer.accounting.recorder.deny(&self.assessment, denial)
    }

    /// A denial that names the approval, and the first rule or plugin that asked for it.
    fn denial(&self, code: Code, reason: String) -> Denial {
        let first = self.assessment.findings.holds.first().cloned().unwrap_or_else(|| Denial::new(code, ""));
        Denial { code, reason, approval_id: self.approval().map(|approval| approval.id.clone()), ..first }
    }
}
