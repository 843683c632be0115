//! What a policy allows, hides and denies.

use serde_json::json;

use crate::harness::{Site, assert_mentions, call, denial, names, outcome, policy, request, text};

#[test]
fn default_deny_allows_the_listed_tool_and_no_other() {
    let file = r#"{"version": "1", "default": "deny", "tools": {"check_process": {}}}"#;
    let session = Site::new("").with("policy.json", file).scripted_with(&["-c", "policy.json"]).echoing();
    assert_eq!(
        session.outcomes(&["check_process", "kill_process", "Check_Process", "check_process "]),
        ["allowed", "unlisted", "unlisted", "error"]
    );
    assert_eq!(session.server.calls().len(), 1);
}

#[test]
fn a_denial_is_a_tool_result_that_carries_the_reason() {
    let session = Site::new("tools: {kill_process: {action: deny, reason: Agents may not kill}}").serve();
    let reply = session.call("kill_process", json!({"pid": 1}));
    assert!(text(&reply).starts_with("Policy violation: Agents may not kill"), "{reply}");
    assert_eq!(reply["result"]["isError"], true);
    assert_eq!(reply["result"].get("structuredContent"), None);
    assert_eq!(denial(&reply)["code"], "denied");
    assert_eq!(denial(&reply)["rule"], "kill_process");
    assert!(session.server.calls().is_empty());
}

#[test]
fn a_glob_lists_tools_and_the_star_lists_none() {
    let session = Site::new("default: deny\ntools:\n  'list_*': {}\n  read:\n  '*': {}").serve();
    assert_eq!(session.outcomes(&["list_files", "read", "write"]), ["allowed", "allowed", "unlisted"]);
}

#[test]
fn a_more_exact_entry_never_wins() {
    let session = Site::new("tools: {'drop_*': {action: deny}, drop_cache: {action: allow}}").serve();
    assert_eq!(session.outcomes(&["drop_cache", "read"]), ["denied", "allowed"]);
}

#[test]
fn every_operator_passes_and_fails() {
    let cases = [
        ("eq, value: 5", json!(5.0), json!(6)),
        ("eq, value: 9007199254740993", json!(9007199254740993_u64), json!(9007199254740992_u64)),
        ("neq, value: a", json!("b"), json!("a")),
        ("in, value: [a, b]", json!("b"), json!("c")),
        ("not_in, value: [a, b]", json!("c"), json!("a")),
        ("lt, value: 5", json!(4.5), json!(5)),
        ("lte, value: 5", json!(5), json!(5.1)),
        ("gt, value: 5", json!(6), json!(5)),
        ("gte, value: 5", json!(5), json!(4)),
        ("regex, value: 'b+c'", json!("abbcd"), json!("acb")),
        ("contains, value: b", json!("abc"), json!("xyz")),
        ("contains, value: b", json!(["a", "b"]), json!(["abc"])),
        ("exists, value: true", json!(0), json!(null)),
    ];
    let entries = cases.iter().enumerate().map(|(n, (op, ..))| {
        format!("  t{n}: {{rules: [{{name: r, conditions: [{{path: args.x, op: {op}}}]}}]}}")
    });
    let session = Site::new(&format!("tools:\n{}", entries.collect::<Vec<_>>().join("\n"))).serve();
    for (n, (op, passing, failing)) in cases.iter().enumerate() {
        let tool = format!("t{n}");
        assert_eq!(session.judge(&tool, json!({"x": passing})), "allowed", "{passing} {op}");
        assert_eq!(session.judge(&tool, json!({"x": failing})), "denied", "{failing} {op}");
        assert_eq!(session.judge(&tool, json!({})), "denied", "nothing {op}");
    }
}

#[test]
fn conditions_combine_and_every_element_must_pass() {
    let body = "
tools:
  send:
    rules:
      - name: known people
        on_deny: Ask first
        conditions:
          - not: {path: 'args.to[*]', op: eq, value: everyone}
          - any: [{path: args.draft, op: eq, value: true}, {path: args.size, op: lt, value: 10}]
";
    let session = Site::new(body).serve();
    assert_eq!(session.judge("send", json!({"to": ["ann"], "draft": true})), "allowed");
    assert_eq!(session.judge("send", json!({"to": [], "size": 1})), "allowed");
    assert_eq!(session.judge("send", json!({"to": ["ann", "everyone"], "draft": true})), "denied");
    assert_eq!(session.judge("send", json!({"draft": true})), "denied");
    assert_mentions(text(&session.call("send", json!({"to": ["ann"], "size": 10}))), &["Ask first"]);
}

