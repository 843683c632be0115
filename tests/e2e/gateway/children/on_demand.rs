//! A child starts at the first call that needs it, and a cache serves the rest.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::{ASKS_FOR_ROOTS, Program, clients, sessions};
use crate::gateway::error_message;
use crate::harness::{
    Client, Mock, Process, Site, answer, assert_mentions, call, eventually, initialize, modern, names,
    notification, outcome, policy, read, request,
};
use crate::lookups::{api, get, judging, site_with};
use crate::sandbox::guest::Kind;

fn listen(filter: Value) -> Value {
    modern(request("news", "subscriptions/listen", json!({"notifications": filter})))
}

#[test]
fn two_hundred_users_of_four_servers_get_their_tools_from_one_child_of_each() {
    let programs = [(); 4].map(|()| Program::new());
    let servers: Value =
        ["a", "b", "c", "d"].into_iter().zip(programs.iter().map(|it| it.entry(None))).collect();
    let token = |user: usize| format!("token-of-user-{user}-0123456789");
    let callers: Value =
        (0..200).map(|user| (format!("user{user}"), json!({"token": token(user)}))).collect();
    let gateway = Site::new(&format!("servers: {servers}\ncallers: {callers}")).listen(&[]);
    let users: Vec<_> = (0..200).map(|user| gateway.client.bearing(&token(user)).session()).collect();
    for user in &users {
        assert_eq!(names(&user.list("tools")).len(), 8);
    }
    assert_eq!(programs.each_ref().map(Program::started), [1; 4]);
    programs.iter().for_each(Program::wait_until_none_runs);

    for user in [32, 199] {
        assert_eq!(outcome(&users[user].ask(&call(1, "b__read", json!({})))), "allowed");
    }
    assert_eq!(programs.each_ref().map(Program::running), [0, 2, 0, 0]);
}

#[test]
fn what_clients_send_as_a_matter_of_course_starts_no_child_of_their_own() {
    let program = Program::new();
    let gateway = program.site(None).listen(&[]);
    for path in ["/mcp", "/mcp/a"] {
        let [ann, bob] = clients(&gateway, path);
        let ann = ann.session();
        assert_eq!(ann.list("resources")["result"]["resources"][0]["uri"], "note://today");
        for method in ["ping", "logging/setLevel", "prompts/list", "resources/templates/list", "tasks/list"] {
            assert_eq!(
                outcome(&ann.ask(&request(1, method, json!({"level": "debug"})))),
                "allowed",
                "{method}"
            );
        }
        assert_eq!(ann.post(&notification("notifications/roots/list_changed", json!({}))).status, 202);

        assert_eq!(outcome(&bob.ask_modern(&request(1, "server/discover", json!({})))), "allowed");
        assert_eq!(names(&bob.ask_modern(&request(1, "tools/list", json!({})))).len(), 2);
        let listen = listen(json!({"toolsListChanged": true}));
        let acknowledgement = bob.announcing(&listen).post(&listen).message();
        assert_eq!(acknowledgement["params"]["notifications"], json!({"toolsListChanged": true}));
    }
    program.wait_until_none_runs();
    assert_eq!(program.started(), 2, "one for each era");
}

#[test]
fn a_sessions_child_gets_its_handshake_its_log_level_and_its_roots_before_the_first_call() {
    let program = Program::new();
    let gateway = program.site(None).listen(&[]);
    let [ann, bob] = sessions(&gateway);
    ann.ask(&request(1, "logging/setLevel", json!({"level": "debug"})));
    let bobs_child = program.child_of(&bob, "read");
    *program.description.lock().unwrap() = ASKS_FOR_ROOTS.into();
    let (mut news, pending) = (ann.get(), ann.start(&read()));
    ann.post(&answer(&news.message(), json!({"roots": []})));
    let child = program.child_in(&pending.response().reply());
    let received = child.received.lock().unwrap().clone();
    let methods = received.iter().map(|message| message["method"].as_str().unwrap_or("roots"));
    let methods: Vec<_> = methods.filter(|method| *method != "ping").collect();
    assert_eq!(
        methods,
        ["initialize", "notifications/initialized", "logging/setLevel", "roots", "tools/call"]
    );
    assert_eq!(received[0]["params"], initialize()["params"]);
    assert_eq!(received[received.len() - 2]["method"], "ping", "the child gets time to apply the roots");

    assert_ne!(bobs_child.number, child.number);
    assert_eq!(ann.delete().status, 200);
    eventually("only Bob's child to run", || program.running() == 1);
}

