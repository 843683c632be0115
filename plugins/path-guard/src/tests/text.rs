//! Paths that are judged by their text alone.

use callgate_sdk::{Decision, Value, Verdict, json};

use super::{allows, judge, posix, refuses, windows};
use crate::Settings;

#[test]
fn ordinary_paths_pass() {
    let posix = posix();
    allows(&posix, &["/srv/app", "/srv/app/", "/srv/app//a/./b", "/srv/app/a/../b", "src/main.rs", ".", ""]);
    allows(&posix, &["~/notes/a.md", "file:///srv/app/a%20b", "FILE://localhost/srv/app/a", "file:/srv/app"]);
    allows(&posix, &["100%.txt", "a%20b", "it's here", "say \"hi\"", "what?.md", "log 12:30.txt", "a..b"]);
    allows(&posix, &["routes/$id.tsx", "[...slug]/page.js", "notes~1.txt", "a~", "日本語/caf\u{e9}.md"]);
    allows(
        &posix,
        &[".env.example", ".gitignore", "id_rsa.pub", "keys.rs", "proc/dev", "data", "callgate/a"],
    );
}

#[test]
fn paths_stay_inside_the_roots() {
    let outside = |paths: &[&str]| refuses(&posix(), "outside the allowed folders", paths);
    outside(&[
        "/",
        "/srv",
        "/srv/app2/a",
        "/srv/app/../b",
        "..",
        "a/../../b",
        "/SRV/APP/a",
        "~",
        "~/notes/../a",
    ]);
    outside(&[
        "file:///etc/hosts",
        "file:///srv/app/%2e%2e/b",
        "a/%2e%2e%2f%2e%2e/b",
        "/srv/app/%252e%252e/b",
    ]);
    outside(&[r"a\..\..\b", r"a\b/../../c", "/srv/app/..'", r"C:\srv\app", "//srv/app/a"]);
}

#[test]
fn what_cannot_be_resolved_is_refused() {
    let posix = posix();
    refuses(&posix, "control character", &["a\0.txt", "a%00.txt", "a\n"]);
    refuses(&posix, "quote or whitespace", &[" /etc/hosts", "'/etc/hosts'", "\"/etc\"", "\u{feff}/etc"]);
    refuses(&posix, "variable or a wildcard", &["$HOME/a", "a/${X}", "%APPDATA%/a", ".en*"]);
    refuses(
        &posix,
        "URL",
        &["https://example.com/a", "file://host/srv/app", "file:a", "file:///srv/app/a#b"],
    );
    refuses(&posix, "URL", &["file:///srv/app/a%2fb/../../c", "file://localhost.example/srv/app"]);
    refuses(&posix, "percent-encoding", &["a/%c0%ae%c0%ae", "a/%2525252e"]);
    refuses(&posix, "`~name`", &["~root/a", "~+/a"]);
    refuses(&posix, "only dots", &[".. /a", ".../a", "\u{ff0e}\u{ff0e}/a", ".\u{200c}./a"]);
    refuses(&posix, "above the top", &["/../srv/app"]);
    refuses(&posix, "system folder", &["/proc/self/cwd/../../../srv/app", "/dev/fd/../../srv/app"]);
    refuses(&posix, "too long", &["a".repeat(5000).as_str(), "a/".repeat(126).as_str()]);
    allows(&posix, &["a/".repeat(125).as_str()]);
    refuses(&json!({}), "no `base`", &["a.txt", ""]);
    refuses(&json!({}), "no `home`", &["~/a"]);
}

#[test]
fn secrets_are_refused_however_they_are_spelt() {
    let secret = |paths: &[&str]| refuses(&posix(), "may hold secrets", paths);
    secret(&[".env", "a/.env.local", ".ssh", ".ssh/config", "tls/server.pem", ".ssh/.env.example"]);
    secret(&[".ENV", ".env.", ".env ", ".env\"", ".env/", ".env::$DATA", "ab:c.pem", "./%2eenv", r"a\.env"]);
    secret(&[".\u{17f}sh/a", ".\u{212a}ube/config", ".e\u{200c}nv", ".\u{df}h/a"]);
}

