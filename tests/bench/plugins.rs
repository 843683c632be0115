//! What each further small Rust plugin adds to a call.

use std::io;

use serde_json::{Value, json};

use crate::client::{self, Client};
use crate::rounds::{self, Runner};
use crate::route;

const MANY: usize = 5;
const ROUNDS: usize = 30;

pub(crate) fn run() -> io::Result<()> {
    let mut runners = [with_copies("one", 1)?, with_copies("five", MANY)?];
    rounds::interleave(&mut runners, ROUNDS, Runner::round)?;

    println!(
        "plugins: copies of shell-guard under different names, in {ROUNDS} interleaved rounds over stdio"
    );
    println!(
        "The next instance is made while the server works, so the mean counts the time between calls too.\n"
    );
    println!("{:<24}{:>22}{:>22}", "", "median round trip µs", "back to back, mean µs");
    let print = |label: &str, median: f64, mean: f64| println!("{label:<24}{median:>22.1}{mean:>22.1}");
    for runner in &runners {
        print(runner.client.label, runner.median_us(), runner.mean_us());
    }
    let [one, many] = &runners;
    let further = (MANY - 1) as f64;
    print(
        "each further plugin",
        (many.median_us() - one.median_us()) / further,
        (many.mean_us() - one.mean_us()) / further,
    );
    Ok(())
}

/// Each copy alone denies one command, which shows that every one of them judges.
fn with_copies(label: &'static str, copies: usize) -> io::Result<Runner> {
    let denied: Vec<String> = (0..copies).map(|number| format!("ls copy-{number}")).collect();
    let copy = |(number, command): (usize, &String)| {
        let settings = json!({"allow": ["ls"], "deny": [command]});
        json!({"name": format!("copy-{number}"), "builtin": "shell-guard", "settings": settings})
    };
    let policy = route::policy(Value::Array(denied.iter().enumerate().map(copy).collect()));
    let mut client = Client::callgate(label, &policy, client::warm_folder(&policy)?)?;
    client.expect_denials(&denied.iter().map(String::as_str).collect::<Vec<_>>())?;
    Runner::warmed_up(client)
}
