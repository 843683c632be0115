//! One end of a conversation in lines.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::{env, thread};

use serde_json::{Value, json};

use super::{DEADLINE, answer, echo, wait_for};

/// Sending never blocks and receiving has a deadline, so no test can hang. A peer reads only one line
/// ahead, so one that is not asked to receive pushes back as a stalled program would.
pub(crate) struct Peer {
    /// `None` hangs up.
    outgoing: Arc<Sender<Option<Vec<u8>>>>,
    incoming: Receiver<Vec<u8>>,
    written: Arc<AtomicUsize>,
}

impl Peer {
    pub(super) fn new<W: Write + Send + 'static>(
        reader: impl Read + Send + 'static,
        writer: W,
        hang_up: fn(W),
    ) -> Self {
        Self::intercepting(reader, writer, hang_up, |_| None)
    }

    /// Sends what `intercept` returns for a line, in place of receiving that line.
    fn intercepting<W: Write + Send + 'static>(
        reader: impl Read + Send + 'static,
        mut writer: W,
        hang_up: fn(W),
        mut intercept: impl FnMut(&[u8]) -> Option<Value> + Send + 'static,
    ) -> Self {
        let (outgoing, chunks) = mpsc::channel::<Option<Vec<u8>>>();
        let outgoing = Arc::new(outgoing);
        let ((lines, incoming), replies) = (mpsc::sync_channel(0), Arc::downgrade(&outgoing));
        thread::spawn(move || {
            BufReader::new(reader).split(b'\n').map_while(Result::ok).try_for_each(|line| {
                let Some((reply, replies)) = intercept(&line).zip(replies.upgrade()) else {
                    return lines.send(line);
                };
                let _ = replies.send(Some(format!("{reply}\n").into_bytes()));
                Ok(())
            })
        });
        let written = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&written);
        thread::spawn(move || {
            while let Ok(Some(chunk)) = chunks.recv() {
                if writer.write_all(&chunk).is_err() {
                    break;
                }
                counter.fetch_add(chunk.len(), Ordering::Relaxed);
            }
            hang_up(writer);
        });
        Self { outgoing, incoming, written }
    }

    /// Answers each `tools/list` by itself, as an [`Echo`](super::Echo) would, and receives only the rest.
    pub(super) fn listing_tools(self) -> Self {
        let Self { outgoing, incoming: all, written } = self;
        let (rest, incoming) = mpsc::sync_channel(0);
        let replies = outgoing.clone();
        thread::spawn(move || {
            for line in all {
                let message: Value = serde_json::from_slice(&line).unwrap_or_default();
                if message["method"] == "tools/list" {
                    let _ = replies.send(Some(format!("{}\n", answer(&message, echo::tools())).into_bytes()));
                } else if rest.send(line).is_err() {
                    break;
                }
            }
        });
        Self { outgoing, incoming, written }
    }

    pub(crate) fn send(&self, message: Value) {
        self.send_line(message.to_string());
    }

    pub(crate) fn send_line(&self, line: impl AsRef<[u8]>) {
        self.send_bytes([line.as_ref(), b"\n".as_slice()].concat());
    }

    pub(crate) fn send_bytes(&self, bytes: impl Into<Vec<u8>>) {
        // If the other end is gone, the next receive says so.
        let _ = self.outgoing.send(Some(bytes.into()));
    }

    pub(crate) fn answer(&self, request: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    pub(crate) fn answer_with_error(&self, request: &Value, code: i32) {
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": "no"}}));
    }

    /// Hangs up, once all that was sent has been written.
    pub(crate) fn close(&self) {
        let _ = self.outgoing.send(None);
    }

    /// How many bytes the other end has taken so far.
    pub(crate) fn written(&self) -> usize {
        self.written.load(Ordering::Relaxed)
    }

    #[track_caller]
    pub(crate) fn recv(&self) -> Value {
        let line = self.recv_line();
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line}"))
    }

    #[track_caller]
    pub(crate) fn recv_line(&self) -> String {
        self.next_line().expect("the other end hung up")
    }

    /// `None` once the other end has hung up.
    #[track_caller]
    pub(crate) fn next_line(&self) -> Option<String> {
        match self.incoming.recv_timeout(DEADLINE) {
            Ok(line) => Some(String::from_utf8(line).unwrap()),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("no message arrived"),
        }
    }
}

/// The loopback socket that a `puppet` process joins its standard input and output to.
pub(crate) struct Puppet(TcpListener);

impl Puppet {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// The program and its argument.
    pub(crate) fn command(&self) -> [String; 2] {
        let program = Path::new(env!("CARGO_BIN_EXE_callgate"))
            .with_file_name("examples")
            .join(format!("puppet{}", env::consts::EXE_SUFFIX));
        assert!(program.exists(), "the puppet is missing: run `cargo build --example puppet`");
        [program.display().to_string(), self.0.local_addr().unwrap().port().to_string()]
    }

    pub(crate) fn socket(&self) -> TcpStream {
        let (socket, _) = wait_for("the server to start", || self.0.accept().ok());
        socket.set_nonblocking(false).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    }

    /// Closing this peer makes the puppet exit. It answers Callgate's own probe by itself: as a modern server,
    /// unless it has been sent `initialize`.
    pub(crate) fn peer(&self) -> Peer {
        let mut is_legacy = false;
        self.peer_with(move |line| {
            let message: Value = serde_json::from_slice(line.get(..line.len().min(1024))?).ok()?;
            is_legacy |= message["method"] == "initialize";
            let client = &message["params"]["_meta"]["io.modelcontextprotocol/clientInfo"]["name"];
            (message["method"] == "server/discover" && client == "callgate").then(|| match is_legacy {
                true => {
                    json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "no"}})
                }
                false => answer(&message, json!({"supportedVersions": ["2026-07-28"], "capabilities": {}})),
            })
        })
    }

    /// A peer that receives the probe too.
    pub(crate) fn bare_peer(&self) -> Peer {
        self.peer_with(|_| None)
    }

    fn peer_with(&self, intercept: impl FnMut(&[u8]) -> Option<Value> + Send + 'static) -> Peer {
        let socket = self.socket();
        let hang_up = |socket: TcpStream| {
            let _ = socket.shutdown(Shutdown::Write);
        };
        Peer::intercepting(socket.try_clone().unwrap(), socket, hang_up, intercept)
    }
}
