mod folders;
mod labelled;
mod resources;
mod text;
mod tools;

use callgate_sdk::{Call, Folders, Value, Verdict, json};
use path_rules::FakeFiles;

use crate::evaluate;

fn posix() -> Value {
    json!({
        "roots": ["/srv/app", "~/notes"], "base": "/srv/app", "home": "/home/ann",
        "deny": ["/srv/app/data/private", "*.sqlite", "hr/pay", "r\u{e9}sum\u{e9}", "/srv/app/logs/**/raw"],
    })
}

fn windows() -> Value {
    json!({"roots": [r"C:\Work", r"\\files\team", r"D:\RUNNER~1"], "base": r"C:\Work", "deny": [r"C:\Work\hr"]})
}

fn judge(settings: &Value, tool: &str, arguments: Value) -> Verdict {
    evaluate(&Call::new(tool, arguments), &serde_json::from_value(settings.clone()).unwrap())
}

#[track_caller]
fn allows(settings: &Value, paths: &[&str]) {
    for path in paths {
        assert_eq!(judge(settings, "read_file", json!({ "path": path })), Verdict::allow(), "{path:?}");
    }
}

#[track_caller]
fn refuses(settings: &Value, why: &str, paths: &[&str]) {
    for path in paths {
        let verdict = judge(settings, "read_file", json!({ "path": path }));
        assert!(verdict.reason().is_some_and(|reason| reason.contains(why)), "{path:?}: {verdict:?}");
    }
}

/// A child in `/home/ann/app` with these roots, and these symlinks.
fn server(roots: &[&str], links: &[(&str, &str)]) -> FakeFiles {
    let roots = roots.iter().map(|root| (*root).to_owned()).collect();
    FakeFiles {
        folders: Folders { roots, working: Some("/home/ann/app".into()), home: Some("/home/ann".into()) },
        links: links.iter().map(|(link, target)| ((*link).to_owned(), (*target).to_owned())).collect(),
    }
}

fn judge_on(files: &FakeFiles, settings: &Value, call: &Call) -> Verdict {
    crate::judge(call, &serde_json::from_value(settings.clone()).unwrap(), files)
}

/// An empty `why` stands for a call that is allowed.
#[track_caller]
fn assert_reason(verdict: &Verdict, why: &str, case: impl std::fmt::Display) {
    let is_right = verdict.reason().map_or(why.is_empty(), |reason| !why.is_empty() && reason.contains(why));
    assert!(is_right, "{case}: expected {why:?}, got {verdict:?}");
}
