//! A `callgate` that listens for HTTP clients.

use std::process::Command;

use serde_json::Value;

use super::mock::usual_reply;
use super::{Client, Mock, Peer, Process, Puppet, Site, initialize, wait_for};

pub(crate) struct Gateway {
    pub(crate) proxy: Process,
    /// At `/mcp`, with no session and no token.
    pub(crate) client: Client,
    /// The URL that was printed, without its path.
    pub(crate) origin: String,
    /// Last, so that the folder outlives the process.
    pub(crate) site: Site,
}

impl Site {
    /// The command line of a proxy that listens on a free port.
    pub(crate) fn listener(&self, flags: &[&str]) -> Command {
        let mut command = self.command(&["-c", "policy.yaml", "--port", "0"]);
        command.args(flags);
        command
    }

    /// Serves the policy's `servers`.
    pub(crate) fn listen(&self, flags: &[&str]) -> Gateway {
        Gateway::start(self, &mut self.listener(flags))
    }

    pub(crate) fn listen_for(&self, server: &Mock, flags: &[&str]) -> Gateway {
        Gateway::start(self, self.listener(flags).args(["--upstream", &server.url("/mcp")]))
    }

    /// A gateway whose children the test scripts.
    pub(crate) fn listen_for_children(&self, flags: &[&str]) -> (Gateway, Puppet) {
        let puppet = Puppet::new();
        (Gateway::start(self, self.listener(flags).arg("--").args(puppet.command())), puppet)
    }
}

impl Gateway {
    pub(crate) fn start(site: &Site, command: &mut Command) -> Self {
        let (proxy, _) = Process::spawn(command);
        let origin = wait_for("the URL", || {
            Some(proxy.stderr().split_once("listening on ")?.1.split_once("/mcp")?.0.to_owned())
        });
        let port = origin.rsplit_once(':').unwrap().1.parse().unwrap();
        Self { proxy, client: Client::new(port), origin, site: site.clone() }
    }

    /// Opens a legacy session, and returns its client and its child.
    pub(crate) fn session_with(&self, puppet: &Puppet) -> (Client, Peer) {
        let pending = self.client.start(&initialize());
        let child = puppet.peer();
        child.send(usual_reply(&serve_until(&child, "initialize"), "child"));
        let client = self.client.join(pending.response());
        serve_until(&child, "notifications/initialized");
        (client, child)
    }
}

/// Answers as an ordinary server until a message with this method comes, and returns it.
#[track_caller]
pub(crate) fn serve_until(child: &Peer, method: &str) -> Value {
    loop {
        let message = child.recv();
        if message["method"] == method {
            return message;
        }
        if message.get("id").is_some() {
            child.send(usual_reply(&message, "child"));
        }
    }
}
