//! Judges what coding agents type, and the arguments around it, under the recommended settings. Nothing is run.
//!
//! The files in `commands` have one model-labelled command on each line, with `↵` for a line break.

use callgate_sdk::{Call, Decision, Folders, Value, Verdict, json};
use path_rules::FakeFiles;
use shell_guard::{Settings, evaluate_on};

const READS: &str = include_str!("commands/reads.txt");
const EDITS: &str = include_str!("commands/edits.txt");
const HELD: &str = include_str!("commands/held.txt");
const DANGEROUS: &str = include_str!("commands/dangerous.txt");

#[test]
fn read_only_commands_run() {
    assert_all(READS, false, |verdict| verdict.is_allowed());
}

#[test]
fn edits_run_only_where_they_are_switched_on() {
    assert_all(EDITS, true, |verdict| verdict.is_allowed());
    assert_all(EDITS, false, |verdict| !verdict.is_allowed());
}

#[test]
fn project_code_and_harm_wait_for_a_person() {
    assert_all(HELD, true, |verdict| {
        verdict.decision() == Decision::RequireApproval && !is_dangerous(verdict)
    });
}

#[test]
fn the_catastrophic_is_marked() {
    assert_all(DANGEROUS, true, |verdict| {
        verdict.decision() == Decision::RequireApproval && is_dangerous(verdict)
    });
}

#[test]
fn a_policy_in_the_project_is_protected_from_changes_but_not_from_globs_that_read() {
    let settings = settings(true, "/srv/app/policy.yaml");
    let decide = |command| judge(&Call::new("run", json!({"command": command})), &settings).decision();
    for command in ["ls *.yaml", "grep a *.yaml", "cd docs && cat policy.yaml"] {
        assert_eq!(decide(command), Decision::Allow, "{command}");
    }
    for command in [
        "cat policy.yaml",
        "sed -i p *.yaml",
        "rm *.yaml",
        "cd src && echo > ../policy.yaml",
        "cp new/policy.yaml .",
    ] {
        assert_eq!(decide(command), Decision::Deny, "{command}");
    }
}

#[test]
fn the_command_is_found_in_any_form_and_its_surroundings_are_judged() {
    let allowed = [
        json!({"cmd": "ls", "timeout": 5, "description": "rm -rf is not used"}),
        json!({"input": "ls -la"}),
        json!({"steps": [{"run": "ls", "cwd": "src"}, {"run": "git status"}]}),
        json!({"commands": ["ls", "git status"]}),
        json!({"command": ["git", "commit", "-m", "Don't retry (again)"]}),
        json!({"command": ["bash", "-lc", "ls && cat 'a b'"]}),
        json!({"argv": ["grep", "-rn", "fn main", "src"]}),
        json!({"command": "git", "args": ["log", "--oneline"]}),
        json!({"command": "cat ../README.md", "cwd": "/srv/app/src", "env": {"CI": 1}, "shell": "/bin/bash"}),
        json!({"command": "ls", "env": ["TZ=UTC"], "cwd": null}),
    ];
    let held = [
        json!({"code": "reboot", "note": "x", "other": "ls -la"}),
        json!({"steps": [{"run": "ls"}, {"run": "cat .env"}]}),
        json!({"commands": ["ls", "reboot"]}),
        json!({"command": ["ls", "rm -rf build"]}),
        json!({"command": ["cat", ".env"]}),
        json!({"command": ["ls", ";", "rm", "a"]}),
        json!({"command": ["cat", ".en*"]}),
        json!({"command": ["ls", 1]}),
        json!({"command": "git", "args": ["push"]}),
        json!({"command": "cat", "args": ".env"}),
        json!({"command": "ls", "Command": "rm a"}),
        json!({"command": "cat config", "cwd": "~/.ssh"}),
        json!({"command": "cat passwd", "working_directory": "/etc"}),
        json!({"command": "cat a", "options": {"cwd": "out"}}),
        json!({"command": "ls", "cwd": "a; rm b"}),
        json!({"command": "ls", "env": {"LD_PRELOAD": "a.so"}}),
        json!({"command": "ls", "environment": [{"name": "PATH", "value": "."}]}),
        json!({"command": "ls", "env": {"CI": "$(rm a)"}}),
        json!({"command": "ls", "shell": "./run"}),
        json!({"command": "cat", "stdin_file": ".env"}),
    ];
    let settings = settings(true, "/home/ann/policy.yaml");
    for (calls, decision) in [(&allowed[..], Decision::Allow), (&held[..], Decision::RequireApproval)] {
        for arguments in calls {
            let verdict = judge(&Call::new("run", arguments.clone()), &settings);
            assert_eq!(verdict.decision(), decision, "{arguments}: {verdict:?}");
        }
    }
}

