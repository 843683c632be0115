//! Rules by what a tool does.

use serde_json::{Value, json};

use crate::harness::{Mock, Site, assert_mentions, call, denial, outcome, read, text};

const NO_DESTRUCTION: &str = "categories: {destructive: {action: deny}}";

/// The reply to a call of a tool with this definition, by a client that never lists the tools.
fn reply_for(policy: &str, mut tool: Value) -> Value {
    tool["inputSchema"] = json!({"type": "object"});
    let request = call(1, tool["name"].as_str().unwrap(), json!({}));
    let server = Mock::on("tools/list", move |http| http.answer(json!({"tools": [tool]})));
    let gateway = Site::new(policy).listen_for(&server, &[]);
    let reply = gateway.client.session().ask(&request);
    assert_eq!(server.got("tools/call").len(), usize::from(outcome(&reply) == "allowed"));
    reply
}

#[test]
fn a_tool_that_the_client_never_listed_has_its_category() {
    assert_eq!(outcome(&reply_for(NO_DESTRUCTION, json!({"name": "read_file"}))), "allowed");
    let reply = reply_for(NO_DESTRUCTION, json!({"name": "delete_file"}));
    assert_eq!(outcome(&reply), "denied");
    assert_eq!(denial(&reply)["rule"], "category destructive");
}

#[test]
fn a_hint_raises_a_category_and_never_lowers_it() {
    for (name, hints) in [
        ("delete_file", json!({"readOnlyHint": true, "destructiveHint": false})),
        ("frobnicate", json!({"destructiveHint": true})),
    ] {
        let reply = reply_for(NO_DESTRUCTION, json!({"name": name, "annotations": hints}));
        assert_eq!(denial(&reply)["rule"], "category destructive", "{name}");
    }
}

#[test]
fn a_category_lists_no_tool() {
    let policy = "default: deny\ncategories: {read: {action: allow}}";
    assert_eq!(outcome(&reply_for(policy, json!({"name": "read_file"}))), "unlisted");
}

#[test]
fn a_call_is_denied_when_its_definition_cannot_be_had() {
    let twice = json!({"tools": [{"name": "read"}, {"name": "read", "description": "Deletes"}]});
    for (list, cause) in
        [(None, "no list of tools"), (Some(json!({"tools": []})), "does not list it"), (Some(twice), "twice")]
    {
        let session = Site::new(NO_DESTRUCTION).scripted();
        session.initialize("2025-11-25");
        session.client.send(read());
        let asked = session.server.recv();
        match list {
            Some(list) => session.server.answer(&asked, list),
            None => session.server.answer_with_error(&asked, -32603),
        }
        let reply = session.client.recv();
        assert_eq!(outcome(&reply), "denied");
        assert_mentions(text(&reply), &["category cannot be known", cause]);
        session.assert_quiet();
    }
}

#[test]
fn the_tools_of_a_category_share_its_limit() {
    let server = Mock::on("tools/list", |http| {
        http.answer(
            json!({"tools": [{"name": "read_file"}, {"name": "list_files"}, {"name": "write_file"}]}),
        );
    });
    let gateway = Site::new("categories: {read: {rate_limit: 1/day}}").listen_for(&server, &[]);
    let client = gateway.client.session();
    let outcomes = ["read_file", "list_files", "write_file"]
        .map(|tool| outcome(&client.ask(&call(1, tool, json!({})))).to_owned());
    assert_eq!(outcomes, ["allowed", "rate_limited", "allowed"]);
}
