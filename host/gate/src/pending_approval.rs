//! A request that only a person can let through: asking for the approval, waiting, and acting on the answer.

use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::Operation;
use callgate_policy::{Approvals, Trace};
use callgate_store::StoreError;
use tokio::sync::OwnedSemaphorePermit;

use crate::approval_service::ApprovalService;
use crate::approvals::{
    self, Answer, Approval, ApprovalStore, Approved, Approver, StandingApproval, Status, Stored,
    StoredApproval, Transition, Waiting,
};
use crate::clock::now_ms;
use crate::context::RequestContext;
use crate::denial::{Code, Denial};
use crate::evaluation::Assessment;
use crate::notes::ApprovalNote;
use crate::permit::Permit;
use crate::plugins::StateUpdates;
use crate::standing_check;

/// Nobody can be asked to read more.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A standing approval that was given for another request is looked for once in this many polls.
const STANDING_POLLS: u32 = 10;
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
    /// The standing approvals that it has last looked at, which need not wake it again.
    seen_standing: Vec<String>,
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
        Self {
            service,
            assessment,
            updates,
            context,
            key,
            approval: None,
            is_creator: false,
            seen_standing: Vec::new(),
            memory,
        }
    }

    /// Lets the request run if a standing approval covers it, and otherwise holds it. Do not cancel this.
    pub(crate) async fn check_standing(mut self: Box<Self>) -> Authorization {
        match self.find_standing().await {
            Ok(None) => Authorization::Hold(self),
            Ok(Some(standing)) => {
                let note = self.note(Some(&standing.by));
                self.run(ApprovalNote { standing_id: Some(standing.id), ..note }, None).await
            }
            Err(denial) => Authorization::Deny(self.deny(denial)),
        }
    }

    /// Finds the request's approval or asks for one, and acts on its status. Do not cancel this.
    pub async fn check(mut self: Box<Self>) -> Authorization {
        if self.approval.is_some() {
            self = match self.check_standing().await {
                Authorization::Hold(pending) => pending,
                decided => return decided,
            };
        }
        for _ in 0..MAX_ATTEMPTS {
            match self.attempt().await {
                Ok(Attempt::Conflict) => {}
                Ok(Attempt::Waiting) => return Authorization::Hold(self),
                Ok(Attempt::Approved(approved)) => {
                    let note = self.note(approved.approval.by.as_ref());
                    let note = ApprovalNote { approval_id: Some(approved.approval.id.clone()), ..note };
                    return self.run(note, Some(&approved)).await;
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

    /// Waits until the approval is no longer pending, or a new standing one may cover it. This may be cancelled.
    pub async fn answered(&self) {
        let is_pending = |stored: StoredApproval| {
            stored.approval.is_some_and(|it| it.status == Status::Pending && self.waits_on(&it))
        };
        let mut polls = 0;
        while self.service.store.read(&self.key).await.is_ok_and(is_pending) {
            polls = (polls + 1) % STANDING_POLLS;
            if polls == 0
                && let Ok(candidates) = self.service.standing.candidates(&self.assessment, &self.key).await
                && candidates.iter().any(|it| !self.seen_standing.contains(&it.record.approval.id))
            {
                return;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Stores the answer that the client's own prompt gave to the approval `id`, if `ask_client` allows that.
    pub async fn answer_for_client(&self, id: &str, answer: &Answer) {
        self.service.answer_for_client(&self.key, id, &self.context.session, answer).await;
    }

    /// Stops waiting. The approval stays pending, for a retry to use.
    pub fn release(mut self) -> Denial {
        let reason = self.approval().map_or("", |approval| &approval.reason).trim_end_matches('.');
        let reason = format!("{reason}. A person has been asked, and has not answered yet");
        let mut denial = self.deny(self.denial(Code::ApprovalPending, reason));
        if let Some(approval) = self.approval() {
            denial.reason = format!("{}. {}", denial.reason, where_to_answer(self.settings(), approval));
        }
        denial
    }

    /// Gives the request up because its session has ended. The approval stays, since the client may be restarting.
    pub fn abandon(mut self) {
        self.deny(self.denial(Code::ApprovalCancelled, "the session ended while the call waited".into()));
    }

    /// Gives the request up for its client. The approval goes too, unless a retry has joined it.
    pub async fn withdraw(mut self) {
        self.record_cancellation();
        if let Some(own) = self.approval().filter(|_| self.is_creator) {
            self.service.withdraw(&self.key, &own.id).await;
        }
    }

    async fn run(mut self: Box<Self>, note: ApprovalNote, approved: Option<&Approved>) -> Authorization {
        if self.context.cancelled.is_cancelled() {
            if self.approval.is_some() {
                self.record_cancellation();
            }
            return Authorization::Cancelled;
        }
        self.assessment.approval = Some(Box::new(note));
        let issued = self.service.issuer.issue(self.assessment, approved, &self.context.headers);
        issued.await.map_or_else(Authorization::Deny, Authorization::Allow)
    }

    async fn find_standing(&mut self) -> Result<Option<StandingApproval>, Denial> {
        let service = Arc::clone(&self.service);
        let mut candidates = service.standing.candidates(&self.assessment, &self.key).await?;
        self.seen_standing = candidates.iter().map(|it| it.record.approval.id.clone()).collect();
        if candidates.is_empty() {
            return Ok(None);
        }
        let stored = service.store.read(&self.key).await?;
        let comes_first = |request: &Approval| match request.status {
            // The answer that gives this standing approval is still being stored, and may lose to a refusal.
            Status::Pending => self.seen_standing.contains(&request.id),
            Status::Refused => self.waits_on(request) || !request.refusal_reported,
            Status::Approved => false,
        };
        if stored.approval.as_ref().is_some_and(comes_first) {
            return Ok(None);
        }
        if self.approval.is_some() {
            self.evaluate_again(stored.approval.as_ref()).await?;
            candidates.retain(|it| approvals::standing_covers(&it.record, &self.assessment));
        }
        let unspent = stored.approval.as_ref().map(|request| request.id.as_str());
        let standing =
            service.standing.confirm(candidates, unspent, &self.assessment.evaluation, &self.context).await?;
        if let Some(standing) = &standing {
            service.standing.settle(&self.key, stored, standing).await?;
        }
        Ok(standing)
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
            self.evaluate_again(Some(approval)).await?;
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
    async fn evaluate_again(&mut self, approval: Option<&Approval>) -> Result<(), Denial> {
        let (evaluator, old) = (&self.service.evaluator, &self.assessment.evaluation);
        let mut evaluation =
            evaluator.prepare(old.request.kind, old.sent().clone(), &self.context, true).await;
        evaluation.request.id.clone_from(&old.request.id);
        // The approval's key was made from these.
        evaluation.request.client_roots.clone_from(&old.request.client_roots);
        if let Some(lookups) = &old.request.lookups {
            lookups.forget_real_paths();
            evaluation.request.lookups = Some(Arc::clone(lookups));
        }
        let seen =
            approval.filter(|it| it.status == Status::Approved && it.policy == evaluation.snapshot.digest());
        let seen = seen.map(|approval| &approval.arguments);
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
        let binding = standing_check::binding(&self.assessment.evaluation, &self.context).await;
        let (service, approval) = (&self.service, Approval::new(&self.assessment, binding));
        let reserved = service.quota.reserve(&service.store, &self.key, &approval).await;
        reserved.map_err(|limit| self.denial(Code::RateLimited, limit))?;
        if !service.ask(&self.key, version, &approval).await? {
            return Ok(Attempt::Conflict);
        }
        (self.approval, self.is_creator) = (Some(approval), true);
        Ok(Attempt::Waiting)
    }

    async fn join(&mut self, mut approval: Approval, version: u64) -> Result<Attempt, Denial> {
        self.check_limits().await?;
        if approval.join(&self.assessment) && !self.service.store.write(&self.key, version, &approval).await?
        {
            return Ok(Attempt::Conflict);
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

    fn record_cancellation(&mut self) {
        self.deny(
            self.denial(Code::ApprovalCancelled, "the client cancelled the call while it waited".into()),
        );
    }

    fn deny(&mut self, denial: Denial) -> Denial {
        let note = self.note(self.approval().and_then(|approval| approval.by.as_ref()));
        self.assessment.approval = Some(Box::new(note));
        self.service.issuer.accounting.recorder.deny(&self.assessment, denial)
    }

    fn note(&self, by: Option<&Approver>) -> ApprovalNote {
        let approval_id = self.approval().map(|approval| approval.id.clone());
        ApprovalNote { approval_id, standing_id: None, by: by.map(|by| by.id().into()) }
    }

    /// A denial that names the approval, and the first rule or plugin that asked for it.
    fn denial(&self, code: Code, reason: String) -> Denial {
        let first = self.assessment.findings.holds.first().cloned().unwrap_or_else(|| Denial::new(code, ""));
        Denial { code, reason, approval_id: self.approval().map(|approval| approval.id.clone()), ..first }
    }
}

/// The agent is to pass this on, so it is worded as the person's task.
fn where_to_answer(settings: &Approvals, Approval { id, dangerous, .. }: &Approval) -> String {
    let console = match &settings.console_url {
        Some(url) => format!("the Callgate console at {url}"),
        None => "the Callgate console (`callgate console`)".into(),
    };
    if settings.approvers.is_empty() {
        let always = if *dangerous { "" } else { " (with `--for always`, this call will not wait again)" };
        format!(
            "Tell the user to answer in {console} or to run `callgate approvals approve {id}` in their own terminal{always}"
        )
    } else {
        format!("Tell the user that an approver must answer in {console} before the call can run")
    }
}
