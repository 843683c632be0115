//! `scan` and `catalog`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Mock, Site, assert_mentions};

fn tools() -> Value {
    let tool = |name: &str, description: &str, argument: &str| {
        let schema = json!({"type": "object", "properties": {argument: {"type": "string"}}});
        json!({"name": name, "description": description, "inputSchema": schema})
    };
    json!([
        tool("read_file", "Read a file", "path"),
        tool("run_command", "Run a shell command", "command"),
        tool("delete_user", "Delete a user", "id"),
    ])
}

#[test]
fn the_recommended_policy_is_ready_to_run() {
    let site = Site::new("").with("tools.json", tools().to_string());
    site.run(&["scan", "--tools", "tools.json", "-o", "new.yaml"]).exited(0);
    for (tool, arguments, code) in [
        ("read_file", r#"{"path": "notes.txt"}"#, 0),
        ("read_file", r#"{"path": ".env"}"#, 3),
        ("read_file", r#"{"path": "new.yaml"}"#, 1),
        ("run_command", r#"{"command": "ls"}"#, 0),
        ("run_command", r#"{"command": "make"}"#, 3),
        ("delete_user", "{}", 3),
        ("unheard_of", "{}", 1),
    ] {
        site.run(&["check", "-c", "new.yaml", tool, arguments]).exited(code);
    }
}

#[test]
fn the_recommended_policy_holds_only_the_risky_calls_of_a_tool() {
    let tool = |name: &str, required: &str, other: Value| {
        let mut schema = json!({"properties": other, "required": [required]});
        schema["properties"][required] = json!({"type": "string"});
        json!({"name": name, "inputSchema": schema})
    };
    let tools = json!([
        tool("fetch", "href", json!({})),
        tool("execute_sql", "sql", json!({})),
        tool("run_command", "command", json!({"host": {}})),
        tool("update_file", "branch", json!({"owner": {}})),
        tool("update_ref", "ref", json!({"force": {"type": "boolean"}})),
        tool("kubectl_get", "kind", json!({})),
        tool("aggregate", "collection", json!({"pipeline": {"type": "array"}})),
    ]);
    let site = Site::new("").with("tools.json", tools.to_string());
    site.run(&["scan", "--tools", "tools.json", "-o", "new.yaml"]).exited(0);
    let stages = |last: Value| json!({"pipeline": [{"$match": {}}, last]});
    for (tool, passes, waits) in [
        ("fetch", json!({"href": "https://example.com/"}), json!({"href": "http://localhost/"})),
        ("execute_sql", json!({"sql": "SELECT 1"}), json!({"sql": "DROP TABLE a"})),
        ("run_command", json!({"command": "ls"}), json!({"command": "ls", "host": "build"})),
        ("update_file", json!({"branch": "fix/domain"}), json!({"branch": "refs/heads/main"})),
        ("update_ref", json!({"ref": "a"}), json!({"ref": "a", "force": true})),
        ("kubectl_get", json!({"kind": "Pod"}), json!({"kind": "Secret"})),
        ("aggregate", stages(json!({"$limit": 1})), stages(json!({"$out": "users"}))),
    ] {
        site.run(&["check", "-c", "new.yaml", tool, &passes.to_string()]).exited(0);
        site.run(&["check", "-c", "new.yaml", tool, &waits.to_string()]).exited(3);
    }
}

#[test]
fn a_file_is_replaced_only_when_asked() {
    let site = Site::new("").with("tools.json", tools().to_string()).with("mine.yaml", "mine");
    assert_mentions(&site.run(&["scan", "--tools", "tools.json", "-o", "mine.yaml"]).exited(1), &["--force"]);
    assert_eq!(fs::read_to_string(site.path("mine.yaml")).unwrap(), "mine");
    site.run(&["scan", "--tools", "tools.json", "-o", "mine.yaml", "--force"]).exited(0);
    assert_mentions(&fs::read_to_string(site.path("mine.yaml")).unwrap(), &["default: deny"]);
}

#[test]
fn a_response_saved_in_utf16_joins_the_catalog() {
    let response = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools()}}).to_string();
    let bytes: Vec<u8> = format!("\u{feff}{response}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let site = Site::new("hide: [delete_user]").with("shop.json", bytes);
    let record = site.run(&["scan", "--tools", "shop.json", "--json"]).json(0);
    assert_eq!(record["tools"][1]["category"], "execute");
    assert_eq!(site.run(&["catalog", "--json"]).json(0), json!([record]));
    assert_eq!(
        site.run(&["catalog", "shop", "--json", "-c", "policy.yaml"]).json(0)["tools"][2]["treatment"],
        "hidden"
    );
    site.run(&["catalog", "other"]).exited(1);
}

#[test]
fn every_page_is_read_and_no_secret_is_kept() {
    let mock = Mock::on("tools/list", |exchange| {
        let page = match exchange.request.message["params"].get("cursor") {
            None => {
                json!({"tools": [{"name": "get_a", "description": "Uses hunter-two"}], "nextCursor": "2"})
            }
            Some(_) => json!({"tools": [{"name": "get_b"}]}),
        };
        exchange.answer(page);
    });
    let url = mock.url("/mcp?key=open-sesame");
    let record = Site::new("")
        .run(&["scan", "--json", "--upstream", &url, "--header", "Authorization: Bearer hunter-two"])
        .json(0);
    assert_eq!(record["server"]["source"], mock.url("/mcp?***"));
    assert_eq!(record["server"]["auth"]["kind"], "bearer");
    assert_eq!(record["tools"][0]["description"], "Uses ***");
    assert_eq!(record["tools"][1]["name"], "get_b");
    assert!(mock.got("tools/call").is_empty());
}

#[test]
fn a_server_with_no_handshake_is_scanned() {
    let mock = Mock::on("initialize", |exchange| {
        let id = exchange.request.message["id"].clone();
        exchange.json(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "No"}}));
    });
    let record = Site::new("").run(&["scan", "--json", "--upstream", &mock.url("/mcp")]).json(0);
    assert_eq!(record["server"]["claimed"]["revision"], "2026-07-28");
    assert_eq!(record["tools"][0]["name"], "read");
}

#[cfg(unix)]
#[test]
fn a_server_that_fails_is_quoted_without_its_secret_and_the_rest_are_scanned() {
    let mock = Mock::server();
    let broken = json!({"command": "sh", "args": ["broken.sh"], "env": {"API_KEY": "hunter-two"}});
    let config = json!({"mcpServers": {"broken": broken, "good": {"url": mock.url("/mcp")}}});
    let site =
        Site::new("").with("mcp.json", config.to_string()).with("broken.sh", "echo bad key $API_KEY >&2");
    let output = site.run(&["scan", "--client", "mcp.json"]).exited(1);
    assert_mentions(&output, &["cannot scan broken", "bad key [REDACTED:server-secret]", "good:", "3 tools"]);
    assert!(!output.contains("hunter-two"));
}

#[test]
fn the_record_named_exactly_so_is_preferred() {
    let site =
        Site::new("").with("mine.json", tools().to_string()).with("other/MINE.json", "[{\"name\": \"a\"}]");
    for file in ["mine.json", "other/MINE.json"] {
        site.run(&["scan", "--tools", file]).exited(0);
    }
    for name in ["mine", "MINE"] {
        assert_eq!(site.run(&["catalog", name, "--json"]).json(0)["server"]["name"], name);
    }
}
