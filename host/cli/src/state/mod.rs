//! Where counters and the audit log are kept.

mod audit_source;
mod redis_audit;

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use callgate_audit::{AuditLog, Tap};
use callgate_gate::{Admin, ConsoleLog, Gate, Loader, Options, PinKeeper, PinRecord};
use callgate_oauth::{KEY_VARIABLE, OAuth, TokenStore};
use callgate_sandbox::Setup;
use callgate_store::{RedisStore, SqliteStore, Store};
use callgate_web::{Client, Trust};
use clap::{Args, ValueEnum};
use tokio::runtime::Handle;

pub(crate) use self::audit_source::AuditSource;
use self::redis_audit::RedisAuditWriter;

pub(crate) const DSN_VARIABLE: &str = "CALLGATE_STATE_DSN";

#[derive(Args, Default)]
#[command(next_help_heading = "State")]
pub(crate) struct StateArgs {
    /// The folder for counters, approvals, the audit log and compiled plugins [default: callgate, in your data folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,

    /// Proxies with the same store and prefix share their counters [default: the policy file's path; none on Redis]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) state_prefix: Option<String>,

    /// Share state through Redis or Valkey: a redis://, rediss:// or redis+sentinel:// URL
    #[arg(long, global = true, value_name = "URL", env = DSN_VARIABLE, hide_env_values = true)]
    pub(crate) state_dsn: Option<String>,

    /// What becomes of a call with limits while the store is unavailable [default: closed]
    #[arg(long, global = true, value_name = "MODE")]
    pub(crate) state_fail_mode: Option<FailMode>,

    /// The file that held the URL, if `--state-dsn` named one.
    #[arg(skip)]
    pub(crate) dsn_file: Option<PathBuf>,

    #[arg(skip)]
    pub(crate) redis: OnceLock<Redis>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum FailMode {
    /// It is denied
    Closed,
    /// It passes its limits uncounted; every other check still applies
    Open,
}

/// The connection to Redis that the whole process shares.
pub(crate) struct Redis {
    store: RedisStore,
    audit_writer: Arc<RedisAuditWriter>,
}

impl StateArgs {
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        let usual = || Some(callgate_os::places::data()?.join("callgate"));
        self.state_dir.clone().or_else(usual).context("you have no data folder, so give --state-dir")
    }

    /// Compiles in a child process, and caches beside the rest of the state.
    pub(crate) fn sandbox(&self) -> Setup {
        Setup {
            compiler: callgate_os::places::running_program(),
            cache: self.folder().ok().map(|folder| folder.join("cache")),
        }
    }

    pub(crate) fn loader(&self, policy: &Path) -> Loader {
        Loader::new(policy, self.sandbox())
            .protecting(self.folder().ok())
            .protecting_key(self.dsn_file.clone())
    }

    /// Returns a gate that counts, records and reloads the policy, and a future that checks its pins against the
    /// store and loads its plugins. Calls wait until both are done.
    pub(crate) fn live_gate(
        &self,
        mut loader: Loader,
        options: Options,
    ) -> Result<(Arc<Gate>, impl Future<Output = Result<()>> + use<>)> {
        let (folder, prefix) = (self.folder()?, self.prefix(loader.path())?);
        let outline = loader.outline()?;
        outline.warn();
        // A monitoring proxy has counters of its own, so it does not use up the limits of one that enforces.
        let store =
            self.store(&if options.monitor { format!("{prefix} (monitor)") } else { prefix.clone() })?;
        let fail_open = self.state_fail_mode == Some(FailMode::Open);
        if fail_open {
            tracing::warn!("--state-fail-mode open: while the store is unavailable, limits are not enforced");
        }
        let audit = AuditLog::new(&folder, &prefix)?.tapped(self.tap()?);
        let pin_record = PinRecord::new(store.under(self.pin_prefix()), loader.path());
        let gate = Gate::new(outline, store, Some(audit), Options { fail_open, ..options });
        let own = Arc::clone(&gate);
        let loading = tokio::task::spawn_blocking(move || {
            let runtime = Handle::current();
            let pins = runtime.block_on(PinKeeper::check(pin_record, own.snapshot().has_pins()))?;
            let snapshot = runtime.block_on(loader.load())?;
            runtime.block_on(own.start(snapshot, loader.path()));
            // A pipe can be read only once.
            Ok(if loader.path().is_file() { own.keep_current(loader, pins) } else { Ok(()) }?)
        });
        Ok((gate, async { loading.await? }))
    }

    /// Records in the store that the policy has pins, so that no proxy starts without its lock file.
    pub(crate) async fn remember_pins(&self, policy: &Path) -> Result<()> {
        Ok(self.pin_record(policy)?.remember().await?)
    }

    /// Records in the store that pinning has ended, so that proxies accept the absence of the lock file.
    pub(crate) async fn forget_pins(&self, policy: &Path) -> Result<()> {
        Ok(self.pin_record(policy)?.forget().await?)
    }

    /// Returns the record of pins for reading, without creating a store.
    pub(crate) fn read_only_pin_record(&self, policy: &Path) -> Result<PinRecord> {
        Ok(PinRecord::new(self.read_only_store(self.pin_prefix())?, policy))
    }