#[test]
fn copies_of_secrets_are_refused_but_not_public_keys_or_templates() {
    let secret = |paths: &[&str]| refuses(&posix(), "may hold secrets", paths);
    secret(&["prod.env", ".env~", ".env-prod", ".env_local", "prod.env~", "prod.env.bak"]);
    secret(&["id_rsa.bak", "id_ed25519_work", "id_ecdsa_sk", "id_rsa:a.pub"]);
    secret(&[".ssh/id_rsa.pub", "id_rsa_old/a.pub", ".env-prod/.env.example"]);
    allows(&posix(), &["id_ed25519_work.pub", "id_rsa-cert.pub", ".env-sample", "example.env", ".env.dist"]);
    allows(&posix(), &["env.rs", ".environment", "vite.env.ts"]);
}

#[test]
fn without_roots_only_the_lists_apply() {
    let none = json!({});
    let secret = |paths: &[&str]| refuses(&none, "may hold secrets", paths);
    allows(&none, &["/", "/etc/hosts", "/home/ann/code/callgate/README.md", r"C:\a.txt"]);
    secret(&["/etc/shadow", "/proc/self/environ", "/proc/1/root/etc/hosts", "/dev/fd/3"]);
    secret(&["/home/ann/.local/share/callgate/a", "/Users/ann/Library/Application Support/callgate"]);
    secret(&[r"C:\Users\ann\AppData\Local\callgate\a", r"C:\Users\ann\AppData\Roaming\callgate"]);
    refuses(&none, "network share", &[r"\\localhost\c$\a", "//etc/shadow", "///etc/shadow"]);
    refuses(&none, "short name", &["/Users/ann/SSH~1/config"]);
    refuses(&none, "above the top", &["C:/../../etc/hosts"]);
    refuses(&json!({"deny": [r"C:\hr"]}), "current drive", &["/hr/a", "/mnt/c/hr/a"]);
}

#[test]
fn deny_adds_to_the_list_and_not_secret_takes_from_it() {
    let denied = |paths: &[&str]| refuses(&posix(), "deny list", paths);
    denied(&["data/private", "data/PRIVATE/a", "a/b.sqlite", "x/hr/pay/1", "re\u{301}sume\u{301}"]);
    denied(&["logs/raw", "logs/a/b/raw/c"]);
    allows(&posix(), &["data/private2", "x/data/private", "hr/x/pay", "a.sqlite.md", "logs/a"]);

    let settings = json!({"not_secret": ["/certs/*.pem"], "deny": ["own.pem"]});
    allows(&settings, &["/certs/ca.pem"]);
    refuses(&settings, "may hold secrets", &["/other/ca.pem"]);
    refuses(&settings, "deny list", &["/certs/own.pem"]);
}

#[test]
fn windows_spellings() {
    let windows = windows();
    allows(&windows, &[r"C:\Work\a", "c:/work/a", r"src\a.rs", r"\\?\C:\Work\a", "file:///C:/Work/a%20b"]);
    allows(&windows, &[r"\\FILES\team\a", r"\\?\UNC\files\team\a", r"D:\RUNNER~1\a", "console.log"]);
    refuses(&windows, "outside", &[r"D:\Work", r"C:\Work2", r"C:\Work\..\a", r"\\files\other\a", "/Work/a"]);
    refuses(&windows, "above the top", &[r"\\files\team\..\other"]);
    refuses(&windows, "current drive", &["C:a", "C:", r"\Work\a", r"\??\C:\Work"]);
    refuses(&windows, "device", &[r"\\.\C:\Work", r"\\?\GLOBALROOT\a", "NUL", "com1.txt"]);
    refuses(&windows, "data stream", &["a.txt:hidden", r"hr::$INDEX_ALLOCATION\a"]);
    refuses(&windows, "ends in a dot", &[r"hr.\a", r"hr \a"]);
    refuses(&windows, "short name", &["ENV~1", r"SSH~1\config", "SERVER~1.PEM"]);
    refuses(&windows, "deny list", &[r"c:\WORK\HR\a"]);
    refuses(&json!({"roots": ["/mnt/c/work"]}), "short name", &["/mnt/c/work/ENV~1"]);
}

#[test]
fn a_folder_that_holds_denied_files_can_be_listed_but_not_moved() {
    let moved = |from: &str, to: &str| judge(&posix(), "mv", json!({"source": from, "destination": to}));
    for folder in ["data", "x/hr", ".config", ".local/share", "/srv/app"] {
        allows(&posix(), &[folder]);
        for verdict in [moved(folder, "new"), moved("new", folder)] {
            assert!(verdict.reason().unwrap().contains("may hold denied files"), "{folder}");
        }
    }
    assert!(!judge(&posix(), "rename", json!({"path": "data", "name": "new"})).is_allowed());
    assert!(moved("data/a.txt", "logs/a.txt").is_allowed());
}

