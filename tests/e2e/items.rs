//! Resources, prompts and unknown methods, on their way through a running proxy.

use serde_json::{Value, json};

use crate::harness::{Mock, Site, assert_mentions, call, modern, names, notification, request, wait_for};

const SECRET: &str = concat!("AKIA", "Q3EGRZ4T6MZXK7BW");

fn read(uri: &str) -> Value {
    request(1, "resources/read", json!({"uri": uri}))
}

fn get(prompt: &str, arguments: Value) -> Value {
    request(1, "prompts/get", json!({"name": prompt, "arguments": arguments}))
}

fn list(what: &str) -> Value {
    request(1, &format!("{what}/list"), json!({}))
}

/// The code of the denial in a JSON-RPC error, or else `allowed`.
#[track_caller]
fn outcome(reply: &Value) -> &str {
    if reply.get("result").is_some() {
        return "allowed";
    }
    assert_eq!(reply["error"]["code"], -32010, "{reply}");
    reply["error"]["data"]["callgate/denial"]["code"].as_str().unwrap()
}

/// The kind, name and decision of each record that is about an item other than a tool.
fn records(site: &Site) -> Vec<String> {
    let log = site.run(&["log", "--json"]);
    let decided =
        log.json_lines().filter(|record| record["event"] == "request" && record["kind"].is_string());
    decided
        .map(|record| ["kind", "name", "decision"].map(|key| record[key].as_str().unwrap()).join(" "))
        .collect()
}

#[test]
fn default_deny_stops_and_records_resources_prompts_and_invented_methods() {
    let session = Site::new("default: deny").scripted();
    session.initialize("2025-11-25");
    for request in [read("memory://graph"), get("greet", json!({})), request(1, "admin/dropAll", json!({}))] {
        assert_eq!(outcome(&session.stopped(request.to_string())), "unlisted");
    }
    session.client.send(notification("admin/wipe", json!({})));
    assert_eq!(session.stopped(list("resources").to_string())["result"], json!({"resources": []}));
    assert_eq!(session.stopped(modern(list("prompts")).to_string())["result"]["cacheScope"], "private");
    let expected = [
        "resource memory://graph deny",
        "prompt greet deny",
        "method admin/dropAll deny",
        "method admin/wipe deny",
    ];
    assert_eq!(records(&session.site), expected);
}

#[test]
fn listed_methods_pass_as_requests_and_as_notifications() {
    let session = Site::new("default: deny\nmethods: [vendor/refresh]").scripted();
    session.exchange(request(1, "vendor/refresh", json!({})), json!({}));
    session.client.send(notification("vendor/refresh", json!({"all": true})));
    assert_eq!(session.server.recv()["params"], json!({"all": true}));
}

#[test]
fn a_uri_is_forwarded_unchanged_and_no_spelling_leaves_its_entry() {
    let session =
        Site::new("default: deny\nresources: {'file:///docs/*': {rate_limit: {max: 1, window: 60}}}")
            .scripted();
    for uri in
        ["file:///docs/../etc/passwd", "file:///docs/%2e%2e/etc/passwd", "file:///docs/..%2Fetc/passwd"]
    {
        assert_eq!(outcome(&session.stopped(read(uri).to_string())), "unlisted", "{uri}");
    }
    let (received, _) = session.exchange(read("file:///docs/a%20b.md"), json!({"contents": []}));
    assert_eq!(received["params"]["uri"], "file:///docs/a%20b.md");
    assert_eq!(outcome(&session.stopped(read("file:///docs/c.md").to_string())), "rate_limited");
}

#[test]
fn subscriptions_and_completions_follow_their_item() {
    let session =
        Site::new("resources: {'note://secret': {action: deny}}\nprompts: {leak: {action: deny}}").scripted();
    let subscribe = |uri| request(1, "resources/subscribe", json!({"uri": uri}));
    let complete =
        |name| request(1, "completion/complete", json!({"ref": {"type": "ref/prompt", "name": name}}));
    for denied in [subscribe("note://secret"), complete("leak")] {
        assert_eq!(outcome(&session.stopped(denied.to_string())), "denied");
    }
    for allowed in [subscribe("note://open"), complete("greet")] {
        session.exchange(allowed, json!({}));
    }
}

#[test]
fn a_resource_waits_for_its_approval() {
    let session =
        Site::new("resources: {'note://*': {action: require_approval}}\napprovals: {hold: 5m}").scripted();
    session.client.send(read("note://today"));
    let pending = wait_for("a request", || {
        serde_json::from_str::<Vec<Value>>(&session.site.run(&["approvals", "list", "--json"]).stdout)
            .ok()?
            .pop()
    });
    assert_eq!([&pending["kind"], &pending["tool"]], ["resource", "note://today"]);
    session.assert_quiet();
    session.site.run(&["approvals", "approve", pending["id"].as_str().unwrap()]).exited(0);
    assert_eq!(session.server.recv()["params"]["uri"], "note://today");
}

#[test]
fn hide_denied_leaves_out_what_the_caller_can_never_use() {
    let entries =
        "tools: {b: {action: deny}}\nprompts: {b: {action: deny}}\nresources: {'note:b': {action: deny}}";
    for (hide, shown) in [(false, 2), (true, 1)] {
        let session = Site::new(&format!("hide_denied: {hide}\n{entries}")).scripted();
        for what in ["tools", "prompts", "resources"] {
            let page = json!({what: [{"name": "a", "uri": "note:a"}, {"name": "b", "uri": "note:b"}], "nextCursor": "2"});
            let (_, reply) = session.exchange(list(what), page.clone());
            assert_eq!(
                reply["result"][what].as_array().unwrap()[..],
                page[what].as_array().unwrap()[..shown],
                "{what}"
            );
            assert_eq!(reply["result"]["nextCursor"], "2");
        }
    }
}

