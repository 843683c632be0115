//! Which arguments are paths, and what a tool does with them.

use callgate_sdk::{Call, Value, Verdict, json};

use super::{assert_reason, judge_on, server};

fn verdict(call: &Call) -> Verdict {
    let settings =
        json!({"roots": "auto", "protect": ["/home/ann/app/policy.yaml"], "writable": ["AGENTS.md"]});
    judge_on(&server(&["/home/ann/app"], &[]), &settings, call)
}

fn with_schema(tool: &str, arguments: Value, properties: Value) -> Verdict {
    verdict(&Call::new(tool, arguments).with_definition(json!({"inputSchema": {"properties": properties}})))
}

#[test]
fn a_schema_can_declare_a_path() {
    let properties = json!({"what": {"description": "Absolute path of the notebook"}});
    assert_reason(
        &with_schema("run", json!({"what": "id_rsa"}), properties),
        "`what` may hold secrets",
        "declared",
    );
}

#[test]
fn only_a_schema_makes_a_path_remote() {
    let arguments = |path: &str| json!({"owner": "a", "repo": "b", "path": path});
    let hosted = json!({"owner": {}, "repo": {}, "path": {}});
    for (path, why) in [("/", ""), ("/dev/a.rs", ""), ("policy.yaml", ""), ("/.env", "secrets")] {
        assert_reason(&with_schema("get_file_contents", arguments(path), hosted.clone()), why, path);
    }
    assert_reason(&with_schema("upload_asset", arguments("/etc/hosts"), hosted), "outside", "an upload");
    assert_reason(
        &with_schema("read_file", arguments("/etc/hosts"), json!({"path": {}})),
        "outside",
        "added keys",
    );
    let request = json!({"method": "GET", "path": "/v1/users?a=b"});
    assert_reason(&with_schema("request", request, json!({"method": {}, "path": {}})), "", "an API");
}

#[test]
fn only_a_schema_makes_a_folder_the_sole_start() {
    let arguments = json!({"cwd": "src/deep", "path": "../../a"});
    assert_reason(&with_schema("read", arguments.clone(), json!({"cwd": {}, "path": {}})), "", "declared");
    assert_reason(&with_schema("read", arguments, json!({"path": {}})), "outside", "added");
}

#[test]
fn only_a_schema_makes_an_editor_a_reader() {
    let arguments = |command: &str| json!({"command": command, "path": ".mcp.json"});
    let editor = json!({"command": {"enum": ["view", "create"]}});
    assert_reason(&with_schema("str_replace_editor", arguments("view"), editor.clone()), "", "view");
    assert_reason(&with_schema("str_replace_editor", arguments("create"), editor), "run code", "create");
    assert_reason(&with_schema("write_file", arguments("view"), json!({})), "run code", "added");
}

#[test]
fn the_folder_that_a_tool_works_in_is_not_what_it_changes() {
    for (tool, arguments, why) in [
        ("git_delete_branch", json!({"repo_path": ".", "branch": "a"}), ""),
        ("git_mv", json!({"repo_path": ".", "source": "a", "destination": "b"}), ""),
        ("delete_repo", json!({"repo_path": "."}), "Callgate's own"),
        ("write_file", json!({"path": "AGENTS.md"}), ""),
    ] {
        assert_reason(&verdict(&Call::new(tool, arguments)), why, tool);
    }
}

#[test]
fn written_arguments_replace_the_search() {
    let call = Call::new("read", json!({"file": "a", "path": ".env"}));
    let settings = json!({"arguments": ["file"]});
    assert_reason(&judge_on(&server(&[], &[]), &settings, &call), "", "not listed");
}

#[test]
fn a_path_cannot_pass_as_content_or_as_a_url() {
    let padded = format!("{}.env", "./".repeat(3000));
    for text in ["a\n/../.env", "a://b/../../.env", ".env\n", "../../../../../../etc/passwd", &padded] {
        for key in ["file", "source", "target"] {
            assert!(!verdict(&Call::new("convert", json!({key: text}))).is_allowed(), "{key}: {text:.20}");
        }
    }
    assert_reason(
        &verdict(&Call::new("convert", json!({"source": "import '../../../a';\nrun();"}))),
        "",
        "code",
    );
}

#[test]
fn a_reading_tool_writes_the_file_that_it_saves_to() {
    for (tool, description, why) in [
        ("browser_take_screenshot", "", "can run code"),
        ("browser_console_messages", "Filename to save the messages to", "can run code"),
        ("get_report", "The output file", "can run code"),
        ("read_screenshot", "The image to look at", ""),
    ] {
        let schema = json!({"properties": {"filename": {"description": description}}});
        let definition = json!({"annotations": {"readOnlyHint": true}, "inputSchema": schema});
        let call = |path| Call::new(tool, json!({"filename": path})).with_definition(definition.clone());
        assert_reason(&verdict(&call(".git/hooks/pre-commit")), why, tool);
        assert_reason(&verdict(&call("shots/home.png")), "", tool);
    }
}

#[test]
fn the_fields_of_a_database_filter_are_no_paths() {
    let arguments = json!({"database": "d", "collection": "c", "filter": {"path": "/etc/hosts"}});
    assert_reason(&with_schema("find", arguments, json!({"database": {}, "collection": {}})), "", "find");
}
