//! Symlinks, `roots: auto`, `~`, and where relative paths start.

use callgate_sdk::{Call, Decision, Folders, Value, json};
use path_rules::FakeFiles;

use super::{assert_reason, judge_on, server};

const APP: &str = "/home/ann/app";

#[track_caller]
fn reads(files: &FakeFiles, settings: &Value, cases: &[(&str, &str)]) {
    for (path, why) in cases {
        assert_reason(&judge_on(files, settings, &Call::new("read_file", json!({"path": path}))), why, path);
    }
}

fn auto() -> Value {
    json!({"roots": "auto", "protect": ["/etc/callgate/policy.yaml"], "otherwise": "require_approval"})
}

#[test]
fn a_symlink_is_judged_by_its_name_and_by_where_it_leads() {
    let files = server(
        &[APP],
        &[
            ("/home/ann/app/notes.txt", "/home/ann/app/.env"),
            ("/home/ann/app/.env.example", "/home/ann/app/.env"),
            ("/home/ann/app/.env.local", "/home/ann/app/plain"),
            ("/home/ann/app/out", "/var/data/a"),
            ("/home/ann/app/deep", "/home/ann/app/a/b"),
            ("/home/ann/app/hooks", "/home/ann/app/.git/hooks"),
        ],
    );
    let cases = [
        ("notes.txt", "through a symlink to a path that may hold secrets"),
        (".env.example", "secrets"),
        (".env.local", "secrets"),
        ("out/new", "outside"),
        ("out/../b", "outside"),
        ("deep/../notes.txt", "secrets"),
        ("file:///home/ann/app/notes%2Etxt", "secrets"),
        ("deep/c", ""),
        ("hooks/pre-commit", ""),
    ];
    reads(&files, &auto(), &cases);
    let write = Call::new("write_file", json!({"path": "hooks/pre-commit"}));
    assert_reason(&judge_on(&files, &auto(), &write), "run code", "a hook");
    assert_reason(
        &judge_on(&files, &auto(), &Call::resource("file:///home/ann/app/notes.txt")),
        "secrets",
        "URI",
    );
}

#[test]
fn a_protected_file_is_denied_through_a_symlink_outside_the_roots() {
    let files = server(&[APP], &[("/tmp/a", "/etc/callgate")]);
    for path in ["/tmp/a/policy.yaml", "/proc/self/cwd/policy.yaml"] {
        let call = Call::new("write_file", json!({"paths": [".env", path]}));
        assert_eq!(judge_on(&files, &auto(), &call).decision(), Decision::Deny, "{path}");
    }
}

#[test]
fn settings_hold_under_both_names_of_a_linked_root() {
    let files = server(&[], &[("/tmp", "/private/tmp"), ("/private/tmp/p/link", "/private/tmp/p/hr")]);
    let settings = json!({"roots": ["/tmp/p"], "deny": ["/tmp/p/hr"], "not_secret": ["/tmp/p/ca.pem"]});
    let cases = [
        ("/tmp/p/a", ""),
        ("/private/tmp/p/a", ""),
        ("/tmp/p/ca.pem", ""),
        ("/tmp/p/link/a", "deny list"),
        ("/private/tmp/p/hr", "deny list"),
        ("/private/tmp/q", "outside"),
    ];
    reads(&files, &settings, &cases);
}

#[test]
fn a_relative_path_starts_from_the_servers_folders() {
    let elsewhere = server(&["/srv/a", "/srv/b"], &[("/srv/b/link", "/var/data")]);
    let cases = [("src/a.rs", ""), (".", ""), ("../b/x", ""), ("../c", "outside"), ("link/x", "outside")];
    reads(&elsewhere, &auto(), &cases);
    reads(&server(&["/etc/callgate"], &[]), &auto(), &[("policy.yaml", "Callgate's own")]);

    let mut in_policy_folder = server(&["/srv/a"], &[]);
    in_policy_folder.folders.working = Some("/etc/callgate".into());
    reads(&in_policy_folder, &auto(), &[("policy.yaml", "Callgate's own"), ("a.txt", "")]);
}

#[test]
fn a_clients_roots_neither_widen_written_roots_nor_hide_behind_base() {
    let settings = json!({"roots": ["/srv/a"], "base": "/srv/a"});
    let cases = [("/srv/b/x", "outside"), ("x", "outside"), ("/srv/a/x", "")];
    reads(&server(&["/srv/b", "/srv/a"], &[]), &settings, &cases);
    reads(&server(&["/srv/a", "/srv/b"], &[]), &settings, &[("x", "")]);
    reads(&server(&[APP], &[]), &settings, &[("x", "")]);
}

#[test]
fn with_no_folder_known_auto_allows_only_a_remote_servers_relative_paths() {
    reads(&server(&[], &[]), &auto(), &[("a.txt", "found none"), ("/srv/a", "found none")]);
    let remote = FakeFiles { folders: Folders::default(), links: Vec::new() };
    let cases = [("dev/a.rs", ""), (".env", "secrets"), ("../a", "climbs"), ("/srv/a", "found none")];
    reads(&remote, &auto(), &cases);
}

#[test]
fn the_tilde_is_the_servers_home_in_paths_and_in_settings() {
    let files = server(&[APP], &[]);
    reads(
        &files,
        &auto(),
        &[("~/app/a", ""), ("~/other", "outside"), ("~/.ssh/config", "secrets"), ("~$a.docx", "")],
    );
    let settings = json!({"roots": ["~/app"], "deny": ["~/app/hr"]});
    reads(&files, &settings, &[("/home/ann/app/a", ""), ("hr/a", "deny list")]);
    reads(&FakeFiles::default(), &settings, &[("/home/ann/app/a", "no `home`")]);
}

#[test]
fn a_root_may_lie_in_a_folder_called_secrets() {
    reads(&server(&["/srv/secrets"], &[]), &auto(), &[("a.json", ""), ("secrets/db", "secrets")]);
}

#[test]
fn more_paths_than_can_be_followed_are_denied() {
    let call =
        |count| Call::new("read", json!({"paths": (0..count).map(|n| format!("f{n}")).collect::<Vec<_>>()}));
    assert_reason(&judge_on(&server(&[APP], &[]), &auto(), &call(1000)), "", 1000);
    assert_eq!(judge_on(&server(&[APP], &[]), &auto(), &call(1100)).decision(), Decision::Deny);
}

#[test]
fn a_relative_repository_starts_from_the_working_folder() {
    let status = Call::new("git_status", json!({"repo_path": "."}));
    assert_reason(&judge_on(&server(&["/srv/a"], &[]), &auto(), &status), "outside", "elsewhere");
    assert_reason(&judge_on(&server(&["/srv/a", APP], &[]), &auto(), &status), "", "in a root");
}
