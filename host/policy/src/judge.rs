//! The built-in steps of a decision: `hide`, `default`, then the rules.

use callgate_mcp::ItemKind;

use crate::call::{Call, Item};
use crate::caller::Caller;
use crate::limit::Charge;
use crate::names::{Names, Pattern};
use crate::policy::{Action, Entry, Mode, Policy, Rule};
use crate::trace::{Effect, Trace};
use crate::uri::{Listing, Readings};
use crate::words::quote;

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
    /// The rule's name, its entry's if it has none, or `servers`, `hide`, `default`, `resources` or `prompts`.
    pub rule: String,
    /// For the agent. It never repeats an argument's value.
    pub reason: String,
}

/// The kinds of denial that need no state and no plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// A rule objects.
    Denied,
    /// No entry lists the item, and the default is to deny.
    Unlisted,
    /// `hide` covers the tool, or the item's server is not for the caller.
    Hidden,
    /// The call may run if a person approves.
    NeedsApproval,
}

impl Policy {
    /// The step before any plugin or rule: who may reach the item's server, `hide`, `resources: deny` and
    /// `prompts: deny`, then `default`.
    pub fn admit(&self, item: Item<'_>, caller: &Caller, trace: &mut Trace) -> Outcome {
        if let Some(alias) = item.alias().filter(|alias| self.server_depends_on_caller(alias)) {
            if let Some(denial) = self.server_denial(alias, caller) {
                trace.record(&denial.rule, Effect::Deny, || denial.reason.clone());
                return Outcome::Deny(denial);
            }
            trace.record("servers", Effect::Pass, || format!("the caller may reach {}", quote(alias)));
        }
        self.admit_on_server(item, caller, trace)
    }

    /// The rest of [`Self::admit`], for a caller that may reach the item's server.
    pub(crate) fn admit_on_server(&self, item: Item<'_>, caller: &Caller, trace: &mut Trace) -> Outcome {
        let deny = |code, rule: &str, what: &str| {
            let reason = format!("the {} {} is {what} by the policy", item.kind.as_str(), quote(item.name));
            Outcome::Deny(Denial { code, rule: rule.to_owned(), reason })
        };
        if item.kind == ItemKind::Tool && self.hides_anything() {
            if let Some((pattern, _)) = self.hide.matching(item.name).find(|(_, who)| who.includes(caller)) {
                trace.record("hide", Effect::Deny, || format!("hidden by {}", quote(&pattern.text)));
                return deny(Code::Hidden, "hide", "hidden");
            }
            trace.record("hide", Effect::Pass, || "not hidden".to_owned());
        }
        if let Some(outcome) = self.outcome_for_all(item, trace) {
            return outcome;
        }
        let listing = match self.readings(item) {
            Ok(uri) => self.listing(item, uri.as_ref(), caller, trace),
            Err(denial) => {
                trace.record(&denial.rule, Effect::Deny, || denial.reason.clone());
                return Outcome::Deny(denial);
            }
        };
        match (listing, self.default_for(item.kind, item.alias())) {
            (Some(pattern), _) => {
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
        let (mut charges, mut holds, mut monitored) = (Vec::new(), Vec::new(), Vec::new());
        let uri = match self.readings(call.item) {
            Ok(uri) => uri,
            Err(denial) => return Judgement { outcome: Outcome::Deny(denial), charges, holds, monitored },
        };
        for (name, entry) in self.entries_for(call.item, uri.as_ref(), call.category) {
            if !entry.audience.includes(call.caller) {
                trace.record(name, Effect::Skip, || not_for(call.caller));
                continue;
            }
            for rule in &entry.rules {
                match (rule.judge(call, uri.as_ref(), trace), rule.mode) {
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

    /// The readings of a resource's URI, if there are entries to match them against.
    pub(crate) fn readings(&self, item: Item<'_>) -> Result<Option<Readings>, Denial> {
        if item.kind != ItemKind::Resource || self.resources.is_empty() {
            return Ok(None);
        }
        Readings::of(item.name).map(Some).ok_or_else(|| Denial {
            code: Code::Denied,
            rule: "resources".to_owned(),
            reason: "servers could read this URI in too many ways; write it plainly".to_owned(),
        })
    }

    /// Applies `allow` or `deny` in `resources` or `prompts`. A `deny` covers unknown methods of its family too.
    fn outcome_for_all(&self, item: Item<'_>, trace: &mut Trace) -> Option<Outcome> {
        let family = item.name.split_once('/').filter(|_| item.kind == ItemKind::Method);
        let (kind, key) = match (item.kind, family) {
            (ItemKind::Resource, _) | (_, Some(("resources", _))) => (ItemKind::Resource, "resources"),
            (ItemKind::Prompt, _) | (_, Some(("prompts", _))) => (ItemKind::Prompt, "prompts"),
            _ => return None,
        };
        if self.action_for_all(kind)? == Action::Deny {
            trace.record(key, Effect::Deny, || format!("all {key} are denied"));
            let reason = format!("the policy does not allow {key}");
            return Some(Outcome::Deny(Denial { code: Code::Denied, rule: key.to_owned(), reason }));
        }
        (item.kind == kind).then(|| {
            trace.record(key, Effect::Pass, || format!("all {key} are allowed"));
            Outcome::Allow
        })
    }

    /// The name or glob that lists the item for this caller.
    fn listing(
        &self,
        item: Item<'_>,
        uri: Option<&Readings>,
        caller: &Caller,
        trace: &mut Trace,
    ) -> Option<&Pattern> {
        let lists = |pattern: &Pattern, entry: &Entry| {
            entry.lists(item.kind, pattern) && entry.audience.includes(caller)
        };
        match item.kind {
            ItemKind::Tool => listing_in(&self.tools, item.name, lists),
            ItemKind::Prompt => listing_in(&self.prompts, item.name, lists),
            ItemKind::Method => self.methods.matching(item.name).next().map(|(pattern, _)| pattern),
            ItemKind::Resource => match self.resources.listing(uri?, lists) {
                Listing::Listed(pattern) => Some(pattern),
                Listing::Unlisted => None,
                Listing::UnlistedAs(reading) => {
                    let why = || format!("a server may read it as {}, which no entry lists", quote(reading));
                    trace.record("resources", Effect::Skip, why);
                    None
                }
            },
        }
    }
}

impl Rule {
    /// Returns the call's charges, and the rule's objection if a person can lift it.
    fn judge(
        &self,
        call: &Call<'_>,
        uri: Option<&Readings>,
        trace: &mut Trace,
    ) -> Result<(Vec<Charge>, Option<Denial>), Denial> {
        if !self.audience.includes(call.caller) {
            trace.record(&self.name, Effect::Skip, || not_for(call.caller));
            return Ok(Default::default());
        }
        let trigger = self.when.as_ref().map(|when| when.objection(call, uri, false));
        if matches!(trigger, Some(None)) {
            trace.record(&self.name, Effect::Skip, || "its `when` does not hold".to_owned());
            return Ok(Default::default());
        }

        trace.reach(self.id);
        let failure = self.conditions.as_ref().and_then(|conditions| conditions.objection(call, uri, true));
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

fn listing_in<'a>(
    entries: &'a Names<Entry>,
    name: &str,
    lists: impl Fn(&Pattern, &Entry) -> bool,
) -> Option<&'a Pattern> {
    entries.matching(name).find(|(pattern, entry)| lists(pattern, entry)).map(|(pattern, _)| pattern)
}

fn not_for(caller: &Caller) -> String {
    format!("not for the caller {}", quote(&caller.id))
}