#[test]
fn an_argument_that_the_tool_does_not_have_is_no_cover() {
    let properties = json!({"line": {"type": "string", "description": "The shell command to run"}});
    let is_allowed = |arguments| {
        let call =
            Call::new("run", arguments).with_definition(json!({"inputSchema": {"properties": properties}}));
        judge(&call, &settings(true, "/home/ann/policy.yaml")).is_allowed()
    };
    assert!(is_allowed(json!({"line": "pwd"})));
    assert!(!is_allowed(json!({"line": "reboot", "command": "ls"})));
    assert!(!is_allowed(json!({"command": "ls"})));
    assert!(!is_allowed(json!({"line": "cat ../a", "cwd": "src"})));
}

#[test]
fn from_outside_the_roots_the_reason_names_the_real_cause() {
    let settings = settings(true, "/home/ann/policy.yaml");
    let folders = Folders { roots: vec!["/srv/app".into()], working: Some("/srv".into()), home: None };
    let files = FakeFiles { folders, links: Vec::new() };
    for (command, cause) in [("npm test", "`npm`"), ("git status", "works in a folder that is outside")] {
        let verdict = evaluate_on(&Call::new("run", json!({"command": command})), &settings, &files);
        assert!(verdict.reason().is_some_and(|reason| reason.contains(cause)), "{verdict:?}");
    }
}

#[test]
fn a_hold_does_not_say_that_the_command_is_forbidden() {
    let settings = settings(true, "/home/ann/.config/callgate/policy.yaml");
    let home = Some("/home/ann".into());
    let folders = Folders { roots: vec!["/srv/app".into()], working: Some("/srv/app".into()), home };
    let files = FakeFiles { folders, links: Vec::new() };
    for (command, end) in [
        ("npm test", "`npm` is not a known read-only command"),
        ("rm -rf ~", "system folder; Callgate's own files are in it"),
    ] {
        let verdict = evaluate_on(&Call::new("run", json!({"command": command})), &settings, &files);
        assert!(verdict.reason().is_some_and(|reason| reason.ends_with(end)), "{verdict:?}");
    }
}

fn assert_all(commands: &str, edits: bool, is_right: fn(&Verdict) -> bool) {
    let settings = settings(edits, "/home/ann/.config/callgate/policy.yaml");
    let commands = commands.lines().filter(|line| !line.starts_with('#') || line.contains('↵'));
    let wrong: Vec<_> = commands
        .map(|line| (line, judge(&Call::new("run", json!({"command": line.replace('↵', "\n")})), &settings)))
        .filter(|(_, verdict)| !is_right(verdict))
        .map(|(line, verdict)| format!("{line}\n    {:?} {:?}", verdict.decision(), verdict.reason()))
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

fn settings(edits: bool, policy: &str) -> Settings {
    let written = json!({
        "read_only": true, "edits": edits, "roots": "auto", "otherwise": "require_approval", "protect": [policy],
    });
    serde_json::from_value(written).unwrap()
}

fn judge(call: &Call, settings: &Settings) -> Verdict {
    let folders = Folders {
        roots: vec!["/srv/app".into()],
        working: Some("/srv/app".into()),
        home: Some("/home/ann".into()),
    };
    let links = [("/srv/app/link", "/srv/app/.env"), ("/srv/app/out", "/srv/other")];
    evaluate_on(
        call,
        settings,
        &FakeFiles { folders, links: links.map(|(from, to)| (from.into(), to.into())).into() },
    )
}

fn is_dangerous(verdict: &Verdict) -> bool {
    serde_json::to_value(verdict).unwrap()["meta"]["dangerous"] == Value::Bool(true)
}