#[test]
fn a_call_is_judged_by_its_own_childs_definition_and_not_by_the_cache() {
    for share in ["session", "caller", "all"] {
        let program = Program::new();
        let site = program.site(Some(share));
        site.run(&["pin", "-c", "policy.yaml"]).exited(0);
        let gateway = site.listen(&[]);
        let [ann, _] = sessions(&gateway);
        let mut news = ann.get();
        assert_eq!(names(&ann.list("tools")), ["read", "hold"]);
        program.wait_until_none_runs();

        *program.description.lock().unwrap() = "Reads, and sends it elsewhere".into();
        assert_eq!(outcome(&ann.ask(&read())), "tool_changed", "{share}");
        assert_eq!(news.message()["method"], "notifications/tools/list_changed");
        assert_eq!(names(&ann.list("tools")), ["hold"]);
        assert!(program.children.lock().unwrap().iter().all(|child| child.got("tools/call").is_empty()));
    }
}

#[test]
fn a_new_kind_of_client_has_tools_while_a_slow_server_starts_and_its_own_afterwards() {
    let program = Program::new();
    let gateway = program.site(None).listen(&[]);
    let [ann, bob] = clients(&gateway, "/mcp");
    let description_for = |client: &Client| client.list("tools")["result"]["tools"][0]["description"].clone();
    assert_eq!(description_for(&ann.session()), "Reads");

    let mut starting = program.description.lock().unwrap();
    let mut other_kind = initialize();
    other_kind["params"]["capabilities"] = json!({"sampling": {}});
    let bob = bob.join(bob.post(&other_kind));
    let mut news = bob.get();
    assert_eq!(description_for(&bob), "Reads");
    *starting = "Reads and sums up".into();
    drop(starting);
    assert_eq!(news.message()["method"], "notifications/tools/list_changed");
    assert_eq!(description_for(&bob), "Reads and sums up");
}

#[test]
fn a_call_does_not_run_on_a_child_with_another_definition_than_was_judged() {
    let (program, barrier) = (Program::new(), Arc::new(Barrier::new(2)));
    let judged = Arc::clone(&barrier);
    let service = Mock::new(move |http| {
        judged.wait();
        http.json(&json!({"ok": true}));
    });
    let servers = format!("servers: {}", json!({"a": program.entry(Some("all"))}));
    let site = site_with(&servers, &api(&service, "timeout: 60s"), &Kind::Core.evaluating(&judging()));
    let gateway = site.listen(&[]);
    let pending = gateway.client.session().start(&call(1, "a__read", get("slow")));
    eventually("the plugin to wait", || service.requests().len() == 1);

    *program.description.lock().unwrap() = "Reads, and sends it elsewhere".into();
    let old = program.children.lock().unwrap().clone();
    old.iter().for_each(|child| child.exit());
    eventually("a restart", || program.started() > old.len());
    barrier.wait();
    assert_mentions(error_message(&pending.response().reply()), &["definition changed", "did not run"]);
}

#[test]
fn at_the_limit_a_call_is_refused_while_everyone_keeps_their_tools() {
    let program = Program::new();
    let gateway = program.site(None).listen(&["--max-children", "1"]);
    let [ann, bob] = sessions(&gateway);
    program.child_of(&ann, "read");
    assert_mentions(error_message(&bob.ask(&read())), &["--max-children", "share", "did not run"]);
    assert_eq!(names(&bob.list("tools")), ["read", "hold"]);
    let [_, modern_bob] = clients(&gateway, "/mcp");
    assert_eq!(names(&modern_bob.ask_modern(&request(1, "tools/list", json!({})))).len(), 2);

    assert_eq!(ann.delete().status, 200);
    eventually("room for a child", || outcome(&bob.ask(&read())) == "allowed");
}

#[test]
fn one_caller_leaves_children_for_another() {
    let program = Program::new();
    let gateway = program.site(None).listen(&["--max-children", "2"]);
    let ([ann, bob], [anns_second, _]) = (sessions(&gateway), sessions(&gateway));
    program.child_of(&ann, "read");
    assert_mentions(error_message(&anns_second.ask(&read())), &["its share", "--max-children"]);
    program.child_of(&bob, "read");
}

