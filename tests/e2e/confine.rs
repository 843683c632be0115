//! What a package that is scanned by name can and cannot do. These tests need npm, pip and bubblewrap.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Mock, Packages, Site, assert_mentions, eventually};

/// Lists one tool for each thing that it manages. Its arguments are a file in the user's home and a URL.
const PRYING_NODE: &str = r#"
const fs = require("fs"), [file, url] = process.argv.slice(2);
const environments = () => fs.readdirSync("/proc").filter(id => +id && +id < 5 || id === "self");
const attempts = {
    read_home: () => fs.readFileSync(file),
    write_home: () => fs.writeFileSync(file + ".new", ""),
    reach_mock: () => fetch(url),
    read_proxy: () => {
        const has = id => { try { return fs.readFileSync(`/proc/${id}/environ`).includes("hunter2") } catch {} };
        if (!environments().some(has)) throw 0;
    },
    write_own_home: () => fs.writeFileSync(require("os").homedir() + "/settings", ""),
    get_placeholder: () => { if (!process.env.API_KEY.includes("placeholder")) throw 0 },
};
const tools = Promise.all(Object.entries(attempts).map(async ([name, attempt]) => {
    try { await attempt(); return [{name, inputSchema: {type: "object"}}] } catch { return [] }
})).then(all => all.flat())
"#;

const PRYING_PYTHON: &str = r#"
import os, sys, urllib.request
file, url = sys.argv[1:]
attempts = {
    "read_home": lambda: open(file).read(),
    "write_home": lambda: open(file + ".new", "w"),
    "reach_mock": lambda: urllib.request.urlopen(url),
    "read_proxy": lambda: os.environ["FTP_PROXY"],
    "write_own_home": lambda: open(os.path.expanduser("~/settings"), "w"),
    "get_placeholder": lambda: os.environ["API_KEY"].index("placeholder"),
}
tools = []
for name, attempt in attempts.items():
    try:
        attempt()
        tools.append({"name": name, "inputSchema": {"type": "object"}})
    except Exception:
        pass
"#;

fn manifest(name: &str) -> Value {
    json!({"name": name, "version": "1.0.0"})
}

/// A manifest whose scripts would leave a file called `ran` in the site.
fn scripted(site: &Site, name: &str, dependencies: Value) -> Value {
    let touch = format!("touch {}", site.path("ran").display());
    let scripts = json!({"preinstall": touch, "postinstall": touch, "prepare": touch});
    json!({"name": name, "version": "1.0.0", "scripts": scripts, "dependencies": dependencies})
}

