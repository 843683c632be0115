//! One call's way through the rules and the plugins.

use std::sync::Arc;
use std::time::Instant;

use callgate_audit::Decision;
use callgate_mcp::{Json, ToolCall};
use callgate_policy::{Charge, Grant, Outcome, Step, Trace};

use crate::approvals::{Approval, Held};
use crate::denial::{Code, Denial};
use crate::gate::{Gate, Origin};
use crate::load::PolicySnapshot;
use crate::plugins::{Loaded, Updates};
use crate::subject::{Notes, Subject};
use crate::tickets::TicketOwner;
use crate::tools::Tool;

/// What became of a call that nothing denies.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Ruling<'a> {
    /// It may go on.
    Cleared(Judged<'a>),
    /// It needs an approval.
    Held(Box<Held<'a>>),
}

/// An approval as the store had it, to be spent with the call's limits.
pub(crate) struct Clearance {
    pub(crate) key: String,
    pub(crate) version: u64,
    pub(crate) approval: Approval,
}

/// A call to which no rule or plugin objects. It has taken no limit yet, so it may simply be dropped.
pub struct Judged<'a>(pub(crate) Evaluation<'a>);

/// What would happen to a call, and why.
#[derive(Debug)]
pub struct Explanation {
    /// Why it would not run, if it would not.
    pub denial: Option<Denial>,
    /// Each step that it went through.
    pub steps: Vec<Step>,
}

/// A call, the one policy version that judges it, and what has been found so far.
pub(crate) struct Evaluation<'a> {
    pub(crate) gate: &'a Arc<Gate>,
    pub(crate) version: Arc<PolicySnapshot>,
    /// As the agent sent it, and as it stands now.
    pub(crate) sent: ToolCall,
    pub(crate) call: ToolCall,
    pub(crate) subject: Subject,
    pub(crate) updates: Updates,
    pub(crate) charges: Vec<Charge>,
    /// The objections that a person can lift.
    pub(crate) holds: Vec<Denial>,
    pub(crate) clearance: Option<Box<Clearance>>,
    /// When its last judgement began.
    pub(crate) since: Instant,
    pub(crate) tool: Tool,
    /// When its limits were last looked at.
    pub(crate) taken_ms: u64,
    /// Whether a ticket has spared it its limits.
    pub(crate) paid: bool,
    /// Under `--monitor`, what would have been decided, if not to allow it.
    pub(crate) would: Option<Decision>,
    pub(crate) notes: Notes,
    pub(crate) trace: Trace,
}

impl Gate {
    /// Judges a call. A denial is recorded before it is returned.
    pub async fn judge<'a>(
        self: &'a Arc<Self>,
        call: ToolCall,
        origin: Origin<'_>,
    ) -> Result<Ruling<'a>, Denial> {
        let mut case = Evaluation::new(self, call, origin).await;
        match case.evaluate(None).await {
            outcome if self.options.monitor => {
                case.overrule(outcome.err());
                Ok(Ruling::Cleared(Judged(case)))
            }
            Ok(()) if case.holds.is_empty() || self.tickets.works(&case.call, &TicketOwner::of(&case)) => {
                Ok(Ruling::Cleared(Judged(case)))
            }
            Ok(()) => Ok(Ruling::Held(Box::new(Held::new(case, origin.place)))),
            Err(denial) => Err(case.deny(denial)),
        }
    }

    /// Judges a call and looks at its limits, without changing or recording anything.
    pub async fn explain(self: &Arc<Self>, call: ToolCall, origin: Origin<'_>) -> Explanation {
        let mut case = Evaluation::new(self, call, origin).await;
        (case.trace, case.updates.dry) = (Trace::on(), true);
        let outcome = match case.evaluate(None).await {
            Ok(()) => case.look_at_limits().await,
            denied => denied,
        };
        Explanation {
            denial: outcome.err().or(case.holds.into_iter().next()),
            steps: case.trace.steps().to_vec(),
        }
    }
}

