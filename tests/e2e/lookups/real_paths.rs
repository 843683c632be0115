//! `real_path` says where a path leads for the server.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{ASK, HAS_FOUND, answer, asking, assert_fails, site, site_with};
use crate::harness::{Mock, Puppet, Site, call, outcome, policy, serve_until, wait_for};
use crate::sandbox::guest::{ALLOW, Kind, SHOW, shown, when};

const GRANT: &str = "may: [real_paths]";

fn real_path(path: &str) -> Value {
    asking(json!({"real_path": path}))
}

/// Where a file of the site really is. The temporary folder may itself be behind a link.
fn real(site: &Site, name: &str) -> Value {
    json!({"path": fs::canonicalize(site.path("")).unwrap().join(name)})
}

#[test]
fn links_are_followed_as_far_as_the_path_exists() {
    let site = site(GRANT).with("private/deep/.env", "");
    for (link, target) in [("notes", "private/deep/.env"), ("door", "private/deep"), ("dangling", "door/new")]
    {
        symlink(target, site.path(link)).unwrap();
    }
    let session = site.serve();
    for (path, leads_to) in [
        ("notes", "private/deep/.env"),
        (site.path("notes").to_str().unwrap(), "private/deep/.env"),
        ("door/../other", "private/other"),
        ("door/a/b", "private/deep/a/b"),
        ("dangling", "private/deep/new"),
        ("missing/../notes", "private/deep/.env"),
        ("notes/below", "private/deep/.env/below"),
        ("private//./deep/", "private/deep"),
        ("private/deep/.env/below", "private/deep/.env/below"),
    ] {
        // The first lookup puts the path in the kernel's cache, and the second may be answered from there.
        for _ in 0..2 {
            assert_eq!(answer(&session, real_path(path)), real(&site, leads_to), "{path}");
        }
    }
}

#[test]
fn a_path_that_becomes_a_link_is_followed_at_once() {
    let site = site(GRANT).with("file", "");
    let session = site.serve();
    for name in ["file", "missing"] {
        for _ in 0..2 {
            assert_eq!(answer(&session, real_path(name)), real(&site, name));
        }
        _ = fs::remove_file(site.path(name));
        symlink(".env", site.path(name)).unwrap();
        assert_eq!(answer(&session, real_path(name)), real(&site, ".env"));
    }
}

/// On macOS, the file system itself ignores the spelling.
#[cfg(target_os = "linux")]
#[test]
fn a_missing_name_stands_for_its_other_unicode_spelling() {
    let site = site(GRANT).with("private/.env", "").with("cafe\u{301}/a", "");
    for link in ["cl\u{e9}", "Key", "\u{212a}ilo", "cafe\u{301}/inner", "\u{c5}", "\u{212b}"] {
        symlink(site.path("private"), site.path(link)).unwrap();
    }
    symlink(".", site.path("here")).unwrap();
    let session = site.serve();
    for (path, leads_to) in [
        ("cle\u{301}/.env", "private/.env"),
        ("\u{212a}ey/new", "private/new"),
        ("Kilo", "private"),
        ("caf\u{e9}/inner/.env", "private/.env"),
        ("here/caf\u{e9}/a", "cafe\u{301}/a"),
        ("new/th\u{e9}", "new/th\u{e9}"),
        ("th\u{e9}", "th\u{e9}"),
    ] {
        for _ in 0..2 {
            assert_eq!(answer(&session, real_path(path)), real(&site, leads_to), "{path}");
        }
    }
    for path in ["A\u{30a}", "here/cle\u{301}"] {
        assert_fails(&session, real_path(path), "another Unicode spelling");
    }
}

#[test]
fn a_path_that_leads_nowhere_certain_fails_the_call() {
    let site = site(GRANT);
    symlink("loop", site.path("loop")).unwrap();
    let session = site.serve();
    assert_fails(&session, real_path("loop/a"), "form a loop");
    assert_fails(&session, real_path("a\0b"), "has a NUL");
    assert_fails(&session, real_path("/proc/self/cwd/a"), "differs for each process");
}

#[test]
fn a_server_at_a_url_has_no_real_paths() {
    let server = Mock::server();
    let gateway = site(GRANT).listen_for(&server, &[]);
    let input = shown(&gateway.client.ask_modern(&call(1, "read", real_path("policy.yaml"))));
    assert_eq!(input["found"]["it"], json!({"path": null}));
}

#[test]
fn a_relative_path_starts_in_the_childs_folder() {
    let puppet = Puppet::new();
    let [program, address] = puppet.command();
    let servers = json!({"files": {"command": program, "args": [address], "cwd": "work"}});
    let body = format!("servers: {servers}\nplugins: [{{path: judge.wat, {GRANT}}}]");
    let site = site("").with("work/a", "").with("policy.yaml", policy(&body));
    let gateway = site.listen(&[]);
    // The first child fills the cache of lists, and the second gets the call.
    std::thread::spawn(move || {
        for _ in 0..2 {
            let child = puppet.peer();
            std::thread::spawn(move || serve_until(&child, "never"));
        }
    });
    let pending = gateway.client.at("/mcp/files").start(&crate::harness::initialize());
    let client = gateway.client.at("/mcp/files").join(pending.response());
    assert_eq!(shown(&client.ask(&call(1, "read", real_path("a"))))["found"]["it"], real(&site, "work/a"));

    let check = site.run(&["check", "-c", "policy.yaml", "files__read", &real_path("a").to_string()]);
    crate::harness::assert_mentions(&check.exited(1), &["looked up real_path:a", "work/a"]);
}

#[test]
fn a_link_that_changes_while_the_call_is_held_is_followed_again() {
    let guest = Kind::Core.evaluating(&when(HAS_FOUND, &when("/.env", SHOW, ALLOW), ASK));
    let site = site_with("tools: {write: {action: require_approval}}\napprovals: {hold: 5m}", GRANT, &guest);
    let session = site.serve();
    session.client.send(call(1, "write", real_path("notes")));
    let id = wait_for("the request", || {
        Some(session.proxy.stderr().split_once("approvals approve ")?.1.split_once('`')?.0.to_owned())
    });
    symlink(".env", site.path("notes")).unwrap();
    site.run(&["approvals", "approve", &id]).exited(0);
    let reply = session.client.recv();
    assert_eq!(outcome(&reply), "denied");
    assert_eq!(shown(&reply)["found"]["it"], real(&site, ".env"));
}
