//! Which call an approval is good for.

use serde_json::json;

use super::{Agent, UNHELD, approve, pending, proxy, ran, set_up, told_to_wait, write};
use crate::harness::{Mock, Puppet, Site, call, initialize, modern, outcome, serve_until};

#[test]
fn it_is_for_one_tool_and_its_exact_arguments_in_any_order() {
    let (site, server, agent) = set_up("default: require_approval\napprovals: {hold: 0}");
    let ask = |tool: &str, arguments: &str| {
        let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
        agent
            .client
            .send_line(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#));
        agent.reply()
    };
    let approved = r#"{"n":9007199254740993,"o":{"a":1,"b":[1,2]}}"#;
    approve(&site, &told_to_wait(&ask("write", approved)));

    told_to_wait(&ask("delete", approved));
    for (old, new) in [("993", "992"), ("[1,2]", "[2,1]"), ("}}", r#"},"more":null}"#)] {
        told_to_wait(&ask("write", &approved.replace(old, new)));
    }
    assert_eq!(ran(&server), json!([]));
    assert_eq!(outcome(&ask("write", r#"{"o":{"b":[1,2],"a":1},"n":9007199254740993}"#)), "allowed");
}

#[test]
fn it_is_for_one_caller_in_any_session() {
    let tokens = ["token-of-ann-0123456789", "token-of-bob-0123456789"];
    let site = Site::new(&format!(
        "{UNHELD}\ncallers: {{ann: {{token: {}}}, bob: {{token: {}}}}}",
        tokens[0], tokens[1]
    ));
    let gateway = site.listen_for(&Mock::server(), &[]);
    let [ann, bob] = tokens.map(|token| gateway.client.bearing(token));
    approve(&site, &told_to_wait(&ann.session().ask(&write(1))));
    told_to_wait(&bob.session().ask(&write(1)));
    assert_eq!(outcome(&ann.ask_modern(&write(1))), "allowed");
}

#[test]
fn it_is_for_one_url_and_one_prefix() {
    let (site, server, agent) = set_up(UNHELD);
    approve(&site, &told_to_wait(&agent.ask(write(1))));
    told_to_wait(&Agent::new(&site, &Mock::server()).ask(write(1)));
    let apart = Agent::start(proxy(&site, &server).args(["--state-prefix", "apart"])).greeting(initialize());
    told_to_wait(&apart.ask(write(1)));

    assert_eq!(pending(&site).len(), 2, "the list covers every prefix");
    assert_eq!(outcome(&Agent::new(&site, &server).ask(write(1))), "allowed");
}

#[test]
fn it_is_for_one_command_in_one_folder() {
    let site = Site::new(UNHELD).with("elsewhere/keep", "");
    let (policy, puppet, other) = (site.path("policy.yaml"), Puppet::new(), Puppet::new());
    let start = |puppet: &Puppet, folder: &str| {
        let mut command = site.proxy(&["-c", policy.to_str().unwrap()]);
        let agent = Agent::start(command.args(puppet.command()).current_dir(site.path(folder)));
        (agent, puppet.peer())
    };
    let write = modern(call(1, "write", json!({})));
    let (first, _child) = start(&puppet, "");
    approve(&site, &told_to_wait(&first.ask(write.clone())));
    for (agent, _child) in [start(&other, ""), start(&puppet, "elsewhere")] {
        told_to_wait(&agent.ask(write.clone()));
    }
    let (same, child) = start(&puppet, "");
    same.client.send(write);
    assert_eq!(serve_until(&child, "tools/call")["params"]["name"], "write");
}

#[test]
fn it_is_for_one_environment_in_any_terminal() {
    let (site, puppet) = (Site::new(UNHELD), Puppet::new());
    let start = |stage: &str, window: &str| {
        let mut command = site.proxy(&[]);
        let agent =
            Agent::start(command.args(puppet.command()).env("APP_ENV", stage).env("TERM_SESSION_ID", window));
        (agent, puppet.peer())
    };
    let (staging, _child) = start("staging", "1");
    approve(&site, &told_to_wait(&staging.ask(modern(write(1)))));
    let (production, _child) = start("production", "1");
    told_to_wait(&production.ask(modern(write(1))));
    assert!(site.run(&["approvals", "list"]).exited(0).contains("APP_ENV=production"));

    let (same, child) = start("staging", "2");
    same.client.send(modern(write(1)));
    assert_eq!(serve_until(&child, "tools/call")["params"]["name"], "write");
}

#[test]
fn it_is_for_one_set_of_headers() {
    let (site, server) = (Site::new(UNHELD), Mock::server());
    let [staging, production] = ["X-Api-Key: key-of-staging", "X-Api-Key: key-of-production"]
        .map(|header| Agent::start(proxy(&site, &server).args(["--header", header])).greeting(initialize()));
    let id = told_to_wait(&staging.ask(write(1)));
    told_to_wait(&production.ask(write(1)));
    let cards = pending(&site);
    assert_ne!(cards[0]["server_details"], cards[1]["server_details"]);
    assert!(!json!(cards).to_string().contains("key-of"));
    approve(&site, &id);
    told_to_wait(&production.ask(write(1)));
    assert_eq!(outcome(&staging.ask(write(1))), "allowed");
}

#[test]
fn it_is_for_one_value_of_a_forwarded_header() {
    let server = Mock::server();
    let servers = format!("servers: {{a: {{url: '{}', forward_headers: [X-Env]}}}}", server.url("/mcp"));
    let gateway =
        Site::new(&format!("default: require_approval\napprovals: {{hold: 0}}\n{servers}")).listen(&[]);
    let ask = |stage| gateway.client.at("/mcp/a").with("X-Env", stage).session().ask(&write(1));
    let id = told_to_wait(&ask("staging"));
    assert!(gateway.site.run(&["approvals", "list"]).exited(0).contains("x-env=staging"));
    approve(&gateway.site, &id);
    told_to_wait(&ask("production"));
    assert_eq!(outcome(&ask("staging")), "allowed");
}
