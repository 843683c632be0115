//! Asks the plugins about a call.

use std::sync::Arc;

use callgate_mcp::{Json, printable};
use callgate_policy::{Effect, Mode, PluginSpec};
use callgate_sandbox::{Hook, Level, LogLine, Plugin, Run};

use crate::denial::{Code, Denial};
use crate::judge::Case;
use crate::verdict::{Decision, Verdict};

/// A plugin that is ready to judge. One `dir` entry makes several.
pub(crate) struct Loaded {
    pub(crate) name: String,
    pub(crate) spec: PluginSpec,
    pub(crate) plugin: Arc<Plugin>,
}

impl Case<'_> {
    /// In file order, until one objects.
    pub(crate) async fn ask_plugins(&mut self, plugins: &[Loaded]) -> Result<(), Denial> {
        let mut input = None;
        for loaded in plugins {
            if !loaded.spec.applies_to(&self.tool, self.origin.caller) {
                self.trace.record(&loaded.name, Effect::Skip, || "the plugin is not for this call".into());
                continue;
            }
            let input = input.get_or_insert_with(|| self.plugin_input()).clone();
            let run = loaded.plugin.call(Hook::Evaluate, input).await;
            let Err((code, reason)) = self.read_verdict(&loaded.name, run) else {
                self.trace.record(&loaded.name, Effect::Pass, || "the plugin allows it".into());
                continue;
            };
            let effect = if loaded.spec.mode == Mode::Monitor { Effect::WouldDeny } else { Effect::Deny };
            self.trace.record(&loaded.name, effect, || reason.clone());
            let denial = Denial { plugin: Some(loaded.name.clone()), ..Denial::new(code, reason) };
            match loaded.spec.mode {
                Mode::Monitor => self.monitored.push(denial),
                Mode::Enforce => return Err(denial),
            }
        }
        Ok(())
    }

    fn plugin_input(&self) -> Json {
        let caller = self.origin.caller;
        let groups = Json::array(caller.groups.iter().map(|group| Json::string(group)));
        let caller =
            [("id", Json::string(&caller.id)), ("groups", groups), ("claims", caller.claims.clone())];
        let null = Json::null();
        Json::object([
            ("call_id", Json::string(&self.id)),
            ("tool", Json::string(&self.tool)),
            ("server", self.origin.server.map_or_else(Json::null, Json::string)),
            ("server_tool", Json::string(self.call.name())),
            ("arguments", self.call.arguments().clone()),
            ("category", null.clone()),
            ("session", Json::string(&self.origin.session.0)),
            ("caller", Json::object(caller)),
            ("time_ms", self.time_ms.into()),
            ("state", null),
        ])
    }

    fn read_verdict(&mut self, name: &str, run: Run) -> Result<(), (Code, String)> {
        show_logs(name, &run.logs);
        let verdict =
            run.output.map_err(|failure| failure.to_string()).and_then(Verdict::parse).map_err(|cause| {
                tracing::warn!("the plugin {} failed: {}", printable(name), printable(&cause));
                (Code::PluginFailed, format!("the plugin {name} failed: {cause}"))
            })?;
        self.meta.extend(verdict.meta.map(|meta| (name.to_owned(), meta)));
        let reason =
            || verdict.reason.unwrap_or_else(|| format!("the plugin {name} does not allow this call"));
        match verdict.decision {
            Decision::Allow => Ok(()),
            Decision::Deny => Err((Code::Denied, reason())),
            Decision::RequireApproval => Err((
                Code::Denied,
                format!("{} (it needs an approval, which this version cannot ask for)", reason()),
            )),
        }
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
