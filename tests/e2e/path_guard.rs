//! path-guard with real symlinks and real folders. The server only echoes, so no path is opened.

use serde_json::{Value, json};

use crate::harness::{Peer, Session, Site, call, denial, notification, outcome, policy, request};

fn guarded(settings: &str) -> Site {
    Site::new(&format!("plugins: [{{builtin: path-guard, settings: {settings}}}]"))
        .with("one/a.txt", "")
        .with("one/.env", "")
        .with("two/a.txt", "")
}

/// Gives the client's roots to the server, as a client does at the start and whenever they change.
fn give_roots(session: &Session<Peer>, folder: &str) {
    session.client.send(notification("notifications/roots/list_changed", json!({})));
    session.server.recv();
    session.server.send(request("roots", "roots/list", json!({})));
    let roots = json!({"roots": [{"uri": format!("file://{folder}")}]});
    session.client.answer(&session.client.recv(), roots);
    session.server.recv();
}

#[track_caller]
fn assert_passes(session: &Session<Peer>, path: &str) {
    let (_, reply) = session.exchange(call(1, "read_file", json!({"path": path})), json!({"content": []}));
    assert_eq!(outcome(&reply), "allowed", "{path}");
}

#[track_caller]
fn assert_refused(session: &Session<Peer>, path: &str, why: &str) {
    session.client.send(call(1, "read_file", json!({"path": path})));
    assert_denied(&session.client.recv(), why);
}

#[track_caller]
fn assert_denied(reply: &Value, why: &str) {
    assert_eq!(denial(reply)["plugin"], "path-guard", "{reply}");
    assert!(reply.to_string().contains(why), "{why}: {reply}");
}

#[cfg(unix)]
#[test]
fn symlinks_are_followed_with_no_grant_written() {
    let site = guarded("{roots: auto}");
    for (link, target) in [
        ("notes.txt", "one/.env"),
        ("dangling", "one/.git/hooks/pre-commit"),
        ("up", ".."),
        ("rules", "policy.yaml"),
        ("alias", "two"),
    ] {
        std::os::unix::fs::symlink(target, site.path(link)).unwrap();
    }
    let session = site.serve();
    for (path, why) in
        [("notes.txt", "secrets"), ("dangling", "run code"), ("up/new", "outside"), ("rules", "own files")]
    {
        assert_denied(&session.call("write_file", json!({"path": path})), why);
    }
    for path in ["alias/a.txt", "alias/new/b.txt", &"語".repeat(100)] {
        assert_eq!(session.judge("write_file", json!({"path": path})), "allowed", "{path}");
    }
}

#[test]
fn auto_follows_the_clients_roots_as_they_change() {
    let site = guarded("{roots: auto}");
    let (session, one, two) = (site.offering_roots(), site.real_path("one"), site.real_path("two"));
    for (inside, outside) in [(&one, &two), (&two, &one)] {
        give_roots(&session, inside);
        assert_passes(&session, &format!("{inside}/a.txt"));
        assert_passes(&session, "a.txt");
        assert_refused(&session, &format!("{outside}/a.txt"), "outside");
        assert_refused(&session, "../policy.yaml", "own files");
    }
}

#[test]
fn a_clients_roots_do_not_widen_written_ones() {
    let site = guarded("{}");
    let (one, two) = (site.real_path("one"), site.real_path("two"));
    site.write(
        "policy.yaml",
        policy(&format!("plugins: [{{builtin: path-guard, settings: {{roots: ['{one}'], base: '{one}'}}}}]")),
    );
    let session = site.offering_roots();
    give_roots(&session, &two);
    assert_passes(&session, &format!("{one}/a.txt"));
    assert_refused(&session, &format!("{two}/a.txt"), "outside");
    assert_refused(&session, "a.txt", "outside");
}

#[test]
fn one_policy_serves_two_projects() {
    let site = guarded("{roots: auto}");
    let (one, two) = (site.real_path("one"), site.real_path("two"));
    let (first, second) = (site.offering_roots(), site.offering_roots());
    give_roots(&first, &one);
    give_roots(&second, &two);
    for (session, own, other) in [(&first, &one, &two), (&second, &two, &one)] {
        assert_passes(session, &format!("{own}/a.txt"));
        assert_refused(session, &format!("{other}/a.txt"), "outside");
    }
}
