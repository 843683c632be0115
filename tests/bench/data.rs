//! Whether a call slows down with the length of a list in a data file, and how the time to load the list grows.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::Client;
use crate::rounds::{self, Runner, median_ms};
use crate::route;
use crate::server::TOOL;

const FEW: u64 = 50;
const MANY: u64 = 500_000;
const CALLED_SIZES: [u64; 3] = [FEW, 100_000, MANY];
const LOADED_SIZES: [u64; 4] = [FEW, 20_000, 100_000, MANY];
const ROUNDS: usize = 20;
const STARTS: usize = 3;
/// A prime step through the list, so that successive calls ask for rows that lie far apart.
const STEP: u64 = 7919;

/// What reads the list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Rule,
    Plugin,
}

pub(crate) fn run() -> io::Result<()> {
    report_calls()?;
    report_loads()
}

fn report_calls() -> io::Result<()> {
    let (mut runners, mut folders) = (Vec::new(), Vec::new());
    for reader in [Reader::Rule, Reader::Plugin] {
        for rows in CALLED_SIZES {
            let folder = reader.folder(rows)?;
            let (mut first, _) = reader.start(folder.path(), rows, route::DEBUG)?;
            if reader == Reader::Plugin && !first.wait_for_snapshots(1)? {
                return Err(first.failure("a snapshot was not made"));
            }
            drop(first);
            runners.push(Runner::warmed_up(reader.start(folder.path(), rows, route::INFO)?.0)?);
            folders.push(folder);
        }
    }
    rounds::interleave(&mut runners, ROUNDS, Runner::round)?;

    println!("data: a list of customers, in {ROUNDS} interleaved rounds over stdio");
    println!(
        "The calls ask for customers from all over the list. The mean counts the time between calls too.\n"
    );
    println!(
        "{:<14}{:>9}{:>11}{:>11}{:>9}{:>11}",
        "", "rows", "median µs", "× smallest", "mean µs", "× smallest"
    );
    for sizes @ [few, ..] in runners.as_chunks::<{ CALLED_SIZES.len() }>().0 {
        for (runner, rows) in sizes.iter().zip(CALLED_SIZES) {
            let (label, median, mean) = (runner.client.label, runner.median_us(), runner.mean_us());
            let (median_ratio, mean_ratio) = (median / few.median_us(), mean / few.mean_us());
            println!("{label:<14}{rows:>9}{median:>11.1}{median_ratio:>11.2}{mean:>9.1}{mean_ratio:>11.2}");
        }
    }
    // The proxies end before their folders go.
    drop(runners);
    Ok(())
}

fn report_loads() -> io::Result<()> {
    println!(
        "\nFrom the launch to the first answer, as the median of {STARTS} starts. A row's share is beyond {FEW} rows.\n"
    );
    println!(
        "{:<14}{:>9}{:>13}{:>10}{:>11}{:>10}",
        "", "rows", "new list ms", "µs a row", "cached ms", "µs a row"
    );
    for reader in [Reader::Rule, Reader::Plugin] {
        let mut smallest = None;
        for rows in LOADED_SIZES {
            let (mut new, mut cached) = (Vec::new(), Vec::new());
            for _ in 0..STARTS {
                let folder = reader.folder(rows)?;
                new.push(reader.start(folder.path(), rows, route::INFO)?.1);
                cached.push(reader.start(folder.path(), rows, route::INFO)?.1);
            }
            let (new, cached) = (median_ms(&new), median_ms(&cached));
            let (least_new, least_cached) = *smallest.get_or_insert((new, cached));
            let [new_share, cached_share] =
                [new - least_new, cached - least_cached].map(|ms| ms * 1e3 / rows as f64);
            println!(
                "{:<14}{rows:>9}{new:>13.1}{new_share:>10.2}{cached:>11.1}{cached_share:>10.2}",
                reader.label()
            );
        }
    }
    Ok(())
}

impl Reader {
    fn label(self) -> &'static str {
        match self {
            Self::Rule => "value_from",
            Self::Plugin => "a plugin",
        }
    }

    fn policy(self) -> Value {
        match self {
            Self::Rule => {
                let known = json!({"path": "args.customer", "op": "in", "value_from": "customers.csv"});
                json!({"version": "1", "tools": {(TOOL): {"rules": [{"name": "known", "conditions": [known]}]}}})
            }
            Self::Plugin => {
                json!({"version": "1", "plugins": [{"path": "customers.wat", "data": {"customers": "customers.csv"}}]})
            }
        }
    }

    fn folder(self, rows: u64) -> io::Result<TempDir> {
        let folder = route::scratch_folder()?;
        let table = (0..rows).fold("id\n".to_owned(), |table, row| table + &customer(row) + "\n");
        route::write_beside_policy(folder.path(), "customers.csv", &table)?;
        if self == Self::Plugin {
            let plugin = include_str!("../e2e/plugin_data/customers.wat");
            route::write_beside_policy(folder.path(), "customers.wat", plugin)?;
        }
        Ok(folder)
    }

    /// Also returns the time to the first answer, and checks that the list is in force.
    fn start(self, folder: &Path, rows: u64, log_level: &str) -> io::Result<(Client, Duration)> {
        let command = route::over_stdio(folder, &self.policy(), log_level)?;
        let started = Instant::now();
        let mut client = Client::start(self.label(), command, folder)?;
        client.arguments =
            Box::new(move |number| json!({"command": "ls", "customer": customer(number * STEP % rows)}));
        client.timed_call()?;
        let elapsed = started.elapsed();
        client.expect_denial(TOOL, &json!({"customer": customer(rows)}))?;
        Ok((client, elapsed))
    }
}

fn customer(row: u64) -> String {
    format!("cus_{row:08}")
}
