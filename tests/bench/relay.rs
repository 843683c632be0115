//! The least that a proxy over stdio can cost: a relay that only copies bytes.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::thread;

use crate::{route, server};

/// The argument that makes this program a relay in front of the server.
pub(crate) const ROLE: &str = "--as-relay";

/// Starts the server and copies bytes to and from it, with one blocking thread each way.
pub(crate) fn run() -> io::Result<()> {
    let mut server =
        route::this_program(server::ROLE)?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    if let (Some(input), Some(output)) = (server.stdin.take(), server.stdout.take()) {
        thread::spawn(move || copy(io::stdin().lock(), input));
        copy(output, io::stdout().lock())?;
    }
    server.wait().map(drop)
}

/// One read and one write for each message. `io::copy` may splice, which no proxy that reads can do.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(buffer.split_at(length).0)?;
        to.flush()?;
    }
}
