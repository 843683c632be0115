//! Several servers behind one endpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::harness::{
    Client, Echo, Mock, Process, Puppet, Site, answer, call, eventually, initialize, modern, names,
    notification, outcome, policy, read, request,
};

fn servers(a: &Mock, b: &Mock) -> String {
    format!("servers:\n  a: {{url: '{}'}}\n  b: {{url: '{}'}}\n", a.url("/mcp"), b.url("/mcp"))
}

fn offers(client: &Client, tool: &str) -> bool {
    names(&client.list("tools")).contains(&tool)
}

#[test]
fn a_child_and_an_http_server_are_used_under_one_policy() {
    let (puppet, web) = (Puppet::new(), Mock::server());
    let [program, port] = puppet.command();
    let servers = json!({"shell": {"command": program, "args": [port]}, "web": {"url": web.url("/mcp")}});
    let gateway = Site::new(&format!("servers: {servers}\nhide: [shell__delete]")).listen(&[]);
    let pending = gateway.client.start(&initialize());
    let _lister = Echo::new(puppet.peer());
    let client = gateway.client.join(pending.response());
    let pending = client.start(&call(1, "shell__read", json!({})));
    let shell = Echo::new(puppet.peer());
    assert_eq!(outcome(&pending.response().reply()), "allowed");
    assert_eq!(
        ["shell__delete", "web__delete"].map(|tool| client.judge(tool, json!({}))),
        ["hidden", "allowed"]
    );
    assert_eq!(shell.calls(), [json!({"name": "read", "arguments": {}})]);
    assert_eq!(web.first("tools/call").message["params"]["name"], "delete");
}

#[test]
fn tools_are_merged_in_both_eras() {
    let (a, b) = (Mock::server(), Mock::server());
    let gateway = Site::new(&(servers(&a, &b) + "hide: [a__delete, a__locate, b__locate]")).listen(&[]);
    let modern = gateway.client.ask_modern(&request(1, "tools/list", json!({})));
    assert!(modern["result"]["ttlMs"].is_u64() && modern["result"]["cacheScope"].is_string(), "{modern}");
    for list in [modern, gateway.client.session().list("tools")] {
        assert_eq!(names(&list), ["a__read", "b__read", "b__delete"]);
    }
    assert_eq!(outcome(&gateway.client.ask_modern(&call(1, "b__read", json!({})))), "allowed");
    assert_eq!(b.first("tools/call").head.get("Mcp-Name"), Some("read"));
    assert!(a.got("tools/call").is_empty());
}

#[test]
fn a_server_is_served_alone_under_its_own_names_and_the_same_policy() {
    let (a, b) = (Mock::server(), Mock::server());
    let site = Site::new(&(servers(&a, &b) + "hide: [b__delete]"));
    let (all, one) = (site.listen(&[]), site.listen(&["--server", "b"]));
    for client in [all.client.at("/mcp/b").session(), one.client.session()] {
        assert_eq!(names(&client.list("tools")), ["read", "locate"]);
        assert_eq!(["read", "delete"].map(|tool| client.judge(tool, json!({}))), ["allowed", "hidden"]);
    }
    assert_eq!(all.client.at("/mcp/nobody").post(&initialize()).status, 404);
    assert!(a.got("tools/call").is_empty());
}

#[test]
fn servers_are_merged_for_a_stdio_client() {
    let (a, b) = (Mock::server(), Mock::server());
    let site = Site::new(&servers(&a, &b));
    let (_proxy, client) = Process::spawn(&mut site.command(&["-c", "policy.yaml"]));
    client.send(initialize());
    assert_eq!(client.recv()["result"]["capabilities"]["tools"]["listChanged"], true);
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    client.send(call(1, "b__read", json!({})));
    assert_eq!(b.first("tools/call").message["params"], read()["params"]);
}

#[test]
fn prompts_and_their_completions_are_prefixed() {
    let (a, b) = (Mock::server(), Mock::server());
    let gateway = Site::new(&servers(&a, &b)).listen(&[]);
    let client = gateway.client.session();
    assert_eq!(
        client.list("prompts")["result"]["prompts"],
        json!([{"name": "a__greet"}, {"name": "b__greet"}])
    );
    client.ask(&request(1, "prompts/get", json!({"name": "b__greet"})));
    assert_eq!(b.first("prompts/get").message["params"]["name"], "greet");
    let params =
        json!({"ref": {"type": "ref/prompt", "name": "a__greet"}, "argument": {"name": "x", "value": ""}});
    client.ask(&request(2, "completion/complete", params));
    assert_eq!(a.first("completion/complete").message["params"]["ref"]["name"], "greet");
}

#[test]
fn resources_are_routed_by_uri() {
    let (a, b) = (Mock::server(), Mock::server());
    let gateway = Site::new(&servers(&a, &b)).listen(&[]);
    let client = gateway.client.session();
    assert_eq!(client.list("resources")["result"]["resources"][1]["uri"], b.resource());
    assert_eq!(outcome(&client.ask(&request(1, "resources/read", json!({"uri": b.resource()})))), "allowed");
    assert_eq!([a.got("resources/read").len(), b.got("resources/read").len()], [0, 1]);
}

