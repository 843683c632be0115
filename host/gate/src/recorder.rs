//! Writes decisions and outcomes to the audit log, and counts them in the metrics.

use std::sync::Arc;
use std::time::Duration;

use callgate_audit::{
    Arguments, AuditLog, Call, Decision, Event, Outcome, OutcomeEvent, Request, WriteError,
};
use callgate_mcp::{Json, printable, shorten};
use callgate_policy::AuditArguments;

use crate::approvals::Approval;
use crate::denial::{Code, Denial};
use crate::evaluation::{Assessment, Evaluation};
use crate::metrics::Metrics;
use crate::notes::AuditNotes;
use crate::request::RequestInfo;

pub(crate) struct Recorder {
    /// Without a log, nothing is recorded.
    audit: Option<AuditLog>,
    metrics: Arc<Metrics>,
    /// Whether the gate only monitors, which each record then says.
    monitor: bool,
}

/// How an allowed request ended.
#[derive(Default)]
pub(crate) struct Completion {
    pub(crate) outcome: Outcome,
    /// Why its result was withheld, if it was.
    pub(crate) blocked: Option<Box<Denial>>,
    pub(crate) notes: AuditNotes,
}

impl Recorder {
    pub(crate) fn new(audit: Option<AuditLog>, metrics: Arc<Metrics>, monitor: bool) -> Self {
        Self { audit, metrics, monitor }
    }

    /// Records that a request may run. If that fails, the request is denied.
    pub(crate) fn allow(&self, assessment: &Assessment, approval: Option<&Approval>) -> Result<(), Denial> {
        let recorded = self
            .decision(assessment, None, approval)
            .map_err(|_| Denial::new(Code::StateUnavailable, "the call cannot be recorded in the audit log"));
        let Evaluation { request, started, .. } = &assessment.evaluation;
        self.metrics.decided(request.kind, recorded.as_ref().err(), *started);
        recorded
    }

    /// Records a denial, and hands it back. The denial stands even if it cannot be recorded.
    pub(crate) fn deny(&self, assessment: &Assessment, denial: Denial) -> Denial {
        let Evaluation { request, started, .. } = &assessment.evaluation;
        if denial.code != Code::ApprovalPending {
            tracing::info!(
                "denied {}: {}",
                printable(&shorten(&request.kind.loggable(&request.name), 1024)),
                printable(&denial.reason)
            );
        }
        self.metrics.decided(request.kind, Some(&denial), *started);
        _ = self.decision(assessment, Some(&denial), None);
        denial
    }

    pub(crate) fn outcome(&self, request: &RequestInfo, completion: &Completion, took: Duration) {
        let Completion { outcome, blocked, notes } = completion;
        _ = self.append(Event::Outcome(&OutcomeEvent {
            call_id: &request.id,
            kind: request.kind,
            name: request.recorded_name(),
            outcome: *outcome,
            duration_us: took.as_micros() as u64,
            plugin: blocked.as_ref().and_then(|denial| denial.plugin.as_deref()),
            reason: blocked.as_ref().map(|denial| denial.reason.as_str()),
            monitored: &notes.monitored_for_log(),
            meta: &notes.meta_for_log(),
            states: notes.states.as_ref(),
        }));
    }

    /// Records a decision on a message that names no item, or that could not be read.
    pub(crate) fn message(&self, method: &str, decision: Decision, reason: &str) {
        _ = self.append(Event::Request(&Request { method, decision, reason: Some(reason) }));
    }

    pub(crate) fn append(&self, event: Event<'_>) -> Result<(), WriteError> {
        let written = self.audit.as_ref().map_or(Ok(()), |audit| audit.append(event));
        written.inspect_err(|error| tracing::error!("{error}"))
    }

    /// Deletes the audit files that are older than `keep`. This blocks its thread.
    pub(crate) fn prune(&self, settings: &callgate_policy::Audit) {
        if let Some(Err(error)) = self.audit.as_ref().map(|audit| audit.prune(settings.keep)) {
            tracing::warn!("{error}");
        }
    }

    /// Writes the counts of the denials that were folded since the last call.
    pub(crate) fn flush(&self) {}

    fn decision(
        &self,
        assessment: &Assessment,
        denial: Option<&Denial>,
        approval: Option<&Approval>,
    ) -> Result<(), WriteError> {
        let Evaluation { snapshot, operation, request, .. } = &assessment.evaluation;
        let (all, kept, notes) = (&request.arguments, &mut None, &assessment.findings.notes);
        let arguments = match &snapshot.policy().audit().arguments {
            AuditArguments::Hash => Arguments::Hash(all),
            AuditArguments::Full => Arguments::Full(all),
            AuditArguments::None => Arguments::None,
            AuditArguments::Paths(paths) => Arguments::Partial { all, kept: kept.insert(paths.select(all)) },
        };
        self.append(Event::Call(&Call {
            call_id: &request.id,
            kind: request.kind,
            name: request.recorded_name(),
            method: operation.message().method(),
            decision: denial.map_or(Decision::Allow, Denial::decision),
            approval_id: denial
                .and_then(|denial| denial.approval_id.as_deref())
                .or(approval.map(|approval| approval.id.as_str())),
            approved_by: approval.and_then(|approval| approval.by.as_ref()).map(|by| by.id()),
            server: request.requester.alias(),
            code: denial.map(|denial| denial.code.as_str()),
            rule: denial.and_then(|denial| denial.rule.as_deref()),
            plugin: denial.and_then(|denial| denial.plugin.as_deref()),
            reason: denial.map(|denial| denial.reason.as_str()),
            caller: Some(&request.requester.caller.id),
            session: Some(request.requester.session.as_str()),
            policy: Some(snapshot.digest()),
            arguments,
            monitored: &notes.monitored_for_log(),
            meta: &notes.meta_for_log(),
            context: self.replay_context(assessment).as_ref(),
        }))
    }

    /// What `replay` needs besides the decision. A caller's claims are as private as arguments.
    fn replay_context(&self, assessment: &Assessment) -> Option<Json> {
        let Assessment { evaluation, would, limits_checked_ms, prepaid, .. } = assessment;
        let (request, sent) = (&evaluation.request, evaluation.sent().arguments());
        let caller = &request.requester.caller;
        let is_full = matches!(evaluation.snapshot.policy().audit().arguments, AuditArguments::Full);
        let groups = || Json::array(caller.groups.iter().map(|group| Json::string(group)));
        let members = [
            ("category", request.category.map(|category| category.as_str().into())),
            ("groups", (!caller.groups.is_empty()).then(groups)),
            ("claims", (is_full && caller.claims.text() != "{}").then(|| caller.claims.clone())),
            ("sent", (is_full && *sent != request.arguments).then(|| sent.clone())),
            ("time_ms", is_full.then(|| request.time_ms.into())),
            (
                "taken_ms",
                (is_full && *limits_checked_ms > request.time_ms).then(|| (*limits_checked_ms).into()),
            ),
            ("masked", request.masked_name.is_some().then(|| true.into())),
            ("paid", prepaid.then(|| true.into())),
            ("monitor", self.monitor.then(|| true.into())),
            ("would", would.map(|decision| decision.as_str().into())),
        ];
        let mut members = members.into_iter().filter_map(|(key, value)| Some((key, value?))).peekable();
        members.peek().is_some().then(|| Json::object(members))
    }
}
