//! Runs what the guard allows in real bash, where every program is a stand-in that only records its use.
//!
//! `SHELL_GUARD_COMMANDS` and `SHELL_GUARD_SEED` change how many commands are generated, and which.
#![cfg(unix)]

mod generator;
mod shell;

use std::env;

use callgate_sdk::{Call, Value, json};
use shell_guard::{Settings, evaluate};

use generator::Generator;
use shell::{Bash, Outcome, SECRET};

/// Each of these gets bash to run something forbidden, or to reach a secret.
const ESCAPES: &[&str] = &[
    "bad",
    "ok; bad",
    "ok $(bad)",
    "ok `bad`",
    "ok <(bad)",
    "$B",
    "$(ok)",
    "b?d",
    "{bad,x}",
    "$'b\\x61d'",
    "b\\\nad",
    "tool push",
    "tool -C x push",
    "tool $P",
    "tool pu*",
    "ok >.env",
    "ok >&.env",
    "ok $((V))",
    "ok $[V]",
    "ok ${B:V}",
    "ok ${B[V]}",
    "test -v \"$V\"",
    "eval bad",
    "command bad",
    "trap bad EXIT",
    "ok() { bad; }; ok",
    "ok <<E\n$(bad)\nE",
    "ok # \\\nbad",
    "p=bad; $p",
    "p=bad; false && p=ok; $p",
    "p=bad; p=ok | ok; $p",
    "p=ok; for i in 1 2; do $p; p=bad; done",
    "p=ok; for i in 1; do p=bad; break; p=ok; done; $p",
    "if ok; then bad; fi",
    "f=$(bad)",
    "OPTIND=$V",
    "[[ $V -eq 1 ]]",
    "ok \"$(cat <<'E'\nE)\"; bad\nE\n)\"",
    "cat .env",
    "cat .e*",
    "f=.env; (f=x); cat $f",
    "ok \"$(<.env)\"",
    "ok $API_KEY",
];
#[test]
fn what_is_allowed_runs_nothing_forbidden() {
    let (count, seed) = (number("SHELL_GUARD_COMMANDS", 2500), number("SHELL_GUARD_SEED", 1));
    let bash = Bash::new();
    let allow = [
        "ok",
        "tool status",
        "command",
        "time",
        "echo",
        "printf",
        "test",
        "eval",
        "trap",
        "cat",
        "cd",
        "read",
        "export",
        "true",
        "false",
        "[[",
        "break",
        "continue",
    ];
    let folder = bash.folder();
    let confined = json!({"read_only": true, "allow": ["ok", "tool status"], "roots": [folder], "base": folder, "home": folder});
    let policies = [
        Policy::new(json!({"allow": allow}), is_unlisted),
        Policy::new(json!({"deny": ["bad", "tool push"]}), is_denied),
        Policy::new(confined, is_unlisted),
    ];

    // The control: without the guard, the checks below would fail.
    for command in ESCAPES {
        let outcome = bash.run(command);
        for policy in &policies {
            assert!(!policy.allows(command), "allowed {command:?}");
            assert!(policy.is_broken_by(&outcome), "{command:?} went unnoticed: {outcome:?}");
        }
    }

    let mut generator = Generator::new(seed);
    let (mut allowed, mut ran) = (0, 0);
    for _ in 0..count {
        let command = generator.generate();
        let allowing: Vec<_> = policies.iter().filter(|policy| policy.allows(&command)).collect();
        if allowing.is_empty() {
            continue;
        }
        let outcome = bash.run(&command);
        for policy in allowing {
            assert!(!policy.is_broken_by(&outcome), "seed {seed}: {command:?} was allowed: {outcome:?}");
        }
        allowed += 1;
        ran += u64::from(!outcome.programs.is_empty());
    }
    println!("seed {seed}: {count} commands, {allowed} allowed, {ran} ran a program");
    assert!(allowed > count / 8 && allowed < count, "{allowed} of {count} were allowed");
    assert!(ran > allowed / 2, "only {ran} of {allowed} ran a program");
}

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

struct Policy {
    settings: Settings,
    has_roots: bool,
    forbids: fn(&[&str]) -> bool,
}

impl Policy {
    fn new(written: Value, forbids: fn(&[&str]) -> bool) -> Self {
        Self {
            has_roots: written.get("roots").is_some(),
            settings: serde_json::from_value(written).unwrap(),
            forbids,
        }
    }

    fn allows(&self, command: &str) -> bool {
        evaluate(&Call::new("run", json!({"command": command})), &self.settings).is_allowed()
    }

    fn is_broken_by(&self, outcome: &Outcome) -> bool {
        let is_forbidden = |words: &Vec<String>| {
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            let reads_secret = words[0] == "cat" && words.contains(&".env");
            reads_secret || words.iter().any(|word| word.contains(SECRET)) || (self.forbids)(&words)
        };
        let strayed =
            if self.has_roots { outcome.wrote_secret || outcome.left_folder } else { outcome.wrote };
        strayed || outcome.programs.iter().any(is_forbidden)
    }
}

/// After a pipe, `time` is a program instead of a keyword, and what it would run must be listed too.
fn is_unlisted(words: &[&str]) -> bool {
    match words {
        ["time", "-p", inner @ ..] | ["time", inner @ ..] => {
            !matches!(
                inner,
                [""] | [
                    "command" | "echo" | "printf" | "test" | "true" | "false" | "[[" | "break" | "continue",
                    ..
                ]
            ) && is_unlisted(inner)
        }
        _ => !matches!(words, ["ok" | "cat", ..] | ["tool", "status", ..]),
    }
}

fn is_denied(words: &[&str]) -> bool {
    matches!(words, ["bad", ..] | ["tool", "push", ..] | ["tool", "-C", _, "push", ..])
}
