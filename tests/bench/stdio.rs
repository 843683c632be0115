//! The round trip of one small `tools/call` over stdio, on each route and through each peer.
//!
//! The main figure has every process on one core. On several cores, most of a round trip is the time that the
//! machine takes to wake a thread, which differs greatly between machines.

use std::io;

use serde_json::json;

use crate::chart::{Chart, Panel};
use crate::client::Client;
use crate::listener::Listener;
use crate::one_core::OneCore;
use crate::peers;
use crate::rounds::{self, CALLS_PER_ROUND, Runner, median_and_p99};
use crate::route::Route;
use crate::row::Row;

const ROUTES: [Route; 4] = [Route::Direct, Route::Relay, Route::NoPlugin, Route::ShellGuard];
/// The last of those routes with a command that names no path, so that the guard looks nothing up and runs once.
const NO_PATH: &str = "Callgate, no path";
/// Each run starts every process anew.
const RUNS: usize = 5;
const ROUNDS: usize = 8;

/// What one run measured on one route, or why it failed.
type Measured = (&'static str, Result<Figures, String>);

#[derive(Clone, Copy)]
struct Figures {
    median_us: f64,
    p99_us: f64,
    /// The median, divided by the relay's in the same run.
    ratio: f64,
    /// The median, less that of a direct call in the same run.
    added_us: f64,
}

pub(crate) fn run(chart: &mut Chart) -> io::Result<()> {
    println!(
        "stdio round trip: medians of {RUNS} runs, each of {ROUNDS} interleaved rounds of up to {CALLS_PER_ROUND} calls"
    );
    println!(
        "Callgate has one rule, one shared limit and the audit log. Added time is beyond a direct call."
    );
    match OneCore::pin() {
        Ok(_pinned) => {
            let title = "stdio round trip on one core, × relay (less is better)";
            chart.stdio = Some(Panel { title, bars: measure("on one core")? });
        }
        Err(error) => println!("\non one core: skipped, since it needs Linux's taskset: {error}"),
    }
    measure("on all cores")?;
    peers::print_notes("a stdio client to the HTTP server");
    Ok(())
}

/// Prints a table, and gives each route's ratio to the relay.
fn measure(heading: &str) -> io::Result<Vec<(&'static str, f64)>> {
    let runs = (0..RUNS).map(|_| one_run()).collect::<io::Result<Vec<_>>>()?;
    println!(
        "\n{heading:<24}{:>11}{:>10}{:>9}{:>8}{:>8}{:>9}",
        "median µs", "added µs", "× relay", "least", "most", "p99 µs"
    );
    let mut bars = Vec::new();
    for &(label, _) in runs.first().into_iter().flatten() {
        let own = runs.iter().flatten().filter(|(other, _)| *other == label);
        match own.map(|(_, figures)| figures.clone()).collect::<Result<Vec<_>, _>>() {
            Ok(figures) => bars.push((label, print_row(label, &figures))),
            Err(cause) => println!("{label:<24}failed: {cause}"),
        }
    }
    Ok(bars)
}

fn one_run() -> io::Result<Vec<Measured>> {
    let http_server = Listener::server()?;
    let mut rows = Vec::new();
    for route in ROUTES {
        rows.push(Row::own(route.label(), Runner::warmed_up(Client::connect(route)?)?));
    }
    let mut pathless = Client::connect(Route::ShellGuard)?;
    pathless.arguments = Box::new(|number| json!({"command": format!("ls -l # {number}")}));
    rows.push(Row::own(NO_PATH, Runner::warmed_up(pathless)?));
    for peer in peers::installed() {
        rows.push(Row::peer(
            peer.label(),
            Client::peer(peer, &http_server.url()).and_then(Runner::warmed_up),
        ));
    }
    rounds::interleave(&mut rows, ROUNDS, |row| {
        let outcome = row.runner.as_mut().map_or(Ok(()), Runner::round);
        row.settle(outcome)
    })?;

    let median_of = |route: Route| Row::find(&rows, route.label()).map_or(f64::NAN, Runner::median_us);
    let (direct, relay) = (median_of(Route::Direct), median_of(Route::Relay));
    let figures = |runner: &Runner| {
        let (median_us, p99_us) = median_and_p99(&runner.times);
        Figures { median_us, p99_us, ratio: median_us / relay, added_us: median_us - direct }
    };
    Ok(rows.iter().map(|row| (row.label, row.runner.as_ref().map(figures).map_err(String::clone))).collect())
}

/// Prints each figure's median over the runs, and gives that of the ratio.
fn print_row(label: &str, runs: &[Figures]) -> f64 {
    let ranked = |rank: usize, figure: fn(&Figures) -> f64| {
        let mut values: Vec<f64> = runs.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values.get(rank).copied().unwrap_or(f64::NAN)
    };
    let [least, ratio, most] = [0, RUNS / 2, RUNS - 1].map(|rank| ranked(rank, |run| run.ratio));
    let median = ranked(RUNS / 2, |run| run.median_us);
    let added = ranked(RUNS / 2, |run| run.added_us);
    let p99 = ranked(RUNS / 2, |run| run.p99_us);
    println!("{label:<24}{median:>11.1}{added:>10.1}{ratio:>9.2}{least:>8.2}{most:>8.2}{p99:>9.0}");
    ratio
}
