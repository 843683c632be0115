//! What a client sees while its server awaits a sign-in, and after it.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Mutex, mpsc};

use serde_json::json;

use super::{Agent, TOOLS, TOOLS_CHANGED, log_in};
use crate::harness::{
    Mock, Provider, Site, assert_mentions, browse, call, initialize, modern, names, outcome, read, request,
    text,
};

fn open() -> Site {
    Site::new("default: allow")
}

#[test]
fn a_client_stays_connected_and_gets_the_tools_after_the_sign_in() {
    let (site, provider) = (open(), Provider::new());
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    agent.assert_lists(&["sign_in"]);
    assert_eq!(agent.ask(request(1, "ping", json!({})))["result"], json!({}));
    assert_eq!(agent.ask(request(1, "resources/list", json!({})))["result"], json!({"resources": []}));
    let link = agent.link("sign_in");
    assert_eq!(agent.link("read"), link);
    agent.proxy.wait_for_log(&link);

    agent.approve(&link);
    agent.assert_lists(&TOOLS);
    agent.assert_runs("read");
    assert_mentions(text(&agent.ask(call(1, "sign_in", json!({})))), &["is signed in"]);
    let calls = provider.server.got("tools/call");
    assert_eq!(calls.len(), 1);
    assert!(calls[0].head.get("Mcp-Session-Id").is_some());
    assert_eq!(
        provider.server.got("initialize").last().unwrap().message["params"]["clientInfo"]["name"],
        "e2e"
    );
    assert_eq!(provider.got("/register").len(), 1);

    Agent::of(&site, &provider, &[]).greeted(json!({})).assert_runs("read");
    assert_eq!(provider.got("/authorize").len(), 1);
}

#[test]
fn a_list_that_the_server_turns_out_to_lack_is_empty() {
    let provider = Provider::guarding(|http| {
        match http.request.method.as_str() {
        "prompts/list" => http.json(
            &json!({"jsonrpc": "2.0", "id": http.request.message["id"], "error": {"code": -32601, "message": "no"}}),
        ),
        _ => http.serve(),
    }
    });
    let site = open();
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    agent.approve(&agent.link("sign_in"));
    assert_eq!(agent.ask(request(1, "prompts/list", json!({})))["result"], json!({"prompts": []}));
}

#[test]
fn among_merged_servers_one_awaits_its_sign_in_whatever_the_policy_lists() {
    let (provider, plain) = (Provider::new(), Mock::server());
    let site = Site::new(&format!(
        "default: deny\nhide: ['*__delete', '*__locate']\ntools: {{notes__read: {{}}, plain__read: {{}}}}\n\
         servers: {{notes: {{url: '{}'}}, plain: {{url: '{}'}}}}",
        provider.url(),
        plain.url("/mcp")
    ));
    let agent = Agent::start(&mut site.command(&["-c", "policy.yaml"])).greeted(json!({}));
    agent.assert_lists(&["notes__sign_in", "plain__read"]);
    agent.assert_runs("plain__read");

    agent.approve(&agent.link("notes__sign_in"));
    agent.assert_lists(&["notes__read", "plain__read"]);
    agent.assert_runs("notes__read");
    assert_ne!(outcome(&agent.ask(call(1, "notes__delete", json!({})))), "allowed");
    assert!(plain.requests().iter().all(|request| request.head.get("Authorization").is_none()));
}

#[test]
fn a_provider_that_has_not_answered_yet_does_not_hide_the_link() {
    let provider = Provider::new();
    let site = Site::new(&format!("default: allow\nservers: {{notes: {{url: '{}'}}}}", provider.url()));
    let stalled = provider.grants();
    let agent = Agent::start(&mut site.command(&["-c", "policy.yaml"])).greeted(json!({}));
    agent.assert_lists(&["notes__sign_in"]);
    let link = agent.link("notes__sign_in");

    drop(stalled);
    agent.approve(&link);
    agent.assert_runs("notes__read");
}