#[test]
fn secrets_are_masked_in_contents_messages_progress_and_logs() {
    let session = Site::new("plugins: [{builtin: redact-secrets}]").scripted();
    let text = format!("key {SECRET} here");
    let contents = json!({"contents": [{"uri": "note:a", "text": text}]});
    let messages = json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]});
    let mut seen = vec![
        session.exchange(read("note:a"), contents).1,
        session.exchange(get("greet", json!({})), messages).1,
    ];

    session.server.send(notification("notifications/message", json!({"level": "info", "data": text})));
    seen.push(session.client.recv());
    let mut watched = call(2, "read", json!({}));
    watched["params"]["_meta"] = json!({"progressToken": 7});
    session.client.send(watched);
    session.server.recv();
    session.server.send(notification(
        "notifications/progress",
        json!({"progressToken": 7, "progress": 1, "message": text}),
    ));
    seen.push(session.client.recv());
    assert_eq!(seen[3]["params"]["progressToken"], 7);
    for message in seen.iter().map(Value::to_string) {
        assert_mentions(&message, &["key ", " here"]);
        assert!(!message.contains(SECRET), "{message}");
    }
}

#[test]
fn a_plugin_that_does_not_say_what_it_judges_sees_only_tool_calls() {
    let site = Site::new("plugins: [{path: no.wat}]").with("no.wat", crate::harness::guest::denying("no"));
    let session = site.scripted();
    session.exchange(read("note:a"), json!({"contents": []}));
    assert_eq!(crate::harness::outcome(&session.stopped(call(1, "read", json!({})).to_string())), "denied");
}

#[test]
fn merged_servers_have_their_items_judged_under_the_policys_names() {
    let (a, b) = (Mock::server(), Mock::server());
    let servers = format!("servers:\n  a: {{url: '{}'}}\n  b: {{url: '{}'}}", a.url("/mcp"), b.url("/mcp"));
    let entries = format!("prompts: {{a__greet: {{}}}}\nresources: {{'{}': {{}}}}", a.resource());
    let gateway = Site::new(&format!("default: deny\nhide_denied: true\n{servers}\n{entries}")).listen(&[]);
    let client = gateway.client.session();
    assert!(names(&client.ask(&list("tools"))).is_empty());
    assert_eq!(client.ask(&list("prompts"))["result"]["prompts"], json!([{"name": "a__greet"}]));
    let requests =
        [get("a__greet", json!({})), get("b__greet", json!({})), read(&a.resource()), read(&b.resource())];
    assert_eq!(
        requests.map(|request| outcome(&client.ask(&request)).to_owned()),
        ["allowed", "unlisted", "allowed", "unlisted"]
    );
    assert_eq!(a.first("prompts/get").message["params"]["name"], "greet");
    assert!(b.got("prompts/get").is_empty() && b.got("resources/read").is_empty());
}

#[cfg(unix)]
#[test]
fn a_reload_that_changes_a_list_of_prompts_is_announced() {
    let session = Site::new("").scripted();
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"prompts": {"listChanged": true}}});
    session.exchange(crate::harness::initialize(), hello);
    session.site.write("policy.yaml", crate::harness::policy("prompts: deny"));
    assert_eq!(session.client.recv()["method"], "notifications/prompts/list_changed");
}

#[test]
fn a_resource_of_a_denied_server_goes_to_no_other() {
    let (closed, open) = (Mock::server(), Mock::server());
    let servers = format!(
        "servers:\n  a: {{url: '{}', default: deny}}\n  b: {{url: '{}'}}",
        closed.url("/mcp"),
        open.url("/mcp")
    );
    let gateway = Site::new(&servers).listen(&[]);
    let client = gateway.client.session();
    assert_eq!(outcome(&client.ask(&read(&closed.resource()))), "unlisted");
    assert_eq!(outcome(&client.ask(&read("note://unlisted/but-of-its-scheme"))), "allowed");
    assert_eq!([closed.got("resources/read").len(), open.got("resources/read").len()], [0, 1]);
}

#[test]
fn a_secret_in_a_uri_or_in_a_subscriptions_error_stays_in() {
    let session = Site::new("plugins: [{builtin: redact-secrets}]").scripted();
    assert_eq!(outcome(&session.stopped(read(&format!("note://a?key={SECRET}")).to_string())), "denied");
    assert_eq!(records(&session.site), ["resource note://a?… deny"]);
    session.proxy.wait_for_log("denied note://a?…");
    assert!(!session.proxy.stderr().contains(SECRET));

    session.client.send(request(1, "resources/subscribe", json!({"uri": "note://a"})));
    let error = json!({"code": 1, "message": format!("bad key {SECRET}")});
    session.server.send(json!({"jsonrpc": "2.0", "id": session.server.recv()["id"], "error": error}));
    let reply = session.client.recv();
    assert!(
        reply["error"]["message"].as_str().unwrap().starts_with("bad key")
            && !reply.to_string().contains(SECRET),
        "{reply}"
    );
}
