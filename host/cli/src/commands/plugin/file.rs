//! A plugin that a command line names, loaded without a policy.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use callgate_gate::{BUNDLED, Description, SourceText, as_source, interpreter_for, read_module};
use callgate_mcp::{Json, decode_text};
use callgate_policy::accepts_settings;
use callgate_sandbox::{Budget, Failure, Hook, LoadError, LogLine, Module, Plugin, Sandbox};
use sha2::{Digest, Sha256};

use crate::state::StateArgs;

/// A policy's default budget, with enough output to rewrite the largest message.
const BUDGET: Budget = Budget {
    time: Duration::from_millis(250),
    time_per_mib: Duration::ZERO,
    memory: 128 << 20,
    output: 65 << 20,
};

pub(crate) struct PluginFile<'a> {
    path: &'a Path,
    /// What the file holds.
    pub(crate) bytes: Vec<u8>,
    /// The bundled guest that runs it, if it is Rego or Cedar.
    pub(super) interpreter: Option<&'static [u8]>,
    sandbox: Sandbox,
    code_hash: [u8; 32],
    module: Module,
}

/// A plugin that has been given its settings.
pub(super) struct Started {
    /// The error says why it cannot judge.
    pub(super) plugin: Result<Arc<Plugin>, String>,
    pub(super) logs: Vec<LogLine>,
}

impl<'a> PluginFile<'a> {
    pub(crate) fn open(path: &'a Path, state: &StateArgs) -> Result<Self> {
        let bytes = match BUNDLED.iter().find(|(name, _)| path == Path::new(name) && !path.is_file()) {
            Some((_, code)) => code.to_vec(),
            None => read_module(path).with_context(|| format!("cannot read {path:?}"))?,
        };
        let (interpreter, sandbox) = (interpreter_for(path), Sandbox::new(&state.sandbox())?);
        let code = interpreter.unwrap_or(&bytes);
        let code_hash = Sha256::digest(code).into();
        let module = sandbox.load(code_hash, || Ok(as_source(code.to_vec())));
        let module = module.with_context(|| format!("{path:?} cannot be used"))?;
        Ok(Self { path, bytes, interpreter, sandbox, code_hash, module })
    }

    /// The module, as the compiler takes it.
    pub(super) fn code(&self) -> Vec<u8> {
        as_source(self.interpreter.unwrap_or(&self.bytes).to_vec())
    }

    /// Without settings, the plugin can only describe itself.
    pub(crate) fn unconfigured(&self) -> Arc<Plugin> {
        Plugin::unconfigured(self.module.clone(), BUDGET)
    }

    /// As in a proxy, a plugin whose settings do not fit a call's budget is started in a snapshot.
    pub(super) async fn start(&self, settings: Json, time_ms: u64) -> Result<Started> {
        let settings = self.settings_for_module(settings)?;
        if settings.text().len() > Budget::LARGE_SETTINGS {
            return Ok(Started { plugin: self.start_in_snapshot(settings), logs: Vec::new() });
        }
        let plugin = Plugin::new(self.module.clone(), settings.clone(), BUDGET);
        let run = plugin.call(Hook::Configure, "", time_ms).await;
        let plugin = match run.output {
            Ok(answer) => accepts_settings(answer).map(|()| plugin).map_err(|why| self.refusal(&why)),
            Err(failure @ (Failure::Time(_) | Failure::Memory(_))) => self
                .start_in_snapshot(settings)
                .map_err(|cause| format!("while starting, {failure}, and {cause}")),
            Err(failure) => Err(format!("while starting, {failure}")),
        };
        Ok(Started { plugin, logs: run.logs })
    }

    /// An interpreter gets the source as well as the user's settings.
    fn settings_for_module(&self, settings: Json) -> Result<Json> {
        if self.interpreter.is_none() {
            return Ok(settings);
        }
        let source =
            decode_text(&self.bytes).map_err(|error| anyhow!("{:?} is not text: {error}", self.path))?;
        Ok(SourceText::new(self.path, &source).settings(&settings))
    }

    fn start_in_snapshot(&self, settings: Json) -> Result<Arc<Plugin>, String> {
        match self.sandbox.make_snapshot(self.code_hash, self.code(), settings.as_ref(), BUDGET, "plugin run")
        {
            Ok(snapshot) => Ok(Plugin::new(snapshot, settings, BUDGET)),
            Err(LoadError::Refused(answer)) => {
                Err(self.refusal(&accepts_settings(answer).err().unwrap_or_default()))
            }
            Err(error) => Err(format!("no snapshot can be made: {error}")),
        }
    }

    fn refusal(&self, why: &str) -> String {
        let has_line = why.split_once(':').is_some_and(|(line, _)| line.parse::<u32>().is_ok());
        match self.interpreter {
            Some(_) if has_line => format!("{}:{why}", self.path.display()),
            _ => format!("it refuses its settings: {why}"),
        }
    }
}

pub(crate) async fn describe(plugin: &Arc<Plugin>) -> Result<Description> {
    Description::of(plugin).await.map_err(|cause| anyhow!("the plugin cannot be used: {cause}"))
}
