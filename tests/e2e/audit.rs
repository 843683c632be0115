//! The audit log, as `callgate log` shows it.

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions, call, guest, policy, request, wait_for};

/// The one decision recorded for a call with a `path` and a `token`, as text.
fn recorded(body: &str) -> String {
    let site = Site::new(body);
    site.serve().call("read", json!({"path": "notes.txt", "token": "hunter2"}));
    let [decision]: [Value; 1] = site.decisions().try_into().unwrap();
    decision.to_string()
}

#[test]
fn every_decision_is_recorded_with_what_made_it() {
    let body = "
hide: [secret]
tools:
  read: {rules: [{name: one an hour, rate_limit: {max: 1, window: 1h}}]}
  delete: {rules: [{name: keep it all, action: deny}]}
plugins: [{name: censor, path: censor.wat, tools: [write]}]
";
    let site = Site::new(body).with("censor.wat", guest::denying("No"));
    let expected = [
        ("read", "allow", "read"),
        ("read", "deny", "one an hour"),
        ("delete", "deny", "keep it all"),
        ("write", "deny", "censor"),
        ("secret", "deny", "hidden"),
    ];
    site.serve().outcomes(&expected.map(|(tool, ..)| tool));

    let decisions = site.decisions();
    assert_eq!(decisions.len(), expected.len());
    for (event, (tool, decision, cause)) in decisions.iter().zip(expected) {
        assert_eq!(event["tool"], tool);
        assert_eq!(event["decision"], decision);
        assert_mentions(&event.to_string(), &[cause]);
    }
    assert_mentions(&site.run(&["log"]).exited(0), &["delete", "keep it all", "censor"]);
}

#[test]
fn a_decision_is_written_before_the_call_is_forwarded() {
    let session = Site::new("").scripted();
    session.client.send(call(1, "read", json!({})));
    session.server.recv();
    session.proxy.kill();
    assert_eq!(session.site.decisions()[0]["tool"], "read");
}

#[test]
fn the_digest_tells_policies_apart_across_processes() {
    let site = Site::new("");
    for body in ["description: one", "description: one", "description: two"] {
        site.write("policy.yaml", policy(body));
        site.serve().call("read", json!({}));
    }
    let digests: Vec<_> = site.decisions().iter().map(|event| event["policy"].clone()).collect();
    assert!(digests[0].is_string(), "{digests:?}");
    assert_eq!(digests[0], digests[1]);
    assert_ne!(digests[1], digests[2]);
}

#[test]
fn arguments_are_kept_only_as_far_as_the_policy_asks() {
    for (body, kept) in [
        ("", [false, false]),
        ("audit: {arguments: none}", [false, false]),
        ("audit: {arguments: [args.path]}", [true, false]),
        ("audit: {arguments: full}", [true, true]),
    ] {
        let decision = recorded(body);
        assert_eq!(["notes.txt", "hunter2"].map(|value| decision.contains(value)), kept, "{decision}");
    }
}

#[test]
fn a_tools_name_stays_text_in_the_log() {
    let site = Site::new("");
    let name = "read\x1b[2J\nforged";
    let reversed = "read\u{202e}\u{2028}forged";
    assert_eq!(site.serve().outcomes(&[name, reversed]), ["error", "allowed"]);
    assert_eq!(site.decisions()[0]["tool"], reversed);
    let shown = site.run(&["log"]).exited(0);
    assert!(shown.contains("forged") && !shown.contains(['\x1b', '\u{202e}', '\u{2028}']), "{shown:?}");
}

#[test]
fn filters_choose_records() {
    let site = Site::new("tools: {delete: {rules: [{name: keep it all, action: deny}]}}");
    site.serve().outcomes(&["read", "delete", "write"]);
    let calls = |flags: &str| -> Vec<Value> {
        let events = records(&site, &flags.split(' ').collect::<Vec<_>>());
        events.iter().filter(|event| event["event"] == "call").map(|event| event["tool"].clone()).collect()
    };
    assert_eq!(calls("--decision deny"), ["delete"]);
    assert_eq!(calls("--tool *te --since 1h"), ["delete", "write"]);
    assert_eq!(calls("--decision allow --last 1"), ["write"]);
    assert!(calls("--until 2020-01-01").is_empty() && calls("--caller nobody").is_empty());
    assert_mentions(&site.run(&["log", "--since", "lately"]).exited(2), &["30m"]);
}

