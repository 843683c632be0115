//! A temporary folder with a policy, its plugins and its state.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Echo, Peer, Session, compiled, request, wait_for};

/// A whole policy file: `body` under the version line.
pub(crate) fn policy(body: &str) -> String {
    format!("version: \"1\"\n{body}\n")
}

#[derive(Clone)]
pub(crate) struct Site {
    files: Arc<TempDir>,
    /// Kept apart, so that writing state does not look like editing the policy.
    state: Arc<TempDir>,
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    /// Everything that the user saw, once the exit status has proved to be `code`.
    #[track_caller]
    pub(crate) fn exited(&self, code: i32) -> String {
        let output = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.code, Some(code), "{output}");
        output
    }

    /// Asserts that the exit status is `code`, and parses standard output as JSON.
    #[track_caller]
    pub(crate) fn json(&self, code: i32) -> Value {
        self.exited(code);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Parses each line of standard output as JSON, whatever the exit status.
    pub(crate) fn json_lines(&self) -> impl Iterator<Item = Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line))
    }
}

impl Site {
    /// Writes the [`policy`] with this body to `policy.yaml`.
    pub(crate) fn new(body: &str) -> Self {
        let folder = || Arc::new(TempDir::new().unwrap());
        Self { files: folder(), state: folder() }.with("policy.yaml", policy(body))
    }

    pub(crate) fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    /// The path of an existing file with links resolved, since the temporary folder may be behind one.
    pub(crate) fn real_path(&self, name: &str) -> String {
        fs::canonicalize(self.path(name)).unwrap().to_str().unwrap().into()
    }

    /// Whether `policy.yaml` names a plugin or asks for an approval, for which the proxy lists the server's tools.
    pub(super) fn needs_definitions(&self) -> bool {
        let policy = fs::read_to_string(self.path("policy.yaml")).unwrap_or_default();
        policy.contains("plugins") || policy.contains("require_approval")
    }

    /// A file or folder in the state folder.
    pub(crate) fn state_path(&self, name: &str) -> PathBuf {
        self.state.path().join(name)
    }

    /// The folder of compiled modules.
    pub(crate) fn cache(&self) -> PathBuf {
        self.state_path("cache")
    }

    /// Writes a file in place.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Replaces a file atomically, so that a reload never sees half of it.
    pub(crate) fn replace(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write("next.tmp", content);
        fs::rename(self.path("next.tmp"), self.path(name)).unwrap();
    }

    /// `callgate ARGS`, run in this folder and with its state.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let policy = fs::read_to_string(self.path("policy.yaml")).unwrap_or_default();
        if policy.contains("builtin") || matches!(args.first(), Some(&"wrap" | &"scan")) {
            compiled::fill(&self.cache());
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_callgate"));
        command
            .current_dir(self.files.path())
            .env("NO_COLOR", "1")
            .env("DOCKER_CONFIG", self.path("docker"))
            .env("CALLGATE_DESKTOP_NOTIFICATIONS", "off");
        for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        command.args(args).arg("--state-dir").arg(self.state.path());
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Run {
        finish(&mut self.command(args))
    }

    pub(crate) fn validate(&self) -> Run {
        self.run(&["validate", "-c", "policy.yaml"])
    }

    /// Runs a proxy that is expected not to start. Its server would exit at once, with status 0.
    pub(crate) fn start_up(&self, flags: &[&str]) -> Run {
        finish(self.proxy(flags).args([env!("CARGO_BIN_EXE_callgate"), "--help"]))
    }

    /// The proxy's command line, up to and including `--`.
    pub(crate) fn proxy(&self, flags: &[&str]) -> Command {
        let mut command = self.command(flags);
        if !flags.contains(&"-c") {
            command.args(["-c", "policy.yaml"]);
        }
        command.arg("--");
        command
    }

    /// A session in which the test plays the server. No message has been sent yet.
    pub(crate) fn scripted(&self) -> Session<Peer> {
        self.scripted_with(&[])
    }

    pub(crate) fn scripted_with(&self, flags: &[&str]) -> Session<Peer> {
        Session::start(self, &mut self.proxy(flags))
    }

    /// A scripted session after a handshake in which the client says that it has roots.
    pub(crate) fn offering_roots(&self) -> Session<Peer> {
        let session = self.scripted();
        let params =
            json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {"listChanged": true}}});
        session.exchange(request(0, "initialize", params), json!({"protocolVersion": "2025-11-25"}));
        session
    }

    /// An initialised session whose server answers by itself.
    pub(crate) fn serve(&self) -> Session<Echo> {
        self.scripted().echoing()
    }

    /// The decisions in the audit log.
    pub(crate) fn decisions(&self) -> Vec<Value> {
        let run = self.run(&["log", "--json"]);
        run.exited(0);
        run.json_lines().filter(|event| event["event"] == "call").collect()
    }
}

/// Collects output in files, which unlike pipes never fill up.
pub(super) fn finish(command: &mut Command) -> Run {
    let folder = TempDir::new().unwrap();
    let create = |name: &str| fs::File::create(folder.path().join(name)).unwrap();
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    let mut child = command.stdin(Stdio::null()).stdout(create("out")).stderr(create("err")).spawn().unwrap();
    wait_for("the command to end", || child.try_wait().unwrap());
    Run { code: child.wait().unwrap().code(), stdout: read("out"), stderr: read("err") }
}