    /// Returns a gate that reads the counters, and changes and records nothing.
    pub(crate) async fn read_only_gate(&self, policy: &Path) -> Result<Arc<Gate>> {
        let store = self.read_only_store(&self.prefix(policy)?)?;
        Ok(Gate::new(self.loader(policy).load().await?, store, None, Options::default()))
    }

    /// Returns an [`Admin`] for the whole store, or for `--state-prefix` if that was given.
    pub(crate) fn admin(&self) -> Result<Admin> {
        self.admin_under(self.state_prefix.clone())
    }

    pub(crate) fn admin_under(&self, prefix: Option<String>) -> Result<Admin> {
        Ok(Admin::new(self.store("")?, prefix, self.folder()?).with_tap(self.tap()?))
    }

    pub(crate) fn console_log(&self) -> Result<ConsoleLog> {
        Ok(ConsoleLog::new(AuditLog::new(&self.folder()?, ConsoleLog::PREFIX)?.tapped(self.tap()?)))
    }

    /// Where sessions are kept, if other machines can reach the store too.
    pub(crate) fn shared_sessions(&self, policy: &Path) -> Result<Option<Arc<dyn Store>>> {
        let prefix = self.prefix(policy)?;
        Ok(self.redis()?.map(|redis| Arc::new(redis.store.sessions(&prefix)) as _))
    }

    /// The sign-ins of the person at this machine. They never go to Redis, where others would share them.
    pub(crate) fn own_oauth(&self, trust: &Trust) -> Result<OAuth> {
        Ok(OAuth::new(Client::new(trust.clone()), TokenStore::on_disk(&self.folder()?, "")))
    }

    /// The OAuth tokens of a gateway's callers.
    pub(crate) fn callers_tokens(&self, policy: &Path) -> Result<TokenStore> {
        let prefix = self.prefix(policy)?;
        let Some(redis) = self.redis()? else { return Ok(TokenStore::on_disk(&self.folder()?, &prefix)) };
        let key = std::env::var(KEY_VARIABLE).ok().filter(|key| !key.is_empty());
        Ok(TokenStore::shared(Arc::new(redis.store.tokens(&prefix)), key.as_deref())?)
    }

    /// The audit log of every proxy that uses the store.
    pub(crate) fn audit_source(&self) -> Result<AuditSource> {
        match self.redis()? {
            Some(redis) => AuditSource::shared(redis.store.clone()),
            None => Ok(AuditSource::local(self.folder()?)),
        }
    }

    /// Names the store for a command that found nothing, since the proxy may have been given another one.
    pub(crate) fn where_looked(&self) -> Result<String> {
        Ok(format!(
            "Looked in {}; --state-dir or --state-dsn names another store.",
            self.audit_source()?.name()
        ))
    }

    /// Gives a token that is being refreshed time to be stored, and the last audit records a moment to reach Redis.
    pub(crate) async fn flush(&self) {
        callgate_oauth::settle().await;
        if let Some(redis) = self.redis.get() {
            redis.audit_writer.flush().await;
        }
    }

    pub(crate) fn prefix(&self, policy: &Path) -> Result<String> {
        match (&self.state_prefix, &self.state_dsn) {
            (Some(prefix), _) => Ok(prefix.clone()),
            (None, Some(_)) => Ok(String::new()),
            (None, None) => path_as_prefix(policy),
        }
    }

    fn pin_record(&self, policy: &Path) -> Result<PinRecord> {
        Ok(PinRecord::new(self.store(self.pin_prefix())?, policy))
    }

    /// On one machine, pins belong to the policy's path, whichever counters its proxies share.
    fn pin_prefix(&self) -> &str {
        self.state_dsn.as_ref().and(self.state_prefix.as_deref()).unwrap_or_default()
    }

    fn read_only_store(&self, prefix: &str) -> Result<Arc<dyn Store>> {
        match self.redis()? {
            Some(redis) => Ok(redis.store.under(prefix)),
            None => Ok(Arc::new(SqliteStore::read_only(&self.folder()?, prefix)?)),
        }
    }

    fn store(&self, prefix: &str) -> Result<Arc<dyn Store>> {
        match self.redis()? {
            Some(redis) => Ok(redis.store.under(prefix)),
            None => Ok(Arc::new(SqliteStore::open(&self.folder()?, prefix)?)),
        }
    }

    fn tap(&self) -> Result<Option<Arc<dyn Tap>>> {
        Ok(self.redis()?.map(|redis| Arc::clone(&redis.audit_writer) as Arc<dyn Tap>))
    }

    fn redis(&self) -> Result<Option<&Redis>> {
        if let (Some(dsn), None) = (&self.state_dsn, self.redis.get()) {
            let store = RedisStore::open(dsn, "")?;
            self.redis.get_or_init(|| Redis {
                audit_writer: Arc::new(RedisAuditWriter::start(store.clone())),
                store,
            });
        }
        Ok(self.redis.get())
    }
}

/// Symlinks are not resolved: swapping one is a way to reload, and must not reset the counters.
fn path_as_prefix(policy: &Path) -> Result<String> {
    let mut plain = PathBuf::new();
    for component in std::path::absolute(policy)?.components() {
        if component == Component::ParentDir { _ = plain.pop() } else { plain.push(component) }
    }
    Ok(plain.to_string_lossy().into_owned())
}
