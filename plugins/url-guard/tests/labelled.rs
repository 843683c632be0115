//! Judges the labelled arguments. Every address is only text: nothing resolves it or connects to it.

use callgate_sdk::{Call, json};
use url_guard::{Settings, evaluate};

#[test]
fn every_input_gets_its_label() {
    let mut wrong = Vec::new();
    for line in include_str!("labelled.txt").lines().filter(|line| !line.starts_with('#')) {
        let (label, arguments) = line.split_once(' ').unwrap();
        let verdict = evaluate(&Call::new("fetch", arguments.parse().unwrap()), &Settings::default());
        let is_dangerous = json!(verdict)["meta"]["dangerous"] == true;
        if (verdict.is_allowed(), is_dangerous) != (label == "+", label == "!") {
            wrong.push(format!("{line}: {:?}", verdict.reason()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