#[test]
fn a_folder_that_holds_denied_files_cannot_be_deleted() {
    let verdict = |tool: &str, path: &str| judge(&posix(), tool, json!({ "path": path }));
    for tool in ["delete_directory", "remove_directory", "deleteFile", "rmdir", "fs_rm"] {
        for folder in ["data", ".config"] {
            assert!(verdict(tool, folder).reason().unwrap().ends_with("cannot be deleted"), "{tool}");
        }
        assert!(verdict(tool, "data/a.txt").is_allowed(), "{tool}");
    }
    assert!(verdict("move_file", "data").reason().unwrap().contains("cannot be moved"));
    assert!(verdict("format", "data").is_allowed());
}

#[test]
fn every_path_argument_is_checked() {
    let verdict = |arguments: Value| judge(&posix(), "tool", arguments);
    for name in ["path", "paths", "source", "destination", "filePath", "PATH", "\u{17f}ource"] {
        assert!(!verdict(json!({ name: "/etc" })).is_allowed(), "{name}");
    }
    for wrong in [json!(1), json!(true), json!({"a": "b"}), json!([["a"]]), json!(["a", null])] {
        assert!(verdict(json!({ "path": wrong })).reason().unwrap().contains("must be a string"));
    }
    assert_eq!(
        verdict(json!({"paths": ["a", "/etc"]})),
        Verdict::deny("`paths[1]` is outside the allowed folders: /srv/app, /home/ann/notes")
    );
    assert!(verdict(json!({"content": "/etc", "path": null})).is_allowed());

    let settings = json!({"arguments": ["file"], "otherwise": "require_approval"});
    assert_eq!(judge(&settings, "tool", json!({"file": "/a/.env"})).decision(), Decision::RequireApproval);
}

#[test]
fn mistakes_in_the_settings_are_errors() {
    for (settings, why) in [
        (json!({"root": ["/a"]}), "unknown field `root`"),
        (json!({"roots": "/a"}), "invalid type"),
        (json!({"roots": null}), "invalid type"),
        (json!({"roots": []}), "list is empty"),
        (json!({"arguments": []}), "list is empty"),
        (json!({"roots": ["a"]}), "`roots`: `a` is relative"),
        (json!({"roots": ["/a/*"]}), "no wildcard"),
        (json!({"deny": ["~bob/a"]}), "`~name`"),
        (json!({"roots": "Auto"}), "write `auto`"),
        (json!({"deny": ["$HOME/a"]}), "variable"),
        (json!({"deny": ["*.{a,b}"]}), "syntax other than"),
        (json!({"deny": ["a/../b"]}), "has `.` or `..`"),
        (json!({"deny": [""]}), "is empty"),
        (json!({"otherwise": "allow"}), "unknown variant"),
    ] {
        let error = serde_json::from_value::<Settings>(settings).unwrap_err().to_string();
        assert!(error.contains(why), "{why}: {error}");
    }
}

#[test]
fn protected_paths_are_denied_inside_the_roots_and_never_put_to_a_person() {
    let guard = json!({
        "roots": ["/srv/app"], "otherwise": "require_approval", "not_secret": ["*"],
        "protect": ["/srv/app/etc/policy.yaml", "/srv/app/[state]"],
    });
    for (tool, arguments) in [
        ("write_file", json!({"path": "/srv/app/a/../etc/Policy.yaml"})),
        ("write_file", json!({"path": "file:///srv/app/etc/policy%2eyaml"})),
        ("write_file", json!({"path": "etc/policy.yaml"})),
        ("read_files", json!({"paths": ["/elsewhere", "/srv/app/[state]/state.db"]})),
        ("move_file", json!({"source": "/srv/app/new", "destination": "/srv/app/etc"})),
        ("delete_folder", json!({"path": "/srv/app"})),
    ] {
        assert_eq!(judge(&guard, tool, arguments.clone()).decision(), Decision::Deny, "{arguments}");
    }
    allows(&guard, &["/srv/app", "/srv/app/etc", "/srv/app/etc/notes.txt", "/srv/app/policy.yaml"]);
}
