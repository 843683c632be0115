use serde_json::{Value, json};

use super::Handling::{Approval, Browse, Command, Edit, Read, Sql, Write};
use super::*;

/// `arguments` are keys with spaces between them. One that ends in `?` is optional.
fn advice(name: &str, description: &str, arguments: &str, annotations: &Value) -> Advice {
    let keys = || arguments.split_whitespace();
    let properties: serde_json::Map<_, _> =
        keys().map(|key| (key.trim_end_matches('?').to_owned(), json!({"type": "string"}))).collect();
    let required: Vec<_> = keys().filter(|key| !key.ends_with('?')).collect();
    let schema = json!({"properties": properties, "required": required});
    of(json!({"name": name, "description": description, "inputSchema": schema, "annotations": annotations}))
}

fn of(tool: Value) -> Advice {
    let tool = Json::from(tool);
    Advice::new(&tool, &classify(&tool), &Inputs::new(&tool))
}

#[test]
fn the_definition_decides_the_handling() {
    for (name, description, arguments, expected) in [
        ("find", "Run a find query against a collection", "database collection", Read),
        ("search_docs", "Search the documentation", "query", Read),
        ("get_secrets", "", "", Approval),
        ("write_file", "Write a file", "path content", Edit),
        ("git_commit", "Records changes", "repo_path message", Edit),
        ("git_push", "Pushes commits", "repo_path", Approval),
        ("delete_file", "Delete a file", "path", Approval),
        ("upload_file", "Upload a file", "path", Write),
        ("update_file", "Update a file", "owner repo path", Write),
        ("create_issue", "", "title", Write),
        ("update-many", "", "filter", Approval),
        ("create_refund", "", "charge", Approval),
        ("browser_navigate", "Navigate to a URL", "url", Browse),
        ("browser_evaluate", "Evaluate JavaScript", "script", Approval),
        ("new_page", "Starts a page in the wiki", "title", Approval),
        ("execute_sql", "", "project sql", Sql),
        ("run_query", "Run a SQL query", "query", Sql),
        ("run_query", "Run a Cypher query", "query", Approval),
        ("apply_migration", "", "sql", Approval),
        ("run_query", "", "sql? saved_query?", Approval),
        ("run_command", "", "command cwd? env?", Command),
        ("exec_in_pod", "", "pod command", Approval),
        ("kubectl_generic", "Execute any kubectl command", "command args?", Approval),
        ("frobnicate", "", "", Approval),
    ] {
        assert_eq!(advice(name, description, arguments, &json!({})).handling, expected, "{name}");
    }
}

#[test]
fn the_destructive_hint_holds_all_but_edits_and_clicks() {
    let marked = json!({"destructiveHint": true});
    for (name, arguments, expected) in
        [("edit_file", "path", Edit), ("browser_click", "ref", Browse), ("update_record", "id", Approval)]
    {
        assert_eq!(advice(name, "", arguments, &marked).handling, expected, "{name}");
    }
}

#[test]
fn the_read_only_hint_counts_only_where_nothing_else_speaks() {
    let marked = json!({"readOnlyHint": true});
    for (name, expected) in [
        ("pods_top", Read),
        ("deploy", Approval),
        ("drop_all", Approval),
        ("secrets", Approval),
        ("query", Approval),
    ] {
        assert_eq!(advice(name, "", "", &marked).handling, expected, "{name}");
    }
}

#[test]
fn some_arguments_make_an_allowed_call_wait() {
    for (name, arguments, argument, trigger) in [
        ("run_command", "command host?", "host", Trigger::Present),
        ("update_file", "owner path branch", "branch", Trigger::MainBranch),
        ("kubectl_get", "resourceType", "resourceType", Trigger::Secrets),
    ] {
        let expected = [Exception { argument: argument.into(), trigger }];
        assert_eq!(advice(name, "", arguments, &json!({})).exceptions, expected);
    }
}

#[test]
fn commands_and_sql_are_found_at_any_depth() {
    let nested = |name: &str, key: &str| {
        let step = json!({"properties": {key: {"type": "string"}}});
        of(json!({"name": name, "inputSchema": {"properties": {"steps": {"items": step}}}}))
    };
    let job = nested("create_job", "command");
    assert_eq!((job.handling, job.takes_command), (Approval, true));
    assert!(nested("get_report", "sql").takes_sql);
}
