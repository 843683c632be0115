//! A decision's way into the audit log.

use callgate_audit::{Arguments, Decision, Event, WriteError};
use callgate_mcp::{Json, printable};
use callgate_policy::AuditArguments;

use crate::denial::{Code, Denial};
use crate::judge::Evaluation;

impl Evaluation<'_> {
    /// Records a denial. It stands even if that fails.
    pub(crate) fn deny(&self, denial: Denial) -> Denial {
        if denial.code != Code::ApprovalPending {
            tracing::info!("denied {}: {}", printable(&self.subject.tool), printable(&denial.reason));
        }
        self.gate.metrics.decided(Some(&denial), self.since);
        _ = self.record(Some(&denial));
        denial
    }

    pub(crate) fn record(&self, denial: Option<&Denial>) -> Result<(), WriteError> {
        let (subject, all, kept) = (&self.subject, &self.subject.arguments, &mut None);
        let arguments = match &self.version.policy().audit().arguments {
            AuditArguments::Hash => Arguments::Hash(all),
            AuditArguments::Full => Arguments::Full(all),
            AuditArguments::None => Arguments::None,
            AuditArguments::Paths(paths) => Arguments::Partial { all, kept: kept.insert(paths.select(all)) },
        };
        let (monitored, meta) = self.notes.for_log();
        let approval =
            self.clearance.as_ref().filter(|_| denial.is_none()).map(|clearance| &clearance.approval);
        self.gate.record(Event::Call(&callgate_audit::Call {
            call_id: &subject.id,
            tool: &subject.tool,
            decision: denial.map_or(Decision::Allow, Denial::decision),
            approval_id: denial
                .and_then(|denial| denial.approval_id.as_deref())
                .or(approval.map(|approval| approval.id.as_str())),
            approved_by: approval.and_then(|approval| approval.by.as_ref()).map(|by| by.id()),
            server: subject.server.as_deref(),
            code: denial.map(|denial| denial.code.as_str()),
            rule: denial.and_then(|denial| denial.rule.as_deref()),
            plugin: denial.and_then(|denial| denial.plugin.as_deref()),
            reason: denial.map(|denial| denial.reason.as_str()),
            caller: Some(&subject.caller.id),
            session: Some(&subject.session.0),
            policy: Some(self.version.digest()),
            arguments,
            monitored: &monitored,
            meta: &meta,
            context: self.context().as_ref(),
        }))
    }

    /// What a replay needs besides. A caller's claims are as private as arguments.
    fn context(&self) -> Option<Json> {
        let (subject, caller) = (&self.subject, &self.subject.caller);
        let is_full = matches!(self.version.policy().audit().arguments, AuditArguments::Full);
        let members = [
            ("category", subject.category.map(|category| category.as_str().into())),
            (
                "groups",
                (!caller.groups.is_empty())
                    .then(|| Json::array(caller.groups.iter().map(|group| Json::string(group)))),
            ),
            ("claims", (is_full && caller.claims.text() != "{}").then(|| caller.claims.clone())),
            (
                "sent",
                (is_full && *self.sent.arguments() != subject.arguments)
                    .then(|| self.sent.arguments().clone()),
            ),
            ("time_ms", is_full.then(|| subject.time_ms.into())),
            ("taken_ms", (is_full && self.taken_ms > subject.time_ms).then(|| self.taken_ms.into())),
            ("paid", self.paid.then(|| true.into())),
            ("monitor", self.gate.options.monitor.then(|| true.into())),
            ("would", self.would.map(|decision| decision.as_str().into())),
        ];
        let mut members = members.into_iter().filter_map(|(key, value)| Some((key, value?))).peekable();
        members.peek().is_some().then(|| Json::object(members))
    }
}
