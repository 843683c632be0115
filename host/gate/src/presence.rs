//! A running proxy's upkeep: it says in the store that it is there, and prunes the audit log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::clock::{now_ms, unique_id};
use crate::gate::Gate;

pub(crate) const FAMILY: &str = "proxy/";
const RENEWAL: Duration = Duration::from_secs(10);
/// One that was killed is listed for this long.
const LIFETIME_MS: u64 = 25_000;
const LONGEST_BETWEEN_PRUNES: Duration = Duration::from_secs(600);

/// What a running proxy says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    /// Unique to this run.
    pub id: String,
    /// Its process id, on its own machine.
    pub pid: u32,
    /// Its version of Callgate.
    pub version: String,
    /// When it started, in milliseconds since the Unix epoch.
    pub started_ms: u64,
    /// The path of its policy.
    pub policy_file: String,
    /// The digest of the policy in force.
    pub policy: String,
    /// The names of its plugins.
    pub plugins: Vec<String>,
    /// What it serves, and how.
    pub serves: String,
    /// Why its files are not the policy in force, if they are not.
    pub reload_error: Option<String>,
}

impl Gate {
    /// Does the upkeep until `work` is done.
    pub async fn attend<T>(
        self: &Arc<Self>,
        policy_file: String,
        serves: String,
        work: impl Future<Output = T>,
    ) -> T {
        let presence = Presence {
            id: unique_id(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_ms: now_ms(),
            policy_file,
            serves,
            ..Presence::default()
        };
        let key = format!("{FAMILY}{}", presence.id);
        let upkeep = tokio::spawn(Arc::clone(self).keep_up(key.clone(), presence));
        let outcome = work.await;
        upkeep.abort();
        self.put(&key, None).await;
        outcome
    }

    async fn keep_up(self: Arc<Self>, key: String, mut presence: Presence) {
        let (mut reloads, mut errors, mut pruned) =
            (self.reloads(), self.reload_error.subscribe(), None::<Instant>);
        loop {
            let version = self.snapshot();
            presence.policy = version.digest().into();
            presence.plugins = version.plugin_names().map(Into::into).collect();
            presence.reload_error =
                errors.borrow_and_update().as_deref().map(|error| callgate_mcp::shorten(error, 4000).into());
            self.put(&key, serde_json::to_string(&presence).ok().as_deref()).await;

            let keep = version.policy().audit().keep;
            drop(version);
            if pruned.is_none_or(|last| last.elapsed() > LONGEST_BETWEEN_PRUNES.min(keep / 4)) {
                pruned = Some(Instant::now());
                let gate = Arc::clone(&self);
                tokio::task::spawn_blocking(move || {
                    gate.audit
                        .as_ref()
                        .map(|audit| audit.prune(keep).inspect_err(|error| tracing::warn!("{error}")))
                });
            }
            tokio::select! {
              () = tokio::time::sleep(RENEWAL) => {}
              _ = reloads.changed() => {}
              _ = errors.changed() => {}
            }
        }
    }

    async fn put(&self, key: &str, value: Option<&str>) {
        let written = async {
            self.store
                .set_state(key, self.store.state(key, now_ms()).await?.version, value, LIFETIME_MS, now_ms())
                .await
        };
        if let Err(error) = written.await {
            tracing::debug!("this proxy is not listed as it should be: {error}");
        }
    }
}
