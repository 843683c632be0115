//! The resident memory that idle sessions to an HTTP server add to Callgate, read from Linux's /proc.

use std::process::{self, Command};
use std::time::Duration;
use std::{fs, io};

use crate::http_client::{Session, connect};
use crate::idle;
use crate::listener::Listener;
use crate::route::Route;
use crate::wire::{self, Connection};

const SESSIONS: usize = 1_000;
/// Callgate holds a stream from each client and one to the server. The rest is headroom.
const DESCRIPTORS: u64 = 4 * SESSIONS as u64;
const WARM_UP_CALLS: usize = 100;
const SETTLE: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn run() -> io::Result<()> {
    if !cfg!(target_os = "linux") {
        println!("sessions: skipped, since it needs Linux's /proc");
        return Ok(());
    }
    raise_descriptor_limit()?;
    let server = Listener::server()?;
    let callgate = Listener::callgate(&server, Route::NoPlugin)?;
    wire::block_on(callgate.within(TIMEOUT, measure(&callgate)))
}

async fn measure(callgate: &Listener) -> io::Result<()> {
    // What is set up once, for the first call, is no session's cost.
    let address = callgate.address;
    let mut connection = connect(address).await?;
    let mut first = Session::legacy(address, &mut connection).await?;
    for _ in 0..WARM_UP_CALLS {
        first.timed_call(&mut connection).await?;
    }
    let before = settled_mb(callgate).await?;

    let mut sessions = Vec::new();
    for _ in 0..SESSIONS {
        sessions.push(Session::legacy(address, &mut connection).await?);
    }
    let without_streams = settled_mb(callgate).await?;

    let mut streams = Vec::new();
    for session in &sessions {
        let mut stream = connect(address).await?;
        session.listen(&mut stream).await?;
        streams.push(stream);
    }
    let with_streams = settled_mb(callgate).await?;

    // The figures count only if nothing was dropped on the way.
    if !streams.iter().all(Connection::is_open) {
        return Err(io::Error::other("an idle stream was closed"));
    }
    let mut connection = connect(address).await?;
    for session in &mut sessions {
        session.timed_call(&mut connection).await?;
    }

    println!("sessions: {SESSIONS} idle sessions to an HTTP server, on top of {before:.1} MB\n");
    println!("{:<24}{:>13}{:>10}", "", "resident MB", "added MB");
    for (label, resident) in [("initialised", without_streams), ("each with a GET stream", with_streams)] {
        println!("{label:<24}{resident:>13.1}{:>10.1}", resident - before);
    }
    Ok(())
}

async fn settled_mb(callgate: &Listener) -> io::Result<f64> {
    tokio::time::sleep(SETTLE).await;
    idle::resident_mb(callgate.process_id())
}

/// The usual soft limit is 1,024. The server and Callgate inherit the new one.
fn raise_descriptor_limit() -> io::Result<()> {
    if idle::field(&fs::read_to_string("/proc/self/limits")?, "Max open files")? >= DESCRIPTORS {
        return Ok(());
    }
    let arguments = [format!("--pid={}", process::id()), format!("--nofile={DESCRIPTORS}:")];
    match Command::new("prlimit").args(arguments).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(io::Error::other(format!("too few descriptors: run `ulimit -n {DESCRIPTORS}` first"))),
    }
}
