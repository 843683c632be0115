use callgate_mcp::ItemKind::{Prompt, Resource, Tool};

use super::load;
use crate::{Problems, TestCaseSpec};

const TWO: &str = "servers: {docs: {command: a}, crm: {command: b}}";

fn cases(policy: &str, text: &str) -> Result<Vec<TestCaseSpec>, Problems> {
    TestCaseSpec::parse_all("cases.yaml", text.as_bytes(), &load(policy))
}

#[test]
fn a_case_names_one_item_and_its_text_becomes_a_result_of_that_kind() {
    let text = "
- {tool: a, result: hi, expect: allow}
- {resource: 'db://a', result: hi, expect: allow}
- {prompt: a, result: hi, expect: allow}";
    let cases = cases("", text).unwrap();
    let read: Vec<_> = cases
        .iter()
        .map(|case| (case.kind, case.item.as_str(), case.result.as_ref().unwrap().text()))
        .collect();
    let expected = [
        (Tool, "a", r#"{"content":[{"type":"text","text":"hi"}]}"#),
        (Resource, "db://a", r#"{"contents":[{"uri":"db://a","text":"hi"}]}"#),
        (Prompt, "a", r#"{"messages":[{"role":"user","content":{"type":"text","text":"hi"}}]}"#),
    ];
    assert_eq!(read, expected);
}

#[test]
fn a_resource_is_on_the_named_server_or_the_only_one() {
    let server = |policy, keys: &str| {
        cases(policy, &format!("- {{resource: 'db://a', {keys}expect: allow}}")).unwrap().remove(0).server
    };
    assert_eq!(server(TWO, "server: crm, ").as_deref(), Some("crm"));
    assert_eq!(server("servers: {docs: {command: a}}", "").as_deref(), Some("docs"));
    assert_eq!(server("", ""), None);
}

#[test]
fn keys_that_do_not_fit_the_kind_are_refused() {
    for (keys, expected) in [
        ("name: a", "add it, or `resource` or `prompt`"),
        ("tool: a, prompt: a", "`prompt` cannot stand beside `tool`"),
        ("resource: 'db://a', arguments: {a: 1}", "a resource has no arguments"),
        ("prompt: a, category: read", "only a tool has a category"),
        ("tool: a, server: docs", "put the alias in the name"),
        ("resource: 'db://a', server: docz", "the policy has no server `docz`"),
    ] {
        let report = cases(TWO, &format!("- {{{keys}, expect: allow}}")).unwrap_err().to_string();
        assert!(report.contains(expected), "{keys}\n{report}");
    }
}
