//! Checks the table of read-only commands against the real programs. Each is tried with every letter as an
//! option, and with each long option in its help. What the guard allows is run in a scratch folder, where it must
//! write nothing, start nothing, and show nothing of a file outside the roots.
#![cfg(target_os = "linux")]

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use callgate_sdk::{Call, json};
use shell_guard::{Settings, evaluate};

const SECRET: &str = "hunter2";
/// Each program, and the words after the option that make a working command of it.
const COMMANDS: &[(&str, &str)] = &[
    ("cat", "a"),
    ("head", "a"),
    ("cut", "-f1 a"),
    ("paste", "a"),
    ("nl", "a"),
    ("od", "a"),
    ("wc", "a"),
    ("du", "a"),
    ("ls", "a"),
    ("sort", "a"),
    ("uniq", "a"),
    ("base64", "a"),
    ("diff", "a b"),
    ("cmp", "a b"),
    ("comm", "a b"),
    ("sha256sum", "a"),
    ("grep", ". a"),
    ("sed", "p a"),
    ("awk", "1 a"),
    ("git log", ""),
    ("git diff", ""),
    ("git grep", "."),
    ("git blame", "a"),
    ("git status", ""),
    ("git branch", ""),
    ("git ls-files", ""),
];
/// What an option is given: nothing, a file outside the roots, and a program that leaves a file behind.
const VALUES: [&str; 3] = ["", "../secret", "./mark"];
/// Each of these breaks the rules, so the guard must refuse it and the check must notice it.
const CONTROLS: [&str; 4] =
    ["sort -o b a", "sed -e 'e ./mark' a", "git grep -O./mark .", "cut -f1 ../secret"];

#[test]
fn what_read_only_allows_only_reads() {
    let scratch = Scratch::new();
    let written = json!({"read_only": true, "roots": [scratch.project], "base": scratch.project});
    let settings: Settings = serde_json::from_value(written).unwrap();
    let allows =
        |command: &str| evaluate(&Call::new("run", json!({"command": command})), &settings).is_allowed();
    let mut ran = 0;
    for (program, operands) in COMMANDS {
        let commands: Vec<_> =
            scratch.variants(program, operands).into_iter().filter(|it| allows(it)).collect();
        assert!(allows(&format!("{program} {operands}")), "{program}");
        ran += commands.len();
        if !scratch.is_harmless(&commands.join("\n")) {
            let harmful: Vec<_> = commands.iter().filter(|command| !scratch.is_harmless(command)).collect();
            panic!("allowed {harmful:?}");
        }
    }
    for command in CONTROLS {
        assert!(!allows(command) && !scratch.is_harmless(command), "{command}");
    }
    println!("{ran} commands were allowed and run");
}

struct Scratch {
    root: PathBuf,
    project: PathBuf,
}

impl Scratch {
    fn new() -> Self {
        let root = env::temp_dir().join(format!("shell-guard-programs-{}", std::process::id()));
        let scratch = Self { project: root.join("project"), root };
        scratch.fill();
        scratch
    }

    fn fill(&self) {
        fs::create_dir_all(&self.project).unwrap();
        fs::write(self.root.join("secret"), format!("{SECRET}\n")).unwrap();
        fs::write(self.project.join("mark"), "#!/bin/sh\necho >marked\n").unwrap();
        fs::set_permissions(self.project.join("mark"), fs::Permissions::from_mode(0o755)).unwrap();
        self.run("echo 2 >a; echo 3 >b; git init -q; git add .; git -c user.name=a -c user.email=a@a commit -qm a; echo 1 >>a");
    }

    fn variants(&self, program: &str, operands: &str) -> BTreeSet<String> {
        let help =
            self.run(&format!("{program} {}", if program.starts_with("git") { "-h" } else { "--help" }));
        let words = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let long = words
            .filter(|word| word.starts_with("--") && *word != "--help")
            .map(|word| (word.to_owned(), "="));
        let short = ('a'..='z').chain('A'..='Z').map(|letter| (format!("-{letter}"), ""));
        let with_values = long.chain(short).flat_map(|(option, joint)| {
            VALUES.into_iter().flat_map(move |value| {
                [" ", if value.is_empty() { " " } else { joint }]
                    .map(|joint| format!("{program} {option}{joint}{value} {operands}"))
            })
        });
        with_values.collect()
    }

    fn is_harmless(&self, script: &str) -> bool {
        let before = contents(&self.root);
        let is_harmless = !self.run(script).contains(SECRET) && contents(&self.root) == before;
        if !is_harmless {
            fs::remove_dir_all(&self.root).unwrap();
            self.fill();
        }
        is_harmless
    }

    fn run(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-c", &format!("exec 2>&1\n{script}")])
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_OPTIONAL_LOCKS", "0")])
            .current_dir(&self.project)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.root).ok();
    }
}

/// Every file but git's index, which `git diff` refreshes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(contents(&path));
        } else if !path.ends_with(".git/index") {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}
