//! What Callgate costs while nothing happens: resident memory and wake-ups, read from Linux's /proc.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use crate::client::Client;
use crate::route::Route;

const CALLS: usize = 100;
const SETTLE: Duration = Duration::from_secs(2);
const WATCH: Duration = Duration::from_secs(10);

pub(crate) fn run() -> io::Result<()> {
    if !cfg!(target_os = "linux") {
        println!("idle: skipped, since it needs Linux's /proc");
        return Ok(());
    }
    println!("idle: {} s with a session open, after {CALLS} calls\n", WATCH.as_secs());
    println!("{:<24}{:>13}{:>9}{:>12}", "", "resident MB", "threads", "wake-ups/s");
    [Route::NoPlugin, Route::ShellGuard].into_iter().try_for_each(measure)
}

fn measure(route: Route) -> io::Result<()> {
    let mut client = Client::connect(route)?;
    for _ in 0..CALLS {
        client.timed_call()?;
    }
    let process = Path::new("/proc").join(client.process_id().to_string());

    thread::sleep(SETTLE);
    let before = context_switches(&process)?;
    thread::sleep(WATCH);
    let after = context_switches(&process)?;

    // Thread by thread, since one that ends takes its count with it.
    let wake_ups: u64 =
        after.iter().map(|(task, count)| count.saturating_sub(before.get(task).copied().unwrap_or(0))).sum();
    let per_second = wake_ups as f64 / WATCH.as_secs_f64();
    let resident_mb = resident_mb(client.process_id())?;
    println!("{:<24}{resident_mb:>13.1}{:>9}{per_second:>12.1}", route.label(), after.len());
    Ok(())
}

pub(crate) fn resident_mb(process_id: u32) -> io::Result<f64> {
    status_mb(process_id, "VmRSS:")
}

/// The most that has been resident so far.
pub(crate) fn peak_mb(process_id: u32) -> io::Result<f64> {
    status_mb(process_id, "VmHWM:")
}

fn status_mb(process_id: u32, name: &str) -> io::Result<f64> {
    let kib = field(&fs::read_to_string(format!("/proc/{process_id}/status"))?, name)?;
    Ok(kib as f64 * 1024.0 / 1e6)
}

/// How often each thread of the process has left the processor.
fn context_switches(process: &Path) -> io::Result<HashMap<PathBuf, u64>> {
    let mut counts = HashMap::new();
    for entry in fs::read_dir(process.join("task"))? {
        let task = entry?.path();
        // A thread may have ended since the folder was listed.
        let Ok(status) = fs::read_to_string(task.join("status")) else { continue };
        let count =
            field(&status, "voluntary_ctxt_switches:")? + field(&status, "nonvoluntary_ctxt_switches:")?;
        counts.insert(task, count);
    }
    Ok(counts)
}

/// The first number after `name`, in a file from /proc.
pub(crate) fn field(text: &str, name: &str) -> io::Result<u64> {
    text.lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        .ok_or_else(|| io::Error::other(format!("a file in /proc has no {name}")))
}
