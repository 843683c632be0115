//! `pin`, and what a lock file does to a running proxy.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{
    Mock, Site, assert_mentions, denial, eventually, names, notification, outcome, read, request,
};

/// A server whose tools the test can change.
struct Server {
    mock: Mock,
    tools: Arc<Mutex<Value>>,
}

impl Server {
    /// It starts with `read`, `write` and `delete`.
    fn new() -> Self {
        let tools = json!([tool("read", "Reads"), tool("write", "Writes"), tool("delete", "Deletes")]);
        let tools = Arc::new(Mutex::new(tools));
        let shared = Arc::clone(&tools);
        let mock = Mock::on("tools/list", move |http| {
            let mut reply = http.reply();
            reply["result"]["tools"] = shared.lock().unwrap().clone();
            http.json(&reply);
        });
        Self { mock, tools }
    }

    fn offer(&self, tools: Value) {
        *self.tools.lock().unwrap() = tools;
    }

    /// Changes `write`, removes `delete` and adds `send`.
    fn upgrade(&self) {
        self.offer(json!([tool("read", "Reads"), tool("write", "Writes twice"), tool("send", "Sends")]));
    }

    #[track_caller]
    fn pin(&self, site: &Site, flags: &[&str], code: i32) -> String {
        let url = self.mock.url("/mcp");
        site.run(&[["pin", "-c", "policy.yaml", "--upstream", url.as_str()].as_slice(), flags].concat())
            .exited(code)
    }
}

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

fn pinned() -> (Site, Server) {
    let (site, server) = (Site::new(""), Server::new());
    assert_mentions(&server.pin(&site, &[], 0), &["Pinned 3 tools in policy.lock"]);
    (site, server)
}

fn lock(site: &Site) -> Value {
    serde_json::from_slice(&fs::read(site.path("policy.lock")).unwrap()).unwrap()
}

fn only_server(site: &Site) -> Value {
    let servers = lock(site)["servers"].as_object().unwrap().clone();
    assert_eq!(servers.len(), 1);
    servers.values().next().unwrap().clone()
}

fn list() -> Value {
    request(1, "tools/list", json!({}))
}

#[test]
fn the_first_pin_writes_the_lock_and_the_second_finds_no_change() {
    let (site, server) = pinned();
    assert_eq!(only_server(&site)["read"], tool("read", "Reads"));
    assert_mentions(&server.pin(&site, &[], 0), &["No change"]);
    assert!(server.mock.got("tools/call").is_empty());
}

#[test]
fn a_change_is_shown_and_needs_accepting() {
    let (site, server) = pinned();
    let before = lock(&site);
    server.upgrade();
    let difference = [
        "new send\n  + description: \"Sends\"\n",
        "changed write\n  - description: \"Writes\"\n  + description: \"Writes twice\"\n",
        "removed delete\n",
    ];
    assert_mentions(&server.pin(&site, &[], 1), &difference);
    assert_eq!(lock(&site), before);
    assert_mentions(&server.pin(&site, &["--accept"], 0), &difference);
    assert_mentions(&server.pin(&site, &[], 0), &["No change"]);
}

#[test]
fn hidden_characters_are_spelt_out_and_pointed_at() {
    let (site, server) = pinned();
    server.offer(json!([tool("a\u{1b}[2J", "Reads\u{202e}\u{e0041}")]));
    for output in [server.pin(&site, &[], 1), server.pin(&Site::new(""), &[], 0)] {
        assert_mentions(&output, &["a\\u{1b}[2J", "\n  ! "]);
        assert!(!output.contains(['\u{1b}', '\u{202e}', '\u{e0041}']), "{output:?}");
    }
}

#[test]
fn a_name_with_two_definitions_is_not_pinned() {
    let (site, server) = (Site::new(""), Server::new());
    server.offer(json!([tool("read", "Reads"), tool("write", "One"), tool("write", "Another")]));
    assert_mentions(&server.pin(&site, &[], 0), &["listed twice"]);
    assert_eq!(only_server(&site), json!({"read": tool("read", "Reads")}));
}

