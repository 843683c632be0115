//! The person at this machine signs in to a remote server by OAuth.

mod commands;
mod proxy;
mod tokens;

use std::cell::RefCell;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Peer, Process, Provider, Site, browse, call, initialize, names, notification, outcome, request, text,
};

const TOOLS: [&str; 3] = ["read", "delete", "locate"];
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// A stdio client of the proxy, which keeps the notifications that it passes over.
struct Agent {
    proxy: Process,
    peer: Peer,
    notifications: RefCell<Vec<Value>>,
}

impl Agent {
    fn start(command: &mut Command) -> Self {
        let (proxy, peer) = Process::spawn(command);
        Self { proxy, peer, notifications: RefCell::default() }
    }

    fn of(site: &Site, provider: &Provider, flags: &[&str]) -> Self {
        Self::start(site.command(&["-c", "policy.yaml", "--upstream", &provider.url()]).args(flags))
    }

    #[track_caller]
    fn greeted(self, capabilities: Value) -> Self {
        let mut hello = initialize();
        hello["params"]["capabilities"] = capabilities;
        let reply = self.ask(hello);
        assert_eq!(reply["result"]["capabilities"]["tools"]["listChanged"], true, "{reply}");
        self.peer.send(notification("notifications/initialized", json!({})));
        self
    }

    fn ask(&self, request: Value) -> Value {
        self.peer.send(request);
        loop {
            match self.peer.recv() {
                message if message.get("method").is_some() => self.notifications.borrow_mut().push(message),
                reply => return reply,
            }
        }
    }

    #[track_caller]
    fn assert_lists(&self, tools: &[&str]) {
        assert_eq!(names(&self.ask(request(1, "tools/list", json!({})))), tools);
    }

    #[track_caller]
    fn assert_runs(&self, tool: &str) {
        let reply = self.ask(call(1, tool, json!({"ran": true})));
        assert_eq!((outcome(&reply), text(&reply)), ("allowed", r#"{"ran":true}"#));
    }

    /// The link in the result of a call.
    #[track_caller]
    fn link(&self, tool: &str) -> String {
        link_in(text(&self.ask(call(1, tool, json!({})))))
    }

    /// Approves in the browser, and waits until the client hears that its tools have changed.
    #[track_caller]
    fn approve(&self, link: &str) {
        let (status, page) = browse(link);
        assert_eq!(status, 200, "{page}");
        self.notification(TOOLS_CHANGED);
    }

    fn notification(&self, method: &str) -> Value {
        loop {
            match self.peer.recv() {
                message if message["method"] == method => return message,
                other => self.notifications.borrow_mut().push(other),
            }
        }
    }
}

#[track_caller]
fn link_in(text: &str) -> String {
    let link = text.lines().map(str::trim).find(|line| line.starts_with("http://"));
    link.unwrap_or_else(|| panic!("no link in {text}")).to_owned()
}

/// Starts `login`, with a browser that does nothing, and returns the link that it prints.
fn start_login(site: &Site, args: &[&str]) -> (Process, Peer, String) {
    let browser = format!("'{}' --version", env!("CARGO_BIN_EXE_callgate"));
    let (process, output) = Process::spawn(site.command(&["login"]).args(args).env("BROWSER", browser));
    let line = std::iter::repeat_with(|| output.recv_line()).find(|line| line.contains("code_challenge="));
    let link = link_in(&line.unwrap());
    (process, output, link)
}

#[track_caller]
fn log_in(site: &Site, args: &[&str]) {
    let (process, _output, link) = start_login(site, args);
    assert_eq!(browse(&link).0, 200);
    assert_eq!(process.exit_code(), Some(0));
}
