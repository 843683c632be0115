//! The bundled guards. The server only echoes: no command here is run, and no path or URL opened.

use serde_json::{Value, json};

use crate::harness::{Echo, Session, Site, assert_mentions, denial, outcome, read, text};

fn guarded(builtin: &str, settings: &str) -> Site {
    Site::new(&format!("plugins: [{{builtin: {builtin}, settings: {settings}}}]"))
}

#[track_caller]
fn assert_denied_by(builtin: &str, session: &Session<Echo>, arguments: Value) {
    let reply = session.call("run", arguments.clone());
    assert_eq!(outcome(&reply), "denied", "{arguments} got {reply}");
    assert_eq!(denial(&reply)["plugin"], builtin);
}

#[test]
fn shell_guard_allows_only_commands_made_of_listed_programs() {
    let session = guarded("shell-guard", "{allow: [ls, cat, git], deny: [git push]}").serve();
    let allowed = ["ls -l", "git status", "ls | cat && git log", "cat 'a; touch b'"];
    for command in allowed {
        assert_eq!(session.judge("run", json!({"command": command})), "allowed", "{command}");
    }
    for command in [
        "touch a",
        "lsof",
        "git push origin",
        "ls; touch a",
        "ls\ntouch a",
        "ls $(touch a)",
        "cat \"`touch a`\"",
        "$EDITOR a",
        "PATH=. ls",
        "ls > a",
        "ls 'open",
    ] {
        assert_denied_by("shell-guard", &session, json!({"command": command}));
    }
    assert_eq!(session.server.calls().len(), allowed.len());
}

#[test]
fn shell_guard_reads_the_named_argument_element_by_element() {
    let session = guarded("shell-guard", "{allow: [ls], argument: script}").serve();
    assert_eq!(session.judge("run", json!({"script": ["ls", "ls -l"]})), "allowed");
    assert_denied_by("shell-guard", &session, json!({"script": ["ls", "touch a"]}));
    assert_denied_by("shell-guard", &session, json!({"script": 7}));
}

#[test]
fn path_guard_keeps_paths_inside_the_roots_and_off_secrets() {
    let session = guarded("path-guard", "{roots: [/project], base: /project, home: /home/ann}").serve();
    for path in ["/project/a.txt", "/project/src/../a.txt", "src/a.txt"] {
        assert_eq!(session.judge("run", json!({"path": path})), "allowed", "{path}");
    }
    for path in [
        "/elsewhere/a.txt",
        "/project-two/a.txt",
        "/project/../a.txt",
        "../a.txt",
        "~/a.txt",
        "file:///elsewhere/a.txt",
        r"C:\elsewhere\a.txt",
        "/project/.env",
    ] {
        assert_denied_by("path-guard", &session, json!({"path": path}));
    }
    assert_denied_by("path-guard", &session, json!({"paths": ["/project/a", "/elsewhere/b"]}));
    assert_denied_by("path-guard", &session, json!({"source": "/project/a", "destination": "/elsewhere/b"}));
}

#[test]
fn shell_guard_denies_callgate_and_its_files_by_default() {
    let site = guarded("shell-guard", "{allow: [callgate, ls, cat, git], otherwise: require_approval}");
    let session = site.serve();
    let in_state = format!("ls '{}'", site.cache().display());
    for command in
        ["callgate approvals approve 1", "echo > policy.yaml", "cat policy.lock", in_state.as_str()]
    {
        assert_denied_by("shell-guard", &session, json!({"command": command}));
    }
    for command in ["ls", "ls .", "cat notes.txt", "git status"] {
        assert_eq!(session.judge("run", json!({"command": command})), "allowed", "{command}");
    }
    let open = guarded("shell-guard", "{allow: [cat], protect: []}").serve();
    assert_eq!(open.judge("run", json!({"command": "cat policy.yaml"})), "allowed");
}

#[test]
fn path_guard_denies_the_policy_its_plugins_and_the_state_by_default() {
    let site =
        Site::new("plugins: [{builtin: path-guard}, {dir: plugins.d}]").with("plugins.d/notes.txt", "");
    let session = site.serve();
    // The proxy knows its working folder only with symlinks resolved.
    let folder = site.path("").canonicalize().unwrap();
    for path in [
        folder.join("policy.yaml"),
        folder.join("policy.lock"),
        folder.join("plugins.d/new.wat"),
        site.cache(),
    ] {
        assert_denied_by("path-guard", &session, json!({"path": path}));
    }
    assert_denied_by("path-guard", &session, json!({"source": folder, "destination": "/elsewhere"}));
    assert_eq!(session.judge("run", json!({"path": folder.join("notes.txt")})), "allowed");
}

