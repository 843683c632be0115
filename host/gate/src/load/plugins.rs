//! Compiles and configures a policy's plugins, reusing those that an earlier policy had.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_mcp::{ItemKind, Json, decode_text, printable};
use callgate_policy::{Grant, PluginSource, PluginSpec, Problem, Scope, accepts_settings};
use callgate_sandbox::{Budget, Failure, Hook, LoadError, Module, Plugin, Sandbox, Setup};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::plugin_file::{Hash, PluginFile};
use crate::clock::now_ms;
use crate::plugins::{ConfiguredPlugin, Description, InputKind, LoadedPlugin, PluginLog};

/// Room for a rewritten message of the largest size.
const LARGE_OUTPUT: usize = 65 << 20;
/// A bundled guard reads all of a large message, which one fixed budget would refuse.
const BUNDLED_TIME_PER_MIB: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct PluginLoader {
    pub(super) setup: Setup,
    /// The policy file. With a plugin's name, it tells the cache which snapshots a new one outdates.
    pub(super) policy: PathBuf,
    /// Whether the plugins will run for long enough that even those which start quickly are worth a snapshot.
    pub(super) snapshots: bool,
    /// Started for the first plugin, so that a policy with none pays nothing for it.
    sandbox: Option<Sandbox>,
    /// The compiled modules of the last good policy, and of the last attempt since.
    modules: HashMap<Hash, Module>,
    in_force: Vec<Hash>,
    /// Whether calls may be under way, with a version that was prepared earlier.
    is_reloading: bool,
    /// The plugins in use, by name and by a hash of their file, settings and budget.
    configured: HashMap<(String, Hash), Weak<ConfiguredPlugin>>,
}

/// Why a plugin did not start.
enum StartError {
    /// It holds the plugin's reason.
    Refused(String),
    Unusable(String),
}

