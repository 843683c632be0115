use super::{judge, store_settings};
use crate::{Call, NoSettings, Verdict};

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
    assert!(judge(b"{}", policy).unwrap_err().contains("missing field `tool`"));
}
