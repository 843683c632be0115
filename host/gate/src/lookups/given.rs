//! Answers that come from a test case or from the audit log, so that nothing is asked.

use callgate_mcp::{Json, Kind};
use callgate_policy::Lookup;

use super::found::failed;

/// Where a simulated call's answers come from.
pub(crate) enum Given {
    /// An object, by a lookup's name.
    ByName(Json),
    /// The list that [`CallLookups`](super::CallLookups) made for the call's audit record.
    Recorded(Json),
}

impl Given {
    /// Returns `None` if there is no answer, and an error for a lookup that is said to have failed.
    pub(super) fn answer(&self, plugin: &str, key: &str, lookup: &Lookup) -> Option<Result<Json, String>> {
        match self {
            Self::ByName(answers) => find(answers, key, lookup),
            Self::Recorded(entries) => {
                let request = Some(lookup.to_json());
                let entry = entries.elements().find(|entry| {
                    entry.get("plugin").is_some_and(|name| name.is_str(plugin))
                        && entry.get("request") == request
                })?;
                error_in(&entry).map(Err).or_else(|| entry.get("answer").map(Ok))
            }
        }
    }
}

/// Answers a lookup from an object by name. The error completes "the plugin failed: ".
pub(crate) fn by_name(answers: &Json, key: &str, lookup: &Lookup) -> Result<Json, String> {
    find(answers, key, lookup).ok_or_else(|| unanswered(lookup))?.map_err(|cause| failed(lookup, &cause))
}

pub(super) fn unanswered(lookup: &Lookup) -> String {
    let name = Json::string(&lookup.name());
    format!("its lookup has no answer: add {name}: {} to `found`", example(lookup))
}

fn find(answers: &Json, key: &str, lookup: &Lookup) -> Option<Result<Json, String>> {
    let answer = answers.get(key).or_else(|| answers.get(&lookup.name()))?;
    Some(error_in(&answer).map_or_else(|| checked(answer, lookup), Err))
}

/// A case must not pass on an answer that no live lookup gives.
fn checked(answer: Json, lookup: &Lookup) -> Result<Json, String> {
    let has = |key: &str, kinds: &[Kind]| answer.get(key).is_some_and(|value| kinds.contains(&value.kind()));
    match lookup {
        Lookup::Service(_) if has("status", &[Kind::Number]) => {
            Ok(if answer.get("body").is_some() { answer } else { answer.with("body", "") })
        }
        Lookup::RealPath(_) if has("path", &[Kind::String, Kind::Null]) => Ok(answer),
        Lookup::LocalTime(_) if has("hour", &[Kind::Number]) => Ok(answer),
        _ => Err(format!("its answer in `found` must look like {}", example(lookup))),
    }
}

fn error_in(entry: &Json) -> Option<String> {
    Some(entry.get("error")?.as_str()?.into_owned())
}

fn example(lookup: &Lookup) -> &'static str {
    match lookup {
        Lookup::Service(_) => r#"{"status": 200, "body": ...}"#,
        Lookup::RealPath(_) => r#"{"path": ...}"#,
        Lookup::LocalTime(_) => r#"{"hour": 9, ...}"#,
    }
}