impl PluginLoader {
    pub(super) async fn prepare(
        &mut self,
        found: Vec<Result<PluginFile, Problem>>,
    ) -> Result<Vec<LoadedPlugin>, Vec<Problem>> {
        let hashes: Vec<Hash> = found.iter().flatten().map(PluginFile::code_hash).collect();
        self.modules.retain(|hash, _| hashes.contains(hash) || self.in_force.contains(hash));
        self.configured.retain(|_, configured| configured.strong_count() > 0);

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

    async fn load(&mut self, found: PluginFile) -> Result<LoadedPlugin, Problem> {
        let (name, spec, actual) = (&found.name, &found.spec, hex::encode(found.hash));
        if spec.sha256.as_ref().is_some_and(|pinned| *pinned != actual) {
            let message = format!("the plugin {name} has the SHA-256 {actual}, not this one");
            return Err(spec
                .sha256_location
                .problem(&message, "if you trust the new file, pin its hash instead"));
        }
        let is_builtin = matches!(spec.source, PluginSource::Builtin(_));
        let rewrites = is_builtin
            || [Grant::RewriteArguments, Grant::RewriteResult]
                .iter()
                .any(|grant| spec.grants.contains(grant));
        let budget = Budget {
            time: Duration::from_millis(spec.budget.time_ms),
            time_per_mib: if is_builtin { BUNDLED_TIME_PER_MIB } else { Duration::ZERO },
            memory: usize::try_from(spec.budget.memory_mb << 20).unwrap_or(usize::MAX),
            output: if rewrites { LARGE_OUTPUT } else { Budget::SMALL_OUTPUT },
        };
        let identity = Sha256::new_with_prefix(found.hash)
            .chain_update(found.code_hash())
            .chain_update(format!("{:?} {budget:?}", found.source_name()))
            .chain_update(&spec.settings);
        let key = (name.clone(), identity.finalize().into());
        let configured = match self.configured.get(&key).and_then(Weak::upgrade) {
            Some(configured) => configured,
            None => self.configure(&found, budget).await?,
        };
        self.configured.insert(key, Arc::downgrade(&configured));

        let needs = &configured.description.needs;
        let lacking: Vec<_> =
            needs.iter().filter(|grant| !spec.grants.contains(grant)).map(|grant| grant.as_str()).collect();
        if !is_builtin && !lacking.is_empty() {
            let lacking = lacking.join(", ");
            return Err(spec.location.problem(
                &format!("the plugin {name} needs a grant: {lacking}"),
                &format!("if you trust it with that, add `may: [{lacking}]`"),
            ));
        }
        // A bundled plugin comes with the grants that it needs, but a confined file cannot hand them out.
        if let Some((message, fix)) =
            spec.confinement.as_ref().and_then(|confinement| confinement.refusal(needs))
        {
            return Err(spec.location.problem(&format!("the plugin {name} {message}"), &fix));
        }
        check_coverage(name, spec, &configured.description)?;
        let state_per = spec.state_per.or(configured.description.state_per).unwrap_or(Scope::Session);
        Ok(LoadedPlugin {
            grants: [&spec.grants[..], needs].concat(),
            state_per,
            configured,
            name: found.name,
            spec: found.spec,
        })
    }

    async fn configure(
        &mut self,
        found: &PluginFile,
        budget: Budget,
    ) -> Result<Arc<ConfiguredPlugin>, Problem> {
        let (name, spec, source) = (&found.name, &found.spec, found.source()?);
        let unusable = |cause: String| {
            spec.location
                .problem(&format!("the plugin {name} cannot be used: {cause}"), "mend it, or remove it")
        };
        let settings =
            source.as_ref().map_or_else(|| spec.settings.clone(), |it| it.settings(&spec.settings));
        let plugin = self.start(found, settings, budget).await.map_err(|error| match (error, &source) {
            (StartError::Unusable(cause), _) => unusable(cause),
            (StartError::Refused(why), Some(source)) => source.mistake(&why).unwrap_or_else(|| unusable(why)),
            (StartError::Refused(why), None) => spec
                .settings_location
                .problem(&format!("the plugin {name} refuses its settings: {why}"), "change `settings`"),
        })?;
        let description = Description::of(&plugin).await.map_err(unusable)?;
        if self.snapshots && plugin.lacks_snapshot() {
            snapshot_later(found.clone(), Arc::downgrade(&plugin));
        }
        Ok(Arc::new(ConfiguredPlugin::new(plugin, description)))
    }

    /// Returns a plugin that has accepted its settings. Until a plugin has a snapshot, each call starts it anew, so
    /// one for which that is costly gets its snapshot here.
    async fn start(
        &mut self,
        found: &PluginFile,
        settings: Json,
        budget: Budget,
    ) -> Result<Arc<Plugin>, StartError> {
        let sandbox = self.sandbox().map_err(StartError::Unusable)?;
        if let Some(snapshot) = sandbox.load_snapshot(found.code_hash(), settings.as_ref(), budget) {
            return Ok(Plugin::new(snapshot, settings, budget));
        }
        if settings.text().len() > Budget::LARGE_SETTINGS {
            let need = "its settings and data are too large to read for each call";
            return self.start_from_snapshot(&sandbox, found, settings, budget, need);
        }
        let module = self.module(&sandbox, found).map_err(StartError::Unusable)?;
        let plugin = Plugin::new(module, settings.clone(), budget);
        let run = plugin.call(Hook::Configure, "", now_ms()).await;
        PluginLog::default().show(&found.name, &run.logs);
        match run.output {
            Ok(answer) => accepts_settings(answer).map_err(StartError::Refused)?,
            Err(failure @ (Failure::Time(_) | Failure::Memory(_))) => {
                let need = format!("while starting, {failure}");
                return self.start_from_snapshot(&sandbox, found, settings, budget, &need);
            }
            Err(failure) => return Err(StartError::Unusable(format!("while starting, {failure}"))),
        }
        if run.processor_time > budget.time / 2 {
            let need = "starting takes most of its time budget";
            match self.start_from_snapshot(&sandbox, found, settings, budget, need) {
                // It still fits its budget, so it can be used as it is.
                Err(StartError::Unusable(cause)) => {
                    tracing::warn!(
                        "each call starts the plugin {}: {}",
                        printable(&found.name),
                        printable(&cause)
                    );
                }
                started => return started,
            }
        }
        Ok(plugin)
    }

    /// `need` says in an error why the plugin needs a snapshot.
    fn start_from_snapshot(
        &self,
        sandbox: &Sandbox,
        found: &PluginFile,
        settings: Json,
        budget: Budget,
        need: &str,
    ) -> Result<Arc<Plugin>, StartError> {
        let code = as_source(found.code().map_err(StartError::Unusable)?);
        let owner = format!("{:?} {:?}", self.policy, found.name);
        match sandbox.make_snapshot(found.code_hash(), code, settings.as_ref(), budget, &owner) {
            Ok(snapshot) => {
                tracing::debug!("snapshot of the plugin {} is ready", printable(&found.name));
                Ok(Plugin::new(snapshot, settings, budget))
            }
            Err(LoadError::Refused(answer)) => {
                Err(StartError::Refused(accepts_settings(answer).err().unwrap_or_default()))
            }
            Err(error) => Err(StartError::Unusable(format!("{need}, and no snapshot can be made: {error}"))),
        }
    }

    fn sandbox(&mut self) -> Result<Sandbox, String> {
        let sandbox = match &self.sandbox {
            Some(sandbox) => sandbox,
            None => self.sandbox.insert(Sandbox::new(&self.setup).map_err(|error| error.to_string())?),
        };
        if self.is_reloading {
            sandbox.spare_a_core();
        }
        Ok(sandbox.clone())
    }

    fn module(&mut self, sandbox: &Sandbox, found: &PluginFile) -> Result<Module, String> {
        if let Some(module) = self.modules.get(&found.code_hash()) {
            return Ok(module.clone());
        }
        let source = || {
            tracing::debug!("compiling the plugin {}", printable(&found.name));
            found.code().map(as_source)
        };
        let module = sandbox.load(found.code_hash(), source).map_err(|error| error.to_string())?;
        self.modules.insert(found.code_hash(), module.clone());
        Ok(module)
    }
}

/// Refuses an entry that would silently leave something unjudged: one that names items of a kind that its plugin
/// does not judge, or that keeps from the plugin an item which it must see.
fn check_coverage(name: &str, spec: &PluginSpec, description: &Description) -> Result<(), Problem> {
    let is_judged = |kind| description.judges.contains(&InputKind::Item(kind));
    // The plugins of a folder may each judge other kinds.
    let is_folder = matches!(spec.source, PluginSource::Dir(_));
    let kinds = [ItemKind::Tool, ItemKind::Resource, ItemKind::Prompt];
    if let Some(kind) =
        kinds.into_iter().find(|kind| !is_folder && spec.names_kind(*kind) && !is_judged(*kind))
    {
        let kind = kind.as_str();
        return Err(spec.location.problem(
            &format!("the plugin {name} does not judge {kind}s"),
            &format!("remove `{kind}s` from its entry, or have its `describe` list \"{kind}\" in `judges`"),
        ));
    }
    match description.must_see.iter().find(|(kind, item)| !spec.covers(*kind, item)) {
        Some((kind, item)) => Err(spec.settings_location.problem(
            &format!("{name} would never see {:.200}", Json::string(item).text()),
            &format!("add it to the plugin's `{}s`, or remove its `tools` and `resources`", kind.as_str()),
        )),
        None => Ok(()),
    }
}

/// Returns a plugin's file as the compiler takes it: a binary module as it is, and text as UTF-8.
pub fn as_source(file: Vec<u8>) -> Vec<u8> {
    if file.starts_with(b"\0asm") { file } else { decode_text(&file).map_or(file, Into::into) }
}

/// Takes snapshots on another thread, one at a time. A plugin that is gone by its turn is skipped.
fn snapshot_later(found: PluginFile, plugin: Weak<Plugin>) {
    static TURN: Mutex<()> = Mutex::new(());
    _ = std::thread::Builder::new().name("snapshot".into()).spawn(move || {
        let _turn = TURN.lock();
        if let (Some(plugin), Ok(code)) = (plugin.upgrade(), found.code()) {
            let outcome = if plugin.take_snapshot(as_source(code)) { "is ready" } else { "cannot be taken" };
            tracing::debug!("snapshot of the plugin {} {outcome}", printable(&found.name));
        }
    });
}
