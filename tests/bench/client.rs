//! A blocking MCP client that times calls and checks every answer.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers;
use crate::route::{self, LOG, Route};

/// A session with the server, over one route.
pub(crate) struct Client {
    route: Route,
    child: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    folder: TempDir,
}

impl Client {
    /// Starts the route, shakes hands, and checks that its policy is in force.
    pub(crate) fn connect(route: Route) -> io::Result<Self> {
        let folder = route::scratch_folder()?;
        let log = File::create(folder.path().join(LOG))?;
        let mut child =
            route.command(folder.path())?.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()?;
        let replies = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut client = Self { route, child, replies, last_id: 0, folder };
        client.shake_hands()?;
        for command in route.denies() {
            client.expect_denial(command)?;
        }
        Ok(client)
    }

    /// The process that the client talks to.
    pub(crate) fn process_id(&self) -> u32 {
        self.child.id()
    }

    /// Times one call. No two have the same arguments, and an answer not the server's is an error.
    pub(crate) fn timed_call(&mut self) -> io::Result<Duration> {
        let command = json!(format!("ls -l src/{}", self.last_id));
        let (result, elapsed) = self.call(&command)?;
        if result != peers::result_of(Some(&command)) {
            return Err(self.failure(&format!("the answer is not the server's: {result}")));
        }
        Ok(elapsed)
    }

    fn shake_hands(&mut self) -> io::Result<()> {
        self.request("initialize", peers::hello())?;
        self.send(&peers::line_of(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?)?;
        self.request("tools/list", json!({})).map(drop)
    }

    fn expect_denial(&mut self, command: &str) -> io::Result<()> {
        let (result, _) = self.call(&json!(command))?;
        if !is_denial(&result) {
            return Err(self.failure(&format!("{command:?} was not denied: {result}")));
        }
        Ok(())
    }

    fn call(&mut self, command: &Value) -> io::Result<(Value, Duration)> {
        self.request("tools/call", json!({"name": peers::TOOL, "arguments": {"command": command}}))
    }

    /// The result and the round trip. The client's own JSON work is outside the clock.
    fn request(&mut self, method: &str, params: Value) -> io::Result<(Value, Duration)> {
        self.last_id += 1;
        let id = json!(self.last_id);
        let request =
            peers::line_of(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        let mut line = Vec::with_capacity(512);

        let started = Instant::now();
        self.send(&request)?;
        self.replies.read_until(b'\n', &mut line)?;
        let elapsed = started.elapsed();

        let reply: Value = serde_json::from_slice(&line)
            .map_err(|error| self.failure(&format!("no reply to {method}: {error}")))?;
        match reply.get("result") {
            Some(result) if reply.get("id") == Some(&id) => Ok((result.clone(), elapsed)),
            _ => Err(self.failure(&format!("not the result of {method} {id}: {reply}"))),
        }
    }

    fn send(&mut self, line: &[u8]) -> io::Result<()> {
        let sent = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line);
        sent.map_err(|error| self.failure(&format!("cannot send: {error}")))
    }

    fn failure(&self, what: &str) -> io::Error {
        let log = route::log_in(self.folder.path());
        io::Error::other(format!("{}: {what}\n{log}", self.route.label()))
    }
}

/// Whether a rule or a plugin made this result.
pub(crate) fn is_denial(result: &Value) -> bool {
    result.pointer("/_meta/callgate~1denial/code").and_then(Value::as_str) == Some("denied")
}

impl Drop for Client {
    fn drop(&mut self) {
        // Waiting closes the child's input first, which ends every process on the route.
        if let Err(error) = self.child.wait() {
            eprintln!("{}: cannot wait for its end: {error}", self.route.label());
        }
    }
}