#[test]
fn resources_and_prompts_follow_the_default() {
    let (a, b) = (Mock::server(), Mock::server());
    let gateway = Site::new(&(servers(&a, &b) + "default: deny")).listen(&[]);
    let client = gateway.client.session();
    assert_eq!(outcome(&client.ask(&request(1, "resources/read", json!({"uri": a.resource()})))), "error");
    assert_eq!(outcome(&client.ask(&request(2, "prompts/get", json!({"name": "a__greet"})))), "error");
}

#[test]
fn tasks_with_one_id_stay_apart() {
    let (a, b) = (Mock::server(), Mock::server());
    let gateway = Site::new(&servers(&a, &b)).listen(&[]);
    let client = gateway.client.session();
    let [first, second] = ["a__read", "b__read"].map(|tool| {
        client.ask(&request(1, "tools/call", json!({"name": tool, "task": {}})))["result"]["task"]["taskId"].clone()
    });
    assert_ne!(first, second);
    assert_eq!(client.ask(&request(2, "tasks/get", json!({"taskId": second})))["result"]["taskId"], second);
    assert_eq!(b.first("tasks/get").message["params"]["taskId"], "t1");
    assert!(a.got("tasks/get").is_empty());
}

#[test]
fn requests_from_two_servers_with_one_id_stay_apart() {
    let [a, b] = ["a", "b"].map(|alias| {
        Mock::on("tools/call", move |http| {
            http.stream();
            http.event(&request(7, "roots/list", json!({"from": alias})));
            http.linger();
        })
    });
    let gateway = Site::new(&servers(&a, &b)).listen(&[]);
    let client = gateway.client.session();
    let open = [(1, "a__read"), (2, "b__read")].map(|(id, tool)| {
        let mut stream = client.post(&call(id, tool, json!({})));
        (stream.message(), stream)
    });
    assert_ne!(open[0].0["id"], open[1].0["id"]);
    for (question, _) in &open {
        assert_eq!(client.post(&answer(question, question["params"].clone())).status, 202);
    }
    for (server, alias) in [(a, "a"), (b, "b")] {
        assert_eq!(
            server.first("POST").message,
            json!({"jsonrpc": "2.0", "id": 7, "result": {"from": alias}})
        );
    }
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

#[test]
fn a_long_or_odd_name_is_made_safe_and_still_routed() {
    let name = "files/read.".repeat(8);
    let list = json!({"tools": [tool(&name)]});
    let (a, b) = (Mock::on("tools/list", move |http| http.answer(list.clone())), Mock::server());
    let gateway = Site::new(&servers(&a, &b)).listen(&[]);
    let client = gateway.client.session();
    let list = client.list("tools");
    let merged = names(&list)[0];
    assert!(merged.len() <= 64 && merged.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)));
    assert_eq!(client.judge(merged, json!({})), "allowed");
    assert_eq!(a.first("tools/call").message["params"]["name"], name);
}

#[test]
fn an_empty_cursor_is_followed_and_one_that_repeats_is_not() {
    let a = Mock::on("tools/list", |http| {
        let name = if http.request.message["params"]["cursor"] == "" { "second" } else { "first" };
        http.answer(json!({"tools": [tool(name)], "nextCursor": ""}));
    });
    let gateway = Site::new(&servers(&a, &Mock::server())).listen(&[]);
    let list = gateway.client.session().list("tools");
    assert_eq!(names(&list)[..3], ["a__first", "a__second", "b__read"]);
    assert_eq!(list["result"].get("nextCursor"), None);
}

#[test]
fn a_server_that_is_down_costs_only_its_own_tools_and_rejoins() {
    let up = Arc::new(AtomicBool::new(false));
    let switch = Arc::clone(&up);
    let flaky = Mock::new(move |http| {
        if up.load(Ordering::SeqCst) {
            http.serve();
        }
    });
    let gateway = Site::new(&servers(&Mock::server(), &flaky).replace(" b:", " flaky:")).listen(&[]);
    let client = gateway.client.session();
    let mut news = client.get();
    assert_eq!(names(&client.list("tools")), ["a__read", "a__delete", "a__locate"]);
    assert_ne!(client.judge("flaky__read", json!({})), "allowed");
    gateway.proxy.wait_for_log("flaky");
    switch.store(true, Ordering::SeqCst);
    eventually("the server to rejoin", || offers(&client, "flaky__read"));
    while news.message()["method"] != "notifications/tools/list_changed" {}
}

#[test]
fn a_server_that_never_answers_costs_only_its_own_tools() {
    let gateway = Site::new(&servers(&Mock::server(), &Mock::new(|http| http.linger()))).listen(&[]);
    let client = gateway.client.session();
    assert!(offers(&client, "a__read"));
    assert_eq!(client.judge("a__read", json!({})), "allowed");
}

