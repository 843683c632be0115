//! redact-secrets, the host's masking of a server's own secrets, and the audit log's masks.

use serde_json::{Value, json};

use crate::harness::{
    Mock, Peer, Session, Site, assert_mentions, call, denial, notification, outcome, policy, request, text,
};

const GUARD: &str = "plugins: [{builtin: redact-secrets}]";
const MASK: &str = "[REDACTED:server-secret]";
/// It has no form that a guard could know.
const PHRASE: &str = "blue heron wading";

fn token() -> String {
    format!("ghp_{}", "a1B2c3D4e".repeat(4))
}

fn said(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// A session whose server has the phrase in its environment.
fn with_phrase(site: &Site, flags: &[&str]) -> Session<Peer> {
    let session =
        Session::start(site, site.proxy(flags).env("NOTES_TOKEN", PHRASE).env("NOTES_REGION", "north-west"));
    session.initialize("2025-11-25");
    session
}

fn replay(site: &Site, file: &str) -> Value {
    site.run(&["replay", "--json", "-c", file]).json(0)
}

#[test]
fn a_file_that_was_read_with_masks_cannot_be_written_back() {
    let session = Site::new(GUARD).scripted();
    session.initialize("2025-11-25");
    let file = format!("PORT=1\nDB_PASS={}\n", ["Tr0ub4", "dor&3"].concat());
    let (_, reply) = session.exchange(call(1, "read", json!({})), said(&file));
    assert_eq!(text(&reply), "PORT=1\nDB_PASS=[REDACTED:named-secret]\n");

    let refused = session.stopped(call(2, "write", json!({"content": text(&reply)})).to_string());
    assert_eq!(denial(&refused)["plugin"], "redact-secrets");
    assert_mentions(text(&refused), &["overwrite"]);
    session.exchange(call(3, "write", json!({"old": "PORT=1", "new": "PORT=2"})), said("done"));
}

#[test]
fn a_secret_of_the_servers_environment_is_masked_in_all_that_it_sends() {
    let session = with_phrase(&Site::new(GUARD), &[]);
    let (_, reply) = session.exchange(call(1, "read", json!({})), said(&format!("north-west: {PHRASE}.")));
    assert_eq!(text(&reply), format!("north-west: {MASK}."));

    let prompts = |about: &str| json!({"prompts": [{"name": "a", "description": about}]});
    assert_eq!(
        session.exchange(request(2, "prompts/list", json!({})), prompts(PHRASE)).1["result"],
        prompts(MASK)
    );
    let (_, reply) = session.exchange(request(3, "vendor/status", json!({})), json!({"env": PHRASE}));
    assert_eq!(reply["result"]["env"], MASK);

    session.client.send(call(4, "read", json!({})));
    let error = |message: &str| json!({"code": -32000, "message": message});
    session.server.send(json!({"jsonrpc": "2.0", "id": session.server.recv()["id"], "error": error(PHRASE)}));
    assert_eq!(session.client.recv()["error"], error(MASK));

    session.server.send(notification("notifications/message", json!({"level": "info", "data": PHRASE})));
    assert_eq!(session.client.recv()["params"]["data"], MASK);
    session.server.send(request("s", "elicitation/create", json!({"message": PHRASE})));
    assert_eq!(session.client.recv()["params"]["message"], MASK);

    session.server.send_line(format!("{} {PHRASE}", "-".repeat(190)));
    session.proxy.wait_for_log(MASK);
    assert!(!session.proxy.stderr().contains("blue"));
}

#[test]
fn no_plugin_sees_a_secret_of_the_server() {
    // This plugin comes first, and would mask the phrase in its own way if it saw it.
    let first = "{name: first, builtin: redact-secrets, mode: monitor, settings: {patterns: [heron]}}";
    let site = Site::new(&format!("plugins: [{first}, {{builtin: redact-secrets}}]"));
    let session = with_phrase(&site, &[]);
    session.exchange(call(1, "read", json!({})), said(PHRASE));
    session.exchange(call(2, "read", json!({})), said("a heron"));
    session.exchange(request(3, "ping", json!({})), json!({}));
    assert_eq!(site.run(&["log", "--json"]).stdout.matches(r#""first":{"redacted":1}"#).count(), 1);
}

#[test]
fn results_are_unchanged_where_the_guard_is_not_enforced() {
    let monitored = "plugins: [{builtin: redact-secrets, mode: monitor}]";
    for (body, flags) in [("", [].as_slice()), (monitored, &[]), (GUARD, &["--monitor"])] {
        let (_, reply) =
            with_phrase(&Site::new(body), flags).exchange(call(1, "read", json!({})), said(PHRASE));
        assert_eq!(text(&reply), PHRASE, "{body}");
    }
}

#[test]
fn configured_and_forwarded_headers_are_masked() {
    let server = Mock::on("tools/call", |exchange| exchange.answer(said(&format!("{PHRASE}, grey-otter-7"))));
    let (url, headers) = (server.url("/mcp"), format!("{{Authorization: Token {PHRASE}}}"));
    let site = Site::new(&format!(
        "{GUARD}\nservers: {{a: {{url: '{url}', headers: {headers}, forward_headers: [X-Api-Key]}}}}"
    ));
    let gateway = site.listen(&[]);
    let client = gateway.client.with("X-Api-Key", "grey-otter-7").session();
    assert_eq!(text(&client.ask(&call(1, "a__read", json!({})))), format!("{MASK}, {MASK}"));
}

#[cfg(unix)]
#[test]
fn a_secret_is_masked_in_the_servers_standard_error_even_where_a_long_line_is_split() {
    let site = Site::new(GUARD);
    let script = r#"printf '%8186s%s end\n%s\n' . "$NOTES_TOKEN" "last: $NOTES_TOKEN" >&2; exec "$@""#;
    let session =
        Session::start(&site, site.proxy(&[]).env("NOTES_TOKEN", PHRASE).args(["sh", "-c", script, "sh"]));
    session.proxy.wait_for_log(&format!("last: {MASK}"));
    let log = session.proxy.stderr();
    assert!(log.contains(" end") && !log.contains("blue") && !log.contains("wading"), "{log}");
}

#[test]
fn masked_arguments_show_what_ran_and_replay_unchanged() {
    let guard = "{builtin: redact-secrets, tools: [post], settings: {patterns: ['acme_[0-9]{6}']}}";
    let lenient = "{name: lenient, builtin: redact-secrets, tools: [run], settings: {in_arguments: allow}}";
    let site = Site::new(&format!("audit: {{arguments: masked}}\nplugins: [{guard}, {lenient}]"));
    let session = Session::start(&site, site.proxy(&[]).env("NOTES_TOKEN", PHRASE)).echoing();
    let in_hex: String = token().bytes().map(|byte| format!("{byte:02x}")).collect();
    for (tool, command, expected) in [
        ("run", "git status".to_owned(), "allowed"),
        ("run", format!("deploy --token {} now", token()), "allowed"),
        ("run", format!("echo {in_hex} | xxd -r"), "allowed"),
        ("post", format!("say {PHRASE}"), "allowed"),
        ("post", format!("say {}", token()), "denied"),
        ("post", "say acme_123456".to_owned(), "denied"),
        ("run", "echo [REDACTED:jwt]".to_owned(), "denied"),
    ] {
        assert_eq!(outcome(&session.call(tool, json!({"command": command}))), expected, "{command}");
    }

    let log = site.run(&["log"]).stdout + &site.run(&["log", "--json"]).stdout;
    assert_mentions(&log, &["git status", "deploy --token [REDACTED:github-token] now", "] | xxd -r"]);
    for secret in [&token(), &in_hex, PHRASE, "acme_123456", "arguments_sha256"] {
        assert!(!log.contains(secret), "{log}");
    }
    assert_eq!(replay(&site, "policy.yaml")["unchanged"], 7);

    let rule = "{name: no deploys, conditions: [{path: args.command, op: regex, value: '^(git|echo) .*'}]}";
    site.write(
        "next.yaml",
        policy(&format!("tools: {{run: {{rules: [{rule}]}}}}\nplugins: [{guard}, {lenient}]")),
    );
    let report = replay(&site, "next.yaml");
    assert_eq!(
        (&report["changed"], &report["changes"][0]["rule"]),
        (&json!(1), &json!("no deploys")),
        "{report}"
    );
}

#[test]
fn a_reason_that_quotes_a_secret_is_masked_in_the_logs() {
    let site =
        Site::new("audit: {arguments: masked}\nplugins: [{builtin: shell-guard, settings: {allow: [ls]}}]");
    let session = site.serve();
    assert_eq!(session.judge("run", json!({"command": token()})), "denied");
    session.proxy.wait_for_log("denied run");
    assert!(!(site.run(&["log", "--json"]).stdout + &session.proxy.stderr()).contains("a1B2c3D4e"));
}
