//! Callgate's benchmarks. `cargo bench` runs the usual sections, and `cargo bench -- idle` those named.
//!
//! This program is also the servers and the relay that it measures against: it starts itself as each.

mod audit;
mod client;
mod http;
mod http_client;
mod http_server;
mod idle;
mod languages;
mod listener;
mod peers;
mod route;
mod sessions;
mod stdio;
mod wire;

use std::process::ExitCode;
use std::{env, io};

type Section = (&'static str, fn() -> io::Result<()>);

const SECTIONS: &[Section] = &[
    ("stdio", stdio::run),
    ("http", http::run),
    ("idle", idle::run),
    ("sessions", sessions::run),
    ("audit", audit::run),
    (ON_REQUEST, languages::run),
];
/// Runs only when it is named, since it needs the plugins that `tests/run languages` builds.
const ON_REQUEST: &str = "languages";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match arguments.first().map(String::as_str) {
        Some(peers::SERVER) => peers::serve(),
        Some(http_server::ROLE) => http_server::serve(),
        Some(peers::RELAY) => peers::relay(),
        _ => run_sections(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_sections(arguments: &[String]) -> io::Result<()> {
    let known: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
    // Cargo adds `--bench` of its own accord.
    let chosen: Vec<&str> = arguments.iter().map(String::as_str).filter(|word| *word != "--bench").collect();
    if let Some(unknown) = chosen.iter().find(|name| !known.contains(name)) {
        let known = known.join(", ");
        return Err(io::Error::other(format!("no section is called {unknown:?}; there are: {known}")));
    }
    for (name, run) in SECTIONS {
        if (chosen.is_empty() && *name != ON_REQUEST) || chosen.contains(name) {
            run()?;
            println!();
        }
    }
    Ok(())
}