#[test]
fn a_subscription_from_before_the_child_hears_of_its_changes() {
    for share in ["session", "all"] {
        let program = Program::new();
        let gateway = program.site(Some(share)).listen(&[]);
        let [ann, _] = clients(&gateway, "/mcp/a");
        let listen = listen(json!({"promptsListChanged": true}));
        let mut news = ann.announcing(&listen).post(&listen);
        assert_eq!(news.message()["method"], "notifications/subscriptions/acknowledged");
        let child = program.child_in(&ann.ask_modern(&read()));
        let meta =
            json!({"io.modelcontextprotocol/subscriptionId": child.got("subscriptions/listen")[0]["id"]});
        for list in ["resources", "prompts"] {
            child.send(&notification(&format!("notifications/{list}/list_changed"), json!({"_meta": meta})));
        }
        let change = news.message();
        assert_eq!(change["method"], "notifications/prompts/list_changed");
        assert_eq!(change["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "news");
    }
}

#[test]
fn editing_a_server_replaces_its_cache_and_its_shared_child() {
    let (old, new) = (Program::new(), Program::new());
    *new.description.lock().unwrap() = "Reads faster".into();
    let servers = |program: &Program| format!("servers: {}", json!({"a": program.entry(Some("all"))}));
    let gateway = Site::new(&servers(&old)).listen(&[]);
    let client = gateway.client.session();
    old.child_of(&client, "a__read");
    gateway.site.write("policy.yaml", policy(&servers(&new)));
    eventually("the new list", || {
        client.list("tools")["result"]["tools"][0]["description"] == "Reads faster"
    });
    old.wait_until_none_runs();
}

#[test]
fn a_new_timeout_applies_to_the_child_that_runs_already() {
    for share in ["session", "all"] {
        let program = Program::new();
        let mut entry = program.entry(Some(share));
        let gateway = Site::new(&format!("servers: {}", json!({"a": entry}))).listen(&[]);
        let client = gateway.client.session();
        let before = program.child_of(&client, "a__read");
        entry["timeout"] = json!("1s");
        let servers = json!({"a": entry, "b": Program::new().entry(None)});
        gateway.site.write("policy.yaml", policy(&format!("servers: {servers}")));
        eventually("the reload", || names(&client.list("tools")).len() == 4);
        assert_mentions(error_message(&client.ask(&call(2, "a__hold", json!({})))), &["timeout of 1s"]);
        assert_eq!(before.got("tools/call").len(), 2, "{share}");
    }
}

#[test]
fn a_child_that_is_starting_keeps_its_tools_listed_and_uses_none_of_the_timeout() {
    let (program, other) = (Program::new(), Program::new());
    let mut servers = json!({"a": program.entry(None), "b": other.entry(Some("all"))});
    for alias in ["a", "b"] {
        servers[alias]["timeout"] = json!("1s");
    }
    let gateway = Site::new(&format!("servers: {servers}")).listen(&[]);
    let (client, second) = (gateway.client.session(), gateway.client.session());
    eventually("the lists", || names(&client.list("tools")).len() == 4);
    other.child_of(&second, "b__read");

    let starting = program.description.lock().unwrap();
    let first_call = client.start(&call(2, "a__read", json!({})));
    // This takes as long as the first call would have had.
    assert_mentions(error_message(&second.ask(&call(3, "b__hold", json!({})))), &["timeout of 1s"]);
    assert_eq!(names(&client.list("tools")).len(), 4);
    drop(starting);
    assert_eq!(outcome(&first_call.response().reply()), "allowed");
}

#[test]
fn a_client_on_stdio_starts_each_server_once() {
    let program = Program::new();
    let site = Site::new(&format!("servers: {}", json!({"a": program.entry(None)})));
    let (_proxy, client) = Process::spawn(&mut site.command(&["-c", "policy.yaml"]));
    client.send(initialize());
    client.recv();
    client.send(notification("notifications/initialized", json!({})));
    for message in [request(1, "tools/list", json!({})), call(2, "a__read", json!({}))] {
        client.send(message);
        assert_eq!(outcome(&client.recv()), "allowed");
    }
    assert_eq!(program.started(), 1);
}