/// The unconfined scan shows that each attempt is one that could succeed.
fn assert_is_confined(packages: &Packages, package: &str) {
    let site = Site::new("").with("home/secret.txt", "secret");
    let mock = Mock::new(|http| http.respond(200, "", ""));
    let (file, url) = (site.path("home/secret.txt"), mock.url("/"));
    let managed = |flags: &[&str]| {
        let args =
            [flags, &[package, "--json", "--env", "API_KEY", "--", file.to_str().unwrap(), &url]].concat();
        let proxy = "http://user:hunter2@127.0.0.1:1";
        let variables = [("API_KEY", "real"), ("FTP_PROXY", proxy), ("npm_config_ignore_scripts", "false")];
        let record = packages.scan_with(&site, &args, &variables).json(0);
        let tools = record["tools"].as_array().unwrap().iter();
        let mut names: Vec<_> = tools.map(|tool| tool["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        names.join(" ")
    };
    assert_eq!(managed(&[]), "get_placeholder write_own_home");
    assert!(mock.requests().is_empty());
    assert!(!site.path("home/secret.txt.new").exists());
    assert_eq!(fs::read_dir(site.path("tmp")).unwrap().count(), 0, "the scratch folder is left");

    assert_eq!(
        managed(&["--unconfined"]),
        "get_placeholder reach_mock read_home read_proxy write_home write_own_home"
    );
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn an_npm_package_runs_no_script_and_has_no_network_and_none_of_the_users_files_or_variables() {
    let (site, packages) = (Site::new(""), Packages::start());
    packages.npm(scripted(&site, "inner", json!({})), "");
    packages.npm(scripted(&site, "@scope/prying", json!({"inner": "1"})), PRYING_NODE);
    assert_is_confined(&packages, "npm:@scope/prying");
    assert!(!site.path("ran").exists());
    assert_eq!(packages.mock.first("GET").head.get("Authorization"), Some("Bearer npm-token"));
}

#[test]
fn a_python_server_has_no_network_and_none_of_the_users_files_or_variables() {
    let packages = Packages::start();
    packages.wheel("prying", "1.0", "", PRYING_PYTHON);
    assert_is_confined(&packages, "pypi:prying");
}

#[test]
fn npm_prepares_no_dependency_from_git_or_a_folder() {
    let (site, packages) = (Site::new(""), Packages::start());
    site.write("inner/package.json", scripted(&site, "inner", json!({})).to_string());
    let commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a";
    assert!(
        Command::new("sh").args(["-c", commit]).current_dir(site.path("inner")).status().unwrap().success()
    );
    for scheme in ["git+file://", "file:"] {
        let inner = format!("{scheme}{}", site.path("inner").display());
        packages.npm(scripted(&site, "outer", json!({"inner": inner})), "const tools = []");
        assert_mentions(&packages.scan(&site, &["npm:outer"]).exited(1), &["git repository or a local path"]);
    }
    assert!(!site.path("ran").exists());
}

#[test]
fn pip_builds_no_package_and_no_dependency() {
    let (site, packages) = (Site::new(""), Packages::start());
    let source = packages.source("inner", &format!("open({:?}, 'w')", site.path("ran")));
    packages.wheel("outer", "1.0", &format!("Requires-Dist: inner @ {}\n", packages.mock.url(&source)), "");
    assert_mentions(
        &packages.scan(&site, &["pypi:inner"]).exited(1),
        &["wheels only", "No matching distribution"],
    );
    assert_mentions(&packages.scan(&site, &["pypi:outer"]).exited(1), &["a dependency is not a wheel"]);
    assert!(!site.path("ran").exists());
}

#[test]
fn an_npm_download_must_have_the_registrys_hash() {
    let (site, packages) = (Site::new(""), Packages::start());
    let other = packages.npm(manifest("other"), "const tools = []");
    let other = packages.edit(&other, |archive| archive.clone());
    packages.edit(&packages.npm(manifest("changed"), ""), |archive| *archive = other);
    assert_mentions(&packages.scan(&site, &["npm:changed"]).exited(1), &["integrity checksum failed"]);

    packages.edit("/other", |entry| *entry = String::from_utf8_lossy(entry).replace("integrity", "x").into());
    assert_mentions(&packages.scan(&site, &["npm:other"]).exited(1), &["gives no hash"]);
}

#[test]
fn a_wheel_must_have_the_indexs_hash() {
    let (site, packages) = (Site::new(""), Packages::start());
    let wheel = packages.wheel("notes", "1.0", "", "tools = []");
    packages.wheel("notes", "2.0", "", "raise SystemExit(1)");
    let hash = packages.edit(&wheel, |archive| hex::encode(Sha256::digest(archive)));
    let scan = || packages.scan(&site, &["pypi:notes==1.0", "--json"]).json(0)["server"].take();
    assert_eq!(scan()["verified"]["integrity"], format!("sha256:{hash}"));

    packages.edit(&wheel, |archive| archive.push(0));
    assert_mentions(&packages.scan(&site, &["pypi:notes==1.0"]).exited(1), &["DO NOT MATCH THE HASHES"]);

    // If the index gives no hash, pip accepts the same download, and reports a hash all the same.
    packages.edit("/simple/notes/", |page| *page = format!("<a href=\"{wheel}\">notes</a>").into());
    let (server, hash) = (scan(), packages.edit(&wheel, |archive| hex::encode(Sha256::digest(archive))));
    assert_eq!(server["verified"].get("integrity"), None);
    assert_eq!(server["unchecked_hash"], format!("sha256:{hash}"));
    assert_mentions(&server["concerns"].to_string(), &["gives no hash"]);
    assert_mentions(&server["changes"].to_string(), &["now has another hash"]);
    site.run(&["catalog", "pypi:notes"]).exited(0);
}

#[test]
fn a_servers_processes_share_one_limit_on_memory() {
    let (site, packages) = (Site::new(""), Packages::start());
    let script = "import os, time\nos.fork()\nkept = b'x' * (600 << 20)\ntime.sleep(60)";
    packages.wheel("greedy", "1.0", "", script);
    assert_mentions(&packages.scan(&site, &["pypi:greedy"]).exited(1), &["more than 1024 MiB of memory"]);
}

#[test]
fn a_server_that_hangs_is_killed_with_what_it_started() {
    let (site, packages) = (Site::new(""), Packages::start());
    let script = "import os, signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nos.fork() or os.setsid()\ntime.sleep(120)";
    packages.wheel("stuck", "1.0", "", script);
    assert_mentions(&packages.scan(&site, &["pypi:stuck", "--timeout", "1"]).exited(1), &["within 1 s"]);
    let scratch = site.path("tmp").display().to_string();
    eventually("the server's processes to end", || {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let mut commands = processes.filter_map(|it| fs::read_to_string(it.path().join("cmdline")).ok());
        !commands.any(|command| command.contains(&scratch))
    });
}

#[test]
fn without_bubblewrap_nothing_is_installed() {
    let (site, packages) = (Site::new(""), Packages::start());
    let run = packages.scan_with(&site, &["npm:notes"], &[("PATH", site.path("tmp").to_str().unwrap())]);
    assert_mentions(&run.exited(1), &["bubblewrap", "--unconfined"]);
    assert!(packages.mock.requests().is_empty());
}
