//! Lookups in the audit log, and in `replay`, `test` and `check`.

use std::path::Path;

use serde_json::{Value, json};

use super::{HAS_FOUND, api, asking, get, judging, paths, service, site, site_with};
use crate::harness::{Mock, Session, Site, assert_mentions, text, wait_for};
use crate::sandbox::guest::{ALLOW, Kind, say, when};

const FULL: &str = "audit: {arguments: full}";

#[track_caller]
fn replay(site: &Site) -> Value {
    site.run(&["replay", "--json", "-c", "policy.yaml"]).json(0)
}

#[test]
fn a_replay_under_the_recording_policy_changes_nothing_and_makes_no_request() {
    let service = Mock::new(|http| match http.request.path.as_str() {
        "/v1/hang-up" => {}
        "/v1/silent" => http.linger(),
        path => http.json(&json!({"ok": path.contains("yes")})),
    });
    let keys = format!("may: [real_paths], {}", api(&service, "cache: 1h"));
    let site = site_with(FULL, &keys, &Kind::Core.evaluating(&judging()));
    let session = site.serve();
    let request = |path| json!({"service": "api", "path": path});
    let calls = [
        (get("yes"), "allowed"),
        (get("yes"), "allowed"),
        (get("no"), "denied"),
        (asking(json!({"service": "api", "path": "yes", "body": {"id": 1}})), "allowed"),
        (asking(json!({"real_path": "a"})), "denied"),
        (asking(json!({"local_time": "Asia/Tokyo"})), "denied"),
        (json!({"lookup": {"dropped": request("silent"), "failed": request("hang-up")}}), "plugin_failed"),
    ];
    for (arguments, outcome) in &calls {
        assert_eq!(session.judge("read", arguments.clone()), *outcome);
    }
    let answer = json!({"status": 200, "body": {"ok": true}});
    let decisions = site.decisions();
    assert_eq!(
        decisions[0]["found"],
        json!([{"plugin": "judge", "request": request("yes"), "answer": answer}])
    );
    assert_eq!(decisions[5].get("found"), None);

    let answered = || paths(&service).into_iter().filter(|path| path != "/v1/silent").count();
    let (before, report) = (answered(), replay(&site));
    assert_eq!((&report["calls"], &report["unchanged"]), (&json!(7), &json!(7)), "{report}");
    assert_eq!(answered(), before);
}

#[test]
fn a_replay_that_needs_an_answer_which_was_not_recorded_is_not_comparable() {
    let service = service();
    let site = site_with(FULL, &api(&service, ""), &Kind::Core.evaluating(&judging()));
    assert_eq!(site.serve().judge("read", get("yes")), "allowed");
    site.write("judge.wat", Kind::Core.evaluating(&when(HAS_FOUND, ALLOW, &say(get("new")))));
    let report = replay(&site);
    assert_eq!(report["not_comparable"], json!({"lookup_not_recorded": 1}), "{report}");
    assert_eq!(paths(&service), ["/v1/yes"]);
}

