//! How full the limits are, by the policy that is in force and not the one that last charged them.
//!
//! Each proxy publishes its policy's limits in the store, because `status` and the console may not have the file.

use std::collections::{BTreeMap, HashMap};

use callgate_store::{Gauge, Store, StoreError, UNIT, Window};
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value};
use sha2::{Digest, Sha256};

use crate::clock::now_ms;
use crate::snapshot::PolicySnapshot;

/// A hash of the policy's path follows, since several policies may share a state prefix.
const KEY_PREFIX: &str = "limits/";
const VERSION: u32 = 1;
/// How long the published limits outlast their longest window. A running proxy renews them much sooner.
const SPARE_LIFETIME_MS: u64 = 3_600_000;

/// How full one counter is.
#[derive(Clone, Debug, Serialize)]
pub struct LimitUsage {
    /// The plugin whose limit it is, or the rules that hold it to `max`.
    pub rule: String,
    /// Its name in the store. It holds arguments only as a hash.
    pub counter: String,
    /// What it counts by: `global`, `caller`, `session`, or paths. It is empty for a plugin's limit.
    pub per: String,
    /// The caller's id, the session's label, or those values of `per` that are no secret.
    pub owner: Option<String>,
    /// What its window holds.
    pub used: f64,
    /// What its window admits.
    pub max: f64,
    /// The length of its window.
    pub window_ms: u64,
}

/// The limits of a policy. The field names are the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct PublishedLimits {
    version: u32,
    /// By the identity that starts their counters' names, and then by `max`: the names of their rules.
    limits: BTreeMap<String, BTreeMap<i64, Vec<String>>>,
    /// Plugins choose their limits for each call, so those count for as long as the plugin is listed.
    plugins: Vec<String>,
}

/// A limit's identity: whose it is, what it counts by, its kind of window, and the window's length.
type Identity = (Vec<String>, Vec<String>, String, u64);

/// A counter's name, as far as the store keeps it in the clear.
struct CounterName<'a> {
    identity: Option<&'a str>,
    owner: Option<String>,
}

impl PublishedLimits {
    pub(crate) fn of(snapshot: &PolicySnapshot) -> Self {
        let mut limits = BTreeMap::<String, BTreeMap<i64, Vec<String>>>::new();
        for limit in snapshot.policy().limits() {
            limits
                .entry(limit.identity.into())
                .or_default()
                .entry(limit.max)
                .or_default()
                .push(limit.rule.into());
        }
        Self { version: VERSION, limits, plugins: snapshot.plugin_names().map(Into::into).collect() }
    }

    pub(crate) async fn write(&self, store: &dyn Store, policy_file: &str) -> Result<(), StoreError> {
        let key = format!("{KEY_PREFIX}{}", hex::encode(Sha256::digest(policy_file)));
        let longest = self.limits.keys().filter_map(|identity| Some(parse(identity)?.3)).max();
        let (text, lifetime) =
            (serde_json::json!(self).to_string(), longest.unwrap_or(0) + SPARE_LIFETIME_MS);
        let version = store.state(&key, now_ms()).await?.version;
        store.set_state(&key, version, Some(&text), lifetime, now_ms()).await.map(drop)
    }

    fn merged(mut self, other: Self) -> Self {
        for (identity, maxima) in other.limits {
            self.limits.entry(identity).or_default().extend(maxima);
        }
        self.plugins.extend(other.plugins);
        self
    }
}

/// One entry for each counter and each `max` that it is held to. A counter of a removed limit has none.
pub(crate) async fn read(store: &dyn Store) -> Result<Vec<LimitUsage>, StoreError> {
    let mut all = Vec::new();
    for key in store.keys(KEY_PREFIX, now_ms()).await? {
        let text = store.state(&key, now_ms()).await?.value.unwrap_or_default();
        all.extend(serde_json::from_str::<PublishedLimits>(&text).ok().filter(|it| it.version == VERSION));
    }
    let published = all.into_iter().reduce(PublishedLimits::merged);
    Ok(describe(store.gauges(now_ms()).await?, published.as_ref()))
}

fn describe(gauges: Vec<Gauge>, published: Option<&PublishedLimits>) -> Vec<LimitUsage> {
    // A name that holds an argument is hashed, so its limit is found by the rule that charged it and its window.
    let mut by_rule = HashMap::new();
    for (identity, maxima) in published.iter().flat_map(|published| &published.limits) {
        let Some((.., window_ms)) = parse(identity) else { continue };
        if callgate_store::stored_name(identity) != identity.as_str() {
            by_rule.extend(
                maxima.values().flatten().map(|rule| ((rule.as_str(), window_ms), identity.as_str())),
            );
        }
    }
    let mut all = Vec::new();
    for Gauge { limit, used } in &gauges {
        let (Window::Sliding(window_ms) | Window::Fixed(window_ms)) = limit.window;
        let name = CounterName::read(&limit.counter);
        let identity = name.identity.or_else(|| by_rule.get(&(limit.label.as_str(), window_ms)).copied());
        let usage = |rule: String, max: i64| LimitUsage {
            rule,
            counter: limit.counter.clone(),
            per: identity.and_then(parse).map(|(_, per, ..)| per.join(", ")).unwrap_or_default(),
            owner: name.owner.clone(),
            used: *used as f64 / UNIT as f64,
            max: max as f64 / UNIT as f64,
            window_ms,
        };
        match (published, identity) {
            (Some(published), Some(identity)) => {
                let maxima = published.limits.get(identity).into_iter().flatten();
                all.extend(maxima.map(|(max, rules)| usage(rules.join(", "), *max)));
            }
            (Some(published), None) if !published.plugins.contains(&limit.label) => {}
            _ => all.push(usage(limit.label.clone(), limit.max)),
        }
    }
    all
}

fn parse(identity: &str) -> Option<Identity> {
    serde_json::from_str(identity).ok()
}

impl<'a> CounterName<'a> {
    /// After its scope, a name has an identity or a hash, and then a list of values.
    fn read(counter: &'a str) -> Self {
        let lists = counter.find('[').and_then(|start| counter.get(start..)).unwrap_or_default();
        let mut parts = Deserializer::from_str(lists).into_iter::<Identity>();
        let end = if matches!(parts.next(), Some(Ok(_))) { parts.byte_offset() } else { 0 };
        let (identity, values) = lists.split_at(end);
        let values: Vec<Value> = serde_json::from_str(values).unwrap_or_default();
        let owner = values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
        Self {
            identity: Some(identity).filter(|it| !it.is_empty()),
            owner: Some(owner).filter(|it| !it.is_empty()),
        }
    }
}
