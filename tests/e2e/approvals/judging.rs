//! Approvals beside rules, plugins, limits and reloads.

use serde_json::json;

use super::{Agent, HELD, UNHELD, approve, first_pending, pending, ran, saying, set_up, told_to_wait, write};
use crate::harness::guest::evaluating;
use crate::harness::{Mock, Site, assert_mentions, call, denial, modern, outcome, policy};

#[test]
fn each_source_asks_and_check_exits_3() {
    for (source, rule) in [
        ("tools: {write: {action: require_approval}}", "write"),
        ("tools: {'*': {rules: [{name: all, action: require_approval}]}}", "all"),
        (
            "tools: {write: {rules: [{name: small, conditions: [{path: args.n, op: lt, value: 5}], otherwise: require_approval}]}}",
            "small",
        ),
        ("default: require_approval", "default"),
        ("plugins: [{name: wary, path: wary.wat}]", "wary"),
    ] {
        let site = Site::new(&format!("{source}\napprovals: {{hold: 0}}"))
            .with("wary.wat", saying(json!({"decision": "require_approval"})));
        site.run(&["check", "-c", "policy.yaml", "write"]).exited(3);
        assert!(pending(&site).is_empty(), "{source}");

        let session = site.serve();
        let reply = session.ask(write(1));
        assert_eq!(denial(&reply)["rule"], rule);
        approve(&site, &told_to_wait(&reply));
        assert_eq!(outcome(&session.ask(write(2))), "allowed", "{source}");
        assert_eq!(session.server.calls().len(), 1);
    }
}

#[test]
fn nobody_is_asked_about_a_call_that_is_denied() {
    let site = Site::new(&format!("{UNHELD}\nplugins: [{{name: strict, path: strict.wat}}]"))
        .with("strict.wat", saying(json!({"decision": "deny"})));
    assert_eq!(outcome(&site.serve().ask(write(1))), "denied");
    assert!(pending(&site).is_empty());
}

#[test]
fn waiting_takes_no_limit_and_nobody_is_asked_about_a_call_over_one() {
    let (site, _server, agent) =
        set_up(&UNHELD.replace("require_approval", "require_approval, rate_limit: {max: 1, window: 1h}"));
    told_to_wait(&agent.ask(write(1)));
    approve(&site, &told_to_wait(&agent.ask(write(2))));
    assert_eq!(outcome(&agent.ask(write(3))), "allowed");
    assert_eq!(outcome(&agent.ask(write(4))), "rate_limited");
    assert!(pending(&site).is_empty());
}

#[test]
fn a_new_objection_needs_a_new_approval() {
    let (site, server, agent) = set_up(HELD);
    let first = agent.hold(write(1));
    let stricter = "tools: {'*': {action: require_approval, reason: There is a freeze}, ";
    site.write("policy.yaml", policy(&HELD.replace("tools: {", stricter)));
    agent.proxy.wait_for_log("policy reloaded");
    approve(&site, &first);

    let second = first_pending(&site);
    assert_ne!(second["id"], first.as_str());
    assert_mentions(second["reason"].as_str().unwrap(), &["Writing needs a person", "There is a freeze"]);
    assert_eq!(ran(&server), json!([]));
    approve(&site, second["id"].as_str().unwrap());
    assert_eq!(outcome(&agent.reply()), "allowed");
}

#[test]
fn the_policy_in_force_judges_an_approved_call() {
    for (edited, expected) in
        [(HELD.replace("require_approval", "deny"), "denied"), (format!("{HELD}\nhide: [delete]"), "allowed")]
    {
        let (site, _server, agent) = set_up(HELD);
        let id = agent.hold(write(1));
        site.write("policy.yaml", policy(&edited));
        agent.proxy.wait_for_log("policy reloaded");
        approve(&site, &id);
        assert_eq!(outcome(&agent.reply()), expected);
    }
}

#[test]
fn the_server_gets_the_rewritten_arguments_that_were_shown() {
    let rewriting = |path: &str| saying(json!({"decision": "allow", "arguments": {"path": path}}));
    let body = format!("{HELD}\nplugins: [{{name: mover, path: mover.wat, may: [rewrite_arguments]}}]");
    let (site, server) = (Site::new(&body).with("mover.wat", rewriting("one/a.txt")), Mock::server());
    let agent = Agent::new(&site, &server);
    let id = agent.hold(write(1));
    assert_eq!(first_pending(&site)["arguments"], json!({"path": "one/a.txt"}));

    site.write("mover.wat", rewriting("two/a.txt"));
    agent.proxy.wait_for_log("policy reloaded");
    approve(&site, &id);
    let again = first_pending(&site);
    assert_eq!(again["arguments"], json!({"path": "two/a.txt"}));
    approve(&site, again["id"].as_str().unwrap());
    assert_eq!(outcome(&agent.reply()), "allowed");
    assert_eq!(ran(&server), json!([{"path": "two/a.txt"}]));
}

#[test]
fn a_plugins_state_is_stored_once_though_the_call_is_judged_twice() {
    // Finds the digit after `#` in its input, and puts the next one in its state and its reason.
    let count = "(call $read (i32.const 4096))
        (loop $scan
          (local.set $length (i32.sub (local.get $length) (i32.const 1)))
          (if (i32.eq (i32.load8_u offset=4096 (local.get $length)) (i32.const 35))
            (then (i32.store8 (i32.const 75) (i32.add (i32.load8_u offset=4097 (local.get $length)) (i32.const 1)))))
          (br_if $scan (local.get $length)))
        (i32.store8 (i32.const 88) (i32.load8_u (i32.const 75)))
        (call $say)";
    let counter = evaluating(r##"{"state":"#1","reason":"1","decision":"require_approval"}"##, count);
    let site =
        Site::new("plugins: [{name: counter, path: counter.wat, may: [state]}]").with("counter.wat", counter);
    let agent = Agent::new(&site, &Mock::server());
    for round in 1..=3 {
        let id = agent.hold(write(round));
        assert_eq!(first_pending(&site)["reason"], round.to_string());
        approve(&site, &id);
        assert_eq!(outcome(&agent.reply()), "allowed");
    }
}

#[test]
fn one_retry_after_input_required_needs_no_second_approval() {
    let session = Site::new(UNHELD).scripted();
    let mut call = modern(call(1, "write", json!({})));
    approve(&session.site, &told_to_wait(&session.stopped(call.to_string())));
    let question = json!({"resultType": "input_required", "requestState": "the server's"});
    let (_, reply) = session.exchange(call.clone(), question);

    call["params"]["requestState"] = reply["result"]["requestState"].clone();
    let (received, _) = session.exchange(call.clone(), json!({"resultType": "complete", "content": []}));
    assert_eq!(received["params"]["requestState"], "the server's");
    told_to_wait(&session.stopped(call.to_string()));
}
