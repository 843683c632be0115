//! What Prometheus reads.

use serde_json::json;

use crate::harness::guest::evaluating;
use crate::harness::{
    Client, Mock, Site, assert_mentions, call, eventually, outcome, policy, read, wait_for,
};

const POLICY: &str = "
tools: {delete: {action: deny}, write: {action: require_approval}}
approvals: {hold: 0}
plugins: [{name: broken, path: broken.wat, tools: [locate]}]";

fn site() -> Site {
    Site::new(POLICY).with("broken.wat", evaluating("", "(unreachable)"))
}

fn scrape(client: &Client) -> String {
    let mut response = client.at("/metrics").get();
    assert_eq!(response.status, 200);
    response.text()
}

#[test]
fn they_count_decisions_plugins_and_pending_approvals() {
    let gateway = site().listen_for(&Mock::server(), &[]);
    let client = gateway.client.session();
    for tool in ["read", "read", "delete", "write", "locate"] {
        client.ask(&call(1, tool, json!({})));
    }
    assert_mentions(
        &scrape(&gateway.client),
        &[
            "callgate_decisions_total{decision=\"allow\",code=\"\"} 2\n",
            "callgate_decisions_total{decision=\"deny\",code=\"denied\"} 1\n",
            "callgate_decisions_total{decision=\"deny\",code=\"plugin_failed\"} 1\n",
            "callgate_decisions_total{decision=\"require_approval\",code=\"approval_pending\"} 1\n",
            "callgate_added_seconds_count 4\n",
            "callgate_plugin_seconds_count{plugin=\"broken\"} 1\n",
            "callgate_plugin_failures_total{plugin=\"broken\"} 1\n",
            "callgate_pending_approvals 1\n",
            "# EOF\n",
        ],
    );
}

#[test]
fn they_follow_reloads() {
    let gateway = site().listen_for(&Mock::server(), &[]);
    for (body, lines) in [
        ("tols: {}", ["callgate_reloads_total{result=\"failed\"}", "callgate_reload_failed 1\n"]),
        ("tools: {}", ["callgate_reloads_total{result=\"ok\"}", "callgate_reload_failed 0\n"]),
    ] {
        gateway.site.write("policy.yaml", policy(body));
        eventually(lines[0], || {
            let text = scrape(&gateway.client);
            lines.iter().all(|line| text.contains(line))
        });
    }
}

#[test]
fn nothing_that_an_agent_chooses_makes_a_series() {
    let gateway = site().listen_for(&Mock::server(), &[]);
    assert_eq!(outcome(&gateway.client.session().ask(&read())), "allowed");
    let before = scrape(&gateway.client);
    for n in 0..5 {
        gateway.client.session().ask(&call(1, &format!("chosen_{n}"), json!({"chosen": n})));
    }
    let after = scrape(&gateway.client);
    assert!(!after.contains("chosen"), "{after}");
    assert_eq!(after.lines().count(), before.lines().count());
}

#[test]
fn on_the_clients_port_they_need_a_callers_token() {
    let token = "token-of-ann-0123456789";
    let gateway =
        Site::new(&format!("callers: {{ann: {{token: {token}}}}}")).listen_for(&Mock::server(), &[]);
    assert_eq!(gateway.client.at("/metrics").get().status, 401);
    assert_mentions(&scrape(&gateway.client.bearing(token)), &["callgate_pending_approvals 0\n"]);
}

#[test]
fn a_stdio_proxy_serves_them_and_nothing_else_on_a_port_of_their_own() {
    let session = site().scripted_with(&["--metrics-port", "0"]).echoing();
    let port = wait_for("the URL", || {
        session.proxy.stderr().split_once("metrics at http://127.0.0.1:")?.1.split_once('/')?.0.parse().ok()
    });
    assert_eq!(session.judge("delete", json!({})), "denied");
    let client = Client::new(port);
    assert_mentions(&scrape(&client), &["code=\"denied\"} 1\n"]);
    assert_eq!(client.get().status, 404);
}
