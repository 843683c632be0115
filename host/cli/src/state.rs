//! Where counters and the audit log are kept.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use callgate_audit::AuditLog;
use callgate_gate::{Gate, Loader, Office, Options};

use callgate_sandbox::Setup;
use callgate_store::SqliteStore;
use clap::{Args, ValueEnum};
use tokio::runtime::Handle;

#[derive(Args, Default)]
#[command(next_help_heading = "State")]
pub(crate) struct StateArgs {
    /// The folder for counters and the audit log [default: callgate, in your data folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,

    /// Proxies with the same folder and prefix share their counters [default: the policy file's path]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) state_prefix: Option<String>,

    #[arg(long, global = true, hide = true)]
    pub(crate) state_dsn: Option<String>,

    #[arg(long, global = true, hide = true)]
    pub(crate) state_fail_mode: Option<FailMode>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum FailMode {
    Closed,
    Open,
}

impl StateArgs {
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        if self.state_dsn.is_some() {
            bail!("--state-dsn is not available in this version, which has no Redis store");
        }

        let usual = || Some(dirs::data_local_dir()?.join("callgate"));
        self.state_dir.clone().or_else(usual).context("you have no data folder, so give --state-dir")
    }

    /// Compiles in a child process, and caches beside the rest of the state.
    pub(crate) fn sandbox(&self) -> Setup {
        // On Linux, this is still the running program after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
        Setup {
            compiler: running.or_else(|| std::env::current_exe().ok()),
            cache: self.folder().ok().map(|folder| folder.join("cache")),
        }
    }

    pub(crate) fn loader(&self, policy: &Path) -> Loader {
        Loader::new(policy, self.sandbox()).protecting(self.folder().ok())
    }

    /// A gate that counts, records, and follows changes to the policy. Its calls wait until the second part,
    /// which gets the plugins ready, is done.
    pub(crate) fn live_gate(
        &self,
        mut loader: Loader,
        options: Options,
    ) -> Result<(Arc<Gate>, impl Future<Output = Result<()>> + use<>)> {
        let (folder, prefix) = (self.folder()?, self.prefix(loader.path())?);
        let outline = loader.outline()?;
        outline.warn();
        // What would have been counted is counted apart from what is.
        let store = SqliteStore::open(
            &folder,
            &if options.monitor { format!("{prefix} (monitor)") } else { prefix.clone() },
        )?;
        let gate = Gate::new(
            outline,
            Arc::new(store),
            Some(AuditLog::new(&folder, &prefix)?),
            Options { fail_open: self.state_fail_mode == Some(FailMode::Open), ..options },
        );
        let own = Arc::clone(&gate);
        let loading = tokio::task::spawn_blocking(move || {
            own.publish(Handle::current().block_on(loader.load())?);
            // A pipe can be read only once.
            Ok(if loader.path().is_file() { own.keep_current(loader) } else { Ok(()) }?)
        });
        Ok((gate, async { loading.await? }))
    }

    /// A gate that can only look at the counters.
    pub(crate) async fn looking_gate(&self, policy: &Path) -> Result<Arc<Gate>> {
        let store = SqliteStore::read_only(&self.folder()?, &self.prefix(policy)?)?;
        Ok(Gate::new(self.loader(policy).load().await?, Arc::new(store), None, Options::default()))
    }

    /// The whole store, or the prefix that was given.
    pub(crate) fn office(&self) -> Result<Office> {
        let folder = self.folder()?;
        Ok(Office::new(Arc::new(SqliteStore::open(&folder, "")?), self.state_prefix.clone(), folder))
    }

    /// Symlinks are not resolved: swapping one is a way to reload, and must not reset the counters.
    pub(crate) fn prefix(&self, policy: &Path) -> Result<String> {
        if let Some(prefix) = &self.state_prefix {
            return Ok(prefix.clone());
        }
        let mut plain = PathBuf::new();
        for component in std::path::absolute(policy)?.components() {
            if component == Component::ParentDir { _ = plain.pop() } else { plain.push(component) }
        }
        Ok(plain.to_string_lossy().into_owned())
    }
}
