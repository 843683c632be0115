use super::{judge, judge_outcome, read_settings, store_settings};
use crate::{Call, Description, Grant, Kind, NoSettings, Outcome, StatePer, Verdict, json};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    tools: Vec<String>,
}

fn policy(call: &Call, settings: &Settings) -> Verdict {
    if settings.tools.contains(&call.tool) { Verdict::allow() } else { Verdict::deny("unlisted") }
}

#[test]
fn settings_reach_the_policy_and_nothing_is_judged_without_them() {
    assert!(judge(br#"{"tool":"a"}"#, policy).unwrap_err().contains("before `configure`"));
    store_settings::<Settings>(br#"{"tools":["a"]}"#).unwrap();
    assert_eq!(judge(br#"{"tool":"a"}"#, policy).unwrap(), r#"{"decision":"allow"}"#);
    assert_eq!(judge(br#"{"tool":"b"}"#, policy).unwrap(), r#"{"decision":"deny","reason":"unlisted"}"#);
}

#[test]
fn bad_settings_name_the_cause() {
    let error = |input: &str| store_settings::<Settings>(input.as_bytes()).unwrap_err();
    assert_eq!(error("{}"), "missing field `tools`");
    assert_eq!(error(r#"{"tools":["a",1]}"#), "`tools[1]`: invalid type: integer `1`, expected a string");
    assert!(error(r#"{"tool":[]}"#).ends_with("unknown field `tool`, expected `tools`"));
    assert!(store_settings::<NoSettings>(br#"{"a":1}"#).unwrap_err().contains("unknown field `a`"));
}

#[test]
fn an_unreadable_call_gets_no_verdict() {
    assert!(judge(b"{}", policy).unwrap_err().contains("missing field `name`"));
}

#[test]
fn a_result_or_an_error_reaches_inspect_with_its_text_untouched() {
    fn echo(_: &Call, outcome: &Outcome, _: &NoSettings) -> Verdict {
        Verdict::allow().with_state(outcome.is_error()).with_result_json(outcome.json())
    }
    store_settings::<NoSettings>(b"{}").unwrap();
    assert_eq!(
        judge_outcome(br#"{"tool":"a","result":{"z":1e400,"a":0.10}}"#, echo).unwrap(),
        r#"{"decision":"allow","state":false,"result":{"z":1e400,"a":0.10}}"#
    );
    assert_eq!(
        judge_outcome(br#"{"tool":"a","error":{"code":1}}"#, echo).unwrap(),
        r#"{"decision":"allow","state":true,"result":{"code":1}}"#
    );
    assert!(judge_outcome(br#"{"tool":"a"}"#, echo).unwrap_err().contains("neither"));
}

#[test]
fn a_description_names_grants_as_a_policy_does() {
    assert_eq!(
        json!(Description::new("a", "1.0.0").about("Masks").needs(Grant::RewriteResult)),
        json!({"name": "a", "version": "1.0.0", "description": "Masks", "needs": ["rewrite_result"]})
    );
}

#[test]
fn a_description_says_what_the_plugin_judges_and_must_see() {
    let description = Description::new("a", "1")
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt, Kind::Notification])
        .state_per(StatePer::Caller)
        .must_see_tools(["read"])
        .must_see_resources(["crm://*"])
        .must_see_tools(["send"]);
    let expected = json!({
        "name": "a", "version": "1", "needs": [], "state_per": "caller",
        "judges": ["tool", "resource", "prompt", "notification"],
        "must_see": {"tools": ["read", "send"], "resources": ["crm://*"]},
    });
    assert_eq!(json!(description), expected);
}

#[test]
fn a_description_gets_the_settings_once_there_are_some() {
    fn describe(settings: Option<&Settings>) -> Description {
        let tools = settings.map(|settings| settings.tools.clone()).unwrap_or_default();
        Description::new("a", "1").must_see_tools(tools)
    }
    crate::plugin!(policy, describe_with_settings = describe);

    assert_eq!(json!(read_settings(describe))["must_see"]["tools"], json!([]));
    store_settings::<Settings>(br#"{"tools":["a"]}"#).unwrap();
    assert_eq!(json!(read_settings(describe))["must_see"]["tools"], json!(["a"]));
}
