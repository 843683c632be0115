//! Caps the total `amount` that calls may spend, and withholds confidential results.

use callgate_sdk::{Call, Description, Grant, Outcome, Verdict};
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
    if call.tool == "crash" {
        panic!("boom");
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

fn inspect(_call: &Call, outcome: &Outcome, _settings: &Settings) -> Verdict {
    if outcome.json().contains("CONFIDENTIAL") { Verdict::deny("confidential") } else { Verdict::allow() }
}

fn describe() -> Description {
    Description::new("spend-cap", "1.0.0")
        .about("Caps the total amount that calls may spend")
        .needs(Grant::State)
}
