//! Judges the labelled SQL. Every statement is only text: no database runs it.

use callgate_sdk::{Call, json};
use sql_guard::evaluate;

#[test]
fn every_input_gets_its_label() {
    // Unoptimised, the parser's frames are too large for a test thread's stack.
    let wrong = std::thread::Builder::new().stack_size(64 << 20).spawn(misjudged).unwrap().join().unwrap();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn misjudged() -> Vec<String> {
    let mut wrong = Vec::new();
    for line in include_str!("labelled.txt").lines().filter(|line| !line.starts_with('#')) {
        let (label, rest) = line.split_once(' ').unwrap();
        let (own, sql) = rest.split_once(' ').unwrap();
        let call = Call::new("query", json!({"sql": sql.replace('␤', "\n")}));
        for dialect in [own, "generic"] {
            let verdict = evaluate(&call, &serde_json::from_value(json!({"dialect": dialect})).unwrap());
            let is_dangerous = json!(verdict)["meta"]["dangerous"] == true;
            let should_pass = label == "+" || label == "~" && dialect == own;
            if (verdict.is_allowed(), is_dangerous) != (should_pass, label == "!") {
                wrong.push(format!("as {dialect}: {line}: {:?}", verdict.reason()));
            }
        }
    }
    wrong
}
