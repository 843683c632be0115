use std::path::Path;

use super::json;
use crate::{Definition, Pins};

const TOOL: &str = r#"{"name":"t","description":"Reads","inputSchema":{"type":"object","required":["a"]}}"#;

fn tool(text: &str) -> Definition {
    Definition::new(json(text))
}

/// As they are after a trip through the file.
fn pins(name: &str) -> Pins {
    let tools = [(name.to_owned(), tool(TOOL))].into();
    Pins::parse(Pins([(Pins::ALIASED.to_owned(), tools)].into()).to_text().as_bytes()).unwrap()
}

#[test]
fn the_file_has_a_line_for_each_member() {
    let expected = r#"{
  "version": 1,
  "tools": {
    "t": {
      "description": "Reads",
      "inputSchema": {"required":["a"],"type":"object"},
      "name": "t"
    }
  }
}
"#;
    assert_eq!(pins("t").to_text(), expected);
    assert_eq!(Pins::path_for(Path::new("team/policy.yaml")), Path::new("team/policy.lock"));
}

#[test]
fn any_name_and_an_empty_list_survive_the_file() {
    let name = "a\"b\\\n\u{1b}";
    assert!(pins(name).accept(name, &tool(TOOL)));
    assert!(Pins::parse(Pins::default().to_text().as_bytes()).unwrap().0.is_empty());
}

#[test]
fn order_spacing_and_what_no_model_reads_are_no_change() {
    let same = r#"{"inputSchema": {"required": [ "a" ], "type": "object"}, "description": "Reads", "name": "t",
        "title": null, "_meta": {"a": 1}, "icons": [], "execution": {}}"#;
    assert!(pins("t").accept("t", &tool(same)));
}

#[test]
fn anything_else_is_a_change() {
    for (old, new) in [
        ("Reads", "Reads\u{200b}"),
        (r#"["a"]"#, r#"["a","b"]"#),
        (r#""name""#, r#""annotations":{"readOnlyHint":true},"name""#),
        (r#""name""#, r#""unheardOf":1,"name""#),
        (r#""type""#, r#""_meta":1,"type""#),
    ] {
        assert!(!pins("t").accept("t", &tool(&TOOL.replace(old, new))), "{new}");
    }
    assert!(!pins("t").accept("other", &tool(TOOL)));
}

#[test]
fn a_damaged_file_says_what_is_wrong() {
    for (text, cause) in [
        (r#"{"version": 1, "tools": {"#, "it is not JSON"),
        (r#"{"tools": {}}"#, "it lacks `version` or `tools`"),
        (r#"{"version": 1, "tools": []}"#, "it lacks `version` or `tools`"),
        (r#"{"version": 1, "tools": {}, "servers": {"a": 1}}"#, "its `servers` is not"),
        (r#"{"version": 2, "tools": {}}"#, "it has format version 2"),
    ] {
        let error = Pins::parse(text.as_bytes()).unwrap_err();
        assert!(error.starts_with(cause), "{text}: {error}");
    }
}

#[test]
fn any_servers_definition_of_a_name_is_accepted() {
    let other = TOOL.replace("Reads", "Deletes");
    let file = format!(
        r#"{{"version": 1, "tools": {{}}, "servers": {{"a": {{"t": {TOOL}}}, "b": {{"t": {other}}}}}}}"#
    );
    let pins = Pins::parse(Pins::parse(file.as_bytes()).unwrap().to_text().as_bytes()).unwrap();
    assert!(pins.accept("t", &tool(TOOL)) && pins.accept("t", &tool(&other)));
    assert!(!pins.accept("t", &tool(&TOOL.replace("Reads", "Sends"))));
    assert_eq!(pins.category("t"), Some(crate::Category::Destructive));
}

#[test]
fn a_tool_that_was_kept_from_the_model_stays_so() {
    let with_meta = |meta: &str| tool(&TOOL.replace(r#""name""#, &format!(r#""_meta":{meta},"name""#)));
    for (hidden, shown) in [
        (
            r#"{"ui":{"visibility":["app"],"resourceUri":"ui://1"}}"#,
            r#"{"ui":{"visibility":["app","model"]}}"#,
        ),
        (r#"{"openai/visibility":"private"}"#, r#"{"openai/visibility":"public"}"#),
    ] {
        let text =
            Pins([(Pins::ALIASED.to_owned(), [("t".to_owned(), with_meta(hidden))].into())].into()).to_text();
        let pinned = Pins::parse(text.as_bytes()).unwrap();
        assert!(pinned.accept("t", &with_meta(&hidden.replace("ui://1", "ui://2"))));
        assert!(!pinned.accept("t", &with_meta(shown)) && !pinned.accept("t", &tool(TOOL)), "{shown}");

        // A lock file without the visibility keeps working, and `pin` offers to add it.
        assert!(pins("t").accept("t", &with_meta(hidden)) && !tool(TOOL).is_same_as(&with_meta(hidden)));
    }
}
