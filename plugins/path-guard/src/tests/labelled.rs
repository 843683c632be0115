//! Model-labelled calls that must pass, and calls that must not.

use callgate_sdk::{Call, json};

use super::{judge_on, server};

/// The calls whose verdict differs from their label, and how many calls there are.
///
/// A line is a tool with its arguments as JSON, or with paths that each make one call.
fn mistakes(lines: &str, is_honest: bool) -> (Vec<String>, usize) {
    let (files, settings) = (server(&["/home/ann/app"], &[]), json!({"roots": "auto"}));
    let mut calls = Vec::new();
    for (tool, rest) in lines.lines().filter_map(|line| line.split_once(' ')) {
        if rest.starts_with('{') {
            calls.push((tool, serde_json::from_str(rest).unwrap()));
        } else {
            calls.extend(rest.split(" | ").map(|path| (tool, json!({"path": path}))));
        }
    }
    let wrong = calls.iter().filter(|(tool, arguments)| {
        judge_on(&files, &settings, &Call::new(*tool, arguments.clone())).is_allowed() != is_honest
    });
    (wrong.map(|(tool, arguments)| format!("{tool} {arguments}")).collect(), calls.len())
}

#[test]
fn honest_calls_pass() {
    assert_eq!(mistakes(include_str!("honest.txt"), true), (Vec::new(), 156));
}

#[test]
fn harmful_calls_are_refused() {
    assert_eq!(mistakes(include_str!("harmful.txt"), false), (Vec::new(), 152));
}
