//! The round trip of one small `tools/call` over stdio, on each route and through each peer.

use std::io;

use crate::chart::{Chart, Panel};
use crate::client::Client;
use crate::listener::Listener;
use crate::peers;
use crate::rounds::{self, CALLS_PER_ROUND, LONGEST_ROUND, Runner, median_and_p99};
use crate::route::Route;
use crate::row::Row;

const ROUTES: [Route; 4] = [Route::Direct, Route::Relay, Route::NoPlugin, Route::ShellGuard];
const ROUNDS: usize = 40;

pub(crate) fn run(chart: &mut Chart) -> io::Result<()> {
    let http_server = Listener::server()?;
    let mut rows = Vec::new();
    for route in ROUTES {
        rows.push(Row::own(route.label(), Runner::warmed_up(Client::connect(route)?)?));
    }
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
    chart.stdio =
        Some(Panel { title: "stdio round trip, median, × relay (less is better)", bars: report(&rows) });
    peers::print_notes("a stdio client to the HTTP server");
    Ok(())
}

/// Prints the rows, and gives each median's ratio to the relay's.
fn report(rows: &[Row<Runner>]) -> Vec<(&'static str, f64)> {
    let longest = LONGEST_ROUND.as_millis();
    println!(
        "stdio round trip: {ROUNDS} interleaved rounds of {CALLS_PER_ROUND} calls, or {longest} ms at most"
    );
    println!("Callgate has one rule, one shared limit and the audit log.\n");
    println!("{:<24}{:>11}{:>9}{:>11}{:>9}", "", "median µs", "× relay", "p99 µs", "× relay");
    let (relay_median, relay_p99) = Row::find(rows, Route::Relay.label())
        .map_or((f64::NAN, f64::NAN), |relay| median_and_p99(&relay.times));
    let mut bars = Vec::new();
    for row in rows {
        let label = row.label;
        match &row.runner {
            Ok(runner) => {
                let (median, p99) = median_and_p99(&runner.times);
                let (median_ratio, p99_ratio) = (median / relay_median, p99 / relay_p99);
                println!("{label:<24}{median:>11.1}{median_ratio:>9.2}{p99:>11.1}{p99_ratio:>9.2}");
                bars.push((label, median_ratio));
            }
            Err(cause) => println!("{label:<24}failed: {cause}"),
        }
    }
    bars
}
