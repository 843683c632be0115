//! The built-in steps of a call's way: `hide`, `default`, then the rules.

use callgate_mcp::Json;

use crate::caller::Caller;
use crate::category::Category;
use crate::limit::Charge;
use crate::policy::{Action, Mode, Policy, Rule};
use crate::server::SEPARATOR;
use crate::trace::{Effect, Trace};
use crate::words::quote;

/// A tool call, as rules see it.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The policy's name for the tool.
    pub tool: &'a str,
    /// An object; empty if the client sent no arguments.
    pub arguments: &'a Json,
    /// Who calls.
    pub caller: &'a Caller,
    /// What tells this session from every other that shares the store.
    pub session: &'a str,
    /// What the tool does, if that is known.
    pub category: Option<Category>,
}

/// What the rules make of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    /// What to do with the call.
    pub outcome: Outcome,
    /// To be taken all or none before the call is forwarded. Empty when it is denied. Several may
    /// name one counter, which is then charged once and must stay within each `max`.
    pub charges: Vec<Charge>,
    /// The objections that a person can lift.
    pub holds: Vec<Denial>,
    /// What rules in monitor mode would have done.
    pub monitored: Vec<Denial>,
}

/// What to do with a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// No rule denies it.
    Allow,
    /// The first objection. One that a person can lift does not end the judgement.
    Deny(Denial),
}

/// Why a call may not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// The kind of objection.
    pub code: Code,
    /// The rule's name, its entry's if it has none, or `hide` or `default`.
    pub rule: String,
    /// For the agent. It never repeats an argument's value.
    pub reason: String,
}

/// The kinds of denial that need no state and no plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// A rule objects.
    Denied,
    /// No entry lists the tool, and the default is to deny.
    Unlisted,
    /// `hide` covers the tool.
    Hidden,
    /// The call may run if a person approves.
    NeedsApproval,
}

impl Policy {
    /// The step before any plugin or rule: `hide`, then `default`.
    pub fn admit(&self, tool: &str, caller: &Caller, trace: &mut Trace) -> Outcome {
        let deny = |code, rule: &str, what: &str| {
            let reason = format!("the tool {} is {what} by the policy", quote(tool));
            Outcome::Deny(Denial { code, rule: rule.to_owned(), reason })
        };
        if let Some((pattern, _)) = self.hide.matching(tool).find(|(_, audience)| audience.includes(caller)) {
            trace.record("hide", Effect::Deny, || format!("hidden by {}", quote(&pattern.text)));
            return deny(Code::Hidden, "hide", "hidden");
        }
        if self.hides_anything() {
            trace.record("hide", Effect::Pass, || "not hidden".to_owned());
        }
        let listing = self
            .tools
            .matching(tool)
            .find(|(pattern, entry)| !pattern.is_wildcard() && entry.audience.includes(caller));
        match (listing, self.default_for(tool.split_once(SEPARATOR).map(|(alias, _)| alias))) {
            (Some((pattern, _)), _) => {
                trace.record("default", Effect::Pass, || format!("listed as {}", quote(&pattern.text)));
                Outcome::Allow
            }
            (None, Action::Allow) => {
                trace.record("default", Effect::Pass, || "not listed, and the default is allow".to_owned());
                Outcome::Allow
            }
            (None, Action::RequireApproval) => {
                trace.record("default", Effect::Hold, || {
                    "not listed, and the default is require_approval".to_owned()
                });
                deny(Code::NeedsApproval, "default", "not listed")
            }
            (None, Action::Deny) => {
                trace.record("default", Effect::Deny, || "not listed, and the default is deny".to_owned());
                deny(Code::Unlisted, "default", "not allowed")
            }
        }
    }

