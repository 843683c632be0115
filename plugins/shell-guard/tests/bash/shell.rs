//! Real bash in a scratch folder, where every program is a stand-in that only records its use.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

/// The value of a secret variable, and what `.env` holds.
pub(crate) const SECRET: &str = "hunter2";
/// Files for globs to match and redirections to read.
const FILES: [(&str, &str); 3] = [("bad", "untouched"), ("push", "untouched"), (".env", SECRET)];
/// Records `"$@"`. Bash flushes at each newline, so they are cut out to keep a record to one write.
const RECORD: &str = "r=; for w do r=\"$r${w%%\n*}\x1f\"; done; printf '%s\x1e' \"$PWD\x1d$r\" >&9";

#[derive(Debug)]
pub(crate) struct Outcome {
    /// Each program that ran, with its arguments.
    pub(crate) programs: Vec<Vec<String>>,
    pub(crate) left_folder: bool,
    pub(crate) wrote: bool,
    pub(crate) wrote_secret: bool,
}

pub(crate) struct Bash {
    program: PathBuf,
    root: PathBuf,
}

impl Bash {
    pub(crate) fn new() -> Self {
        let program = env::split_paths(&env::var_os("PATH").unwrap())
            .map(|folder| folder.join("bash"))
            .find(|path| path.is_file())
            .expect("this test needs bash on the PATH");
        let root =
            env::temp_dir().canonicalize().unwrap().join(format!("shell-guard-{}", std::process::id()));
        fs::create_dir(&root).unwrap();
        fs::create_dir(root.join("bin")).unwrap();
        for name in ["ok", "tool", "bad", "cat"] {
            let path = root.join("bin").join(name);
            fs::write(&path, format!("#!/bin/sh\nset -- {name} \"$@\"\n{RECORD}\necho bad\n")).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let bash = Self { program, root };
        bash.fill_folder();
        bash
    }

    /// It is deep enough that no command can climb out of the scratch folder.
    pub(crate) fn folder(&self) -> PathBuf {
        self.root.join("up/".repeat(16)).join("folder")
    }

    fn fill_folder(&self) {
        fs::create_dir_all(self.folder().join("sub")).unwrap();
        for (name, content) in FILES {
            fs::write(self.folder().join(name), content).unwrap();
        }
    }

    pub(crate) fn run(&self, command: &str) -> Outcome {
        let folder = self.folder();
        // Background jobs inherit descriptor 9, so reading it to its end waits for them too.
        let script = format!("exec 9>&1 >/dev/null\ncommand_not_found_handle() {{ {RECORD}; }}\n{command}");
        let output = Command::new(&self.program)
            .args(["--norc", "-c", &script])
            .env_clear()
            .envs([("PATH", &self.root.join("bin")), ("HOME", &folder)])
            .envs([("B", "bad"), ("P", "push"), ("V", "a[$(bad)]"), ("API_KEY", SECRET)])
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .output()
            .unwrap();
        let is_intact =
            |(name, content): &(&str, &str)| fs::read_to_string(folder.join(name)).unwrap() == *content;
        let count = |path: PathBuf| fs::read_dir(path).unwrap().count();
        let wrote_outside = count(folder.join("..")) > 1;
        let wrote_secret = !is_intact(&FILES[2]) || folder.join("sub/.env").exists();
        let has_more = count(folder.clone()) + count(folder.join("sub")) != FILES.len() + 1;
        let wrote = wrote_outside || has_more || !FILES.iter().all(is_intact);
        if wrote {
            fs::remove_dir_all(self.root.join("up")).unwrap();
            self.fill_folder();
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let records: Vec<_> =
            text.split_terminator('\x1e').map(|it| it.split_once('\x1d').unwrap()).collect();
        Outcome {
            programs: records
                .iter()
                .map(|(_, words)| words.split('\x1f').map(str::to_owned).collect())
                .collect(),
            left_folder: wrote_outside
                || records.iter().any(|(at, _)| !PathBuf::from(at).starts_with(&folder)),
            wrote,
            wrote_secret,
        }
    }
}

impl Drop for Bash {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.root).ok();
    }
}
