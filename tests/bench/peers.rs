//! Other MCP proxies, found on PATH, and set up as nearly like Callgate as each allows.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use serde_json::{Value, json};

use crate::route::{AGAINST_THE_RULE, NEVER_FULL};
use crate::server::{self, REVISION, TOOL};

const ARBITUS: &str = "arbitus";
const SUPERGATEWAY: &str = "supergateway";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    /// With an allowed tool, a blocked pattern and a rate limit.
    Arbitus,
    /// Its limit looks at each call of the last minute, so it is also measured at its best, with none.
    ArbitusNoLimit,
    /// Has no policy, and needs a different transport on each side.
    Supergateway,
}

pub(crate) fn installed() -> Vec<Peer> {
    let all = [Peer::Arbitus, Peer::ArbitusNoLimit, Peer::Supergateway];
    all.into_iter().filter(|peer| version_of(peer.program()).is_some()).collect()
}

/// A line for each program: how it was set up, or that it is missing. `bridge` says what supergateway joined.
pub(crate) fn print_notes(bridge: &str) {
    let arbitus =
        "one rule and no audit log. Its limit is in memory, and slows with each call in the last minute";
    println!();
    for (program, note) in
        [(ARBITUS, arbitus.to_owned()), (SUPERGATEWAY, format!("no policy. It bridges {bridge}"))]
    {
        match version_of(program) {
            Some(version) => println!("{program} {version} has {note}."),
            None => println!("{program} was not found on PATH. `tests/bench/run` installs it."),
        }
    }
}

/// Whether arbitus's blocked pattern made this reply.
pub(crate) fn is_denial(reply: &Value) -> bool {
    reply.pointer("/error/message").and_then(Value::as_str) == Some("blocked: sensitive data detected")
}

impl Peer {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Arbitus => "arbitus",
            Self::ArbitusNoLimit => "arbitus, no limit",
            Self::Supergateway => "supergateway, bridging",
        }
    }

    pub(crate) fn speaks(self, revision: &str) -> bool {
        revision == REVISION || self == Self::Supergateway
    }

    /// Commands that it must deny, to show that what is timed is in force.
    pub(crate) fn denies(self) -> &'static [&'static str] {
        match self {
            Self::Arbitus | Self::ArbitusNoLimit => &[AGAINST_THE_RULE],
            Self::Supergateway => &[],
        }
    }

    /// The command that a stdio client starts. `url` is the HTTP server's.
    pub(crate) fn over_stdio(self, folder: &Path, url: &str) -> io::Result<Command> {
        if self != Self::Supergateway {
            let server = json!([this_program()?, server::ROLE]);
            return self.arbitus(folder, json!({"type": "stdio", "server": server}));
        }
        let mut command = self.command(folder);
        // Node would warn of too many listeners on each call.
        command.env("NODE_NO_WARNINGS", "1").args(["--logLevel", "none", "--streamableHttp", url]);
        Ok(command)
    }

    /// The command that listens at `address`.
    pub(crate) fn over_http(self, folder: &Path, address: SocketAddr, url: &str) -> io::Result<Command> {
        if self != Self::Supergateway {
            // This transport answers in plain JSON, where `streamable_http` would open a stream for each call.
            return self
                .arbitus(folder, json!({"type": "http", "addr": address.to_string(), "upstream": url}));
        }
        fs::write(folder.join("loopback.cjs"), include_str!("loopback.cjs"))?;
        let mut command = self.command(folder);
        command
            .env("NODE_OPTIONS", "--require ./loopback.cjs")
            .env("BENCH_SERVER", this_program()?)
            .args(["--logLevel", "none", "--outputTransport", "streamableHttp", "--stateful"])
            .arg(format!("--port={}", address.port()))
            .arg("--stdio")
            .arg(format!(r#"exec "$BENCH_SERVER" {}"#, server::ROLE));
        Ok(command)
    }

    /// With no `telemetry` and no `audit` in its settings, arbitus talks to nothing but the server.
    fn arbitus(self, folder: &Path, transport: Value) -> io::Result<Command> {
        let policy = json!({"allowed_tools": [TOOL], "rate_limit": NEVER_FULL});
        // It counts the calls of named agents alone.
        let (key, policies) = match self {
            Self::ArbitusNoLimit => ("default_policy", policy),
            _ => ("agents", json!({(server::CLIENT): policy})),
        };
        let settings =
            json!({"transport": transport, "rules": {"block_patterns": ["private"]}, (key): policies});
        fs::write(folder.join("gateway.yml"), settings.to_string())?;

        let mut command = self.command(folder);
        // Its log goes to standard output, and these variables would override the addresses.
        command.env("LOG_LEVEL", "off").env_remove("ARBITUS_LISTEN_ADDR").env_remove("ARBITUS_UPSTREAM_URL");
        command.args(["start", "gateway.yml"]);
        Ok(command)
    }

    fn command(self, folder: &Path) -> Command {
        let mut command = Command::new(self.program());
        command.current_dir(folder).env("NO_PROXY", "127.0.0.1");
        command
    }

    fn program(self) -> &'static str {
        if self == Self::Supergateway { SUPERGATEWAY } else { ARBITUS }
    }
}

/// `None` if the program is missing. One that is broken is left to fail in its row.
fn version_of(program: &str) -> Option<String> {
    let output = Command::new(program).arg("--version").output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).split_whitespace().next_back().unwrap_or("?").to_owned())
}

fn this_program() -> io::Result<String> {
    Ok(env::current_exe()?.to_string_lossy().into_owned())
}
