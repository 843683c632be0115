//! Shows results to the plugins that inspect them.

use callgate_mcp::Json;
use callgate_policy::AuditArguments;
use callgate_sandbox::Hook;

use super::{Decision, Loaded, Updates};
use crate::denial::{Code, Denial};
use crate::gate::Gate;
use crate::load::PolicySnapshot;
use crate::subject::{Notes, Subject};

/// What the plugins made of a result.
pub(crate) struct Inspected {
    /// What replaces it, if anything does.
    pub(crate) outcome: Result<Option<Json>, Denial>,
    pub(crate) notes: Notes,
}

impl Loaded {
    pub(super) fn inspects(&self) -> bool {
        self.running.description.hooks.contains(&Hook::Inspect)
    }
}

impl PolicySnapshot {
    pub(crate) fn inspects(&self, subject: &Subject) -> bool {
        self.plugins.iter().any(|plugin| plugin.inspects() && plugin.applies_to(subject))
    }
}

impl Gate {
    pub(crate) async fn inspect(
        &self,
        version: &PolicySnapshot,
        subject: &Subject,
        key: &'static str,
        body: Json,
        updates: &mut Updates,
    ) -> Inspected {
        let mut inspected = self.inspect_in_turn(version, subject, key, body, updates).await;
        if matches!(version.policy().audit().arguments, AuditArguments::Full) && !updates.made.is_empty() {
            inspected.notes.states =
                Some(Json::object(updates.made.iter().map(|(plugin, _, after)| (plugin, after.clone()))));
        }
        if self.options.monitor {
            inspected.notes.monitored.extend(std::mem::replace(&mut inspected.outcome, Ok(None)).err());
        }
        inspected
    }

    async fn inspect_in_turn(
        &self,
        version: &PolicySnapshot,
        subject: &Subject,
        key: &'static str,
        body: Json,
        updates: &mut Updates,
    ) -> Inspected {
        let (mut replaced, mut notes) = (None::<Json>, Notes::default());
        for plugin in version.plugins.iter().filter(|plugin| plugin.inspects() && plugin.applies_to(subject))
        {
            let shown = replaced.clone().map_or_else(|| (key, body.clone()), |result| ("result", result));
            let verdict = self.consult(plugin, subject, Some(shown), updates).await;
            notes.meta.extend(
                verdict.iter().filter_map(|verdict| Some((plugin.name.clone(), verdict.meta.clone()?))),
            );
            let reason = match verdict {
                Ok(verdict) if verdict.decision == Decision::Allow => {
                    replaced = verdict.result.filter(|_| !plugin.is_monitored()).or(replaced);
                    continue;
                }
                Ok(verdict) => plugin.reason(&verdict),
                Err(failure) => failure.reason,
            };
            let denial = plugin.objection(Code::ResultBlocked, reason);
            if !plugin.is_monitored() {
                return Inspected { outcome: Err(denial), notes };
            }
            notes.monitored.push(denial);
        }
        // The client tells by this what kind of result it has.
        let kind = (key == "result").then(|| body.get("resultType")).flatten();
        let typed = |result: Json| {
            kind.filter(|_| result.get("resultType").is_none())
                .map_or(result.clone(), |kind| result.with("resultType", kind))
        };
        Inspected { outcome: Ok(replaced.map(typed)), notes }
    }
}
