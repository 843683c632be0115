//! Whether a call slows down with the size of the policy, or with the charges in its limit's window.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use callgate_store::{Gauge, Limit, SqliteStore, Store, Take, UNIT};
use serde_json::{Value, json};

use crate::client::{self, Client};
use crate::rounds::{self, Runner};
use crate::route::{self, Route};
use crate::wire;

const FEW_TOOLS: usize = 10;
const MANY_TOOLS: usize = 10_000;
const CHARGES: u64 = 100_000;
/// Spreads the charges over half of the window, so that none expires during the run.
const MS_BETWEEN_CHARGES: u64 = 18;
const ROUNDS: usize = 20;

pub(crate) fn run() -> io::Result<()> {
    let mut runners = [
        with_tools("10 tool entries", FEW_TOOLS)?,
        with_tools("10,000 tool entries", MANY_TOOLS)?,
        with_charges("an empty window", 0)?,
        with_charges("100,000 charges", CHARGES)?,
    ];
    rounds::interleave(&mut runners, ROUNDS, Runner::round)?;
    let [few, many, empty, full] = &runners;

    // The figure counts only if the timed calls went into the counter that was filled.
    let (_, gauge) = wire::block_on(only_counter(&full.client.folder))?;
    let used = (gauge.used / UNIT).cast_unsigned();
    if used < CHARGES + full.times.len() as u64 {
        return Err(full.client.failure(&format!("the window holds only {used} charges")));
    }

    println!("scale: {ROUNDS} interleaved rounds over stdio, with shell-guard");
    println!(
        "Each entry has a rule, and each charge its own millisecond. The run adds its calls to each window.\n"
    );
    println!("{:<24}{:>11}{:>11}", "", "median µs", "× smaller");
    for (runner, smaller) in [(few, few), (many, few), (empty, empty), (full, empty)] {
        let median = runner.median_us();
        println!("{:<24}{median:>11.1}{:>11.2}", runner.client.label, median / smaller.median_us());
    }
    Ok(())
}

/// The entry of the tool that is called comes last.
fn with_tools(label: &'static str, entries: usize) -> io::Result<Runner> {
    let mut policy = Route::ShellGuard.policy();
    let folder = client::warm_folder(&policy)?;
    if let Some(Value::Object(tools)) = policy.get_mut("tools") {
        let called = std::mem::take(tools);
        tools
            .extend((1..entries).map(|number| (format!("tool_{number}"), json!({"rules": [route::rule()]}))));
        tools.extend(called);
    }
    let mut client = Client::callgate(label, &policy, folder)?;
    client.expect_denial(&format!("tool_{}", entries - 1), &json!({"command": route::AGAINST_THE_RULE}))?;
    Runner::warmed_up(client)
}

fn with_charges(label: &'static str, charges: u64) -> io::Result<Runner> {
    let policy = Route::ShellGuard.policy();
    let folder = client::warm_folder(&policy)?;
    wire::block_on(fill(folder.path(), charges))?;
    Runner::warmed_up(Client::callgate(label, &policy, folder)?)
}

/// Dates charges in the past. Calls through the proxy would share milliseconds, and so rows of the store.
async fn fill(folder: &Path, charges: u64) -> io::Result<()> {
    let (store, gauge) = only_counter(folder).await?;
    // A counter's time never runs backwards, so the one that warming the cache made must go.
    store.forget(&gauge.limit.counter).await.map_err(io::Error::other)?;
    let (limits, now) = ([Limit { cost: UNIT, ..gauge.limit }], now_ms()?);
    for age in (1..=charges).rev() {
        let take = store.take(&limits, now - age * MS_BETWEEN_CHARGES).await.map_err(io::Error::other)?;
        if matches!(take, Take::Refused(_)) {
            return Err(io::Error::other("the limit refused a charge"));
        }
    }
    Ok(())
}

/// The counter of the policy's limit, and the part of the store that has it.
async fn only_counter(folder: &Path) -> io::Result<(Arc<dyn Store>, Gauge)> {
    let whole = SqliteStore::open(&folder.join(route::STATE), "").map_err(io::Error::other)?;
    let now = now_ms()?;
    let mut counters = Vec::new();
    for prefix in whole.prefixes(now).await.map_err(io::Error::other)? {
        let store = whole.under(&prefix);
        let gauges = store.gauges(now).await.map_err(io::Error::other)?;
        counters.extend(gauges.into_iter().map(|gauge| (Arc::clone(&store), gauge)));
    }
    let count = counters.len();
    counters
        .pop()
        .filter(|_| count == 1)
        .ok_or_else(|| io::Error::other(format!("{count} counters, not one")))
}

fn now_ms() -> io::Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH).map_err(io::Error::other)?.as_millis() as u64)
}