#[test]
fn a_provider_that_is_down_is_named_although_the_401_points_at_no_metadata() {
    let (site, provider) = (open(), Provider::new());
    provider.grants().is_down = true;
    let metadata = json!({"authorization_servers": [provider.issuer.url("")]});
    let server =
        Mock::new(
            move |http| {
                if http.request.path == "/mcp" { http.respond(401, "", "") } else { http.json(&metadata) }
            },
        );
    let agent = Agent::start(&mut site.command(&["-c", "policy.yaml", "--upstream", &server.url("/mcp")]));
    let reply = agent.greeted(json!({})).ask(call(1, "sign_in", json!({})));
    assert_mentions(text(&reply), &[&provider.issuer.url(""), "503"]);
}

#[test]
fn a_running_proxy_notices_login_and_logout() {
    let (site, provider) = (open(), Provider::new());
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    agent.assert_lists(&["sign_in"]);
    log_in(&site, &[&provider.url()]);
    agent.notification(TOOLS_CHANGED);
    agent.assert_runs("read");

    site.run(&["logout", &provider.url()]).exited(0);
    provider.grants().access_tokens.clear();
    assert_mentions(&agent.link("read"), &["/authorize"]);
    agent.assert_lists(&["sign_in"]);
}

#[test]
fn a_legacy_client_that_opens_links_is_asked_to_and_told_when_that_is_done() {
    let (site, provider) = (open(), Provider::new());
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({"elicitation": {"url": {}}}));
    let error = &agent.ask(read())["error"];
    assert_eq!(error["code"], -32042, "{error}");
    let asked = &error["data"]["elicitations"][0];
    assert_eq!(browse(asked["url"].as_str().unwrap()).0, 200);
    let complete = agent.notification("notifications/elicitation/complete");
    assert_eq!(complete["params"]["elicitationId"].as_str().unwrap(), asked["elicitationId"]);
    agent.assert_runs("read");
}

#[test]
fn a_modern_client_is_asked_for_input_and_its_retry_runs_after_the_sign_in() {
    let (site, provider) = (open(), Provider::new());
    let agent = Agent::of(&site, &provider, &[]);
    assert_eq!(outcome(&agent.ask(modern(request(0, "server/discover", json!({}))))), "allowed");
    agent.peer.send(modern(request(
        9,
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    )));
    agent.notification("notifications/subscriptions/acknowledged");
    assert_eq!(names(&agent.ask(modern(request(1, "tools/list", json!({}))))), ["sign_in"]);

    let mut call = modern(read());
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({"elicitation": {"url": {}}});
    let asked = agent.ask(call.clone())["result"].clone();
    let (key, input) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
    call["params"]["requestState"] = asked["requestState"].clone();
    call["params"]["inputResponses"] = json!({key: {"action": "decline"}});
    assert_eq!(agent.ask(call.clone())["result"]["isError"], true);

    call["params"]["inputResponses"][key]["action"] = json!("accept");
    agent.peer.send(call);
    assert_eq!(browse(input["params"]["url"].as_str().unwrap()).0, 200);
    let (mut reply, mut is_told) = (None, false);
    while reply.is_none() || !is_told {
        let message = agent.peer.recv();
        is_told |= message["method"] == TOOLS_CHANGED;
        reply = reply.or(Some(message).filter(|it| it["id"] == 1));
    }
    assert_eq!(text(&reply.unwrap()), "{}");
    let ran = provider.server.got("tools/call").pop().unwrap().message;
    assert!(ran["params"].get("requestState").is_none(), "{ran}");
}

