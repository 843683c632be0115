//! One call's way through the rules and the plugins.

use std::sync::Arc;

use callgate_audit::{Arguments, Decision, Event, Monitored, Source, WriteError};
use callgate_mcp::{Json, ToolCall, printable};
use callgate_policy::{AuditArguments, Charge, Outcome, Step, Trace};

use crate::denial::Denial;
use crate::gate::{Gate, Origin, now_ms, policy_name, unique_id};
use crate::load::Version;

/// A call to which no rule or plugin objects. It has taken nothing yet, so it may simply be dropped.
pub struct Judged<'a>(pub(crate) Case<'a>);

/// What would happen to a call, and why.
#[derive(Debug)]
pub struct Explanation {
    /// Why it would not run, if it would not.
    pub denial: Option<Denial>,
    /// Each step that it went through.
    pub steps: Vec<Step>,
}

/// A call, the one policy version that judges it, and what has been found so far.
pub(crate) struct Case<'a> {
    pub(crate) gate: &'a Arc<Gate>,
    pub(crate) version: Arc<Version>,
    pub(crate) call: ToolCall,
    /// The policy's name for the tool.
    pub(crate) tool: String,
    pub(crate) origin: Origin<'a>,
    pub(crate) id: String,
    pub(crate) time_ms: u64,
    pub(crate) charges: Vec<Charge>,
    /// Objections made in monitor mode.
    pub(crate) monitored: Vec<Denial>,
    /// Plugins' names, with the `meta` of their verdicts.
    pub(crate) meta: Vec<(String, Json)>,
    pub(crate) trace: Trace,
}

impl Gate {
    /// Judges a call. A denial is recorded before it is returned. Cancelling this changes nothing.
    pub async fn judge<'a>(
        self: &'a Arc<Self>,
        call: ToolCall,
        origin: Origin<'a>,
    ) -> Result<Judged<'a>, Denial> {
        let mut case = Case::new(self, call, origin, Trace::off());
        match case.weigh().await {
            Ok(()) => Ok(Judged(case)),
            Err(denial) => Err(case.deny(denial)),
        }
    }

    /// Judges a call and looks at its limits, without taking them or recording anything.
    pub async fn explain(self: &Arc<Self>, call: ToolCall, origin: Origin<'_>) -> Explanation {
        let mut case = Case::new(self, call, origin, Trace::on());
        let outcome = match case.weigh().await {
            Ok(()) => case.look_at_limits().await,
            denied => denied,
        };
        Explanation { denial: outcome.err(), steps: case.trace.steps().to_vec() }
    }
}

impl<'a> Case<'a> {
    fn new(gate: &'a Arc<Gate>, call: ToolCall, origin: Origin<'a>, trace: Trace) -> Self {
        let (charges, monitored, meta) = Default::default();
        Self {
            gate,
            version: gate.version(),
            tool: policy_name(origin.server, call.name()),
            call,
            origin,
            id: unique_id(),
            time_ms: now_ms(),
            charges,
            monitored,
            meta,
            trace,
        }
    }

    async fn weigh(&mut self) -> Result<(), Denial> {
        let version = Arc::clone(&self.version);
        let (policy, tool, caller) = (version.policy(), self.tool.as_str(), self.origin.caller);
        stop_if_denied(policy.admit(tool, caller, &mut self.trace))?;

        let call = callgate_policy::Call {
            tool,
            arguments: self.call.arguments(),
            caller,
            session: &self.origin.session.0,
        };
        let judgement = policy.judge(&call, &mut self.trace);
        self.charges = judgement.charges;
        self.monitored.extend(judgement.monitored.into_iter().map(Denial::from));
        stop_if_denied(judgement.outcome)?;

        self.ask_plugins(&version.plugins).await
    }

    /// Records a denial. It stands even if that fails.
    pub(crate) fn deny(&self, denial: Denial) -> Denial {
        tracing::info!("denied {}: {}", printable(&self.tool), printable(&denial.reason));
        _ = self.record(Some(&denial));
        denial
    }

    pub(crate) fn record(&self, denial: Option<&Denial>) -> Result<(), WriteError> {
        let (all, kept) = (self.call.arguments(), &mut None);
        let arguments = match self.version.policy().audit_arguments() {
            AuditArguments::Hash => Arguments::Hash(all),
            AuditArguments::Full => Arguments::Full(all),
            AuditArguments::None => Arguments::None,
            AuditArguments::Paths(paths) => Arguments::Partial { all, kept: kept.insert(paths.select(all)) },
        };
        let monitored: Vec<_> = self.monitored.iter().map(as_monitored).collect();
        let meta: Vec<_> = self.meta.iter().map(|(plugin, meta)| (plugin.as_str(), meta)).collect();
        self.gate.record(Event::Call(&callgate_audit::Call {
            call_id: &self.id,
            tool: &self.tool,
            decision: if denial.is_some() { Decision::Deny } else { Decision::Allow },
            server: self.origin.server,
            code: denial.map(|denial| denial.code.as_str()),
            rule: denial.and_then(|denial| denial.rule.as_deref()),
            plugin: denial.and_then(|denial| denial.plugin.as_deref()),
            reason: denial.map(|denial| denial.reason.as_str()),
            caller: Some(&self.origin.caller.id),
            session: Some(&self.origin.session.0),
            policy: Some(self.version.digest()),
            arguments,
            monitored: &monitored,
            meta: &meta,
        }))
    }
}

fn stop_if_denied(outcome: Outcome) -> Result<(), Denial> {
    match outcome {
        Outcome::Allow => Ok(()),
        Outcome::Deny(denial) => Err(denial.into()),
    }
}

fn as_monitored(denial: &Denial) -> Monitored<'_> {
    let source = match &denial.plugin {
        Some(plugin) => Source::Plugin(plugin),
        None => Source::Rule(denial.rule.as_deref().unwrap_or_default()),
    };
    Monitored { source, decision: Decision::Deny, reason: Some(&denial.reason) }
}
