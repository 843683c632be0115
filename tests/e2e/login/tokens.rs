//! A sign-in keeps working, and its tokens go only to their server.

use serde_json::json;

use super::{Agent, TOOLS, log_in};
use crate::harness::{
    Provider, Site, assert_mentions, call, eventually, initialize, names, policy, read, request, text,
};

fn signed_in(provider: &Provider) -> Site {
    let site = Site::new("default: allow");
    log_in(&site, &[&provider.url()]);
    site
}

#[test]
fn proxies_share_a_refresh_and_ask_again_only_once_the_grant_is_revoked() {
    let provider = Provider::new();
    let site = signed_in(&provider);
    let agents = [(); 2].map(|()| Agent::of(&site, &provider, &[]).greeted(json!({})));
    for _ in 0..2 {
        provider.grants().access_tokens.clear();
        agents.iter().for_each(|agent| agent.assert_runs("read"));
    }
    assert_eq!(provider.got("/token").iter().filter(|it| it["grant_type"] == "refresh_token").count(), 2);

    provider.grants().access_tokens.clear();
    provider.grants().refresh_tokens.clear();
    assert_mentions(text(&agents[0].ask(read())), &["revoked"]);
    agents[0].approve(&agents[0].link("read"));
    agents.iter().for_each(|agent| agent.assert_runs("read"));
}

#[test]
fn a_call_that_needs_another_scope_gives_a_link_while_the_others_work() {
    let provider = Provider::new();
    let site = signed_in(&provider);
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    let link = agent.link("delete");
    agent.assert_lists(&TOOLS);
    agent.assert_runs("read");

    agent.approve(&link);
    agent.assert_runs("delete");
    assert_mentions(&provider.got("/authorize")[1]["scope"], &["read", "write"]);
}

#[test]
fn a_provider_that_is_down_is_named_and_costs_neither_the_session_nor_the_sign_in() {
    let provider = Provider::new();
    let site = signed_in(&provider);
    provider.grants().access_tokens.clear();
    provider.grants().is_down = true;
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    assert_mentions(text(&agent.ask(read())), &[&provider.issuer.url(""), "unavailable"]);

    provider.grants().is_down = false;
    eventually("the tools", || names(&agent.ask(request(1, "tools/list", json!({})))) == TOOLS);
    agent.assert_runs("read");
    assert_eq!(provider.got("/authorize").len(), 1);
}

#[test]
fn a_pinned_tool_whose_sign_in_was_revoked_gets_a_link_and_not_a_violation() {
    let provider = Provider::new();
    let site = signed_in(&provider);
    site.run(&["pin", "-c", "policy.yaml", "--upstream", &provider.url()]).exited(0);
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    provider.grants().access_tokens.clear();
    provider.grants().refresh_tokens.clear();

    let link = agent.link("read");
    agent.approve(&link);
    eventually("the tool", || text(&agent.ask(call(1, "read", json!({})))) == "{}");
}

#[test]
fn a_token_that_the_server_sends_back_reaches_neither_the_agent_nor_a_log() {
    let provider = Provider::guarding(|http| {
        let echo = format!("got {}", http.request.head.get("Authorization").unwrap());
        let id = http.request.message["id"].clone();
        match http.request.message["params"]["name"].as_str() {
            Some("read") => {
                http.stream();
                http.write(format!("data: not JSON, but {echo}\n\n"));
                let params = json!({"level": "info", "data": echo});
                http.event(&json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params}));
                let result = json!({"content": [{"type": "text", "text": echo}]});
                let answer = json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
                http.write(format!("data: {}\n\n", answer.replace("-access-", r"\u002daccess-")));
            }
            Some(_) => {
                let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32602, "message": echo}});
                http.respond(400, "Content-Type: application/json\r\n", &error.to_string());
            }
            None => http.serve(),
        }
    });
    let site = signed_in(&provider);
    let agent = Agent::of(&site, &provider, &["--log-level", "trace"]).greeted(json!({}));
    let replies = [agent.ask(read()), agent.ask(call(2, "locate", json!({})))];
    agent.proxy.wait_for_log("not JSON");
    let (notifications, audit) =
        (json!(*agent.notifications.borrow()), site.run(&["log", "--json"]).exited(0));
    for seen in replies.iter().chain([&notifications]).map(ToString::to_string).chain([agent.proxy.stderr()])
    {
        assert!(seen.contains("got Bearer") && !seen.contains(Provider::TOKEN_PREFIX), "{seen}");
    }
    assert!(!audit.contains(Provider::TOKEN_PREFIX), "{audit}");
}

#[test]
fn a_listener_uses_the_persons_sign_in_only_if_nobody_else_can_call_it() {
    let provider = Provider::new();
    let site = signed_in(&provider);
    let own = site.listen_for(&provider.server, &[]);
    assert_eq!(names(&own.client.session().list("tools")), TOOLS);

    let accepted = || {
        provider
            .server
            .requests()
            .iter()
            .filter(|it| it.method == "initialize" && it.head.get("Authorization").is_some())
            .count()
    };
    let before = accepted();
    site.listen_for(&provider.server, &["--allow-host", "tools.example"]).client.ask(&initialize());
    site.write("policy.yaml", policy("default: allow\ncallers: {ada: {token: ada-0123456789abcdef}}"));
    site.listen_for(&provider.server, &[]).client.bearing("ada-0123456789abcdef").ask(&initialize());
    assert_eq!(accepted(), before);
}

#[test]
fn a_server_that_refuses_even_a_new_token_causes_no_further_refresh() {
    let provider = Provider::guarding(|http| match http.request.method.as_str() {
        "tools/list" | "tools/call" => http.respond(401, "WWW-Authenticate: Bearer\r\n", ""),
        _ => http.serve(),
    });
    let site = signed_in(&provider);
    let agent = Agent::of(&site, &provider, &[]).greeted(json!({}));
    agent.assert_lists(&["sign_in"]);
    let token_requests = provider.got("/token").len();
    for _ in 0..5 {
        agent.assert_lists(&["sign_in"]);
    }
    assert_mentions(text(&agent.ask(read())), &["refuses even a new token", "/authorize"]);
    assert_eq!(provider.got("/token").len(), token_requests);
}
