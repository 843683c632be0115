//! What a plugin's verdict does to a call.

use callgate_mcp::Json;
use callgate_policy::{Effect, Window, plugin_charges};

use super::{Decision, Loaded};
use crate::denial::{Code, Denial};
use crate::judge::Evaluation;

/// How many counters one plugin's limits may hold at once, so that it cannot fill the store.
const MAX_COUNTERS: usize = 10_000;

impl Evaluation<'_> {
    /// Gives the arguments that the plugin wants instead, if it wants others.
    pub(crate) async fn ask(&mut self, plugin: &Loaded) -> Result<Option<Json>, Denial> {
        if !plugin.applies_to(&self.subject) {
            self.trace.record(&plugin.name, Effect::Skip, || "the plugin is not for this call".into());
            return Ok(None);
        }
        match self.apply(plugin).await {
            Ok((arguments, None)) => {
                self.trace.record(&plugin.name, Effect::Pass, || "the plugin allows it".into());
                Ok(arguments)
            }
            Ok((arguments, Some(hold))) => {
                let (effect, list) = if plugin.is_monitored() {
                    (Effect::WouldDeny, &mut self.notes.monitored)
                } else {
                    (Effect::Hold, &mut self.holds)
                };
                self.trace.record(&plugin.name, effect, || hold.reason.clone());
                list.push(hold);
                Ok(arguments)
            }
            Err(denial) if plugin.is_monitored() => {
                self.trace.record(&plugin.name, Effect::WouldDeny, || denial.reason.clone());
                self.notes.monitored.push(denial);
                Ok(None)
            }
            Err(denial) => {
                self.trace.record(&plugin.name, Effect::Deny, || denial.reason.clone());
                Err(denial)
            }
        }
    }

    /// Gives the new arguments, and the objection that a person can lift.
    async fn apply(&mut self, plugin: &Loaded) -> Result<(Option<Json>, Option<Denial>), Denial> {
        let verdict = self.gate.consult(plugin, &self.subject, None, &mut self.updates).await?;
        self.notes.meta.extend(verdict.meta.clone().map(|meta| (plugin.name.clone(), meta)));
        let hold = match verdict.decision {
            Decision::Allow => None,
            Decision::Deny => return Err(plugin.objection(Code::Denied, plugin.reason(&verdict))),
            Decision::RequireApproval => {
                Some(plugin.objection(Code::ApprovalPending, plugin.reason(&verdict)))
            }
        };
        if let Some(limits) = &verdict.limits {
            self.add_limits(plugin, limits).map_err(|cause| plugin.failed(&cause))?;
        }
        Ok((verdict.arguments.filter(|_| !plugin.is_monitored()), hold))
    }

    /// Makes way for the plugin's next verdict on this call.
    pub(crate) fn forget_verdict(&mut self, plugin: &Loaded) {
        self.charges.retain(|charge| charge.rule != plugin.name);
        self.notes.meta.retain(|(name, _)| *name != plugin.name);
        for objections in [&mut self.holds, &mut self.notes.monitored] {
            objections.retain(|denial| denial.plugin.as_ref() != Some(&plugin.name));
        }
    }

    pub(crate) fn replace_arguments(&mut self, plugin: &Loaded, arguments: Json) -> Result<(), Denial> {
        let rewritten = self.call.clone().with_arguments(arguments, self.gate.options.bounds);
        self.call =
            rewritten.map_err(|cause| plugin.failed(&format!("its arguments are refused: {cause}")))?;
        self.subject.arguments = self.call.arguments().clone();
        self.trace.record(&plugin.name, Effect::Pass, || {
            format!("the arguments are now {:.200}", self.subject.arguments.text())
        });
        Ok(())
    }

    fn add_limits(&mut self, plugin: &Loaded, limits: &Json) -> Result<(), String> {
        let charges = plugin_charges(&plugin.name, limits, &self.subject.for_rules(), plugin.is_monitored())?;
        let (now, mut counters) = (self.subject.time_ms, plugin.running.counters.lock());
        for charge in &charges {
            if counters.len() >= MAX_COUNTERS && !counters.contains_key(&charge.counter) {
                counters.retain(|_, until| *until > now);
                if counters.len() >= MAX_COUNTERS {
                    return Err(format!("its limits have more than {MAX_COUNTERS} keys in use"));
                }
            }
            let (Window::Sliding { ms } | Window::Fixed { ms }) = charge.window;
            counters.insert(charge.counter.clone(), now + ms);
        }
        self.charges.extend(charges);
        Ok(())
    }
}
