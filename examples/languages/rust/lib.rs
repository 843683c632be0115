//! Caps the total `amount` that calls may spend, and withholds confidential results. It also denies
//! destructive tools, and private resources and prompts. Four tools show data and lookups.

use std::collections::HashSet;

use callgate_sdk::{Call, Description, Grant, Kind, Outcome, ReadError, Value, Verdict, json, path_segment};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    cap: i64,
    /// The set is built once, when the policy loads.
    #[serde(default)]
    customers: HashSet<Customer>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Customer {
    id: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct State {
    spent: i128,
}

callgate_sdk::plugin!(evaluate, inspect = inspect, describe = describe);

fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let is_private = match call.kind {
        Kind::Tool => return evaluate_tool(call, settings).unwrap_or_else(Verdict::deny),
        Kind::Resource => call.name.starts_with("ledger://private/"),
        Kind::Prompt => call.name == "payroll",
        Kind::Notification => false,
    };
    if is_private { Verdict::deny(format!("{} is private", call.name)) } else { Verdict::allow() }
}

fn evaluate_tool(call: &Call, settings: &Settings) -> Result<Verdict, ReadError> {
    if call.tool == "crash" {
        panic!("boom");
    }
    let definition = call.definition::<Value>()?.unwrap_or_default();
    if definition.pointer("/annotations/destructiveHint") == Some(&Value::Bool(true)) {
        return Ok(Verdict::deny(format!("{} is destructive", call.name)));
    }
    match call.tool.as_str() {
        "refund" => Ok(refund(text(call, "customer")?, settings)),
        "export" => export(call, &text(call, "customer")?),
        "read" => Ok(read(call, &text(call, "path")?)),
        "trade" => Ok(trade(call, &text(call, "zone")?)),
        _ => spend(call, settings),
    }
}

fn refund(id: String, settings: &Settings) -> Verdict {
    if settings.customers.contains(&Customer { id }) {
        Verdict::allow()
    } else {
        Verdict::deny("unknown customer")
    }
}

fn export(call: &Call, customer: &str) -> Result<Verdict, ReadError> {
    let account = call.get("billing", &format!("customers/{}", path_segment(customer)));
    if account.status != 200 {
        return Ok(Verdict::deny(format!("billing answered {}", account.status)));
    }
    let account: Value = account.body()?;
    let plan = account["plan"].as_str().unwrap_or_default();
    let check: Value = call.post("billing", "checks", json!({"plan": plan})).body()?;
    if check["allowed"] != true {
        return Ok(Verdict::deny(format!("the plan {plan} has no exports")));
    }
    Ok(Verdict::allow())
}

fn read(call: &Call, path: &str) -> Verdict {
    match call.real_path(path) {
        None => Verdict::deny("the path cannot be resolved"),
        Some(real) if real.ends_with("/.env") => Verdict::deny(format!("{real} is secret")),
        Some(_) => Verdict::allow(),
    }
}

fn trade(call: &Call, zone: &str) -> Verdict {
    let time = call.local_time(zone);
    if time.weekday > 5 || !(9..17).contains(&time.hour) {
        return Verdict::deny(format!("closed on day {} at {}:{:02}", time.weekday, time.hour, time.minute));
    }
    Verdict::allow()
}

fn spend(call: &Call, settings: &Settings) -> Result<Verdict, ReadError> {
    if !call.has_argument("amount") {
        return Ok(Verdict::allow());
    }
    let Ok(Some(amount)) = call.argument::<u64>("amount") else {
        return Ok(Verdict::deny("amount must be a whole number"));
    };
    let spent = call.state::<State>()?.unwrap_or_default().spent.saturating_add(amount.into());
    if spent > i128::from(settings.cap) {
        return Ok(Verdict::deny(format!("over the cap of {} for {}", settings.cap, call.tool)));
    }
    Ok(Verdict::allow().with_state(State { spent }))
}

fn inspect(call: &Call, outcome: &Outcome, _settings: &Settings) -> Verdict {
    if call.kind == Kind::Tool && outcome.json().contains("CONFIDENTIAL") {
        return Verdict::deny("confidential");
    }
    if call.tool == "export" {
        let customer = text(call, "customer").unwrap_or_default();
        if call.get("billing", &format!("embargoes/{}", path_segment(&customer))).status != 404 {
            return Verdict::deny("embargoed");
        }
    }
    Verdict::allow()
}

fn text(call: &Call, name: &str) -> Result<String, ReadError> {
    Ok(call.argument(name)?.unwrap_or_default())
}

fn describe() -> Description {
    Description::new("spend-cap", "1.0.0")
        .about("Caps the total amount that calls may spend")
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt])
        .needs(Grant::State)
        .needs(Grant::RealPaths)
}
