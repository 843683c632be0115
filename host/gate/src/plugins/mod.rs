//! Asks plugins about calls and results.

mod description;
mod evaluate;
mod inspect;
mod state;
mod tasks;

use std::collections::HashMap;
use std::sync::Arc;

use callgate_mcp::{Json, printable};
use callgate_policy::{Decision, Grant, Mode, PluginSpec, Scope, Stage, Verdict};
use callgate_sandbox::{Hook, Level, LogLine, Plugin};
use parking_lot::Mutex;

pub use self::description::Description;
pub(crate) use self::inspect::Inspected;
pub(crate) use self::state::{StateLocks, Updates, key as state_key};
pub(crate) use self::tasks::Tasks;

use crate::denial::{Code, Denial};
use crate::metrics::Metrics;
use crate::subject::Subject;

/// A plugin that is ready to judge. One `dir` entry makes several.
pub(crate) struct Loaded {
    pub(crate) name: String,
    pub(crate) spec: PluginSpec,
    pub(crate) grants: Vec<Grant>,
    pub(crate) state_per: Scope,
    pub(crate) running: Arc<Running>,
}

/// What outlasts a reload that leaves a plugin's code and settings alone.
pub(crate) struct Running {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) description: Description,
    /// The counters of its own limits, each with the time after which it counts nothing.
    pub(crate) counters: Mutex<HashMap<String, u64>>,
}

/// The result or the error that `inspect` is shown, with its key.
type Shown = Option<(&'static str, Json)>;

impl Loaded {
    pub(crate) fn may(&self, grant: Grant) -> bool {
        self.grants.contains(&grant)
    }

    fn is_monitored(&self) -> bool {
        self.spec.mode == Mode::Monitor
    }

    fn applies_to(&self, subject: &Subject) -> bool {
        self.spec.applies_to(&subject.tool, &subject.caller)
    }

    async fn run(
        &self,
        metrics: &Metrics,
        subject: &Subject,
        state: Json,
        shown: Shown,
    ) -> Result<Verdict, Denial> {
        let (hook, stage) =
            if shown.is_some() { (Hook::Inspect, Stage::Inspect) } else { (Hook::Evaluate, Stage::Evaluate) };
        let run = self.running.plugin.call(hook, subject.for_plugin(state, shown), subject.time_ms).await;
        show_logs(&self.name, &run.logs);
        let output = run.output.map_err(|failure| failure.to_string());
        let verdict = output.and_then(|output| Verdict::parse(output, stage, &self.grants));
        metrics.plugin_ran(&self.name, run.elapsed, verdict.is_ok());
        verdict.map_err(|cause| self.failed(&cause))
    }

    fn failed(&self, cause: &str) -> Denial {
        tracing::warn!("the plugin {} failed: {}", printable(&self.name), printable(cause));
        self.objection(Code::PluginFailed, format!("the plugin {} failed: {cause}", self.name))
    }

    fn objection(&self, code: Code, reason: String) -> Denial {
        Denial { plugin: Some(self.name.clone()), ..Denial::new(code, reason) }
    }

    fn reason(&self, verdict: &Verdict) -> String {
        let stance =
            if verdict.decision == Decision::Deny { "does not allow it" } else { "asks for an approval" };
        verdict.reason.clone().unwrap_or_else(|| format!("the plugin {} {stance}", self.name))
    }
}

pub(crate) fn show_logs(name: &str, logs: &[LogLine]) {
    for LogLine { level, text } in logs {
        let (name, text) = (printable(name), printable(text));
        match level {
            Level::Debug => tracing::debug!("plugin {name}: {text}"),
            Level::Info => tracing::info!("plugin {name}: {text}"),
            Level::Warn => tracing::warn!("plugin {name}: {text}"),
            Level::Error => tracing::error!("plugin {name}: {text}"),
        }
    }
}
