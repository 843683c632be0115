//! Turns the files of a policy into a version that is ready to judge.

mod bundled;
mod files;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use callgate_mcp::{decode_text, printable};
use callgate_policy::{PluginSource, Policy, Problem, Problems};
use callgate_sandbox::{Budget, Module, Plugin, Sandbox};

use self::files::{Contents, Found};
use parking_lot::Mutex;

pub(crate) use self::files::{Hash, Reading, Source};
use crate::plugins::{Loaded, show_logs};
use crate::verdict::accepts_settings;

/// A policy with its plugins. It never changes; a reload makes another.
pub struct Version {
    policy: Policy,
    pub(crate) plugins: Vec<Loaded>,
    digest: String,
    /// The servers whose tools have been held against the names in the policy.
    warned_of: Mutex<HashSet<String>>,
}

/// Why a policy does not load.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The policy file itself cannot be read.
    #[error("cannot read the policy {0:?}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    /// It does not fit the way that the proxy was started.
    #[error("cannot use the policy {0:?}: {1}")]
    Unfit(PathBuf, String),
    /// It has mistakes, or its plugins do.
    #[error(transparent)]
    Invalid(#[from] Problems),
}

type Demands = Box<dyn Fn(&Policy) -> Result<(), String> + Send>;

/// Loads one policy file, again and again. It compiles only the modules that it has not seen.
pub struct Loader {
    path: PathBuf,
    /// Set when servers will be reached.
    demands: Option<Demands>,
    /// Started for the first plugin, so that a policy with none pays nothing for it.
    sandbox: Option<Sandbox>,
    /// Those of the last good version, and of the last attempt since.
    modules: HashMap<Hash, Module>,
    in_force: Vec<Hash>,
    /// The files that the last attempt read or missed, and the digest of what it found.
    pub(crate) sources: Vec<Source>,
    pub(crate) attempted: Hash,
}

impl Loader {
    /// A loader for commands that reach no server. It leaves `${VAR}` as it is.
    pub fn new(path: &Path) -> Self {
        let (modules, in_force, sources, attempted) = Default::default();
        Self { path: path.into(), demands: None, sandbox: None, modules, in_force, sources, attempted }
    }

    /// A loader that expands variables, and refuses each version that `demands` finds unfit.
    pub fn for_serving(
        path: &Path,
        demands: impl Fn(&Policy) -> Result<(), String> + Send + 'static,
    ) -> Self {
        Self { demands: Some(Box::new(demands)), ..Self::new(path) }
    }

    /// The policy file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the policy, and compiles and configures its plugins. This blocks its thread while it does.
    pub async fn load(&mut self) -> Result<Version, LoadError> {
        self.build(self.read()).await
    }

    pub(crate) fn read(&self) -> Reading {
        Reading::of(&self.path, self.demands.is_some())
    }

    pub(crate) async fn build(&mut self, reading: Reading) -> Result<Version, LoadError> {
        (self.sources, self.attempted) = (reading.sources, reading.digest);
        let Contents { policy, plugins: found } = reading.contents?;
        if let Some(demands) = &self.demands {
            demands(&policy).map_err(|cause| LoadError::Unfit(self.path.clone(), cause))?;
        }
        let hashes: Vec<Hash> = found.iter().flatten().map(|found| found.hash).collect();
        self.modules.retain(|hash, _| hashes.contains(hash) || self.in_force.contains(hash));

        let (mut plugins, mut problems) = (Vec::new(), Vec::new());
        for found in found {
            match async { self.start(found?).await }.await {
                Ok(loaded) => plugins.push(loaded),
                Err(problem) => problems.push(problem),
            }
        }
        if !problems.is_empty() {
            return Err(Problems::from_iter(problems).into());
        }
        self.modules.retain(|hash, _| hashes.contains(hash));
        self.in_force = hashes;
        Ok(Version { policy, plugins, digest: hex::encode(reading.digest), warned_of: Mutex::default() })
    }

    async fn start(&mut self, found: Found) -> Result<Loaded, Problem> {
        let (name, spec) = (&found.name, &found.spec);
        let unusable = |cause: &str| {
            spec.location
                .problem(&format!("the plugin {name} cannot be used: {cause}"), "mend it, or remove it")
        };
        let actual = hex::encode(found.hash);
        if spec.sha256.as_ref().is_some_and(|pinned| *pinned != actual) {
            let message = format!("the plugin {name} has the SHA-256 {actual}, not this one");
            return Err(spec
                .sha256_location
                .problem(&message, "if you trust the new file, pin its hash instead"));
        }
        if matches!(spec.source, PluginSource::Builtin(_))
            && spec.settings.get("otherwise").is_some_and(|o| o.is_str("require_approval"))
        {
            return Err(spec
                .settings_location
                .problem("`require_approval` is not available in this version", "use `deny`"));
        }
        let module = self.module(&found).map_err(|cause| unusable(&cause))?;
        let memory = usize::try_from(spec.budget.memory_mb << 20).unwrap_or(usize::MAX);
        let plugin = Plugin::new(
            module,
            spec.settings.clone(),
            Budget { time: Duration::from_millis(spec.budget.time_ms), memory },
        );

        let run = plugin.configure().await;
        show_logs(name, &run.logs);
        let answer = run.output.map_err(|failure| unusable(&format!("while starting, {failure}")))?;
        accepts_settings(answer).map_err(|why| {
            spec.settings_location
                .problem(&format!("the plugin {name} refuses its settings: {why}"), "change `settings`")
        })?;
        Ok(Loaded { name: found.name, spec: found.spec, plugin })
    }

    fn module(&mut self, found: &Found) -> Result<Module, String> {
        if let Some(module) = self.modules.get(&found.hash) {
            return Ok(module.clone());
        }
        let sandbox = match &self.sandbox {
            Some(sandbox) => sandbox,
            None => self.sandbox.insert(Sandbox::new().map_err(|error| error.to_string())?),
        };
        tracing::debug!("compiling the plugin {}", printable(&found.name));
        let code = found.code()?;
        let text = if code.starts_with(b"\0asm") { None } else { decode_text(&code).ok() };
        let module = sandbox
            .compile(text.as_ref().map_or(&code, String::as_bytes))
            .map_err(|error| error.to_string())?;
        self.modules.insert(found.hash, module.clone());
        Ok(module)
    }
}

impl Version {
    /// The rules.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The names of its plugins, in the order that they judge.
    pub fn plugin_names(&self) -> impl Iterator<Item = &str> {
        self.plugins.iter().map(|loaded| loaded.name.as_str())
    }

    /// The SHA-256 of the policy file and its plugins' code together, in hex.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Logs what loads, but probably does not do what its author meant.
    pub fn warn(&self) {
        self.policy.warnings().lines().iter().for_each(|line| tracing::warn!("{line}"));
    }

    /// Logs the names in the policy that match none of a server's tools, once for each version.
    pub fn warn_of_unmatched_names(&self, server: Option<&str>, offered: &[String]) {
        if self.warned_of.lock().insert(server.unwrap_or_default().into()) {
            let unmatched = self.policy.unmatched_names(server, offered.iter().map(String::as_str));
            unmatched.lines().iter().for_each(|line| tracing::warn!("{line}"));
        }
    }
}
