use callgate_sdk::{Call, Value, json};

use crate::Evidence::{Declared, Hinted, Shaped};
use crate::{Arguments, COMMAND, Evidence, Kind, PATH, SQL, URL};

fn found(kind: &Kind, arguments: Value, schema: Value) -> Vec<(String, Evidence)> {
    let call = Call::new("tool", arguments).with_definition(json!({"inputSchema": schema}));
    let arguments = Arguments::of(&call).unwrap();
    arguments.find(kind).unwrap().into_iter().map(|found| (found.place, found.evidence)).collect()
}

fn evidence(kind: &Kind, key: &str, text: &str, schema: Value) -> Option<Evidence> {
    found(kind, json!({key: text}), json!({"properties": {key: schema}})).first().map(|found| found.1)
}

#[test]
fn a_key_counts_by_its_last_words_in_any_spelling() {
    let cases = [
        (
            &PATH,
            "path file_path filePath FILEPATH pAtH pathſ file_name directories path2 path_to_file",
            Some(Declared),
        ),
        (&PATH, "relative_path file_list repo-path cwd path\0", Some(Declared)),
        (&PATH, "source target dest", Some(Hinted)),
        (&PATH, "profile file_content file_type json_path xpath file_id", None),
        (&URL, "url baseURL imageURLs href start_urls URLList url_to_fetch", Some(Declared)),
        (&URL, "curl url_pattern email_address", None),
        (&SQL, "sql sql_query rawSQL SQLStatement", Some(Declared)),
        (&SQL, "query queries statement query_string", Some(Hinted)),
        (&COMMAND, "command cmd commandLine shell_command", Some(Declared)),
        (&COMMAND, "command_id", None),
    ];
    for (kind, keys, expected) in cases {
        for key in keys.split(' ') {
            assert_eq!(evidence(kind, key, "x", json!({})), expected, "{key}");
        }
    }
}

#[test]
fn a_description_counts_by_its_subject() {
    for (kind, description, expected) in [
        (&PATH, "Absolute or relative path of the notebook", Some(Declared)),
        (&PATH, "Optional: a list of files to read", Some(Declared)),
        (&PATH, "Path relative to the project", Some(Declared)),
        (&PATH, "The content of the file", None),
        (&PATH, "File encoding, such as utf-8", None),
        (&SQL, "SELECT SQL query to execute", Some(Declared)),
        (&SQL, "The name of the SQL database", None),
        (&URL, "The URL (with its scheme)", Some(Declared)),
        (&URL, "Text to look for in the URL", None),
        (&COMMAND, "The shell command to run", Some(Declared)),
    ] {
        assert_eq!(evidence(kind, "it", "x", json!({"description": description})), expected, "{description}");
    }
}

#[test]
fn a_schema_is_followed_through_references_alternatives_and_cycles() {
    let schema = json!({
        "properties": {"jobs": {"items": {"$ref": "#/$defs/job"}}},
        "$defs": {"job": {"anyOf": [{"$ref": "#/$defs/job"}, {"properties": {"it": {"format": "uri"}}}]}},
    });
    assert_eq!(found(&URL, json!({"jobs": [{"it": "x"}]}), schema), [("jobs[0].it".into(), Declared)]);
    assert_eq!(evidence(&COMMAND, "command", "view", json!({"enum": ["view"]})), Some(Hinted));
    assert_eq!(evidence(&COMMAND, "command", "rm x", json!({"enum": ["view"]})), Some(Declared));
}

#[test]
fn a_shape_counts_except_in_free_text() {
    for (kind, text) in [
        (&PATH, "~/.ssh/id_rsa"),
        (&PATH, ".env"),
        (&PATH, "C:\\x"),
        (&PATH, "a/../../b"),
        (&URL, " ht\ttp://a"),
        (&SQL, "drop table t"),
        (&COMMAND, "rm -rf x"),
    ] {
        assert_eq!(evidence(kind, "it", text, json!({})), Some(Shaped), "{text}");
        for key in ["content", "newText", "old_string", "commit_message"] {
            assert_eq!(evidence(kind, key, text, json!({})), None, "{key}: {text}");
        }
        assert_eq!(evidence(kind, "it", "see the notes", json!({})), None);
    }
}

#[test]
fn keys_wrappers_and_json_in_strings_are_searched() {
    let find = |arguments| found(&PATH, arguments, json!({}));
    assert_eq!(find(json!({"files": {"a.txt": "/x"}})), [("files.*".into(), Shaped)]);
    assert_eq!(find(json!({"path": {"value": "a"}})), [("path.value".into(), Declared)]);
    assert_eq!(find(json!({"input": "{\"path\": \"a\"}"})), [("input.path".into(), Declared)]);
    assert_eq!(
        find(json!({"paths": "[\"a\"]"})),
        [("paths".into(), Declared), ("paths[0]".into(), Declared)]
    );
    assert_eq!(find(json!({"content": "{\"path\": \"a\"}"})), []);
}

#[test]
fn too_many_arguments_are_refused() {
    let call = Call::new("tool", json!({"paths": vec!["a"; 10_001]}));
    assert!(Arguments::of(&call).unwrap().find(&PATH).unwrap_err().contains("more than 10000"));
}

#[test]
fn the_fields_of_a_document_store_are_data() {
    let arguments = json!({"database": "d", "collection": "c", "filter": {"url": "x"}});
    let store = json!({"properties": {"database": {}, "collection": {}}});
    assert_eq!(found(&URL, arguments.clone(), store), []);
    assert_eq!(found(&URL, arguments, json!({})), [("filter.url".into(), Declared)]);
}
