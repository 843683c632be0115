//! `plugin build`, with a stand-in for Go's compiler that copies `plugin.go` to the module.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use crate::harness::{Site, assert_mentions, eventually, guest, policy};

const COMPILER: &str = r#"#!/bin/sh
while [ "$1" != -o ]; do shift; done
cp plugin.go "$2"
"#;
const ALLOWED: &str = "- {tool: a, expect: allow}";
const DENIED: &str = "- {tool: a, expect: deny}";

struct Project(Site);

/// Killed when dropped.
struct Watch(Child);

impl Project {
    /// Its plugin allows every call, as its one case expects.
    fn new() -> Self {
        let site = Site::new("").with("bin/go", COMPILER);
        fs::set_permissions(site.path("bin/go"), fs::Permissions::from_mode(0o755)).unwrap();
        site.run(&["plugin", "new", "mine", "--lang", "go"]).exited(0);
        let project = Self(site.with("mine/cases.yaml", ALLOWED));
        project.edit(&guest::allowing());
        project
    }

    fn edit(&self, module: &str) {
        self.0.write("mine/plugin.go", wat::parse_str(module).unwrap());
    }

    fn command(&self, flags: &[&str]) -> Command {
        let mut command = self.0.command(&[&["plugin", "build"], flags].concat());
        let path = format!("{}:{}", self.0.path("bin").display(), std::env::var("PATH").unwrap());
        command.current_dir(self.0.path("mine")).env("PATH", path);
        command
    }

    #[track_caller]
    fn build(&self, flags: &[&str], code: i32) -> String {
        let output = self.command(flags).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }

    fn is_current(&self) -> bool {
        fs::read(self.0.path("mine/mine.wasm")).ok() == fs::read(self.0.path("mine/plugin.go")).ok()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn every_new_project_has_cases() {
    let site = Site::new("");
    for language in ["rust", "go", "c", "zig", "as", "js", "ts", "py", "rego", "cedar"] {
        site.run(&["plugin", "new", language, "--lang", language]).exited(0);
        let cases = fs::read_to_string(site.path(&format!("{language}/cases.yaml"))).unwrap();
        assert_mentions(&cases, &["expect:"]);
    }
}

#[test]
fn a_module_that_fails_its_cases_does_not_replace_the_last() {
    let project = Project::new();
    assert_mentions(&project.build(&[], 0), &["1 case passed", "Built mine.wasm"]);
    let first = fs::read(project.0.path("mine/mine.wasm")).unwrap();

    project.edit(&guest::denying("no"));
    let advice = ["cases.yaml:1", "mine.wasm was not written", "change cases.yaml to match", "fix plugin.go"];
    assert_mentions(&project.build(&[], 1), &advice);
    project.0.write("mine/plugin.go", b"\0asm broken");
    assert_mentions(&project.build(&[], 1), &["mine.wasm was not written", "cannot be used"]);
    project.0.write("mine/plugin.go", "no module");
    project.build(&[], 1);
    assert_eq!(fs::read(project.0.path("mine/mine.wasm")).unwrap(), first);

    project.edit(&guest::denying("no"));
    project.0.write("mine/cases.yaml", DENIED);
    project.build(&[], 0);
    assert!(project.is_current());
}

#[test]
fn a_project_builds_without_its_cases() {
    let project = Project::new();
    project.edit(&guest::denying("no"));
    project.build(&["--skip-cases"], 0);
    assert!(project.is_current());

    project.edit(&guest::denying("never"));
    fs::remove_file(project.0.path("mine/cases.yaml")).unwrap();
    project.build(&[], 0);
    assert!(project.is_current());
}

#[test]
fn cases_that_do_not_try_the_module_are_pointed_out() {
    let project = Project::new();
    assert!(!project.build(&[], 0).contains("does not name"));
    project.0.write("mine/policy.yaml", policy(""));
    assert_mentions(&project.build(&[], 0), &["policy.yaml does not name mine.wasm"]);
}

#[test]
fn a_watch_builds_once_for_each_edit_and_never_for_its_own_output() {
    let project = Project::new();
    let entry = "plugins: [{path: mine.wasm, data: {names: ../names.txt}}]";
    let site = project.0.clone().with("names.txt", "ana").with("mine/policy.yaml", policy(entry));
    let log = fs::File::create(site.path("mine/log")).unwrap();
    let mut command = project.command(&["--watch"]);
    let _watch = Watch(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());

    let logged = |words: &str| fs::read_to_string(site.path("mine/log")).unwrap().matches(words).count();
    let expect_builds = |count: usize| {
        eventually("a build", || logged("Watching for changes") >= count);
        // Long enough for the watcher to look several times.
        std::thread::sleep(std::time::Duration::from_millis(1200));
        assert_eq!(logged("$ go build"), count);
    };
    expect_builds(1);
    site.write("mine/cases.yaml", DENIED);
    expect_builds(2);
    assert_eq!(logged("was not written"), 1);
    project.edit(&guest::denying("no"));
    expect_builds(3);
    assert!(project.is_current());
    site.write("names.txt", "bob");
    expect_builds(4);
    site.write("mine/policy.yaml", policy("plugins: [{path: mine.wasm}]"));
    expect_builds(5);
}
