//! The time and the memory that a call of 10 MB takes, against one of 1 MB. Memory is read from Linux's /proc.

use std::io;
use std::time::Duration;

use serde_json::{Value, json};

use crate::client::Client;
use crate::idle;
use crate::rounds::{self, median_ms};
use crate::route::Route;

const ROUTES: [Route; 3] = [Route::Direct, Route::NoPlugin, Route::ShellGuard];
const MEGABYTES: [usize; 2] = [1, 10];
const WARM_UP_CALLS: usize = 100;
const ROUNDS: usize = 15;

/// One size on one route. It has a process of its own, since a peak never falls.
struct Runner {
    client: Client,
    megabytes: usize,
    arguments: Value,
    times: Vec<Duration>,
    /// The process's peak memory in MB, before the first large call and after it.
    peaks: (f64, f64),
}

pub(crate) fn run() -> io::Result<()> {
    if !cfg!(target_os = "linux") {
        println!("large: skipped, since it needs Linux's /proc");
        return Ok(());
    }
    let mut runners = Vec::new();
    for route in ROUTES {
        for megabytes in MEGABYTES {
            runners.push(Runner::warmed_up(route, megabytes)?);
        }
    }
    rounds::interleave(&mut runners, ROUNDS, |runner| {
        runner.times.push(runner.client.timed_call_with(&runner.arguments)?);
        Ok(())
    })?;
    report(&runners)
}

impl Runner {
    fn warmed_up(route: Route, megabytes: usize) -> io::Result<Self> {
        let mut client = Client::connect(route)?;
        for _ in 0..WARM_UP_CALLS {
            client.timed_call()?;
        }
        // As JSON, a line takes 100 bytes. They go beside the command, which shell-guard caps at 256 KiB.
        let line = format!("{}\n", "a line of text".repeat(7));
        let arguments = json!({"command": "ls", "input": line.repeat(megabytes * 10_000)});
        let before = idle::peak_mb(client.process_id())?;
        client.timed_call_with(&arguments)?;
        let peaks = (before, idle::peak_mb(client.process_id())?);
        Ok(Self { client, megabytes, arguments, times: Vec::new(), peaks })
    }
}

fn report(runners: &[Runner]) -> io::Result<()> {
    println!(
        "large: a call with one long argument and a short answer, in {ROUNDS} interleaved rounds over stdio"
    );
    println!(
        "Peak memory is the growth of VmHWM over the first such call, and over all. `direct` is the server.\n"
    );
    println!(
        "{:<30}{:>11}{:>9}{:>10}{:>9}{:>13}",
        "", "median ms", "× 1 MB", "peak MB", "× size", "all, × size"
    );
    for sizes in runners.chunks(MEGABYTES.len()) {
        let smallest = sizes.first().map_or(f64::NAN, |runner| median_ms(&runner.times));
        for runner in sizes {
            let label = format!("{}, {} MB", runner.client.label, runner.megabytes);
            let (median, size) = (median_ms(&runner.times), runner.megabytes as f64);
            let (before, after) = runner.peaks;
            let (first, all) = (after - before, idle::peak_mb(runner.client.process_id())? - before);
            let (slower, first_ratio, all_ratio) = (median / smallest, first / size, all / size);
            println!(
                "{label:<30}{median:>11.2}{slower:>9.1}{first:>10.1}{first_ratio:>9.1}{all_ratio:>13.1}"
            );
        }
    }
    Ok(())
}
