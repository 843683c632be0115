//! A blocking MCP client that times calls and checks every answer.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers;
use crate::route::{self, LOG, Route};

const SNAPSHOT_TIME: Duration = Duration::from_secs(150);

/// A session with the server, over one route.
pub(crate) struct Client {
    label: &'static str,
    child: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    folder: PathBuf,
    /// Removes the folder, if that is this client's alone.
    _scratch: Option<TempDir>,
}

/// Leaves the snapshot of the route's plugin in the cache in `folder`, so that none is made while measuring.
pub(crate) fn warm_cache(route: Route, folder: &Path) -> io::Result<()> {
    if route != Route::ShellGuard {
        return Ok(());
    }
    let command = route::over_stdio(folder, route.plugins(), route::DEBUG)?;
    let mut client = Client::start(route.label(), command, folder)?;
    client.timed_call()?;
    if client.wait_for_snapshot()? { Ok(()) } else { Err(client.failure("no snapshot was made")) }
}

impl Client {
    /// Starts the route, shakes hands, and checks that its policy is in force.
    pub(crate) fn connect(route: Route) -> io::Result<Self> {
        let folder = route::scratch_folder()?;
        warm_cache(route, folder.path())?;
        let mut client = Self::start(route.label(), route.command(folder.path())?, folder.path())?;
        client._scratch = Some(folder);
        for command in route.denies() {
            client.expect_denial(json!({"command": command}))?;
        }
        Ok(client)
    }

    /// Starts a command, with its log in `folder`, and shakes hands.
    pub(crate) fn start(label: &'static str, mut command: Command, folder: &Path) -> io::Result<Self> {
        let log = File::options().create(true).append(true).open(folder.join(LOG))?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()?;
        let replies = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut client =
            Self { label, child, replies, last_id: 0, folder: folder.to_owned(), _scratch: None };
        client.shake_hands()?;
        Ok(client)
    }

    /// Whether a Callgate that logs at debug level makes a snapshot of its plugin in good time.
    pub(crate) fn wait_for_snapshot(&mut self) -> io::Result<bool> {
        let started = Instant::now();
        let is_news = |line: &str| line.contains("snapshot of the plugin") && line.contains("is ready");
        while started.elapsed() < SNAPSHOT_TIME && self.child.try_wait()?.is_none() {
            if route::log_in(&self.folder).lines().any(is_news) {
                return Ok(true);
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(false)
    }

    /// The process that the client talks to.
    pub(crate) fn process_id(&self) -> u32 {
        self.child.id()
    }

    /// Times one call. No two have the same arguments, and an answer not the server's is an error.
    pub(crate) fn timed_call(&mut self) -> io::Result<Duration> {
        let command = json!(format!("ls -l src/{}", self.last_id));
        let (result, elapsed) = self.call(&json!({"command": command}))?;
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

    pub(crate) fn expect_denial(&mut self, arguments: Value) -> io::Result<()> {
        let (result, _) = self.call(&arguments)?;
        if !is_denial(&result) {
            return Err(self.failure(&format!("{arguments} was not denied: {result}")));
        }
        Ok(())
    }

    fn call(&mut self, arguments: &Value) -> io::Result<(Value, Duration)> {
        self.request("tools/call", json!({"name": peers::TOOL, "arguments": arguments}))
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
        let log = route::log_in(&self.folder);
        io::Error::other(format!("{}: {what}\n{log}", self.label))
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
            eprintln!("{}: cannot wait for its end: {error}", self.label);
        }
    }
}
