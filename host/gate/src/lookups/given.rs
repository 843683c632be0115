//! Answers that come from a test case or from the audit log, so that nothing is asked.

use callgate_mcp::{Json, Kind};
use callgate_policy::Lookup;

use super::found::failed;

const TIME_KEYS: [&str; 8] =
    ["year", "month", "day", "hour", "minute", "second", "weekday", "offset_seconds"];

/// What a lookup gives, or why it failed.
pub(super) type Answer = Result<Json, String>;

/// Where a simulated call's answers come from.
pub(crate) enum Given {
    /// An object, by a lookup's name.
    ByName(Json),
    /// The list that [`CallLookups`](super::CallLookups) made for the call's audit record.
    Recorded(Json),
}

impl Given {
    /// Returns `None` if there is no answer. Fails on a malformed one, with a text that completes "the plugin
    /// failed: ".
    pub(super) fn answer(&self, plugin: &str, key: &str, lookup: &Lookup) -> Result<Option<Answer>, String> {
        match self {
            Self::ByName(answers) => find(answers, key, lookup),
            Self::Recorded(entries) => {
                let request = Some(lookup.to_json());
                let entry = entries.elements().find(|entry| {
                    entry.get("plugin").is_some_and(|name| name.is_str(plugin))
                        && entry.get("request") == request
                });
                Ok(entry.and_then(|entry| error_in(&entry).map(Err).or_else(|| entry.get("answer").map(Ok))))
            }
        }
    }
}

/// Answers a lookup from an object by name. The error completes "the plugin failed: ".
pub(crate) fn by_name(answers: &Json, key: &str, lookup: &Lookup) -> Result<Json, String> {
    find(answers, key, lookup)?.ok_or_else(|| unanswered(lookup))?.map_err(|cause| failed(lookup, &cause))
}

pub(super) fn unanswered(lookup: &Lookup) -> String {
    let name = Json::string(&lookup.name());
    format!("its lookup has no answer: add {name}: {} to `found`", example(lookup))
}

fn find(answers: &Json, key: &str, lookup: &Lookup) -> Result<Option<Answer>, String> {
    let answer = answers.get(key).or_else(|| answers.get(&lookup.name()));
    answer.map(|answer| checked(answer, lookup)).transpose()
}

/// A case must not pass on an answer that no live lookup gives.
fn checked(answer: Json, lookup: &Lookup) -> Result<Answer, String> {
    let has_only =
        |keys: &[&str]| answer.members().all(|(key, _)| keys.iter().any(|known| key.is_str(known)));
    if let Some(cause) = error_in(&answer).filter(|_| has_only(&["error"])) {
        return Ok(Err(cause));
    }
    let number = |key: &str| answer.get(key).and_then(|value| value.as_i64());
    let is_valid = match lookup {
        Lookup::Service(_) => has_only(&["status", "body"]) && matches!(number("status"), Some(100..=999)),
        Lookup::RealPath(_) => {
            has_only(&["path"])
                && matches!(answer.get("path").map(|path| path.kind()), Some(Kind::String | Kind::Null))
        }
        Lookup::LocalTime(_) => has_only(&TIME_KEYS) && TIME_KEYS.iter().all(|key| number(key).is_some()),
    };
    if !is_valid {
        let name = Json::string(&lookup.name());
        return Err(format!("the answer to {name} in `found` must look like {}", example(lookup)));
    }
    let lacks_body = matches!(lookup, Lookup::Service(_)) && answer.get("body").is_none();
    Ok(Ok(if lacks_body { answer.with("body", "") } else { answer }))
}

fn error_in(entry: &Json) -> Option<String> {
    Some(entry.get("error")?.as_str()?.into_owned())
}

fn example(lookup: &Lookup) -> &'static str {
    match lookup {
        Lookup::Service(_) => r#"{"status": 200, "body": ...}"#,
        Lookup::RealPath(_) => r#"{"path": ...}"#,
        Lookup::LocalTime(_) => {
            r#"{"year": 2026, "month": 1, "day": 5, "hour": 9, "minute": 0, "second": 0, "weekday": 1, "offset_seconds": 0}"#
        }
    }
}
