//! Readiness, and the paths that a proxy behind another hands out.

use std::fs::{self, File};

use crate::harness::guest::{allowing, module};
use crate::harness::{Gateway, Mock, Site, assert_mentions, eventually, initialize, outcome, read, request};

/// Starts a proxy with this plugin. It waits for the compiler's locks on the plugin until the files are dropped.
fn compiling(plugin: &str, server: &Mock) -> (Gateway, Vec<File>) {
    let site = Site::new("plugins: [{name: judge, path: judge.wat}]").with("judge.wat", plugin);
    // This puts the plugin in the cache, which shows the names of its locks.
    site.validate();
    let entries: Vec<_> = fs::read_dir(site.cache()).unwrap().map(|entry| entry.unwrap().path()).collect();
    let lock = |entry: &std::path::PathBuf| {
        fs::remove_file(entry).unwrap();
        let file = File::create(entry.with_extension("lock")).unwrap();
        file.lock().unwrap();
        file
    };
    let locks =
        entries.iter().filter(|entry| entry.extension().is_some_and(|it| it == "code")).map(lock).collect();
    (site.listen_for(server, &[]), locks)
}

#[test]
fn a_proxy_is_not_ready_until_its_plugins_are() {
    let server = Mock::server();
    let (gateway, locks) = compiling(&allowing(), &server);
    let mut readiness = gateway.client.at("/readyz").get();
    assert_eq!(readiness.status, 503);
    assert_mentions(&readiness.text(), &["plugins are still being loaded"]);
    assert_eq!(gateway.client.at("/healthz").get().status, 200);

    drop(locks);

    eventually("readiness", || gateway.client.at("/readyz").get().status == 200);
    assert_eq!(outcome(&gateway.client.session().ask(&read())), "allowed");
}

#[test]
fn a_proxy_whose_plugin_will_fail_to_load_is_not_ready() {
    let server = Mock::server();
    let failing = module(
        "",
        r#"(func (export "evaluate") (param i32)) (func (export "configure") (param i32) unreachable)"#,
    );
    let (gateway, locks) = compiling(&failing, &server);
    assert_eq!(gateway.client.at("/readyz").get().status, 503);
    drop(locks);
    assert_eq!(gateway.proxy.exit_code(), Some(1));
}

#[test]
fn the_sse_endpoint_lies_under_the_public_path() {
    let server = Mock::server();
    let site = Site::new(&format!("servers: {{git: {{url: '{}'}}}}", server.url("/mcp")));
    let gateway = site.listen(&["--public-url", "https://gate.example/tools/mcp"]);
    for alias in ["", "/git"] {
        let mut stream = gateway.client.at(&format!("/sse{alias}")).get();
        let (_, endpoint) = stream.event().unwrap();
        assert!(endpoint.starts_with(&format!("/tools/messages{alias}?sessionId=")), "{endpoint}");
        // A reverse proxy may remove the public path, or pass it on.
        let ping = request(2, "ping", serde_json::json!({}));
        for (path, message) in [(endpoint.strip_prefix("/tools").unwrap(), initialize()), (&endpoint, ping)] {
            assert_eq!(gateway.client.at(path).post(&message).status, 202);
            assert_eq!(stream.reply()["id"], message["id"]);
        }
    }
    assert_mentions(&gateway.client.at("/other").get().text(), &["served at /tools/mcp"]);
}
