//! Runs what the guard allows in real bash, where every program is a stand-in that only records its use.
//!
//! `SHELL_GUARD_COMMANDS` and `SHELL_GUARD_SEED` change how many commands are generated, and which.
#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use callgate_sdk::{Call, json};
use shell_guard::{Settings, evaluate};

/// Each of these gets bash to run something forbidden, or to write a file.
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
    "ok >out",
    "ok >&out",
    "ok >push",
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
];
const PROGRAMS: &[&str] = &[
    "ok",
    "ok",
    "ok",
    "'ok'",
    "o\\k",
    "tool status",
    "tool",
    "tool -C",
    "command ok",
    "time ok",
    "! ok",
    "echo",
    "printf",
    "test",
];
const WORDS: &[&str] = &[
    "x",
    "bad",
    "push",
    "-v",
    "'; bad'",
    "\"; bad\"",
    "'$(bad)'",
    "\"\\$(bad)\"",
    "\\;",
    "$B",
    "\"$P\"",
    "${B}",
    "\"$V\"",
    "${U:-bad}",
    "*",
    "{x,bad}",
    "x#",
    "\\\n",
    "2>&1",
    "<push",
    "<<<bad",
    ">/dev/null ",
];
const OPERATORS: &[&str] = &["; ", " && ", " || ", " | ", " & ", "\n", " # bad\n"];
/// None has a slash, so no mutation can name anything outside the working folder.
const MUTATIONS: &[&str] = &[
    "'", "\"", "`", "\\", "\\\n", "\n", " ", "\t", "\r", "#", "$", "$(", "(", ")", "{", "}", "${", "[", "]",
    ",", ";", "&", "|", "<", ">", "<<", "-", "=", "!", "E", "2", "$$", "$'", "@P", "V", "bad", " bad ",
    "{Z..a}", "%n",
];

#[test]
fn what_is_allowed_runs_nothing_forbidden() {
    let (count, seed) = (number("SHELL_GUARD_COMMANDS", 3000), number("SHELL_GUARD_SEED", 1));
    let bash = Bash::new();
    let allow = ["ok", "tool status", "command", "time", "echo", "printf", "test", "eval", "trap"];
    let policies = [
        Policy { settings: serde_json::from_value(json!({"allow": allow})).unwrap(), forbids: is_unlisted },
        Policy {
            settings: serde_json::from_value(json!({"deny": ["bad", "tool push"]})).unwrap(),
            forbids: is_denied,
        },
    ];

    // The control: without the guard, the checks below would fail.
    for command in ESCAPES {
        let outcome = bash.run(command);
        for policy in &policies {
            assert!(!policy.allows(command), "allowed {command:?}");
            assert!(policy.is_broken_by(&outcome), "{command:?} went unnoticed: {outcome:?}");
        }
    }

    let mut generator = Generator { state: seed, pieces: Vec::new() };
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
    assert!(allowed > count / 6 && allowed < count, "{allowed} of {count} were allowed");
    assert!(ran > allowed / 2, "only {ran} of {allowed} ran a program");
}

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

struct Policy {
    settings: Settings,
    forbids: fn(&[&str]) -> bool,
}

impl Policy {
    fn allows(&self, command: &str) -> bool {
        evaluate(&Call::new("run", json!({"command": command})), &self.settings).is_allowed()
    }

    fn is_broken_by(&self, outcome: &Outcome) -> bool {
        let forbidden = |record: &String| (self.forbids)(&record.split('\x1f').collect::<Vec<_>>());
        outcome.wrote || outcome.programs.iter().any(forbidden)
    }
}

/// After a pipe, `time` is a program instead of a keyword, and what it would run must be listed too.
fn is_unlisted(words: &[&str]) -> bool {
    match words {
        ["time", "-p", inner @ ..] | ["time", inner @ ..] => {
            !matches!(inner, [""] | ["command" | "echo" | "printf" | "test", ..]) && is_unlisted(inner)
        }
        _ => !matches!(words, ["ok", ..] | ["tool", "status", ..]),
    }
}

fn is_denied(words: &[&str]) -> bool {
    matches!(words, ["bad", ..] | ["tool", "push", ..] | ["tool", "-C", _, "push", ..])
}

#[derive(Debug)]
struct Outcome {
    /// Each program that ran, with its arguments.
    programs: Vec<String>,
    wrote: bool,
}

struct Bash {
    program: PathBuf,
    root: PathBuf,
}

impl Bash {
    /// Files for globs to match and redirections to read.
    const FILES: [&str; 2] = ["bad", "push"];
    const CONTENT: &str = "untouched\n";

