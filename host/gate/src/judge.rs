//! One call's way through the rules and the plugins.

use std::sync::Arc;

use callgate_audit::{Arguments, Decision, Event, WriteError};
use callgate_mcp::{ToolCall, printable};
use callgate_policy::{AuditArguments, Charge, Grant, Outcome, Step, Trace};

use crate::denial::Denial;
use crate::gate::{Gate, Origin};
use crate::load::Version;
use crate::plugins::{Loaded, Updates};
use crate::subject::{Notes, Subject};

/// A call to which no rule or plugin objects. It has taken no limit yet, so it may simply be dropped.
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
    pub(crate) subject: Subject,
    pub(crate) updates: Updates,
    pub(crate) charges: Vec<Charge>,
    pub(crate) notes: Notes,
    pub(crate) trace: Trace,
}

impl Gate {
    /// Judges a call. A denial is recorded before it is returned.
    pub async fn judge<'a>(
        self: &'a Arc<Self>,
        call: ToolCall,
        origin: Origin<'_>,
    ) -> Result<Judged<'a>, Denial> {
        let mut case = Case::new(self, call, origin).await;
        match case.weigh().await {
            Ok(()) => Ok(Judged(case)),
            Err(denial) => Err(case.deny(denial)),
        }
    }

    /// Judges a call and looks at its limits, without changing or recording anything.
    pub async fn explain(self: &Arc<Self>, call: ToolCall, origin: Origin<'_>) -> Explanation {
        let mut case = Case::new(self, call, origin).await;
        (case.trace, case.updates.dry) = (Trace::on(), true);
        let outcome = match case.weigh().await {
            Ok(()) => case.look_at_limits().await,
            denied => denied,
        };
        Explanation { denial: outcome.err(), steps: case.trace.steps().to_vec() }
    }
}

impl<'a> Case<'a> {
    async fn new(gate: &'a Arc<Gate>, call: ToolCall, origin: Origin<'_>) -> Self {
        let (version, subject) = (gate.whole_version().await, Subject::new(&call, origin));
        Self {
            gate,
            version,
            call,
            subject,
            updates: Updates::default(),
            charges: Vec::new(),
            notes: Notes::default(),
            trace: Trace::off(),
        }
    }

    /// Plugins that may rewrite come first, so that everything else judges what the server will get.
    async fn weigh(&mut self) -> Result<(), Denial> {
        let version = Arc::clone(&self.version);
        stop_if_denied(version.policy().admit(&self.subject.tool, &self.subject.caller, &mut self.trace))?;

        self.rewrite(version.plugins.iter().filter(|plugin| plugin.may(Grant::RewriteArguments)).collect())
            .await?;

        let judgement = version.policy().judge(&self.subject.for_rules(), &mut self.trace);
        self.charges.extend(judgement.charges);
        self.notes.monitored.extend(judgement.monitored.into_iter().map(Denial::from));
        stop_if_denied(judgement.outcome)?;

        for plugin in version.plugins.iter().filter(|plugin| !plugin.may(Grant::RewriteArguments)) {
            self.ask(plugin).await?;
        }
        Ok(())
    }

    /// A plugin whose arguments a later one replaces judges the final ones too.
    async fn rewrite(&mut self, plugins: Vec<&Loaded>) -> Result<(), Denial> {
        let mut passed = Vec::new();
        for plugin in plugins {
            if let Some(arguments) = self.ask(plugin).await? {
                self.replace_arguments(plugin, arguments)?;
            }
            passed.push((plugin, self.subject.arguments.clone()));
        }
        for (plugin, arguments) in passed {
            if arguments != self.subject.arguments {
                self.forget_verdict(plugin);
                self.ask(plugin).await?;
            }
        }
        Ok(())
    }

    /// Records a denial. It stands even if that fails.
    pub(crate) fn deny(&self, denial: Denial) -> Denial {
        tracing::info!("denied {}: {}", printable(&self.subject.tool), printable(&denial.reason));
        _ = self.record(Some(&denial));
        denial
    }

    pub(crate) fn record(&self, denial: Option<&Denial>) -> Result<(), WriteError> {
        let (subject, all, kept) = (&self.subject, &self.subject.arguments, &mut None);
        let arguments = match self.version.policy().audit_arguments() {
            AuditArguments::Hash => Arguments::Hash(all),
            AuditArguments::Full => Arguments::Full(all),
            AuditArguments::None => Arguments::None,
            AuditArguments::Paths(paths) => Arguments::Partial { all, kept: kept.insert(paths.select(all)) },
        };
        let (monitored, meta) = self.notes.for_log();
        self.gate.record(Event::Call(&callgate_audit::Call {
            call_id: &subject.id,
            tool: &subject.tool,
            decision: if denial.is_some() { Decision::Deny } else { Decision::Allow },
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
        }))
    }
}

fn stop_if_denied(outcome: Outcome) -> Result<(), Denial> {
    match outcome {
        Outcome::Allow => Ok(()),
        Outcome::Deny(denial) => Err(denial.into()),
    }
}