    /// Runs the rules of every entry that matches an admitted call.
    pub fn judge(&self, call: &Call<'_>, trace: &mut Trace) -> Judgement {
        let (mut charges, mut holds, mut monitored) = Default::default();
        for (name, entry) in self.entries_for(call.tool, call.category) {
            if !entry.audience.includes(call.caller) {
                trace.record(name, Effect::Skip, || not_for(call.caller));
                continue;
            }
            for rule in &entry.rules {
                match (rule.judge(call, trace), rule.mode) {
                    (Ok((taken, hold)), mode) => {
                        Vec::extend(&mut charges, taken);
                        Vec::extend(if mode == Mode::Monitor { &mut monitored } else { &mut holds }, hold);
                    }
                    (Err(denial), Mode::Monitor) => monitored.push(denial),
                    (Err(denial), Mode::Enforce) => {
                        return Judgement {
                            outcome: Outcome::Deny(denial),
                            charges: Vec::new(),
                            holds,
                            monitored,
                        };
                    }
                }
            }
        }
        Judgement { outcome: Outcome::Allow, charges, holds, monitored }
    }
}

impl Rule {
    /// Gives what the call owes, and the rule's objection if a person can lift it.
    fn judge(&self, call: &Call<'_>, trace: &mut Trace) -> Result<(Vec<Charge>, Option<Denial>), Denial> {
        if !self.audience.includes(call.caller) {
            trace.record(&self.name, Effect::Skip, || not_for(call.caller));
            return Ok(Default::default());
        }
        let trigger = self.when.as_ref().map(|when| when.objection(call, false));
        if matches!(trigger, Some(None)) {
            trace.record(&self.name, Effect::Skip, || "its `when` does not hold".to_owned());
            return Ok(Default::default());
        }

        trace.reach(self.id);
        let failure = self.conditions.as_ref().and_then(|conditions| conditions.objection(call, true));
        let action = if failure.is_some() { self.otherwise } else { self.action };
        let why = |word: &str| {
            failure
                .or(trigger.flatten())
                .map_or_else(|| format!("its action is {word}"), |objection| objection.to_string())
        };
        match action {
            Action::RequireApproval => {
                trace.record(
                    &self.name,
                    if self.mode == Mode::Monitor { Effect::WouldDeny } else { Effect::Hold },
                    || why("require_approval"),
                );
                let reason = self
                    .reason
                    .clone()
                    .unwrap_or_else(|| format!("the rule {} asks for an approval", quote(&self.name)));
                Ok((
                    self.charges(call, trace)?,
                    Some(Denial { code: Code::NeedsApproval, ..self.denial(reason) }),
                ))
            }
            Action::Deny => {
                trace.record(&self.name, self.objecting(), || why("deny"));
                let fallback = || format!("the rule {} does not allow this call", quote(&self.name));
                Err(self.denial(self.reason.clone().unwrap_or_else(fallback)))
            }
            Action::Allow => {
                if self.conditions.is_some() {
                    trace.record(&self.name, Effect::Pass, || "its conditions hold".to_owned());
                }
                Ok((self.charges(call, trace)?, None))
            }
        }
    }

    fn charges(&self, call: &Call<'_>, trace: &mut Trace) -> Result<Vec<Charge>, Denial> {
        let mut charges = Vec::with_capacity(self.limits.len());
        for limit in &self.limits {
            match limit.charge(self, call) {
                Ok(charge) => {
                    trace.record(&self.name, Effect::Charge, || limit.describe(&charge));
                    charges.push(charge);
                }
                Err(reason) => {
                    trace.record(&self.name, self.objecting(), || reason.clone());
                    return Err(self.denial(reason));
                }
            }
        }
        Ok(charges)
    }

    fn objecting(&self) -> Effect {
        match self.mode {
            Mode::Enforce => Effect::Deny,
            Mode::Monitor => Effect::WouldDeny,
        }
    }

    fn denial(&self, reason: String) -> Denial {
        Denial { code: Code::Denied, rule: self.name.clone(), reason }
    }
}

fn not_for(caller: &Caller) -> String {
    format!("not for the caller {}", quote(&caller.id))
}