#[test]
fn a_refused_sign_in_gets_a_new_link_and_a_stray_callback_ends_none() {
    let (site, provider) = (open(), Provider::new());
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    let first = agent.link("sign_in");
    provider.grants().denies = true;
    assert_eq!(browse(&first).0, 400);
    agent.proxy.wait_for_log("failed");
    provider.grants().denies = false;

    let second = agent.link("sign_in");
    assert_ne!(second, first);
    let url = url::Url::parse(&second).unwrap();
    let (_, redirect_uri) = url.query_pairs().find(|(name, _)| name == "redirect_uri").unwrap();
    assert_eq!(browse(&format!("{redirect_uri}?code=guess&state=guess")).0, 400);
    agent.approve(&second);
    agent.assert_runs("read");
}

#[test]
fn a_fixed_port_is_taken_only_while_its_link_is_in_use() {
    let (site, provider) = (open(), Provider::new());
    let other_program = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let redirect_uri = format!("http://localhost:{}/back", other_program.local_addr().unwrap().port());
    let flags = ["--oauth-client-id", "mine", "--oauth-redirect-uri", &redirect_uri];
    let agent = Agent::of(&site, &provider, &flags).greeted(json!({}));
    let link = agent.link("sign_in");
    assert_mentions(&browse(&link).1, &["must come back to port"]);

    drop(other_program);
    agent.approve(&link);
    agent.assert_runs("read");
    let asked = &provider.got("/authorize")[0];
    assert_eq!((asked["client_id"].as_str(), &asked["redirect_uri"]), ("mine", &redirect_uri));
    assert!(provider.got("/register").is_empty());
}

#[test]
fn a_server_with_an_authorization_header_or_without_oauth_starts_no_sign_in() {
    let (site, provider) = (open(), Provider::new());
    let reply = Agent::of(&site, &provider, &["--header", "Authorization: Bearer stale"]).ask(initialize());
    assert_mentions(&reply["error"].to_string(), &["401", "wants credentials"]);
    assert!(provider.issuer.requests().is_empty());

    let keyed = Mock::new(|http| http.respond(if http.request.path == "/mcp" { 401 } else { 404 }, "", ""));
    let agent = Agent::start(&mut site.command(&["-c", "policy.yaml", "--upstream", &keyed.url("/mcp")]));
    assert_mentions(&agent.ask(initialize())["error"].to_string(), &["401", "wants credentials"]);
}

#[test]
fn a_legacy_client_signs_in_to_a_server_that_is_only_modern() {
    let provider = Provider::guarding(|http| match http.request.method.as_str() {
        "initialize" => http.respond(400, "", ""),
        _ => http.serve(),
    });
    let site = open();
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    agent.approve(&agent.link("sign_in"));
    agent.assert_lists(&TOOLS);
    agent.assert_runs("read");
}

#[test]
fn a_server_that_speaks_only_sse_asks_for_the_sign_in_on_its_stream() {
    let (answers, unsent) = mpsc::channel();
    let unsent = Mutex::new(unsent);
    let provider = Provider::guarding(move |http| {
        if http.request.method == "GET" {
            http.stream();
            http.write("event: endpoint\ndata: /messages\n\n");
            return unsent.lock().unwrap().iter().for_each(|answer| http.event(&answer));
        }
        if http.request.message.get("id").is_some() {
            answers.send(http.reply()).unwrap();
        }
        http.respond(202, "", "");
    });
    let site = open();
    let agent = Agent::of(&site, &provider, &["--upstream-transport", "sse"]).greeted(json!({}));
    agent.approve(&agent.link("sign_in"));
    agent.assert_runs("read");
}

#[test]
fn a_client_that_lists_again_at_each_change_comes_to_rest() {
    let provider = Provider::new();
    let site = Site::new(&format!("default: allow\nservers: {{notes: {{url: '{}'}}}}", provider.url()));
    let agent = Agent::start(&mut site.command(&["-c", "policy.yaml"])).greeted(json!({}));
    for _ in 0..20 {
        agent.assert_lists(&["notes__sign_in"]);
    }
    assert_eq!(*agent.notifications.borrow(), [] as [serde_json::Value; 0]);
    assert_eq!(provider.got("/register").len(), 1);
}
