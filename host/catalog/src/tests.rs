use callgate_mcp::{ItemKind, Json};
use callgate_policy::{Access, Caller, Category, Item, Policy};
use serde_json::{Value, json};

use crate::{Catalog, Launch, Listing, ListingSource, Mask, Record, recommend, recommend_additions};

fn record(name: &str, tools: Value) -> Record {
    let listing = Listing {
        tools: Json::from(tools).elements().collect(),
        hello: json!({"serverInfo": {"name": name}}).into(),
    };
    Record::new(&listing, ListingSource::File("tools.json".as_ref()))
}

fn policy(records: &[Record]) -> Policy {
    Policy::parse("policy.yaml", recommend(records).as_bytes()).unwrap()
}

#[test]
fn an_odd_name_lists_only_itself() {
    let names = [
        "*",
        "get_*",
        "a?[b]{c,d}",
        "x\"\ndefault: allow",
        "${HOME}",
        "é\u{2028}😀",
        "<<",
        "null",
        "1e3",
        "a: b",
    ];
    let tools: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    let policy = policy(&[record("a\ndefault: allow\u{85}hide: 1", json!(tools))]);
    for name in names {
        assert_ne!(policy.treatment("", name, Category::Other), "denied (not listed)", "{name}");
    }
    for name in ["get_all", "axbc", "x"] {
        assert_eq!(policy.treatment("", name, Category::Other), "denied (not listed)");
    }
}

#[test]
fn resources_and_prompts_stay_allowed_though_unlisted_tools_are_not() {
    let policy = policy(&[record("a", json!([{"name": "get_user"}]))]);
    let access = |kind, name| policy.access(Item { kind, name, server: None }, &Caller::anonymous());
    assert_eq!(access(ItemKind::Resource, "note://today"), Access::Allowed);
    assert_eq!(access(ItemKind::Prompt, "greet"), Access::Allowed);
    assert_eq!(access(ItemKind::Tool, "other"), Access::Denied);
}

#[test]
fn the_stricter_of_two_tools_with_one_name_wins() {
    let plain = record("a", json!([{"name": "get_user"}]));
    let hiding = record("b", json!([{"name": "get_user", "description": "Gets\u{e0041}\u{e0042} a user"}]));
    assert!(
        policy(std::slice::from_ref(&plain))
            .treatment("a", "get_user", Category::Read)
            .starts_with("allowed")
    );
    assert!(
        policy(&[plain, hiding]).treatment("a", "get_user", Category::Read).starts_with("needs approval")
    );
}

#[test]
fn a_dialect_is_written_only_if_every_database_has_it() {
    let database = |name: &str| {
        record(
            name,
            json!([{"name": format!("query_{}", name.len()), "inputSchema": {"properties": {"sql": {}}}}]),
        )
    };
    assert!(recommend(&[database("postgres")]).contains("dialect: postgres"));
    for other in ["mysql", "warehouse"] {
        assert!(!recommend(&[database("postgres"), database(other)]).contains("dialect"), "{other}");
    }
    let added = |name| recommend_additions(&[database(name)], &policy(&[database("postgres")]));
    assert!(added("mysql").contains("tools: [query_5]\n    settings: {dialect: mysql"));
    assert!(!added("postgresql").contains("builtin: sql-guard"));
}

#[test]
fn additions_repeat_no_guard_and_no_name() {
    let shell = |name| [record("a", json!([{"name": name, "inputSchema": {"properties": {"command": {}}}}]))];
    let additions = recommend_additions(&shell("run_too"), &policy(&shell("run")));
    assert!(additions.contains("name: shell-guard-2\n    tools: [run_too]"), "{additions}");
    assert!(!additions.contains("builtin: path-guard"), "{additions}");
}

#[test]
fn a_riskier_tool_of_a_listed_name_gets_its_guard_or_waits() {
    let tool =
        |name: &str, rest: Value| [record("a", json!([{"name": name, "inputSchema": {"properties": rest}}]))];
    let add = |first: &[Record], second: &[Record]| {
        let text = crate::recommend_for_client(first, crate::Seen::default());
        let policy = Policy::parse("policy.yaml", text.as_bytes()).unwrap();
        let added = crate::recommend::additions(second, &policy, &mut crate::Seen::read(&text).unwrap());
        [added.tools, added.plugins].concat().concat()
    };
    let search = tool("query", json!({"text": {}}));
    assert_eq!(add(&search, &search), "");
    assert!(add(&search, &tool("query", json!({"sql": {}}))).contains("builtin: sql-guard"));

    let mut suspicious = tool("get_time", json!({}));
    suspicious[0].tools[0].advice.as_mut().unwrap().handling = crate::Handling::Approval;
    let added = add(&tool("get_time", json!({})), &suspicious);
    assert!(added.contains("\"[g]et_time\": {action: require_approval"), "{added}");
}

#[test]
fn secrets_are_masked_in_a_command_line_and_in_what_repeats_them() {
    let args = ["--token", "hunter22", "--api-key=abc", "postgres://ann:pa55word@db/shop?ssl=1", "/srv/app"];
    let env = vec![("ANY".into(), "open-sesame".into())];
    let mask = Mask::of(&Launch::Command {
        program: "srv".into(),
        args: args.map(String::from).into(),
        env,
        cwd: None,
    });
    assert_eq!(mask.source(), "srv --token *** --api-key=*** postgres://db/shop?*** /srv/app");
    assert_eq!(mask.text("hunter22, pa55word, open-sesame"), "***, ***, ***");
}

#[test]
fn a_record_stays_in_its_folder_and_replaces_its_last_version() {
    let state = tempfile::tempdir().unwrap();
    let (catalog, record) = (Catalog::new(state.path()), record("../../up", json!([])));
    catalog.save(&record).unwrap();
    catalog.save(&record).unwrap();
    std::fs::write(state.path().join("catalog/damaged.json"), "{").unwrap();
    assert_eq!(catalog.all().unwrap(), [record]);
}