#[test]
fn a_typo_in_a_guards_name_or_settings_refuses_the_policy() {
    assert_mentions(&guarded("shell-guard", "{allow: [ls], denny: [rm]}").validate().exited(1), &["denny"]);
    assert_mentions(&guarded("shel-guard", "{}").validate().exited(1), &["shell-guard"]);
}

#[test]
fn url_guard_keeps_urls_on_allowed_hosts() {
    let session = guarded("url-guard", "{allow: [docs.example], arguments: [url]}").serve();
    assert_eq!(session.judge("run", json!({"url": "https://docs.example/a?b=c"})), "allowed");
    for url in [
        "https://other.example/",
        "https://docs.example.other.example/",
        "https://docs.example@other.example/",
        "http://2130706433/",
    ] {
        assert_denied_by("url-guard", &session, json!({"url": url}));
    }
    assert_eq!(session.server.calls().len(), 1);
}

#[test]
fn url_guard_and_sql_guard_find_their_arguments_at_any_depth() {
    let session = Site::new("plugins: [{builtin: url-guard}, {builtin: sql-guard}]").serve();
    for arguments in [
        json!({"href": "https://docs.example?email=ann@mail.example&q=two words"}),
        json!({"statement": "PRAGMA table_info(orders)"}),
        json!({"content": "DROP TABLE orders; -- see http://localhost"}),
    ] {
        assert_eq!(session.judge("run", arguments.clone()), "allowed", "{arguments}");
    }
    assert_denied_by("url-guard", &session, json!({"steps": [{"href": "http://localhost"}]}));
    assert_denied_by("sql-guard", &session, json!({"steps": [{"statement": "drop table orders"}]}));
    assert_denied_by("sql-guard", &session, json!({"sql": "SELECT * FROM pg_catalog.\"pg_shadow\""}));
}

#[test]
fn sql_guard_allows_only_reading_listed_tables() {
    let session = guarded("sql-guard", "{argument: sql, tables: [orders]}").serve();
    assert_eq!(session.judge("run", json!({"sql": "SELECT id FROM orders WHERE note = 'drop'"})), "allowed");
    for sql in
        ["DELETE FROM orders", "SELECT 1; DROP TABLE orders", "SELECT (SELECT pay FROM staff) FROM orders"]
    {
        assert_denied_by("sql-guard", &session, json!({"sql": sql}));
    }
    assert_eq!(session.server.calls().len(), 1);
}

#[test]
fn redact_secrets_masks_results_and_stops_arguments() {
    // Made up, and in two parts so that no scanner takes it for real.
    let token = ["ghp", "r8Kq2ZxV7mB4nT1cW9yL5dH3fJ6sP0aGuE2i"].join("_");
    let session = guarded("redact-secrets", "{in_arguments: deny}").scripted();
    let content = json!([{"type": "text", "text": format!("before {token} after")}]);
    let (_, reply) =
        session.exchange(read(), json!({"content": content, "structuredContent": {"a": [token]}}));
    assert_mentions(text(&reply), &["before", "after"]);
    assert!(!reply.to_string().contains(&token), "{reply}");
    assert_denied_by("redact-secrets", &session.echoing(), json!({"body": token}));
}

#[test]
fn flow_guard_stops_a_sink_once_the_caller_has_used_a_source() {
    let site = guarded("flow-guard", "{sources: [read], sinks: [run], otherwise: deny}");
    let session = site.serve();
    assert_eq!(session.outcomes(&["run", "read", "write"]), ["allowed"; 3]);
    assert_denied_by("flow-guard", &session, json!({}));
    assert_denied_by("flow-guard", &site.serve(), json!({}));
}

#[test]
fn flow_guard_must_be_shown_its_sources() {
    let site = Site::new(
        "plugins: [{builtin: flow-guard, tools: [send], settings: {sources: [read], sinks: [send]}}]",
    );
    assert_mentions(&site.validate().exited(1), &["never see", "read"]);
}
