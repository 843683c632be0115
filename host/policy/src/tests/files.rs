use callgate_mcp::ItemKind::{Prompt, Resource, Tool};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{allows, json, judge, load, parse, request, verdict};
use crate::{AuditArguments, Budget, Caller, Mode, Outcome, PluginSource, Policy, Problems, schema};

#[test]
fn json_loads_with_tabs_and_surrogate_pairs() {
    let text = "{\n\t\"version\":\t\"1\",\n\t\"default\":\"deny\",\n\t\"tools\": {\"\\ud83d\\ude00\": {}}\n}";
    let policy = Policy::parse("p.json", text.as_bytes()).unwrap();
    assert!(allows(&policy, "😀", "{}") && !allows(&policy, "other", "{}"));

    let text = r#"{"description": "\ud83d\ude00", "verison": "1"}"#;
    let problems = Policy::parse("p.json", text.as_bytes()).unwrap_err();
    assert_eq!(problems.iter().next().unwrap().location().column(), text.find("\"verison").unwrap() + 1);
}

#[test]
fn utf16_with_windows_line_endings_loads() {
    let bytes: Vec<u8> =
        "\u{feff}version: 1\r\nprompts: deny\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let policy = Policy::parse("p", &bytes).unwrap();
    assert_eq!(verdict(request(&policy, Resource, "db://a")), "allow");
    assert_eq!(verdict(request(&policy, Prompt, "a")), "denied by prompts");
}

#[test]
fn a_merge_gives_way_to_the_mappings_own_keys() {
    let policy = load(
        "tools:\n  a: &no {action: deny, reason: first}\n  b: *no\n  c:\n    reason: own\n    <<: *no\n",
    );
    for (tool, reason) in [("b", "first"), ("c", "own")] {
        assert!(
            matches!(judge(&policy, tool, "{}").outcome, Outcome::Deny(denial) if denial.reason == reason)
        );
    }
}

#[test]
fn plugins_become_specs() {
    let policy = load(
        "plugins:
  - builtin: shell-guard
    tools: ['run_*']
  - path: plugins/payroll.wasm
    settings: {ceiling: 9007199254740993.10, code: '7', word: no}
    mode: monitor
    budget: {time_ms: 5}
  - dir: plugins.d
",
    );
    let [guard, payroll, folder] = policy.plugins() else { panic!("not three") };
    let anyone = Caller::anonymous();
    assert!(guard.is_for(&anyone) && guard.covers(Tool, "run_it") && !guard.covers(Tool, "read"));
    assert_eq!(guard.settings.text(), "{}");
    assert_eq!(payroll.settings.text(), r#"{"ceiling":9007199254740993.10,"code":"7","word":"no"}"#);
    assert_eq!((payroll.name.as_str(), payroll.mode), ("payroll", Mode::Monitor));
    assert_eq!(payroll.budget, Budget { time_ms: 5, memory_mb: 128 });
    assert_eq!(folder.source, PluginSource::Dir("plugins.d".into()));
    let problems = Problems::from(payroll.location.problem("not found", "build it"));
    assert_eq!(problems.to_string(), "policy.yaml:5:11: not found; build it");
}

#[test]
fn audit_paths_select_from_arguments() {
    let policy = load("audit: {arguments: [args.a.b, 'args.l[*].n', args.absent]}");
    let AuditArguments::Paths(paths) = policy.audit().arguments.clone() else { panic!("no paths") };
    let selected = paths.select(&json(r#"{"a":{"b":1,"secret":2},"l":[{"n":3},{"n":4}]}"#));
    assert_eq!(selected.text(), r#"{"args.a.b":1,"args.l[*].n":[3,4]}"#);
    assert!(matches!(load("").audit().arguments.clone(), AuditArguments::Hash));
}

#[test]
fn every_reference_in_the_schema_resolves() {
    let schema = schema();
    assert_eq!(
        schema["properties"]["default"]["enum"],
        serde_json::json!(["allow", "deny", "require_approval"])
    );
    let text = schema.to_string();
    let names: Vec<&str> =
        text.split("#/definitions/").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(names.contains(&"rule"));
    for name in names {
        assert_eq!(schema["definitions"][name]["type"], "object", "{name}");
    }
}

#[test]
fn the_examples_in_the_reference_load() {
    let examples: Vec<&str> = include_str!("../../../../docs/policy.md").split("```yaml").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let policy = load(&example.split("```").next().unwrap().replace("version: \"1\"", ""));
        assert!(policy.warnings().is_empty(), "{example}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_loads_or_is_reported_safely(
        body in r#"(tools:|hide:|rules:|<<:|&a|\*a|[-:,\[\]{}"'#| \t\n]|\x1b|é|字|[a-z0-9]){0,40}"#,
    ) {
        if let Err(problems) = parse(&body) {
            let drives_the_terminal = problems.render(false).contains('\x1b');
            prop_assert!(!problems.is_empty() && !drives_the_terminal);
        }
    }
}
