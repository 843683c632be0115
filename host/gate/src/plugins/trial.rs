//! Takes one hook through its lookups with answers that a person gives, for trying a plugin out.

use std::sync::Arc;

use callgate_mcp::Json;
use callgate_policy::{Grant, HookOutput, Lookup, Stage};
use callgate_sandbox::{Hook, Plugin};

use crate::lookups::{Found, by_name, local_time};

/// Runs a hook for as long as it asks for lookups, and answers those from an object by name. Returns the input
/// on which it asks for no more. The error completes "the plugin failed: ".
pub async fn answer_lookups(
    plugin: &Arc<Plugin>,
    hook: Hook,
    mut input: Json,
    answers: &Json,
) -> Result<Json, String> {
    let stage = if hook == Hook::Inspect { Stage::Inspect } else { Stage::Evaluate };
    let time_ms = input.get("time_ms").and_then(|time| time.as_u64()).unwrap_or_default();
    let mut found = Found::default();
    loop {
        // The caller's own run shows a failure, together with the plugin's log.
        let Ok(output) = plugin.call(hook, input.clone(), time_ms).await.output else { return Ok(input) };
        let asks = Json::parse(output.clone()).is_ok_and(|output| output.get("lookup").is_some());
        let lookups = match HookOutput::parse(output, stage, &Grant::ALL) {
            Ok(HookOutput::Lookups(lookups)) => lookups,
            Err(cause) if asks => return Err(cause),
            _ => return Ok(input),
        };
        found.start_round()?;
        for (key, lookup) in lookups {
            let answer = match &lookup {
                Lookup::LocalTime(zone) if answers.get(&lookup.name()).is_none() => local_time(zone, time_ms),
                _ => by_name(answers, &key, &lookup),
            };
            found.insert(key, answer?)?;
        }
        input = input.with("found", found.to_json());
    }
}
