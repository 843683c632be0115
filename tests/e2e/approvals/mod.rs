//! Calls that wait for a person.

mod binding;
#[cfg(target_os = "linux")]
mod desktop;
mod history;
mod holding;
mod judging;
mod prompts;
mod races;
mod standing;
mod webhook;

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::guest::evaluating;
use crate::harness::{
    Mock, Peer, Process, Site, answer, call, denial, initialize, notification, outcome, wait_for,
};

/// Holds `write` for longer than any test runs.
const HELD: &str = "tools: {write: {action: require_approval, reason: Writing needs a person}}
approvals: {hold: 5m}";
/// Answers `write` with `approval_pending` at once.
const UNHELD: &str = "tools: {write: {action: require_approval}}\napprovals: {hold: 0}";

/// A stdio client. Its server is at a URL, so it is the same one after a restart.
struct Agent {
    proxy: Process,
    client: Peer,
}

impl Agent {
    fn new(site: &Site, server: &Mock) -> Self {
        Self::start(&mut proxy(site, server)).greeting(initialize())
    }

    fn start(command: &mut Command) -> Self {
        let (proxy, client) = Process::spawn(command);
        Self { proxy, client }
    }

    fn greeting(self, initialize: Value) -> Self {
        assert_eq!(outcome(&self.ask(initialize)), "allowed");
        self.client.send(notification("notifications/initialized", json!({})));
        self
    }

    /// Sends a call, and gives its request's id once progress shows that it is held.
    #[track_caller]
    fn hold(&self, call: Value) -> String {
        let token = call["id"].clone();
        self.client.send(watched(call));
        loop {
            let message = self.client.recv();
            assert!(message.get("id").is_none(), "the client got {message}");
            if message["params"]["progressToken"] == token {
                return awaited(&message);
            }
        }
    }

    #[track_caller]
    fn ask(&self, request: Value) -> Value {
        self.client.send(request.clone());
        let reply = self.reply();
        assert_eq!(reply["id"], request["id"], "the client got {reply}");
        reply
    }

    /// The next message that is not a notification.
    #[track_caller]
    fn reply(&self) -> Value {
        loop {
            let message = self.client.recv();
            if message.get("id").is_some() {
                return message;
            }
        }
    }

    /// Answers a request that the proxy made.
    fn answer(&self, question: &Value, result: Value) {
        self.client.send(answer(question, result));
    }
}

fn set_up(policy: &str) -> (Site, Mock, Agent) {
    let (site, server) = (Site::new(policy), Mock::server());
    let agent = Agent::new(&site, &server);
    (site, server, agent)
}

fn proxy(site: &Site, server: &Mock) -> Command {
    site.command(&["-c", "policy.yaml", "--upstream", &server.url("/mcp")])
}

fn write(id: u64) -> Value {
    call(id, "write", json!({"path": "a.txt"}))
}

/// Asks for progress, with the call's id as the token.
fn watched(mut call: Value) -> Value {
    call["params"]["_meta"]["progressToken"] = call["id"].clone();
    call
}

/// The id of the request that a progress notification names.
#[track_caller]
fn awaited(progress: &Value) -> String {
    assert_eq!(progress["method"], "notifications/progress", "{progress}");
    progress["params"]["message"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned()
}

/// The id of the request that an `approval_pending` names.
#[track_caller]
fn told_to_wait(reply: &Value) -> String {
    assert_eq!(outcome(reply), "approval_pending", "{reply}");
    denial(reply)["approval_id"].as_str().unwrap().to_owned()
}

fn pending(site: &Site) -> Vec<Value> {
    let run = site.run(&["approvals", "list", "--json"]);
    run.exited(0);
    serde_json::from_str(&run.stdout).unwrap()
}

#[track_caller]
fn first_pending(site: &Site) -> Value {
    wait_for("a request", || pending(site).into_iter().next())
}

#[track_caller]
fn approve(site: &Site, id: &str) {
    site.run(&["approvals", "approve", id]).exited(0);
}

/// A plugin that always gives this verdict.
fn saying(verdict: Value) -> String {
    evaluating(&verdict.to_string(), "(call $say)")
}

/// A site whose plugin holds every call as dangerous.
fn with_dangerous_plugin(approvals: &str) -> Site {
    let verdict = json!({"decision": "require_approval", "reason": "It would erase your home", "meta": {"dangerous": true}});
    Site::new(&format!("plugins: [{{name: wary, path: wary.wat}}]\napprovals: {approvals}"))
        .with("wary.wat", saying(verdict))
}

/// The `stage` of each `approval` record in the audit log.
fn stages(site: &Site) -> Vec<String> {
    let log = site.run(&["log", "--json"]);
    log.json_lines().filter_map(|record| record["stage"].as_str().map(String::from)).collect()
}

/// The arguments of each call that reached the server.
fn ran(server: &Mock) -> Value {
    server.got("tools/call").iter().map(|call| call.message["params"]["arguments"].clone()).collect()
}