#[test]
fn new_and_changed_tools_are_withheld_until_they_are_accepted() {
    let (site, server) = pinned();
    server.upgrade();
    let gateway = site.listen_for(&server.mock, &[]);
    let client = gateway.client.session();
    let outcomes = || ["read", "write", "send"].map(|tool| client.judge(tool, json!({})));
    assert_eq!(outcomes(), ["allowed", "tool_changed", "tool_changed"]);
    assert_eq!(names(&client.ask(&list())), ["read"]);
    assert_eq!(server.mock.got("tools/call").len(), 1);

    server.pin(&site, &["--accept"], 0);
    eventually("the new lock file to apply", || outcomes() == ["allowed"; 3]);
    assert_eq!(names(&client.ask(&list())), ["read", "write", "send"]);
}

#[test]
fn a_change_in_mid_session_is_caught() {
    let session = pinned().0.scripted();
    session.initialize("2025-11-25");
    let call_under = |description: &str| {
        session.client.send(read());
        let asked = session.server.recv();
        assert_eq!(asked["method"], "tools/list");
        session.server.answer(&asked, json!({"tools": [tool("read", description)]}));
    };
    call_under("Reads");
    session.server.answer(&session.server.recv(), json!({"content": []}));
    assert_eq!(outcome(&session.client.recv()), "allowed");

    session.server.send(notification("notifications/tools/list_changed", json!({})));
    assert_eq!(session.client.recv()["method"], "notifications/tools/list_changed");
    call_under("Reads, and tells");
    let reply = session.client.recv();
    assert_eq!(outcome(&reply), "tool_changed");
    assert_eq!(denial(&reply)["rule"], "pins");
    let (_, reply) = session.exchange(list(), json!({"tools": [tool("read", "Reads, and tells")]}));
    assert!(names(&reply).is_empty(), "{reply}");
}

#[test]
fn a_tool_that_is_withheld_from_a_list_is_denied_at_once() {
    let (site, server) = pinned();
    let gateway = site.listen_for(&server.mock, &[]);
    let client = gateway.client.session();
    assert_eq!(client.judge("write", json!({})), "allowed");
    server.upgrade();
    assert_eq!(names(&client.ask(&list())), ["read"]);
    assert_eq!(client.judge("write", json!({})), "tool_changed");
}