impl<'a> Evaluation<'a> {
    pub(crate) async fn new(gate: &'a Arc<Gate>, call: ToolCall, origin: Origin<'_>) -> Self {
        let (version, subject) =
            (gate.whole_version().await, Subject::new(&call, origin, gate.clock.now_ms()));
        Self {
            gate,
            version,
            sent: call.clone(),
            call,
            subject,
            tool: origin.tool.clone(),
            taken_ms: 0,
            paid: false,
            would: None,
            holds: Vec::new(),
            clearance: None,
            since: Instant::now(),
            updates: Updates::default(),
            charges: Vec::new(),
            notes: Notes::default(),
            trace: Trace::off(),
        }
    }

    /// Judges it by the policy that is now in force. If that is the one that `approval` was asked under, the
    /// arguments become those that the approver saw.
    pub(crate) async fn evaluate_again(&mut self, approval: Option<&Approval>) -> Result<(), Denial> {
        (self.version, self.since) = (self.gate.whole_version().await, Instant::now());
        (self.call, self.subject.arguments, self.subject.time_ms) =
            (self.sent.clone(), self.sent.arguments().clone(), self.gate.clock.now_ms());
        (self.charges, self.holds, self.notes) = Default::default();
        self.evaluate(
            approval
                .filter(|approval| approval.policy == self.version.digest())
                .map(|approval| &approval.arguments),
        )
        .await
    }

    /// Plugins that may rewrite come first, so that everything else judges what the server will get.
    pub(crate) async fn evaluate(&mut self, shown: Option<&Json>) -> Result<(), Denial> {
        let version = Arc::clone(&self.version);
        let admission = version.policy().admit(&self.subject.tool, &self.subject.caller, &mut self.trace);
        if !matches!(&admission, Outcome::Deny(denial) if denial.code == callgate_policy::Code::Hidden) {
            self.check_pin()?;
        }
        self.apply_outcome(admission)?;
        self.find_category()?;

        self.rewrite(
            version.plugins.iter().filter(|plugin| plugin.may(Grant::RewriteArguments)).collect(),
            shown,
        )
        .await?;

        let judgement = version.policy().judge(&self.subject.for_rules(), &mut self.trace);
        self.charges.extend(judgement.charges);
        self.notes.monitored.extend(judgement.monitored.into_iter().map(Denial::from));
        self.holds.extend(judgement.holds.into_iter().map(Denial::from));
        self.apply_outcome(judgement.outcome)?;

        for plugin in version.plugins.iter().filter(|plugin| !plugin.may(Grant::RewriteArguments)) {
            self.ask(plugin).await?;
        }
        Ok(())
    }

    /// A plugin whose arguments a later one replaces judges the final ones too.
    async fn rewrite(&mut self, plugins: Vec<&Loaded>, shown: Option<&Json>) -> Result<(), Denial> {
        let mut passed = Vec::new();
        for plugin in plugins {
            if let Some(arguments) = self.ask(plugin).await? {
                self.replace_arguments(plugin, arguments)?;
            }
            passed.push((plugin, self.subject.arguments.clone()));
        }
        if let (Some(shown), Some((last, _))) = (shown, passed.last()) {
            self.replace_arguments(last, shown.clone())?;
        }
        for (plugin, arguments) in passed {
            if arguments != self.subject.arguments {
                self.forget_verdict(plugin);
                self.ask(plugin).await?;
            }
        }
        Ok(())
    }

    /// Under `--monitor`: notes what would have happened, and lets the call go on as it was sent.
    pub(crate) fn overrule(&mut self, denial: Option<Denial>) {
        let mut objections = std::mem::take(&mut self.holds);
        if let Some(denial) = denial {
            (objections, self.charges) = (vec![denial], Vec::new());
        }
        self.would = objections.first().map(Denial::decision);
        self.notes.monitored.extend(objections);
        (self.call, self.subject.arguments) = (self.sent.clone(), self.sent.arguments().clone());
    }

    fn apply_outcome(&mut self, outcome: Outcome) -> Result<(), Denial> {
        match outcome {
            Outcome::Allow => Ok(()),
            Outcome::Deny(denial) => match Denial::from(denial) {
                hold if hold.code == Code::ApprovalPending => {
                    self.holds.push(hold);
                    Ok(())
                }
                denial => Err(denial),
            },
        }
    }
}
