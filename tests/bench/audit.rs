//! How long a large audit log takes to search, with its files in the page cache.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use callgate_audit::{Arguments, AuditLog, Call, Decision, Event, Filter, Outcome, OutcomeEvent, Search};
use callgate_mcp::Json;

use crate::route::scratch_folder;

const CALLS: u64 = 1_000_000;

pub(crate) fn run() -> io::Result<()> {
    let folder = scratch_folder()?;
    write(folder.path())?;
    println!("audit: {CALLS} calls, and the outcomes of those allowed\n");
    println!("{:<48}{:>9}{:>9}", "", "found", "ms");

    let search = Search::new(folder.path(), None);
    let page = |filter: &Filter| {
        search.newest(filter, None, 100).map(|page| page.calls.len()).map_err(io::Error::other)
    };
    let summary = || {
        search
            .summary(Duration::from_hours(24), 60)
            .map(|summary| summary.calls as usize)
            .map_err(io::Error::other)
    };
    time("first page and summary", || page(&Filter::default()).and_then(|_| summary()))?;
    time("summary again", summary)?;
    time("a page for text that no record has", || {
        page(&Filter { text: Some("absent".into()), ..Filter::default() })
    })?;
    for flags in ["--tool drop_table", "--caller user-7 --decision deny", "--last 20"] {
        time(&format!("log {flags}"), || log(folder.path(), flags))?;
    }
    Ok(())
}

fn write(folder: &Path) -> io::Result<()> {
    let log = AuditLog::new(folder, "/etc/callgate/policy.yaml").map_err(io::Error::other)?;
    let (arguments, policy) = (Json::string("notes.txt"), "5d41402a".repeat(8));
    for number in 0..CALLS {
        let (call_id, caller) = (&format!("{number:016x}"), format!("user-{}", number % 97));
        let tool = if number % 1000 == 0 { "drop_table" } else { "read_file" };
        let denied = number % 20 == 0;
        let call = Call {
            call_id,
            name: tool,
            decision: if denied { Decision::Deny } else { Decision::Allow },
            code: denied.then_some("denied"),
            rule: denied.then_some("stay in the project"),
            reason: denied.then_some("That path is outside the project"),
            caller: Some(&caller),
            policy: Some(&policy),
            arguments: Arguments::Hash(&arguments),
            ..Call::default()
        };
        log.append(Event::Call(&call)).map_err(io::Error::other)?;
        if !denied {
            let outcome = OutcomeEvent {
                call_id,
                name: tool,
                outcome: Outcome::Ok,
                duration_us: 1500,
                ..OutcomeEvent::default()
            };
            log.append(Event::Outcome(&outcome)).map_err(io::Error::other)?;
        }
    }
    Ok(())
}

/// How many lines `callgate log` prints.
fn log(folder: &Path, flags: &str) -> io::Result<usize> {
    let output = Command::new(env!("CARGO_BIN_EXE_callgate"))
        .arg("log")
        .args(flags.split(' '))
        .arg("--state-dir")
        .arg(folder)
        .output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().count())
}

fn time(label: &str, work: impl FnOnce() -> io::Result<usize>) -> io::Result<()> {
    let start = Instant::now();
    let found = work()?;
    println!("{label:<48}{found:>9}{:>9.1}", start.elapsed().as_secs_f64() * 1000.0);
    Ok(())
}