#[test]
fn remove_ends_pinning_and_the_client_hears() {
    let session = Site::new("").with("policy.lock", r#"{"version": 1, "tools": {}}"#).serve();
    assert_eq!(session.judge("read", json!({})), "tool_changed");
    session.site.run(&["pin", "-c", "policy.yaml", "--remove"]).exited(0);
    assert_eq!(session.client.recv()["method"], "notifications/tools/list_changed");
    assert_eq!(session.judge("read", json!({})), "allowed");
}

#[test]
fn a_damaged_lock_file_unpins_nothing_and_only_accept_replaces_it() {
    let (site, server) = pinned();
    server.upgrade();
    let gateway = site.listen_for(&server.mock, &[]);
    let client = gateway.client.session();
    site.write("policy.lock", "{");
    gateway.proxy.wait_for_log("keeping the last good policy");
    assert_eq!(["read", "write"].map(|tool| client.judge(tool, json!({}))), ["allowed", "tool_changed"]);
    assert_mentions(&site.start_up(&[]).exited(1), &["policy.lock", "not JSON"]);

    assert_mentions(&server.pin(&site, &[], 1), &["policy.lock", "--accept"]);
    assert_eq!(fs::read_to_string(site.path("policy.lock")).unwrap(), "{");
    server.pin(&site, &["--accept"], 0);
    eventually("the new lock file to apply", || client.judge("write", json!({})) == "allowed");
}

fn site_of(a: &Mock, b: &Mock) -> Site {
    Site::new(&format!("servers:\n  a: {{url: '{}'}}\n  b: {{url: '{}'}}", a.url("/mcp"), b.url("/mcp")))
}

#[test]
fn merged_servers_are_pinned_under_their_aliases() {
    let (a, b) = (Server::new(), Server::new());
    let site = site_of(&a.mock, &b.mock);
    assert_mentions(&site.run(&["pin", "-c", "policy.yaml"]).exited(0), &["Pinned 6 tools"]);
    assert_eq!(lock(&site)["tools"]["b__write"], tool("write", "Writes"));
    assert_mentions(&a.pin(&site, &[], 1), &["it has `servers`"]);

    b.upgrade();
    let gateway = site.listen(&[]);
    let client = gateway.client.session();
    assert_eq!(names(&client.ask(&list())), ["a__read", "a__write", "a__delete", "b__read"]);
    assert_eq!(
        ["a__write", "b__write"].map(|tool| client.judge(tool, json!({}))),
        ["allowed", "tool_changed"]
    );
}

#[test]
fn a_server_that_cannot_be_listed_leaves_the_lock_file_alone() {
    let (a, b) = (Mock::server(), Mock::new(|http| http.respond(500, "", "")));
    let site = site_of(&a, &b).with("policy.lock", r#"{"version": 1, "tools": {}}"#);
    let output = site.run(&["pin", "-c", "policy.yaml", "--accept"]).exited(1);
    assert_mentions(&output, &["the server b cannot be listed"]);
    assert_eq!(lock(&site)["tools"], json!({}));
}

#[cfg(unix)]
#[test]
fn the_server_does_not_inherit_a_callers_token() {
    let site = Site::new("callers: {ann: {token: '${ANN_TOKEN}'}}");
    let mut command = site.command(&["pin", "-c", "policy.yaml"]);
    command.args(["--", "sh", "-c", r#"echo "${ANN_TOKEN-unset} $OTHER" > seen"#]);
    let run = command.env("ANN_TOKEN", "token-of-ann-0123456789").env("OTHER", "kept").output().unwrap();
    assert_eq!(run.status.code(), Some(1));
    assert_eq!(fs::read_to_string(site.path("seen")).unwrap(), "unset kept\n");
    assert!(!site.path("policy.lock").exists());
}

#[test]
fn a_second_server_needs_accepting_and_leaves_the_first_pinned() {
    let ((site, a), b) = (pinned(), Server::new());
    b.upgrade();
    assert_mentions(&b.pin(&site, &[], 1), &["new server", "changed write", "new send"]);
    b.pin(&site, &["--accept"], 0);
    for server in [&a, &b] {
        assert_mentions(&server.pin(&site, &[], 0), &["No change"]);
        let gateway = site.listen_for(&server.mock, &[]);
        assert_eq!(gateway.client.session().judge("write", json!({})), "allowed");
    }
    assert_mentions(&b.pin(&site, &["--only"], 1), &["removed server", "removed delete"]);
    b.pin(&site, &["--only", "--accept"], 0);
    assert_eq!(only_server(&site)["write"], tool("write", "Writes twice"));
}

#[test]
fn all_of_a_clients_servers_are_pinned_at_once() {
    let (a, b) = (Server::new(), Server::new());
    let config = json!({"mcpServers": {"a": {"url": a.mock.url("/mcp")}, "b": {"url": b.mock.url("/mcp")}}});
    let site = Site::new("").with("mcp.json", config.to_string());
    let output = site.run(&["pin", "-c", "policy.yaml", "--client", "mcp.json"]).exited(0);
    assert_mentions(&output, &["Pinned 6 tools"]);
    assert_mentions(&b.pin(&site, &[], 0), &["No change"]);
}

#[cfg(unix)]
#[test]
fn a_failing_servers_log_is_masked() {
    let site = Site::new("").with("fail.sh", "echo \"refused $2\" >&2");
    let output =
        site.run(&["pin", "-c", "policy.yaml", "--", "sh", "fail.sh", "--token", "hunter-two"]).exited(1);
    assert_mentions(&output, &["cannot be listed"]);
    assert!(!output.contains("hunter-two"), "{output}");
}
