//! The headers in which 2026-07-28 repeats parts of the body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::gateway;
use crate::harness::{call, modern, outcome};

fn locate(region: &str) -> Value {
    modern(call(1, "locate", json!({"region": region})))
}

#[test]
fn a_header_that_differs_from_the_body_is_refused() {
    let (gateway, server) = gateway("", &[]);
    let call = locate("eu");
    let honest = gateway.client.announcing(&call).with("Mcp-Param-Region", "eu");
    for (name, value) in [
        ("Mcp-Method", "tools/list"),
        ("Mcp-Name", "read"),
        ("Mcp-Param-Region", "us"),
        ("MCP-Protocol-Version", "2025-11-25"),
    ] {
        assert_eq!(honest.with(name, value).post(&call).refused(400)["code"], -32020, "{name}");
    }
    assert!(server.got("tools/call").is_empty());
    assert_eq!(outcome(&honest.ask(&call)), "allowed");
}

#[test]
fn a_missing_header_is_refused() {
    let (gateway, _server) = gateway("", &[]);
    let call = locate("eu");
    for client in
        [gateway.client.with("MCP-Protocol-Version", "2026-07-28"), gateway.client.announcing(&call)]
    {
        assert_eq!(client.post(&call).refused(400)["code"], -32020);
    }
}

#[test]
fn the_servers_headers_are_built_from_the_body() {
    let (gateway, server) = gateway("", &[]);
    let call = locate("Zürich");
    let encoded = format!("=?base64?{}?=", STANDARD.encode("Zürich"));
    let client = gateway.client.announcing(&call).with("Mcp-Param-Region", &encoded);
    assert_eq!(outcome(&client.with("Mcp-Param-Stray", "x").ask(&call)), "allowed");
    let head = server.first("tools/call").head;
    assert_eq!(head.get("MCP-Protocol-Version"), Some("2026-07-28"));
    assert_eq!(head.get("Mcp-Method"), Some("tools/call"));
    assert_eq!(head.get("Mcp-Name"), Some("locate"));
    assert_eq!(head.get("Mcp-Param-Region"), Some(encoded.as_str()));
    assert_eq!(head.get("Mcp-Param-Stray"), None);
}
