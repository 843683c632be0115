//! A running `callgate`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use super::{Peer, eventually, wait_for};

/// Killed when dropped. If the test is failing, its standard error is shown.
pub(crate) struct Process {
    child: Mutex<Child>,
    stderr: Arc<Mutex<String>>,
}

impl Process {
    /// The peer is on the process's standard input and output.
    pub(crate) fn spawn(command: &mut Command) -> (Self, Peer) {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let peer = Peer::new(child.stdout.take().unwrap(), child.stdin.take().unwrap(), drop);

        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let stderr = Arc::new(Mutex::new(String::new()));
        let sink = Arc::clone(&stderr);
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                sink.lock().unwrap().extend([line.as_str(), "\n"]);
            }
        });
        (Self { child: Mutex::new(child), stderr }, peer)
    }

    pub(crate) fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// How often standard error has held `words` so far.
    pub(crate) fn logged(&self, words: &str) -> usize {
        self.stderr.lock().unwrap().matches(words).count()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, words: &str) {
        eventually(&format!("{words:?} in the log"), || self.logged(words) > 0);
    }

    #[track_caller]
    pub(crate) fn exit_code(&self) -> Option<i32> {
        wait_for("callgate to exit", || self.child.lock().unwrap().try_wait().unwrap()).code()
    }

    /// `kill -9`.
    pub(crate) fn kill(&self) {
        if let Ok(mut child) = self.child.lock() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// A figure of `/proc/PID/status` in bytes, such as `VmRSS`. Only Linux has them.
    pub(crate) fn memory(&self, field: &str) -> Option<usize> {
        cfg!(target_os = "linux").then(|| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
            let kib = status.split_once(&format!("{field}:")).unwrap().1.split_whitespace().next().unwrap();
            kib.parse::<usize>().unwrap() << 10
        })
    }
}

#[cfg(unix)]
impl Process {
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").arg("-c").arg(kill).status().unwrap().success());
    }

    /// Sends SIGHUP, and waits for the reload to succeed.
    #[track_caller]
    pub(crate) fn reload(&self) {
        let before = self.logged("policy reloaded");
        self.signal("HUP");
        eventually("a reload", || self.logged("policy reloaded") > before);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("callgate's standard error:\n{}", self.stderr());
        }
    }
}