#[test]
fn verify_names_the_line_that_was_edited() {
    let site = Site::new("");
    site.serve().outcomes(&["read", "write"]);
    assert_mentions(&site.run(&["log", "verify"]).exited(0), &["Intact", "1 writer", "head"]);

    let file = std::fs::read_dir(site.cache().with_file_name("audit")).unwrap().next().unwrap().unwrap();
    let text = std::fs::read_to_string(file.path()).unwrap();
    std::fs::write(file.path(), text.replacen("\"read\"", "\"list\"", 1)).unwrap();
    let place = format!("{}, line 1", file.file_name().display());
    assert_mentions(&site.run(&["log", "verify"]).exited(1), &[&place, "edited"]);
}

/// The records that `log --json` prints with these flags.
fn records(site: &Site, flags: &[&str]) -> Vec<Value> {
    let run = site.run(&[["log", "--json"].as_slice(), flags].concat());
    run.exited(0);
    run.json_lines().collect()
}

#[test]
fn resources_prompts_and_unknown_methods_are_recorded_under_their_kind_and_name() {
    let site = Site::new(
        "default: deny\nresources: {'docs://open/*': {}}\nprompts: {notes: {}}\ntools: {notes: {}}",
    );
    let session = site.serve();
    let long_uri = format!("docs://open/{}", "a".repeat(16_000));
    session.ask(request(1, "resources/read", json!({"uri": long_uri})));
    session.ask(request(2, "resources/subscribe", json!({"uri": "docs://closed/\u{202e}b"})));
    session.ask(request(3, "prompts/get", json!({"name": "notes"})));
    session.ask(request(4, "vendor/refresh", json!({})));
    session.call("notes", json!({}));

    let decisions = |flags: &[&str]| -> Value {
        let all = records(&site, flags).into_iter().filter(|record| record["decision"].is_string());
        all.map(|it| json!([it["event"], it["method"], it["kind"], it["name"], it["tool"], it["decision"]]))
            .collect()
    };
    let read = json!(["request", "resources/read", "resource", long_uri, null, "allow"]);
    let subscribe =
        json!(["request", "resources/subscribe", "resource", "docs://closed/\u{202e}b", null, "deny"]);
    let prompt = json!(["request", "prompts/get", "prompt", "notes", null, "allow"]);
    let method = json!(["request", "vendor/refresh", "method", "vendor/refresh", null, "deny"]);
    let tool = json!(["call", null, null, null, "notes", "allow"]);
    assert_eq!(decisions(&[]), json!([read, subscribe, prompt, method, tool]));
    assert_eq!(decisions(&["--resource", "docs://open/*"]), json!([read]));
    assert_eq!(decisions(&["--prompt", "notes"]), json!([prompt]));
    assert_eq!(decisions(&["--method", "*"]), json!([method]));
    assert_eq!(decisions(&["--tool", "*"]), json!([tool]));
    assert_eq!(decisions(&["--decision", "deny"]), json!([subscribe, method]));

    let [decision, outcome] =
        wait_for("the outcome", || <[Value; 2]>::try_from(records(&site, &["--prompt", "notes"])).ok());
    assert_eq!((&outcome["call_id"], &outcome["outcome"]), (&decision["call_id"], &json!("ok")));

    let shown = site.run(&["log"]).exited(0);
    assert_mentions(
        &shown,
        &["resource docs://closed/", "(resources/subscribe)", "prompt notes", "method vendor/refresh"],
    );
    assert!(!shown.contains('\u{202e}'), "{shown:?}");
    assert_mentions(&site.run(&["log", "verify"]).exited(0), &["Intact"]);
    site.run(&["log", "--tool", "notes", "--prompt", "notes"]).exited(2);
}