#[cfg(unix)]
#[test]
fn a_child_that_keeps_crashing_is_restarted_and_costs_only_its_own_tools() {
    let crasher = "  c: {command: sh, args: [-c, 'echo >> starts.log; exit 1']}";
    let gateway = Site::new(&(servers(&Mock::server(), &Mock::server()) + crasher)).listen(&[]);
    let client = gateway.client.session();
    eventually("a restart", || std::fs::read(gateway.site.path("starts.log")).is_ok_and(|log| log.len() > 1));
    assert_eq!(client.judge("a__read", json!({})), "allowed");
}

#[test]
fn editing_servers_takes_effect_and_leaves_the_untouched_running() {
    let (a, b, c) = (Mock::server(), Mock::server(), Mock::server());
    let gateway = Site::new(&servers(&a, &b)).listen(&[]);
    let client = gateway.client.session();
    let mut news = client.get();
    assert!(offers(&client, "b__read"));
    gateway.site.write("policy.yaml", policy(&servers(&a, &c).replace(" b:", " c:")));
    while news.message()["method"] != "notifications/tools/list_changed" {}
    eventually("the new server", || offers(&client, "c__read") && !offers(&client, "b__read"));
    assert_eq!(["a__read", "c__read"].map(|tool| client.judge(tool, json!({}))), ["allowed", "allowed"]);
    assert_eq!(a.got("initialize").len(), 1);
}

#[cfg(unix)]
#[test]
fn a_child_gets_its_own_environment_and_no_other_secret() {
    use crate::harness::{Gateway, assert_mentions, wait_for};

    let site = Site::new(
        "servers:
  a: {command: sh, args: [-c, 'env > part; mv part env.log; cat > /dev/null'], env: {MINE: '${FOR_A}'}}
  b: {command: sh, args: [-c, 'cat > /dev/null'], env: {MINE: '${FOR_B}'}}
callers: {ann: {token: '${FOR_ANN}'}}",
    );
    let token = "secret-of-ann-0123456789";
    let variables =
        [("FOR_A", "mine"), ("FOR_B", "secret-of-b"), ("FOR_ANN", token), ("STRAY", "secret-of-nobody")];
    let gateway = Gateway::start(&site, site.listener(&[]).envs(variables));
    let _pending = gateway.client.bearing(token).start(&initialize());
    let environment = wait_for("the child", || std::fs::read_to_string(site.path("env.log")).ok());
    assert!(!environment.contains("secret-of"));
    assert_mentions(&environment, &["MINE=mine", "PATH="]);
}

#[test]
fn a_silent_server_does_not_fail_discovery() {
    let gateway = Site::new(&servers(&Mock::server(), &Mock::new(|http| http.linger()))).listen(&[]);
    let reply = gateway.client.ask_modern(&request(1, "server/discover", json!({})));
    assert_eq!(reply["result"]["supportedVersions"], json!(["2026-07-28"]), "{reply}");
}

#[test]
fn an_answer_reaches_the_server_that_asked_though_it_has_been_edited() {
    let old = Mock::on("tools/call", |http| {
        http.stream();
        http.event(&request(7, "roots/list", json!({})));
        http.linger();
    });
    let (new, b) = (Mock::server(), Mock::server());
    let gateway = Site::new(&servers(&old, &b)).listen(&[]);
    let client = gateway.client.session();
    let mut stream = client.post(&call(1, "a__read", json!({})));
    let question = stream.message();
    gateway.site.write("policy.yaml", policy(&servers(&new, &b)));
    eventually("the new server", || offers(&client, "a__read") && !new.got("tools/list").is_empty());
    assert_eq!(client.post(&answer(&question, json!({"roots": []}))).status, 202);
    assert_eq!(old.first("POST").message, json!({"jsonrpc": "2.0", "id": 7, "result": {"roots": []}}));
    assert!(new.got("POST").is_empty());
}

#[test]
fn a_subscription_rejoins_a_server_that_broke_it_off() {
    let flaky = Mock::on("subscriptions/listen", |http| {
        let meta = json!({"io.modelcontextprotocol/subscriptionId": http.request.message["id"]});
        http.stream();
        if http.earlier > 0 {
            http.event(&notification("notifications/prompts/list_changed", json!({"_meta": meta})));
            http.linger();
        }
    });
    let steady = Mock::on("subscriptions/listen", |http| {
        http.stream();
        http.linger();
    });
    let gateway = Site::new(&servers(&steady, &flaky)).listen(&[]);
    let listen =
        request("news", "subscriptions/listen", json!({"notifications": {"promptsListChanged": true}}));
    let mut news = gateway.client.announcing(&listen).post(&modern(listen.clone()));
    while news.message()["method"] != "notifications/prompts/list_changed" {}
    assert_eq!(flaky.got("subscriptions/listen").len(), 2);
}
