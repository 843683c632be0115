//! What Prometheus is told. No label's value comes from an agent.

use std::time::{Duration, Instant};

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::denial::{Code, Denial};
use crate::gate::Gate;
use crate::load::PolicySnapshot;

type ByPlugin<M> = Family<[(&'static str, String); 1], M>;

pub(crate) struct Metrics {
    decisions: Family<[(&'static str, &'static str); 2], Counter>,
    added: Histogram,
    pub(crate) uncounted: Counter,
    plugin_time: ByPlugin<Histogram>,
    plugin_failures: ByPlugin<Counter>,
    reloads: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        // From 10 µs to 2.6 s.
        let times = || Histogram::new(exponential_buckets(1e-5, 4.0, 10));
        Self {
            decisions: Family::default(),
            added: times(),
            uncounted: Counter::default(),
            plugin_time: Family::new_with_constructor(times),
            plugin_failures: Family::default(),
            reloads: Family::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn decided(&self, denial: Option<&Denial>, since: Instant) {
        let (decision, code) =
            denial.map_or(("allow", ""), |denial| (denial.decision().as_str(), denial.code.as_str()));
        self.decisions.get_or_create(&[("decision", decision), ("code", code)]).inc();
        // A person's time is not Callgate's.
        if denial.is_none_or(|denial| {
            !matches!(denial.code, Code::ApprovalPending | Code::ApprovalRefused | Code::ApprovalExpired)
        }) {
            self.added.observe(since.elapsed().as_secs_f64());
        }
    }

    pub(crate) fn plugin_ran(&self, name: &str, took: Duration, ok: bool) {
        let label = label(name);
        self.plugin_time.get_or_create(&label).observe(took.as_secs_f64());
        self.plugin_failures.get_or_create(&label).inc_by((!ok).into());
    }

    pub(crate) fn reloaded(&self, ok: bool) {
        self.reloads.get_or_create(&[("result", if ok { "ok" } else { "failed" })]).inc();
    }

    pub(crate) fn keep_only_plugins_of(&self, old: &PolicySnapshot, new: &PolicySnapshot) {
        for gone in old.plugin_names().filter(|name| new.plugin_names().all(|kept| kept != *name)).map(label)
        {
            self.plugin_time.remove(&gone);
            self.plugin_failures.remove(&gone);
        }
    }
}

/// The library writes a value as it is.
fn label(plugin: &str) -> [(&'static str, String); 1] {
    [("plugin", plugin.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_"))]
}

impl Gate {
    /// The metrics, in the OpenMetrics text format.
    pub async fn metrics(&self) -> String {
        let (own, mut registry) = (&self.metrics, Registry::with_prefix("callgate"));
        registry.register("decisions", "Tool calls decided", own.decisions.clone());
        registry.register(
            "added_seconds",
            "The time to judge a call, take its limits and record it",
            own.added.clone(),
        );
        registry.register("plugin_seconds", "The time in one of a plugin's hooks", own.plugin_time.clone());
        registry.register(
            "plugin_failures",
            "Hooks that gave no usable verdict",
            own.plugin_failures.clone(),
        );
        registry.register(
            "uncounted_calls",
            "Calls that passed their limits while the store was unavailable",
            own.uncounted.clone(),
        );
        registry.register("reloads", "Attempts to reload the policy", own.reloads.clone());
        let mut gauge = |name, help, value: usize| {
            let gauge = Gauge::<i64>::default();
            gauge.set(value.try_into().unwrap_or(i64::MAX));
            registry.register(name, help, gauge);
        };
        gauge(
            "reload_failed",
            "1 while the files differ from the policy in force",
            self.reload_error.borrow().is_some().into(),
        );
        if let Ok(pending) = crate::admin::pending_in(&*self.store).await {
            gauge(
                "pending_approvals",
                "Requests that wait for a person, under this state prefix",
                pending.len(),
            );
        }
        let mut text = String::new();
        _ = encode(&mut text, &registry);
        text
    }
}
