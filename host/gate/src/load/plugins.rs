//! Gets a policy's plugins ready. What an earlier version had is used again.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_mcp::{decode_text, printable};
use callgate_policy::{Grant, PluginSource, PluginSpec, Problem, Scope, accepts_settings};
use callgate_sandbox::{Budget, Hook, Module, Plugin, Sandbox, Setup};
use parking_lot::Mutex;

use super::files::{Found, Hash};
use crate::clock::now_ms;
use crate::plugins::{Description, Loaded, Running, show_logs};

/// Room for a rewritten message of the largest size.
const LARGE_OUTPUT: usize = 65 << 20;

#[derive(Default)]
pub(super) struct PluginLoader {
    pub(super) setup: Setup,
    /// Whether the plugins will run for long enough to be worth a snapshot.
    pub(super) snapshots: bool,
    /// Started for the first plugin, so that a policy with none pays nothing for it.
    sandbox: Option<Sandbox>,
    /// Those of the last good version, and of the last attempt since.
    modules: HashMap<Hash, Module>,
    in_force: Vec<Hash>,
    /// Whether calls may be under way, with a version that was prepared earlier.
    is_reloading: bool,
    /// By name and code, with the settings and the budget.
    running: HashMap<(String, Hash, String), Weak<Running>>,
}

