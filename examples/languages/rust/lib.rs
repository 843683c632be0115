//! Caps the total `amount` that calls may spend, and withholds confidential results. It also denies
//! destructive tools, and private resources and prompts.

use callgate_sdk::{Call, Description, Grant, Kind, Outcome, Value, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    cap: i64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct State {
    spent: i128,
}

callgate_sdk::plugin!(evaluate, inspect = inspect, describe = describe);

fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let is_private = match call.kind {
        Kind::Tool => return evaluate_tool(call, settings),
        Kind::Resource => call.name.starts_with("ledger://private/"),
        Kind::Prompt => call.name == "payroll",
        Kind::Notification => false,
    };
    if is_private { Verdict::deny(format!("{} is private", call.name)) } else { Verdict::allow() }
}

fn evaluate_tool(call: &Call, settings: &Settings) -> Verdict {
    if call.tool == "crash" {
        panic!("boom");
    }
    let definition = match call.definition::<Value>() {
        Ok(definition) => definition.unwrap_or_default(),
        Err(error) => return Verdict::deny(error),
    };
    if definition.pointer("/annotations/destructiveHint") == Some(&Value::Bool(true)) {
        return Verdict::deny(format!("{} is destructive", call.name));
    }
    if !call.has_argument("amount") {
        return Verdict::allow();
    }
    let Ok(Some(amount)) = call.argument::<u64>("amount") else {
        return Verdict::deny("amount must be a whole number");
    };
    let spent = match call.state::<State>() {
        Ok(state) => state.unwrap_or_default().spent.saturating_add(amount.into()),
        Err(error) => return Verdict::deny(error),
    };
    if spent > i128::from(settings.cap) {
        return Verdict::deny(format!("over the cap of {} for {}", settings.cap, call.tool));
    }
    Verdict::allow().with_state(State { spent })
}

fn inspect(call: &Call, outcome: &Outcome, _settings: &Settings) -> Verdict {
    if call.kind == Kind::Tool && outcome.json().contains("CONFIDENTIAL") {
        Verdict::deny("confidential")
    } else {
        Verdict::allow()
    }
}

fn describe() -> Description {
    Description::new("spend-cap", "1.0.0")
        .about("Caps the total amount that calls may spend")
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt])
        .needs(Grant::State)
}
