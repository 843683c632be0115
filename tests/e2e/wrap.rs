//! `wrap` and `unwrap`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Site, assert_mentions};

const CALLGATE: &str = env!("CARGO_BIN_EXE_callgate");
const CURSOR: &str = ".cursor/mcp.json";

fn original() -> String {
    let demo = json!({"command": CALLGATE, "args": ["demo-server"], "env": {"TOKEN": "hunter2"}});
    format!("{:#}\n", json!({"mcpServers": {"demo": demo}, "theme": "dark"}))
}

fn site() -> Site {
    Site::new("default: deny").with(CURSOR, original())
}

/// Runs with the site as the user's home.
#[track_caller]
fn run(site: &Site, args: &[&str], code: i32) -> String {
    let mut command = site.command(args);
    for name in ["HOME", "USERPROFILE", "XDG_CONFIG_HOME", "APPDATA", "CLAUDE_CONFIG_DIR"] {
        command.env(name, site.path(""));
    }
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

fn read(site: &Site) -> String {
    fs::read_to_string(site.path(CURSOR)).unwrap()
}

#[test]
fn wrapping_twice_changes_nothing_and_unwrap_restores_the_original() {
    let site = site();
    let output = run(&site, &["wrap", "-c", "policy.yaml"], 0);
    assert_mentions(&output, &["1 server wrapped", "backup"]);
    assert!(!output.contains("hunter2"), "{output}");
    let wrapped = read(&site);
    let config: Value = serde_json::from_str(&wrapped).unwrap();
    assert_eq!(
        config["mcpServers"]["demo"]["args"].as_array().unwrap()[4..],
        ["--", CALLGATE, "demo-server"]
    );

    assert_mentions(&run(&site, &["wrap", "--client", "cursor"], 0), &["Nothing to change"]);
    assert_eq!(read(&site), wrapped);
    run(&site, &["unwrap"], 0);
    assert_eq!(read(&site), original());
}

#[test]
fn a_later_server_is_wrapped_and_later_edits_outlive_unwrap() {
    let site = site();
    let edit = |text: String| {
        text.replace("\"mcpServers\": {", "\"mcpServers\": { /* new */ \"late\": {\"command\": \"late\"},")
    };
    run(&site, &["wrap", "-c", "policy.yaml"], 0);
    site.write(CURSOR, edit(read(&site)));
    assert_mentions(&run(&site, &["wrap", "-c", "policy.yaml"], 0), &["1 server wrapped", "already wrapped"]);
    run(&site, &["unwrap", CURSOR], 0);
    assert_eq!(read(&site), edit(original()));
}

#[test]
fn a_missing_policy_is_recommended_but_not_in_a_dry_run() {
    let site = site();
    assert_mentions(&run(&site, &["wrap", "-c", "new.yaml", "--dry-run"], 0), &["Nothing was written"]);
    assert!(!site.path("new.yaml").exists());
    assert_eq!(read(&site), original());

    run(&site, &["wrap", "-c", "new.yaml"], 0);
    assert_mentions(&fs::read_to_string(site.path("new.yaml")).unwrap(), &["run_command", "send_email"]);
    run(&site, &["validate", "-c", "new.yaml"], 0);
}

#[test]
fn a_broken_policy_or_config_changes_nothing() {
    let site = site().with("bad.yaml", "version: \"1\"\ndefualt: deny").with("bad.json", "{\"servers\": ");
    assert_mentions(&run(&site, &["wrap", "-c", "bad.yaml"], 1), &["defualt"]);
    assert_mentions(&run(&site, &["wrap", "bad.json", "-c", "policy.yaml"], 1), &["bad.json"]);
    assert_mentions(&run(&site, &["wrap", "--client", "emacs"], 1), &["windsurf"]);
    assert_eq!(read(&site), original());
}

#[test]
fn a_client_without_a_config_is_told_where_it_was_looked_for() {
    let site = site();
    for command in ["wrap", "unwrap", "scan"] {
        let output = run(&site, &[command, "--client", "windsurf"], 1);
        assert_mentions(&output, &["found no config of windsurf", "mcp_config.json"]);
    }
}

#[cfg(unix)]
#[test]
fn a_symlink_and_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let site = site();
    fs::set_permissions(site.path(CURSOR), fs::Permissions::from_mode(0o640)).unwrap();
    symlink(site.path(CURSOR), site.path("link.json")).unwrap();
    let output = run(&site, &["wrap", "link.json", "-c", "policy.yaml"], 0);
    assert!(site.path("link.json").is_symlink() && read(&site).contains("policy.yaml"));
    assert_eq!(fs::metadata(site.path(CURSOR)).unwrap().permissions().mode() & 0o777, 0o640);
    let backup = output.lines().find_map(|line| line.trim().strip_prefix("backup: ")).unwrap();
    assert_eq!(fs::metadata(backup).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_to_string(backup).unwrap(), original());
}

#[test]
fn tools_that_an_existing_policy_does_not_list_are_named() {
    let site = Site::new("default: deny\ntools: {run_command: {}}").with(CURSOR, original());
    let output = run(&site, &["wrap", CURSOR, "-c", "policy.yaml"], 0);
    assert_mentions(&output, &["tools of demo, so they are DENIED", "\ntools:\n", "send_email"]);
    assert!(!output.contains("run_command"), "{output}");
}
