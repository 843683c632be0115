//! Allows a tool only for a customer whose plan includes it. The service `billing` knows each customer's plan.

use callgate_sdk::{Call, Verdict, path_segment};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// What the customer's plan must include.
    feature: String,
}

#[derive(serde::Deserialize)]
struct Plan {
    features: Vec<String>,
}

fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let customer = match call.argument::<String>("customer") {
        // `path_segment` panics on these three, because they would name another resource.
        Ok(Some(customer)) if !matches!(customer.as_str(), "" | "." | "..") => customer,
        _ => return Verdict::deny("`customer` must be a customer's id"),
    };
    let response = call.get("billing", &format!("customers/{}/plan", path_segment(&customer)));
    match (response.status, response.body::<Plan>()) {
        (200, Ok(plan)) if plan.features.contains(&settings.feature) => Verdict::allow(),
        (200, Ok(_)) => Verdict::deny(format!("this customer's plan does not include {}", settings.feature)),
        (404, _) => Verdict::deny("there is no such customer"),
        (status, _) => Verdict::deny(format!("the billing service gave no plan (HTTP {status})")),
    }
}

callgate_sdk::plugin!(evaluate);

#[cfg(test)]
mod tests;
