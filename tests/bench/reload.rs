//! The slowest calls while a plugin's file is replaced every second, against those while nothing changes.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde_json::json;

use crate::client::{self, Client};
use crate::rounds::{Runner, median_and_p99};
use crate::route::{self, Route};

const SHELL_GUARD: &[u8] = include_bytes!("../../plugins/dist/shell-guard.wasm");
const ROUNDS: u8 = 2;
const SECONDS: u8 = 3;
/// For the last reload and its snapshot, which must not fall into a quiet spell.
const SETTLE: Duration = Duration::from_secs(2);

pub(crate) fn run() -> io::Result<()> {
    let folder = route::scratch_folder()?;
    let file = folder.path().join("plugins").join("guard.wasm");
    fs::create_dir(folder.path().join("plugins"))?;
    replace(&file, folder.path(), 0)?;
    let policy = route::policy(json!([{"name": "guard", "path": file, "settings": {"allow": ["ls"]}}]));
    let mut client =
        Runner::warmed_up(Client::callgate("reload", &policy, client::warm_folder(&policy)?)?)?.client;

    let (mut quiet, mut reloading, mut replaced) = (Vec::new(), Vec::new(), 0);
    for _ in 0..ROUNDS {
        for _ in 0..SECONDS {
            quiet.extend(client.watched(call_for_a_second)?);
        }
        for _ in 0..SECONDS {
            replaced += 1;
            replace(&file, folder.path(), replaced)?;
            reloading.extend(client.watched(call_for_a_second)?);
        }
        thread::sleep(SETTLE);
    }

    client.expect_denials(Route::ShellGuard.denies())?;
    let log = route::log_in(&client.folder);
    let reloads = log.matches("policy reloaded").count();
    // Changes that come during a slow compilation make one reload.
    if reloads < usize::from(ROUNDS) || log.contains("keeping the last good policy") {
        return Err(client.failure(&format!("{replaced} new files led to {reloads} reloads")));
    }

    println!(
        "reload: {ROUNDS} rounds of {SECONDS} s quiet and {SECONDS} s with a new shell-guard file every second"
    );
    println!("Each is compiled afresh. The log shows {reloads} reloads for {replaced} files.\n");
    println!("{:<24}{:>11}{:>11}{:>9}{:>12}", "", "median µs", "p99 µs", "× quiet", "slowest ms");
    let (_, quiet_p99) = median_and_p99(&quiet);
    for (label, times) in [("quiet", &quiet), ("reloading", &reloading)] {
        let (median, p99) = median_and_p99(times);
        let slowest = times.iter().max().map_or(f64::NAN, |time| time.as_secs_f64() * 1e3);
        println!("{label:<24}{median:>11.1}{p99:>11.1}{:>9.2}{slowest:>12.1}", p99 / quiet_p99);
    }
    Ok(())
}

/// Renames a module into place. Its bytes differ by `version`, so the cache has never seen them.
fn replace(file: &Path, drafts: &Path, version: u8) -> io::Result<()> {
    // A custom section of three bytes: a name of one letter, and the version.
    let section = [0, 3, 1, b'v', version];
    let draft = drafts.join("draft");
    fs::write(&draft, [SHELL_GUARD, section.as_slice()].concat())?;
    fs::rename(draft, file)
}

fn call_for_a_second(client: &mut Client) -> io::Result<Vec<Duration>> {
    let (started, mut times) = (Instant::now(), Vec::new());
    while started.elapsed() < Duration::from_secs(1) {
        times.push(client.timed_call()?);
    }
    Ok(times)
}