#[test]
fn when_narrows_a_rule_and_unknown_satisfies_it() {
    let rule = "{name: no yen, when: [{path: args.currency, op: eq, value: jpy}], action: deny}";
    let session = Site::new(&format!("tools: {{refund: {{rules: [{rule}]}}}}")).serve();
    assert_eq!(session.judge("refund", json!({"currency": "usd"})), "allowed");
    assert_eq!(session.judge("refund", json!({"currency": "jpy"})), "denied");
    assert_eq!(session.judge("refund", json!({})), "denied");
}

#[test]
fn a_rule_in_monitor_mode_is_recorded_but_not_applied() {
    let session =
        Site::new("tools: {read: {rules: [{name: on trial, action: deny, mode: monitor}]}}").serve();
    assert_eq!(session.judge("read", json!({})), "allowed");
    assert_mentions(&session.site.decisions()[0].to_string(), &["on trial"]);
}

#[test]
fn a_hidden_tool_is_gone_from_the_list_and_denied() {
    let session = Site::new("hide: [delete, 'wr*']").serve();
    assert_eq!(names(&session.ask(request(1, "tools/list", json!({})))), ["read"]);
    assert_eq!(session.outcomes(&["read", "write", "delete"]), ["allowed", "hidden", "hidden"]);
}

#[test]
fn a_page_that_hiding_emptied_keeps_its_cursor() {
    let session = Site::new("hide: ['secret_*']").scripted();
    let page = json!({"tools": [{"name": "secret_one"}], "nextCursor": ""});
    let (_, reply) = session.exchange(request(1, "tools/list", json!({})), page);
    assert_eq!(reply["result"], json!({"tools": [], "nextCursor": ""}));

    let page = json!({"tools": [{"name": "secret_two"}, {"name": "read", "novel": [1]}]});
    let (received, reply) = session.exchange(request(2, "tools/list", json!({"cursor": ""})), page);
    assert_eq!(received["params"]["cursor"], "");
    assert_eq!(reply["result"], json!({"tools": [{"name": "read", "novel": [1]}]}));
}

#[test]
fn allowed_resources_and_prompts_pass_whatever_is_said_of_tools() {
    let session = Site::new("default: deny\nhide: ['*']\nresources: allow\nprompts: allow").serve();
    for method in ["resources/list", "resources/read", "prompts/list", "prompts/get"] {
        let reply = session.ask(request(1, method, json!({"name": "a", "uri": "memo:a"})));
        assert_eq!(reply["result"]["served"], method);
    }
}

#[test]
fn denied_resources_and_prompts_are_errors_with_empty_lists() {
    let [resources, prompts] = [("resources", "resources/read"), ("prompts", "prompts/get")];
    for ((denied, fetch), (_, other)) in [(resources, prompts), (prompts, resources)] {
        let session = Site::new(&format!("{denied}: deny")).serve();
        let ask = |method: &str| session.ask(request(1, method, json!({"name": "a", "uri": "memo:a"})));
        assert_eq!(ask(fetch)["error"]["data"]["callgate/denial"]["code"], "denied");
        assert_eq!(ask(&format!("{denied}/list"))["result"][denied], json!([]));
        assert_eq!(ask(other)["result"]["served"], other);
    }
}

#[test]
fn a_look_alike_key_does_not_complete_a_denied_resource() {
    let session = Site::new("resources: deny").scripted();
    let complete = |reference| request(1, "completion/complete", json!({"ref": reference}));
    for (key, code) in [("type", -32010), ("Type", -32602)] {
        let reply = session.stopped(complete(json!({key: "ref/resource", "uri": "memo:a"})).to_string());
        assert_eq!(reply["error"]["code"], code, "{key}: {reply}");
    }
    session.exchange(complete(json!({"type": "ref/prompt", "name": "a"})), json!({}));
}

#[test]
fn a_policy_saved_by_a_windows_editor_means_the_same() {
    let plain = policy("tools:\n  read:\n    action: deny\n    reason: Déjà vu");
    let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let files: [Vec<u8>; 4] = [
        plain.replace('\n', "\r\n").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
    ];
    for file in files {
        let session = Site::new("").with("policy.yaml", file).scripted();
        let reply = session.stopped(call(1, "read", json!({})).to_string());
        assert_eq!(outcome(&reply), "denied");
        assert_mentions(text(&reply), &["Déjà vu"]);
    }
}