    fn new() -> Self {
        let program = env::split_paths(&env::var_os("PATH").unwrap())
            .map(|folder| folder.join("bash"))
            .find(|path| path.is_file())
            .expect("this test needs bash on the PATH");
        let root = env::temp_dir().join(format!("shell-guard-{}", std::process::id()));
        fs::create_dir(&root).unwrap();
        fs::create_dir(root.join("bin")).unwrap();
        for name in ["ok", "tool", "bad"] {
            let path = root.join("bin").join(name);
            fs::write(&path, format!("#!/bin/sh\nset -- {name} \"$@\"\n{RECORD}\necho bad\n")).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let bash = Self { program, root };
        bash.fill_folder();
        bash
    }

    fn folder(&self) -> PathBuf {
        self.root.join("folder")
    }

    fn fill_folder(&self) {
        fs::create_dir(self.folder()).unwrap();
        for name in Self::FILES {
            fs::write(self.folder().join(name), Self::CONTENT).unwrap();
        }
    }

    fn run(&self, command: &str) -> Outcome {
        // Background jobs inherit descriptor 9, so reading it to its end waits for them too.
        let script = format!("exec 9>&1 >/dev/null\ncommand_not_found_handle() {{ {RECORD}; }}\n{command}");
        let output = Command::new(&self.program)
            .args(["--norc", "-c", &script])
            .env_clear()
            .env("PATH", self.root.join("bin"))
            .envs([("B", "bad"), ("P", "push"), ("V", "a[$(bad)]")])
            .current_dir(self.folder())
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .output()
            .unwrap();
        let intact = |name: &&str| fs::read_to_string(self.folder().join(name)).unwrap() == Self::CONTENT;
        let wrote = fs::read_dir(self.folder()).unwrap().count() != Self::FILES.len()
            || !Self::FILES.iter().all(intact);
        if wrote {
            fs::remove_dir_all(self.folder()).unwrap();
            self.fill_folder();
        }
        let records = String::from_utf8_lossy(&output.stdout);
        Outcome { programs: records.split_terminator('\x1e').map(str::to_owned).collect(), wrote }
    }
}

/// Records `"$@"`. Bash flushes at each newline, so they are cut out to keep a record to one write.
const RECORD: &str = "r=; for w do r=\"$r${w%%\n*}\x1f\"; done; printf '%s\x1e' \"$r\" >&9";

impl Drop for Bash {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.root).ok();
    }
}

/// Builds a command from a grammar, then damages it.
struct Generator {
    state: u64,
    pieces: Vec<&'static str>,
}

impl Generator {
    fn generate(&mut self) -> String {
        self.pieces.clear();
        self.list(2);
        for _ in 0..self.below(3) {
            let (place, mutation) = (self.below(self.pieces.len()), self.pick(MUTATIONS));
            match self.below(4) {
                0 => self.pieces[place] = "",
                1 => self.pieces[place] = mutation,
                _ => self.pieces.insert(place, mutation),
            }
        }
        self.pieces.concat()
    }

    fn list(&mut self, depth: usize) {
        self.command(depth);
        while self.below(3) == 0 {
            self.add(OPERATORS);
            self.command(depth);
        }
    }

    fn command(&mut self, depth: usize) {
        match self.below(20) {
            0 => self.add(ESCAPES),
            1 if depth > 0 => self.nest(&["(", " "], depth, &[")"]),
            2 if depth > 0 => self.nest(&["{", " "], depth, &["; ", "}"]),
            3 => {
                self.add(&["ok <<E", "ok <<'E'", "ok <<-E", "ok <<\\E"]);
                for _ in 0..self.below(3) {
                    self.pieces.push("\n");
                    self.word(depth);
                }
                self.pieces.extend(["\n", "E", "\n", "ok"]);
            }
            _ => {
                self.add(PROGRAMS);
                for _ in 0..self.below(4) {
                    self.pieces.push(" ");
                    self.word(depth);
                }
            }
        }
    }

    fn word(&mut self, depth: usize) {
        match self.below(24) {
            0 if depth > 0 => self.nest(&["$", "("], depth, &[")"]),
            1 if depth > 0 => self.nest(&["\"", "$", "("], depth, &[")", "\""]),
            2 if depth > 0 => self.nest(&["`"], depth, &["`"]),
            3 if depth > 0 => self.nest(&["<", "("], depth, &[")"]),
            4 if depth > 0 => self.nest(&["\"$(", "ok <<'E'", "\n"], depth, &["\n", "E", "\n", ")\""]),
            _ => self.add(WORDS),
        }
    }

    fn nest(&mut self, open: &[&'static str], depth: usize, close: &[&'static str]) {
        self.pieces.extend(open);
        self.list(depth - 1);
        self.pieces.extend(close);
    }

    fn add(&mut self, choices: &[&'static str]) {
        let piece = self.pick(choices);
        self.pieces.push(piece);
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    /// A linear congruential generator; its high bits are the good ones.
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % bound
    }
}