#[test]
fn answers_that_are_too_large_to_record_leave_the_rest_of_the_record() {
    let service = Mock::new(|http| http.respond(200, "", &"\u{1}".repeat(175_000)));
    let guest = Kind::Component.evaluating(&when(HAS_FOUND, ALLOW, &say(get("a"))));
    let site = site_with(FULL, &api(&service, ""), &guest.replace(r#""memory") 32"#, r#""memory") 64"#));
    assert_eq!(site.serve().judge("read", json!({"a": 1})), "allowed");
    let decision = &site.decisions()[0];
    assert_eq!((decision.get("found"), &decision["truncated"]), (None, &json!(true)));
    assert_eq!(decision["arguments"], json!({"a": 1}));
    assert_eq!(replay(&site)["not_comparable"], json!({"lookup_not_recorded": 1}));
}

#[test]
fn the_answers_of_both_hooks_are_recorded_only_with_full_arguments() {
    let service = service();
    let inspect = when(HAS_FOUND, ALLOW, &say(get("result")));
    let guest = Kind::Core.with(&[("evaluate", &judging()), ("inspect", &inspect)]);
    for (audit, expected) in [(FULL, json!(["yes", "result"])), ("", json!([null, null]))] {
        let site = site_with(audit, &api(&service, ""), &guest);
        let session = site.serve();
        assert_eq!(session.judge("read", get("yes")), "allowed");
        let log = wait_for("the outcome", || {
            Some(site.run(&["log", "--json"]).stdout).filter(|log| log.contains(r#""outcome""#))
        });
        let records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let records = records.filter(|record| record.get("call_id").is_some());
        assert_eq!(
            records.map(|record| record["found"][0]["request"]["path"].clone()).collect::<Value>(),
            expected
        );
    }
}

#[test]
fn test_cases_give_the_answers_and_make_no_request() {
    let service = service();
    let site = site(&api(&service, ""));
    let run = |path: &str, found: Value, expect: Value| {
        let cases = json!([{"tool": "read", "arguments": get(path), "found": found, "expect": expect}]);
        site.write("cases.json", cases.to_string());
        site.run(&["test", "-c", "policy.yaml", "cases.json"])
    };
    let (yes, failed) = (json!({"status": 200, "body": {"ok": true}}), json!({"code": "plugin_failed"}));
    run("no", json!({"api/no": yes}), json!("allow")).exited(0);
    run("no", json!({"it": yes, "api/no": {"status": 404}}), json!("allow")).exited(0);
    run("yes", json!({"api/yes": {"error": "timed out"}}), failed.clone()).exited(0);
    assert_mentions(&run("yes", json!({"api/other": yes}), failed).exited(1), &["api/yes"]);
    assert_mentions(&run("../a", json!({"api/../a": yes}), json!("allow")).exited(1), &["`..` segment"]);
    assert_eq!(paths(&service), [""; 0]);
}

#[test]
fn a_malformed_answer_never_passes_for_the_plugins_failure_or_denial() {
    let service = service();
    let site = site(&format!("may: [real_paths], {}", api(&service, "")));
    let (path, time) = (asking(json!({"real_path": "a"})), asking(json!({"local_time": "UTC"})));
    for (arguments, found, cause) in [
        (get("a"), json!({"api/a": {"body": {}}}), "`status` is missing"),
        (get("a"), json!({"api/a": {"status": 200, "bdy": {}}}), "unknown key `bdy`"),
        (get("a"), json!({"api/a": {"status": 200, "error": "late"}}), "unknown key `status`"),
        (get("a"), json!({"api/a": 200}), "expected a mapping"),
        (get("a"), json!({"api/a": {"status": "200"}}), "must look like"),
        (get("a"), json!({"api/a": {"status": 2000}}), "must look like"),
        (get("a"), json!({"api/a": {"error": true}}), "must look like"),
        (get("a"), json!({"it": {"path": "/a"}}), "must look like"),
        (path, json!({"real_path:a": {"pth": "/a"}}), "must look like"),
        (time, json!({"local_time:UTC": {"hour": 9}}), "must look like"),
    ] {
        for expect in ["plugin_failed", "deny"] {
            let case = json!({"tool": "read", "arguments": arguments, "found": found, "expect": expect});
            site.write("cases.json", json!([case]).to_string());
            assert_mentions(&site.run(&["test", "-c", "policy.yaml", "cases.json"]).exited(1), &[cause]);
        }
    }
}

#[test]
fn check_asks_the_service_and_says_what_it_looked_up() {
    let service = service();
    let site = site(&api(&service, "headers: {Authorization: '${CHECK_TOKEN}'}"));
    let arguments = get("yes").to_string();
    let words = ["check", "-c", "policy.yaml", "read", &arguments];
    assert_mentions(&site.run(&words).exited(1), &["CHECK_TOKEN", "is not set"]);
    assert_eq!(paths(&service), [""; 0]);

    let output = site.command(&words).env("CHECK_TOKEN", "hush").output().unwrap();
    assert_mentions(
        &String::from_utf8(output.stdout).unwrap(),
        &[r#"looked up api/yes: {"status":200"#, "allowed"],
    );
    assert_eq!(service.first("GET").head.get("Authorization"), Some("hush"));
}

#[test]
fn check_reads_a_services_secret_file_from_beside_the_policy() {
    let service = service();
    let site = site(&api(&service, "headers: {Authorization: '${file:key}'}")).with("key", "hush\n");
    let (policy, arguments) = (site.path("policy.yaml"), get("yes").to_string());
    Site::new("").run(&["check", "-c", policy.to_str().unwrap(), "read", &arguments]).exited(0);
    assert_eq!(service.first("GET").head.get("Authorization"), Some("hush"));
}

#[test]
fn the_entitlements_example_lets_the_billing_service_decide() {
    let billing = Mock::new(|http| match http.request.path.as_str() {
        _ if http.request.head.get("Authorization") != Some("Bearer hush") => http.respond(401, "", ""),
        "/v1/customers/eu%2F1/plan" => http.json(&json!({"features": ["exports"]})),
        "/v1/customers/2/plan" => http.json(&json!({"features": []})),
        _ => http.respond(404, "", ""),
    });
    let example =
        |name| Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name).display().to_string();
    let (policy, cases) = (example("entitlements.yaml"), example("entitlements.cases.yaml"));
    // The stand-in makes the harness's server list its tools, as a policy with such a plugin needs.
    let site = site("");
    let mut command = site.proxy(&["-c", &policy]);
    command.env("BILLING_URL", billing.url("/v1")).env("BILLING_TOKEN", "hush");
    let session = Session::start(&site, &mut command).echoing();
    let export = |customer: &str| session.call("export_report", json!({"customer": customer}));
    export("eu/1");
    export("eu/1");
    assert_mentions(text(&export("2")), &["does not include exports"]);
    assert_mentions(text(&export("3")), &["no such customer"]);
    assert_mentions(text(&export("3/../2")), &["`..` segment"]);
    assert_eq!((session.server.calls().len(), billing.requests().len()), (2, 3));
    site.run(&["test", "-c", &policy, &cases]).exited(0);
}