impl PluginLoader {
    pub(super) async fn prepare(
        &mut self,
        found: Vec<Result<Found, Problem>>,
    ) -> Result<Vec<Loaded>, Vec<Problem>> {
        let hashes: Vec<Hash> = found.iter().flatten().map(|found| found.hash).collect();
        self.modules.retain(|hash, _| hashes.contains(hash) || self.in_force.contains(hash));
        self.running.retain(|_, running| running.strong_count() > 0);

        let (mut plugins, mut problems) = (Vec::new(), Vec::new());
        for found in found {
            match async { self.load(found?).await }.await {
                Ok(loaded) => plugins.push(loaded),
                Err(problem) => problems.push(problem),
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        self.modules.retain(|hash, _| hashes.contains(hash));
        (self.in_force, self.is_reloading) = (hashes, true);
        Ok(plugins)
    }

    async fn load(&mut self, found: Found) -> Result<Loaded, Problem> {
        let (name, spec, actual) = (&found.name, &found.spec, hex::encode(found.hash));
        if spec.sha256.as_ref().is_some_and(|pinned| *pinned != actual) {
            let message = format!("the plugin {name} has the SHA-256 {actual}, not this one");
            return Err(spec
                .sha256_location
                .problem(&message, "if you trust the new file, pin its hash instead"));
        }
        let builtin =
            if let PluginSource::Builtin(builtin) = &spec.source { Some(builtin.as_str()) } else { None };
        if builtin == Some("flow-guard") {
            sees_its_flow(spec)?;
        }
        let rewrites = builtin.is_some()
            || [Grant::RewriteArguments, Grant::RewriteResult]
                .iter()
                .any(|grant| spec.grants.contains(grant));
        let budget = Budget {
            time: Duration::from_millis(spec.budget.time_ms),
            memory: usize::try_from(spec.budget.memory_mb << 20).unwrap_or(usize::MAX),
            output: if rewrites { LARGE_OUTPUT } else { Budget::SMALL_OUTPUT },
        };
        let key = (name.clone(), found.hash, format!("{} {budget:?}", spec.settings));
        let running = match self.running.get(&key).and_then(Weak::upgrade) {
            Some(running) => running,
            None => self.start(&found, budget).await?,
        };
        self.running.insert(key, Arc::downgrade(&running));

        let needs = &running.description.needs;
        let lacking: Vec<_> =
            needs.iter().filter(|grant| !spec.grants.contains(grant)).map(|grant| grant.as_str()).collect();
        if builtin.is_none() && !lacking.is_empty() {
            let lacking = lacking.join(", ");
            return Err(spec.location.problem(
                &format!("the plugin {name} needs a grant: {lacking}"),
                &format!("if you trust it with that, add `may: [{lacking}]`"),
            ));
        }
        // A new session must not wash away what a caller has read.
        let state_per = spec.state_per.unwrap_or(if builtin == Some("flow-guard") {
            Scope::Caller
        } else {
            Scope::Session
        });
        Ok(Loaded {
            grants: [&spec.grants[..], needs].concat(),
            state_per,
            running,
            name: found.name,
            spec: found.spec,
        })
    }

    async fn start(&mut self, found: &Found, budget: Budget) -> Result<Arc<Running>, Problem> {
        let (name, spec) = (&found.name, &found.spec);
        let unusable = |cause: String| {
            spec.location
                .problem(&format!("the plugin {name} cannot be used: {cause}"), "mend it, or remove it")
        };
        let plugin =
            Plugin::new(self.module(found, budget).map_err(unusable)?, spec.settings.clone(), budget);

        let run = plugin.call(Hook::Configure, "", now_ms()).await;
        show_logs(name, &run.logs);
        let answer = run.output.map_err(|failure| unusable(format!("while starting, {failure}")))?;
        accepts_settings(answer).map_err(|why| {
            spec.settings_location
                .problem(&format!("the plugin {name} refuses its settings: {why}"), "change `settings`")
        })?;
        let description = Description::of(&plugin).await.map_err(unusable)?;
        if self.snapshots && plugin.lacks_snapshot() {
            snapshot_later(found.clone(), Arc::downgrade(&plugin));
        }
        Ok(Arc::new(Running { plugin, description, counters: Mutex::default() }))
    }

    fn module(&mut self, found: &Found, budget: Budget) -> Result<Module, String> {
        if let Some(module) = self.modules.get(&found.hash) {
            return Ok(module.clone());
        }
        let sandbox = match &self.sandbox {
            Some(sandbox) => sandbox,
            None => self.sandbox.insert(Sandbox::new(&self.setup).map_err(|error| error.to_string())?),
        };
        if self.is_reloading {
            sandbox.spare_a_core();
        }
        if let Some(snapshot) = sandbox.load_snapshot(found.hash, found.spec.settings.as_ref(), budget) {
            return Ok(snapshot);
        }
        let source = || {
            tracing::debug!("compiling the plugin {}", printable(&found.name));
            found.code().map(as_source)
        };
        let module = sandbox.load(found.hash, source).map_err(|error| error.to_string())?;
        self.modules.insert(found.hash, module.clone());
        Ok(module)
    }
}

/// A source that `flow-guard` is never shown would leave every sink open.
fn sees_its_flow(spec: &PluginSpec) -> Result<(), Problem> {
    let mut names = ["sources", "sinks"]
        .into_iter()
        .filter_map(|key| spec.settings.get(key))
        .flat_map(|list| list.elements());
    match names.find(|name| name.as_str().is_some_and(|name| !spec.covers(&name))) {
        Some(name) => Err(spec.settings_location.problem(
            &format!("flow-guard would never see {name}"),
            "add it to the plugin's `tools`, or remove `tools`",
        )),
        None => Ok(()),
    }
}

/// A plugin's file as the compiler takes it: text in any common encoding becomes UTF-8.
pub fn as_source(file: Vec<u8>) -> Vec<u8> {
    if file.starts_with(b"\0asm") { file } else { decode_text(&file).map_or(file, Into::into) }
}

/// One at a time, and not at all for a plugin that is gone by its turn.
fn snapshot_later(found: Found, plugin: Weak<Plugin>) {
    static TURN: Mutex<()> = Mutex::new(());
    _ = std::thread::Builder::new().name("snapshot".into()).spawn(move || {
        let _turn = TURN.lock();
        if let (Some(plugin), Ok(code)) = (plugin.upgrade(), found.code()) {
            let outcome = if plugin.take_snapshot(as_source(code)) { "is ready" } else { "cannot be taken" };
            tracing::debug!("snapshot of the plugin {} {outcome}", printable(&found.name));
        }
    });
}
