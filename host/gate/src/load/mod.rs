//! Turns the files of a policy into a version that is ready to judge.

mod bundled;
mod files;
mod plugins;
mod protect;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_policy::{Pins, Policy, Problems};
use callgate_sandbox::Setup;
use parking_lot::Mutex;

pub use self::bundled::BUNDLED;
use self::files::Contents;
pub use self::files::read_module;
pub(crate) use self::files::{Hash, Reading, Source};
use self::plugins::PluginLoader;
pub use self::plugins::as_source;
use crate::plugins::Loaded;

/// A policy with its plugins. It never changes; a reload makes another.
pub struct PolicySnapshot {
    policy: Arc<Policy>,
    pub(crate) pins: Option<Arc<Pins>>,
    pub(crate) plugins: Vec<Loaded>,
    /// False while its plugins are still being compiled. Such a version judges no call.
    pub(crate) is_whole: bool,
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
    /// Its lock file is there, and cannot be used.
    #[error("cannot use the lock file {0:?}: {1}; mend it, or run `callgate pin --accept`")]
    Lock(PathBuf, String),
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
    plugin_loader: PluginLoader,
    state_dir: Option<PathBuf>,
    /// What [`Loader::outline`] read, for the next load to finish.
    outlined: Option<Contents>,
    /// The files that the last attempt read or missed, and the digest of what it found.
    pub(crate) sources: Vec<Source>,
    pub(crate) attempted: Hash,
}

impl Loader {
    /// A loader for commands that reach no server. It leaves `${VAR}` as it is.
    pub fn new(path: &Path, setup: Setup) -> Self {
        let mut plugin_loader = PluginLoader::default();
        plugin_loader.setup = setup;
        Self {
            path: path.into(),
            demands: None,
            plugin_loader,
            state_dir: None,
            outlined: None,
            sources: Vec::new(),
            attempted: Hash::default(),
        }
    }

    /// Makes it expand variables, and refuse each version that `demands` finds unfit.
    pub fn for_serving(mut self, demands: impl Fn(&Policy) -> Result<(), String> + Send + 'static) -> Self {
        self.plugin_loader.snapshots = true;
        Self { demands: Some(Box::new(demands)), ..self }
    }

    /// Has the bundled guards protect the state folder, as they do the policy's own files.
    pub fn protecting(self, state_dir: Option<PathBuf>) -> Self {
        Self { state_dir, ..self }
    }

    /// The policy file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the policy and leaves its plugins to [`Loader::load`]. Calls wait while this version is in force.
    pub fn outline(&mut self) -> Result<PolicySnapshot, LoadError> {
        let contents = self.accept(self.read())?;
        let version = PolicySnapshot { is_whole: false, ..self.version(&contents, Vec::new()) };
        self.outlined = Some(contents);
        Ok(version)
    }

    /// Reads the policy, and compiles and configures its plugins. This blocks its thread while it does.
    pub async fn load(&mut self) -> Result<PolicySnapshot, LoadError> {
        match self.outlined.take() {
            Some(contents) => self.finish(contents).await,
            None => self.build(self.read()).await,
        }
    }

    pub(crate) fn read(&self) -> Reading {
        Reading::of(&self.path, self.demands.is_some())
    }

    pub(crate) async fn build(&mut self, reading: Reading) -> Result<PolicySnapshot, LoadError> {
        let contents = self.accept(reading)?;
        self.finish(contents).await
    }

    fn accept(&mut self, reading: Reading) -> Result<Contents, LoadError> {
        (self.sources, self.attempted) = (reading.sources, reading.digest);
        let contents = reading.contents?;
        if let Some(demands) = &self.demands {
            demands(&contents.policy).map_err(|cause| LoadError::Unfit(self.path.clone(), cause))?;
        }
        Ok(contents)
    }

    async fn finish(&mut self, mut contents: Contents) -> Result<PolicySnapshot, LoadError> {
        let mut own: Vec<PathBuf> = self.sources.iter().map(|source| source.path.clone()).collect();

        own.extend(self.state_dir.clone());
        for found in contents.plugins.iter_mut().flatten() {
            protect::add_default(&mut found.spec, &own);
        }
        let plugins = self
            .plugin_loader
            .prepare(std::mem::take(&mut contents.plugins))
            .await
            .map_err(Problems::from_iter)?;
        Ok(self.version(&contents, plugins))
    }

    fn version(&self, contents: &Contents, plugins: Vec<Loaded>) -> PolicySnapshot {
        PolicySnapshot {
            policy: Arc::clone(&contents.policy),
            pins: contents.pins.clone(),
            plugins,
            is_whole: true,
            digest: hex::encode(self.attempted),
            warned_of: Mutex::default(),
        }
    }
}

impl PolicySnapshot {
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
