//! A call as rules, plugins and the log know it, from its judgement to its last result.

use std::sync::Arc;

use callgate_audit::{Monitored, Source};
use callgate_mcp::{Json, ObjectWriter, ToolCall};
use callgate_policy::{Caller, Category};

use crate::clock::{now_ms, unique_id};
use crate::denial::Denial;
use crate::gate::{Origin, Place, SessionLabel, policy_name};
use crate::tools::Tool;

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) id: String,
    /// The policy's name for the tool.
    pub(crate) tool: String,
    pub(crate) server: Option<String>,
    pub(crate) server_tool: String,
    /// As they stand now: a plugin may have replaced them.
    pub(crate) arguments: Json,
    pub(crate) caller: Arc<Caller>,
    pub(crate) session: SessionLabel,
    pub(crate) time_ms: u64,
    pub(crate) category: Option<Category>,
}

/// What goes in the log beside a decision.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// Objections made in monitor mode.
    pub(crate) monitored: Vec<Denial>,
    /// Plugins' names, with the `meta` of their verdicts.
    pub(crate) meta: Vec<(String, Json)>,
    /// What `inspect` stored, by plugin, if it is kept for a replay.
    pub(crate) states: Option<Json>,
}

impl Subject {
    pub(crate) fn new(call: &ToolCall, origin: Origin<'_>, time_ms: u64) -> Self {
        Self {
            id: unique_id(),
            tool: policy_name(origin.server, call.name()),
            server: origin.server.map(Into::into),
            server_tool: call.name().into(),
            arguments: call.arguments().clone(),
            caller: Arc::clone(origin.caller),
            session: origin.session.clone(),
            time_ms,
            category: None,
        }
    }

    pub(crate) fn for_rules(&self) -> callgate_policy::Call<'_> {
        callgate_policy::Call {
            tool: &self.tool,
            arguments: &self.arguments,
            caller: &self.caller,
            session: &self.session.0,
            category: self.category,
        }
    }

    /// A hook's input. `outcome` is the result or the error, with its key.
    pub(crate) fn for_plugin(&self, state: Json, outcome: Option<(&'static str, Json)>) -> Json {
        let caller = ObjectWriter::with_capacity(128)
            .string("id", &*self.caller.id)
            .json("groups", &Json::array(self.caller.groups.iter().map(|group| Json::string(group))))
            .json("claims", &self.caller.claims)
            .finish();
        // Growing the text would copy a large call.
        let large =
            [&self.arguments, &caller, &state].into_iter().chain(outcome.iter().map(|(_, json)| json));
        let room = large.map(|json| json.text().len()).sum::<usize>() + 3 * self.tool.len() + 320;
        let input = ObjectWriter::with_capacity(room)
            .string("call_id", &*self.id)
            .string("tool", &*self.tool)
            .string("server", self.server.as_deref())
            .string("server_tool", &*self.server_tool)
            .json("arguments", &self.arguments)
            .string("category", self.category.map(Category::as_str))
            .string("session", &*self.session.0)
            .json("caller", &caller)
            .json("time_ms", &self.time_ms.into())
            .json("state", &state);
        outcome.iter().fold(input, |input, (key, json)| input.json(key, json)).finish()
    }
}

/// The input that a plugin would get for a call from nobody in particular, for trying one out.
pub fn sample_input(call: &ToolCall, state: Json, result: Option<Json>) -> Json {
    let origin = Origin {
        caller: &Arc::new(Caller::anonymous()),
        session: &SessionLabel::unique(),
        server: None,
        place: &Place::default(),
        tool: &Tool::Assumed(None),
    };
    let category =
        Some(callgate_policy::classify(&Json::object([("name", Json::string(call.name()))])).category);
    Subject { category, ..Subject::new(call, origin, now_ms()) }
        .for_plugin(state, result.map(|result| ("result", result)))
}

impl Notes {
    pub(crate) fn for_log(&self) -> (Vec<Monitored<'_>>, Vec<(&str, &Json)>) {
        let monitored = self.monitored.iter().map(|denial| Monitored {
            source: denial
                .plugin
                .as_deref()
                .map_or_else(|| Source::Rule(denial.rule.as_deref().unwrap_or_default()), Source::Plugin),
            decision: denial.decision(),
            reason: Some(&denial.reason),
        });
        (monitored.collect(), self.meta.iter().map(|(plugin, meta)| (plugin.as_str(), meta)).collect())
    }
}
