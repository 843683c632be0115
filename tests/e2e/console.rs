//! The console's API, and `status`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Mock, Process, Site, assert_mentions, call, denial, eventually, outcome, policy, request, text, wait_for,
};

const ANN: &str = "token-of-ann-0123456789";
const BOB: &str = "token-of-bob-0123456789";
const EVE: &str = "token-of-eve-0123456789";
const HELD: &str =
    "tools: {write: {action: require_approval}, delete: {action: deny}}\napprovals: {hold: 0s}";

struct Console {
    process: Process,
    address: String,
    token: String,
}

impl Console {
    fn start(command: &mut Command) -> Self {
        let (process, output) = Process::spawn(command);
        let line = output.recv_line();
        let (address, token) =
            line.trim().strip_prefix("console at http://").unwrap().split_once("/#token=").unwrap();
        Self { process, address: address.into(), token: token.into() }
    }

    fn on(site: &Site, flags: &[&str]) -> Self {
        Self::start(site.command(&["console"]).args(flags))
    }

    /// The whole response. `headers` are lines, and include `Host`.
    fn send(&self, target: &str, headers: &str, body: &str) -> String {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let usual =
            format!("Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        socket
            .write_all(format!("{target} HTTP/1.1\r\n{headers}\r\n{usual}\r\n\r\n{body}").as_bytes())
            .unwrap();
        let mut response = String::new();
        // A refusal may reset the connection once it is written.
        _ = socket.read_to_string(&mut response);
        response
    }

    fn ask(&self, token: &str, target: &str, body: &str) -> (u16, Value) {
        parsed(&self.send(target, &format!("Host: {}\r\nAuthorization: Bearer {token}", self.address), body))
    }

    fn get(&self, token: &str, path: &str) -> (u16, Value) {
        self.ask(token, &format!("GET /api/{path}"), "")
    }

    fn pending(&self, token: &str) -> Vec<Value> {
        self.get(token, "approvals").1["approvals"].as_array().unwrap().clone()
    }
}

fn parsed(response: &str) -> (u16, Value) {
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
}

fn answering(reply: &Value, verb: &str) -> String {
    format!("POST /api/approvals/{}/{verb}", denial(reply)["approval_id"].as_str().unwrap())
}

fn team(approvers: &str) -> String {
    format!(
        "callers: {{ann: {{token: {ANN}, groups: [finance]}}, bob: {{token: {BOB}, groups: [finance]}}, eve: {{token: {EVE}}}}}
tools: {{write: {{action: require_approval}}}}
approvals: {{hold: 0s, approvers: [{approvers}]}}"
    )
}

#[test]
fn no_token_gets_only_the_page() {
    let site = Site::new("");
    let console = Console::on(&site, &[]);
    let host = format!("Host: {}", console.address);
    for path in ["me", "approvals", "calls", "summary", "status", "other"] {
        let (status, body) = parsed(&console.send(&format!("GET /api/{path}"), &host, ""));
        assert_eq!((status, body["error"].is_string()), (401, true), "{path}");
        assert_eq!(console.get(&console.token[1..], path).0, 401, "{path}");
    }
    assert_eq!(console.get(&console.token, "me").1["admin"], true);
    let page = console.send("GET /", &host, "");
    assert_mentions(
        &page,
        &["200 OK", "default-src 'self'", "frame-ancestors 'none'", "nosniff", "no-referrer", "no-store"],
    );
}

#[test]
fn a_chosen_token_must_be_long() {
    let site = Site::new("");
    let (process, _output) =
        Process::spawn(site.command(&["console"]).env("CALLGATE_CONSOLE_TOKEN", "short"));
    assert_eq!(process.exit_code(), Some(1));
    process.wait_for_log("16 or more");
    let console = Console::start(site.command(&["console"]).env("CALLGATE_CONSOLE_TOKEN", ANN));
    assert_eq!(console.get(ANN, "me").0, 200);
}

#[test]
fn another_host_or_site_cannot_answer_even_with_the_token() {
    let site = Site::new(HELD);
    let (session, console) = (site.serve(), Console::on(&site, &["--allow-host", "console.example"]));
    let approve = answering(&session.call("write", json!({})), "approve");
    let status = |headers: &str| {
        parsed(&console.send(
            &approve,
            &format!("{headers}\r\nAuthorization: Bearer {}", console.token),
            "{}",
        ))
        .0
    };
    assert_eq!(status("Host: rebound.example"), 403);
    assert_eq!(status("Host: localhost\r\nOrigin: https://other.example"), 403);
    assert_eq!(status("Host: localhost\r\nSec-Fetch-Site: cross-site"), 403);
    assert_eq!(console.pending(&console.token).len(), 1);
    assert_eq!(status("Host: console.example\r\nOrigin: https://console.example"), 200);
    assert_eq!(status("Host: localhost"), 409);
    assert_eq!(session.judge("write", json!({})), "allowed");
}

#[test]
fn a_request_is_shown_exactly_and_refused_with_a_reason() {
    let site = Site::new(HELD);
    let (session, console) = (site.serve(), Console::on(&site, &[]));
    let arguments = json!({"n": 9_007_199_254_740_993_u64});
    let deny = answering(&session.call("write", arguments.clone()), "deny");
    assert_eq!(console.pending(&console.token)[0]["arguments_text"], r#"{"n":9007199254740993}"#);
    assert_eq!(console.ask(&console.token, &deny, r#"{"reason": "not today"}"#).1["status"], "refused");
    assert_mentions(text(&session.call("write", arguments)), &["not today"]);
}

#[test]
fn calls_are_filtered_and_summed() {
    let site = Site::new(HELD);
    let (session, console) = (site.serve(), Console::on(&site, &[]));
    assert_eq!(session.outcomes(&["read", "delete", "read"]), ["allowed", "denied", "allowed"]);
    let (_, page) = console.get(&console.token, "calls?q=&decision=deny");
    assert_eq!((page["calls"].as_array().unwrap().len(), &page["calls"][0]["tool"]), (1, &json!("delete")));
    let (_, summary) = console.get(&console.token, "summary?span=3600");
    assert_eq!([&summary["calls"], &summary["denied"]], [3, 1]);
    for path in ["calls?decision=maybe", "calls?limit=x", "summary?span=0"] {
        assert_eq!(console.get(&console.token, path).0, 400, "{path}");
    }
}

#[test]
fn resources_and_prompts_are_listed_on_request_and_always_counted() {
    let site = Site::new("resources: {'docs://shut/*': {action: deny}}");
    let (session, console) = (site.serve(), Console::on(&site, &[]));
    session.call("read", json!({}));
    session.ask(request(1, "prompts/get", json!({"name": "greet"})));
    session.ask(request(1, "resources/read", json!({"uri": "docs://shut/<b>"})));
    let listed = |query: &str| -> Value {
        let (_, page) = console.get(&console.token, &format!("calls?{query}"));
        let calls = page["calls"].as_array().unwrap().iter();
        calls.map(|call| json!([call["kind"], call["name"], call["tool"]])).collect()
    };
    let (tool, prompt) = (json!([null, null, "read"]), json!(["prompt", "greet", null]));
    let resource = json!(["resource", "docs://shut/<b>", null]);
    assert_eq!(listed(""), json!([tool]));
    assert_eq!(listed("kind=any"), json!([resource, prompt, tool]));
    assert_eq!(listed("kind=prompt"), json!([prompt]));
    assert_eq!(listed("kind=any&tool=docs:*"), json!([resource]));
    assert_eq!(console.get(&console.token, "calls?kind=other").0, 400);
    eventually("the prompt's outcome", || {
        console.get(&console.token, "calls?kind=prompt").1["calls"][0]["outcome"]["outcome"] == "ok"
    });
    let (_, summary) = console.get(&console.token, "summary?span=3600");
    assert_eq!([&summary["calls"], &summary["denied"]], [3, 1]);
}

#[test]
fn a_held_resource_is_shown_with_its_kind_and_can_be_approved() {
    let site = Site::new("resources: {'docs://*': {action: require_approval}}\napprovals: {hold: 0s}");
    let (session, console) = (site.serve(), Console::on(&site, &[]));
    let read = || session.ask(request(1, "resources/read", json!({"uri": "docs://board"})));
    assert!(read()["result"]["served"].is_null());

    let [pending]: [Value; 1] = console.pending(&console.token).try_into().unwrap();
    assert_eq!([&pending["kind"], &pending["tool"]], ["resource", "docs://board"]);
    for command in [vec!["approvals", "list"], vec!["status"]] {
        assert_mentions(&site.run(&command).exited(0), &["resource docs://board"]);
    }
    let approve = format!("POST /api/approvals/{}/approve", pending["id"].as_str().unwrap());
    assert_eq!(console.ask(&console.token, &approve, "{}").0, 200);
    assert_eq!(read()["result"]["served"], "resources/read");
}

#[test]
fn only_another_approver_may_answer() {
    let (site, server) = (Site::new(&team("'group:finance'")), Mock::server());
    let (gateway, console) = (site.listen_for(&server, &[]), Console::on(&site, &["-c", "policy.yaml"]));
    let (ann, write) = (gateway.client.bearing(ANN).session(), call(1, "write", json!({})));
    let approve = answering(&ann.ask(&write), "approve");

    for path in ["me", "approvals", "calls", "summary", "status"] {
        assert_eq!(console.get(EVE, path).0, 403, "{path}");
    }
    assert_eq!(console.pending(ANN)[0]["barred"], "nobody may answer for their own call");
    assert_eq!([EVE, ANN, BOB].map(|token| console.ask(token, &approve, "{}").0), [403, 403, 200]);
    assert_eq!(outcome(&ann.ask(&write)), "allowed");
    assert_eq!(site.decisions().last().unwrap()["approved_by"], "bob");
    assert_mentions(&site.run(&["log", "--json"]).exited(0), &[r#""by":"bob""#]);
}

#[test]
fn people_are_judged_by_the_policy_on_disk() {
    let site = Site::new(&team("bob"));
    let console = Console::on(&site, &["-c", "policy.yaml"]);
    assert_eq!(console.get(BOB, "me"), (200, json!({"id": "bob", "admin": false})));
    site.write("policy.yaml", policy(&team("ann")));
    assert_eq!([ANN, BOB].map(|token| console.get(token, "me").0), [200, 403]);
    site.write("policy.yaml", "tools: [");
    assert_eq!([ANN, BOB, &console.token].map(|token| console.get(token, "me").0), [200, 403, 200]);
}

#[test]
fn an_approvers_token_rotates_and_the_servers_secrets_are_not_needed() {
    let servers = "servers: {a: {url: '${file:absent-url}', headers: {X-Key: '${file:absent-key}'}}}";
    let people = "callers: {ann: {token: '${file:token}'}}\napprovals: {approvers: [ann]}";
    let site = Site::new(&format!("{servers}\n{people}")).with("token", ANN);
    let console = Console::on(&site, &["-c", "policy.yaml"]);
    assert_eq!([ANN, BOB].map(|token| console.get(token, "me").0), [200, 401]);
    site.write("token", format!("{BOB}\n"));
    assert_eq!([ANN, BOB].map(|token| console.get(token, "me").0), [401, 200]);
}

#[test]
fn a_broken_policy_lets_it_start_and_a_missing_one_does_not() {
    let site = Site::new("").with("broken.yaml", "tools: [");
    let console = Console::on(&site, &["-c", "broken.yaml"]);
    assert_eq!([ANN, &console.token].map(|token| console.get(token, "me").0), [503, 200]);
    console.process.wait_for_log("only the admin can sign in");
    site.run(&["console", "-c", "mistyped.yaml"]).exited(1);
}

#[test]
fn a_standing_approval_is_given_listed_and_revoked() {
    let site = Site::new(HELD);
    let (session, console) = (site.serve(), Console::on(&site, &[]));
    let reply = session.call("write", json!({"n": 1}));
    let approve = |body| console.ask(&console.token, &answering(&reply, "approve"), body).0;
    assert_eq!([r#"{"for": "soon"}"#, r#"{"any_arguments": true}"#].map(approve), [400; 2]);
    assert_eq!(console.ask(&console.token, &answering(&reply, "deny"), r#"{"for": "1h"}"#).0, 400);
    assert_eq!(approve(r#"{"for": "1h", "any_arguments": true}"#), 200);
    assert_eq!(session.judge("write", json!({"n": 2})), "allowed");

    let (_, listed) = console.get(&console.token, "standing");
    let revoke = format!("POST /api/standing/{}/revoke", listed["standing"][0]["id"].as_str().unwrap());
    assert_eq!([(); 2].map(|()| console.ask(&console.token, &revoke, "{}").0), [200, 409]);
    assert_eq!(session.judge("write", json!({"n": 2})), "approval_pending");
}

#[test]
fn an_approver_gives_no_standing_approval_unless_the_policy_says_so() {
    let site = Site::new(&team("bob"));
    let (session, console) = (site.serve(), Console::on(&site, &["-c", "policy.yaml"]));
    let approve = answering(&session.call("write", json!({})), "approve");
    assert_eq!(console.pending(BOB)[0]["terms"], json!([]));
    assert_eq!(console.ask(BOB, &approve, r#"{"for": "session"}"#).0, 403);
}

#[test]
fn the_log_is_searched_by_words() {
    let site = Site::new(HELD);
    assert_eq!(site.serve().outcomes(&["delete", "read"]), ["denied", "allowed"]);
    let shown = site.run(&["log", "--search", "DELETE Denied", "--last", "5"]).exited(0);
    assert!(shown.lines().count() == 1 && shown.contains("delete"), "{shown}");
}

#[test]
fn people_see_only_their_own_policy() {
    let site = Site::new(HELD).with("team.yaml", policy(&team("bob")));
    let (session, console) = (site.serve(), Console::on(&site, &["-c", "team.yaml"]));
    let approve = answering(&session.call("write", json!({})), "approve");
    assert!(console.pending(BOB).is_empty());
    assert_eq!(console.get(BOB, "calls").1["calls"], json!([]));
    assert_eq!(console.ask(BOB, &approve, "{}").0, 409);
}

#[test]
fn unset_variables_neither_stop_it_nor_become_tokens() {
    let site = Site::new(
        "servers:
  one: {url: '${UNSET_URL}', headers: {Authorization: 'Bearer ${UNSET_KEY}'}}
  two: {url: 'http://${UNSET_HOST}:${UNSET_PORT}/mcp'}
callers: {ann: {token: '${UNSET_ANN}'}, eve: {token: '${UNSET_EVE:-fallback}'}, bob: {token: '${BOB}'}}
plugins: [{path: any.wasm, services: {billing: {url: '${UNSET_SERVICE}'}}}]
approvals: {approvers: [ann, bob, eve]}",
    );
    let console = Console::start(site.command(&["console", "-c", "policy.yaml"]).env("BOB", BOB));
    assert_eq!(
        ["${UNSET_ANN}", "fallback", "", BOB].map(|token| console.get(token, "me").0),
        [401, 401, 401, 200]
    );
    console.process.wait_for_log("UNSET_ANN is not set");
}

#[test]
fn status_starts_with_a_failed_reload() {
    let site = Site::new(HELD);
    assert_mentions(&site.run(&["status"]).exited(0), &["No proxy is running", "callgate demo --console"]);
    let session = site.serve();
    assert_eq!(session.outcomes(&["read", "delete", "write"]), ["allowed", "denied", "approval_pending"]);
    site.write("policy.yaml", policy("tols: {}"));
    let shown = wait_for("the failed reload", || {
        Some(site.run(&["status"]).exited(0))
            .filter(|shown| shown.starts_with("RELOAD FAILED") && shown.contains("tols"))
    });
    assert_mentions(&shown, &["1 call waits for a person", "1 proxy running", "3 calls, 1 denied"]);
    let report: Value = serde_json::from_str(&site.run(&["status", "--json"]).stdout).unwrap();
    assert_mentions(report["proxies"][0]["reload_error"].as_str().unwrap(), &["tols"]);
    assert_eq!(report["approvals"][0]["tool"], "write");
}

#[cfg(unix)]
#[test]
fn the_status_tells_of_a_lost_store() {
    let (redis, site, server) = (crate::harness::Redis::start(), Site::new(HELD), Mock::server());
    let store = ["--state-dsn", &redis.dsn()];
    let (_gateway, console) = (site.listen_for(&server, &store), Console::on(&site, &store));
    let lost = || console.get(&console.token, "status").1.get("store_lost_ms").cloned();
    assert_eq!(lost(), Some(Value::Null));
    redis.restart();
    eventually("the alarm", || lost().is_some_and(|time| time.is_u64()));
}

#[cfg(unix)]
#[test]
fn the_demo_keeps_calls_waiting_and_cleans_up() {
    let (site, scratch) = (Site::new(""), tempfile::tempdir().unwrap());
    let console = Console::start(site.command(&["demo", "--console"]).env("TMPDIR", scratch.path()));
    eventually("two requests", || console.pending(&console.token).len() == 2);
    eventually("a denial", || console.get(&console.token, "summary").1["denied"] != 0);
    console.process.signal("INT");
    assert_eq!(console.process.exit_code(), Some(0));
    assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn a_rejected_token_is_recorded() {
    let site = Site::new("");
    let console = Console::on(&site, &[]);
    assert_eq!([EVE, &console.token].map(|token| console.get(token, "approvals").0), [401, 200]);
    let record: Value = serde_json::from_str(&site.run(&["log", "--json"]).stdout).unwrap();
    let fields = ["event", "listener", "address", "reason"].map(|key| &record[key]);
    assert_eq!(fields, ["token_rejected", "console", "127.0.0.1", "the token is not known"]);
}

#[test]
fn a_public_url_is_a_secure_origin_and_allows_its_host() {
    let site = Site::new("");
    for (url, fix) in [("http://console.example", "https://"), ("https://example.com/console", "no path")] {
        let output = site.command(&["console", "--public-url", url]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(fix), "{output:?}");
    }
    let mut command = site.command(&["console", "--public-url", "https://console.example"]);
    let (process, output) = Process::spawn(command.env("CALLGATE_CONSOLE_TOKEN", ANN));
    let address = output.recv_line().trim().strip_prefix("listening on http://").unwrap().to_owned();
    assert_eq!(output.recv_line().trim(), "console at https://console.example/");
    let console = Console { process, address, token: ANN.into() };
    let status = |host| parsed(&console.send("GET /", &format!("Host: {host}"), "")).0;
    assert_eq!(["console.example", "other.example"].map(status), [200, 403]);
}

#[test]
fn an_included_rules_approvers_sign_in_and_see_and_answer_only_its_requests() {
    let pay = |approver: &str| {
        policy(&format!(
            "tools: {{pay: {{action: require_approval, approvers: [{approver}], notify: {{url: '${{HOOK}}'}}}}}}"
        ))
    };
    let main = format!("{}\ninclude: ['teams/*.yaml']", team("ann"));
    let (site, server) = (Site::new(&main).with("teams/pay.yaml", pay("bob")), Mock::server());
    let hook = Mock::new(|http| http.respond(200, "", "ok"));
    let mut command = site.command(&["-c", "policy.yaml", "--upstream", &server.url("/mcp")]);
    let (_proxy, agent) = Process::spawn(command.env("HOOK", hook.url("/")));
    let ask = |request: Value| {
        agent.send(request);
        agent.recv()
    };
    ask(crate::harness::initialize());
    agent.send(crate::harness::notification("notifications/initialized", json!({})));
    let [write, paying] = [(1, "write"), (2, "pay")].map(|(id, tool)| ask(call(id, tool, json!({}))));
    let console = Console::on(&site, &["-c", "policy.yaml"]);

    let seen = console.pending(BOB);
    assert_eq!((seen.len(), &seen[0]["barred"]), (1, &Value::Null));
    assert_eq!(seen[0]["approvers_text"], "bob");
    let file = seen[0]["objections"][0]["file"].as_str().unwrap();
    assert_eq!(file.replace('\\', "/"), "teams/pay.yaml");
    assert_mentions(hook.first("POST").message["text"].as_str().unwrap(), &["pay.yaml", "`bob`"]);
    assert_mentions(
        &site.run(&["approvals", "list"]).exited(0),
        &[&format!("held by: {file}"), "approvers: bob"],
    );
    assert!(!paying.to_string().contains("pay.yaml"), "{paying}");

    assert_eq!((console.pending(ANN).len(), console.get(EVE, "me").0), (2, 403));
    let tools = |token, query: &str| -> Value {
        let (_, page) = console.get(token, &format!("calls?{query}"));
        page["calls"].as_array().unwrap().iter().map(|call| call["tool"].clone()).collect()
    };
    assert_eq!([tools(ANN, ""), tools(BOB, "")], [json!(["pay", "write"]), json!([])]);
    for path in ["summary", "status"] {
        assert_eq!([ANN, BOB].map(|token| console.get(token, path).0), [200, 403], "{path}");
    }
    for (token, reply, status) in [(BOB, &write, 403), (ANN, &paying, 403), (BOB, &paying, 200)] {
        assert_eq!(console.ask(token, &answering(reply, "approve"), "{}").0, status);
    }
    assert_eq!(outcome(&ask(call(3, "pay", json!({})))), "allowed");
    assert_eq!([tools(BOB, ""), tools(BOB, "tool=write")], [json!(["pay", "pay"]), json!([])]);
    let log = site.run(&["log", "--json", "--tool", "pay"]);
    let files: Vec<_> =
        log.json_lines().filter(|it| it["event"] == "approval").map(|it| it["file"].clone()).collect();
    assert_eq!(files, [file, file]);

    site.write("teams/pay.yaml", pay("eve"));
    assert_eq!([BOB, EVE].map(|token| console.get(token, "me").0), [403, 200]);
}

#[test]
fn a_plugins_approvers_replace_the_files() {
    let guard = "plugins: [{builtin: shell-guard, approvers: [bob], settings: {allow: [ls], otherwise: require_approval}}]";
    let include = format!("include: [{{oci: '127.0.0.1:1/base@sha256:{}'}}, team.yaml]", "0".repeat(64));
    let site = Site::new(&format!("{}\n{guard}", team("ann")));
    let agent = site.serve();
    let reply = agent.ask(call(1, "run", json!({"command": "make"})));
    // The console needs no registry to find the approvers of a local file.
    site.write("team.yaml", policy("tools: {x: {action: require_approval, approvers: [eve]}}"));
    site.write("policy.yaml", policy(&format!("{}\n{guard}\n{include}", team("ann"))));
    let console = Console::on(&site, &["-c", "policy.yaml"]);
    assert_eq!((console.get(EVE, "me").0, console.pending(EVE).len()), (200, 0));
    assert_eq!([ANN, BOB].map(|token| console.ask(token, &answering(&reply, "approve"), "{}").0), [403, 200]);
}
