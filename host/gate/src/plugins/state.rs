//! A plugin's state: read before a hook, and stored after it.
//!
//! Calls in one process take turns at a state. Between processes, one whose state changed under it runs its
//! hook again. Either way no update is lost, and a plugin never waits on the store.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_mcp::Json;
use callgate_policy::{Grant, Scope};
use callgate_store::StoreError;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{Loaded, Shown, Verdict};
use crate::denial::{Code, Denial};
use crate::gate::Gate;
use crate::limits::session_prefix;
use crate::subject::Subject;

const MAX_TRIES: u32 = 200;

/// What one hook has stored for one call.
///
/// A hook that is run again for the same call stores nothing, and does not see its own update.
#[derive(Default)]
pub(crate) struct Updates {
    /// Set where nothing may be stored at all.
    pub(crate) dry: bool,
    /// A plugin's name, and its state before and after.
    pub(crate) made: Vec<(String, Json, Json)>,
}

/// One lock for each state that a call is using.
#[derive(Default)]
pub(crate) struct StateLocks(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl StateLocks {
    fn of(&self, key: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        locks.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.insert(key.into(), Arc::downgrade(&lock));
            lock
        })
    }
}

impl Gate {
    /// Runs `inspect` if there is something to show, and otherwise `evaluate`.
    pub(super) async fn consult(
        &self,
        plugin: &Loaded,
        subject: &Subject,
        shown: Shown,
        updates: &mut Updates,
    ) -> Result<Verdict, Denial> {
        if plugin.may(Grant::State) {
            Box::pin(self.consult_with_state(plugin, subject, shown, updates)).await
        } else {
            plugin.run(&self.metrics, subject, Json::null(), shown).await
        }
    }

    async fn consult_with_state(
        &self,
        plugin: &Loaded,
        subject: &Subject,
        shown: Shown,
        updates: &mut Updates,
    ) -> Result<Verdict, Denial> {
        let unavailable = |error: StoreError| {
            tracing::error!("{error}");
            plugin.objection(
                Code::StateUnavailable,
                format!("the state of the plugin {} is unavailable", plugin.name),
            )
        };
        let key = key(plugin, subject);
        let _turn = self.state_locks.of(&key).lock_owned().await;
        for tries in 1..=MAX_TRIES {
            let stored = self.store.state(&key, self.clock.now_ms()).await.map_err(unavailable)?;
            let old = stored.value.as_deref().map_or(Ok(Json::null()), Json::parse);
            let old = old.map_err(|error| {
                unavailable(StoreError::Unavailable(format!("a plugin's state is damaged: {error}")))
            })?;
            if let Some((_, before, after)) = updates.made.iter().find(|(name, ..)| *name == plugin.name) {
                return plugin
                    .run(&self.metrics, subject, if old == *after { before.clone() } else { old }, shown)
                    .await;
            }
            let verdict = plugin.run(&self.metrics, subject, old.clone(), shown.clone()).await?;
            // Storing what has not changed renews its lifetime.
            let new = verdict.state.as_ref().unwrap_or(&old);
            let value = (!new.is_null()).then(|| new.text());
            let skip = updates.dry || (value.is_none() && old.is_null());
            if skip
                || self
                    .store
                    .set_state(&key, stored.version, value, plugin.spec.state_ttl_ms, self.clock.now_ms())
                    .await
                    .map_err(unavailable)?
            {
                updates.made.push((plugin.name.clone(), old.clone(), new.detached()));
                return Ok(verdict);
            }
            let jitter = getrandom::u32().unwrap_or(0) % (tries.min(20) * 1000);
            tokio::time::sleep(Duration::from_micros(jitter.into())).await;
        }
        Err(unavailable(StoreError::Unavailable("other processes keep changing a plugin's state".into())))
    }
}

/// A plugin is known by its name, so its state outlasts a change to its code.
pub(crate) fn key(plugin: &Loaded, subject: &Subject) -> String {
    let (prefix, owner) = match plugin.state_per {
        Scope::Session => (session_prefix(&subject.session), Json::null()),
        Scope::Caller => ("shared/".into(), Json::string(&subject.caller.id)),
        Scope::Global => ("shared/".into(), Json::null()),
    };
    format!("{prefix}state/{}", hex::encode(Sha256::digest(Json::array([Json::string(&plugin.name), owner]))))
}
