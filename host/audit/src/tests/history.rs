//! Decisions joined with what came of them, and found by the words that people are shown.

use std::time::Duration;

use callgate_mcp::Json;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{
    Approval, Arguments, AuditLog, Call, Decision, Event, Filter, Outcome, OutcomeEvent, Reader, Reload,
    Search, Stage,
};

fn found(search: &Search, words: &str) -> Vec<Value> {
    let page = search.newest(&Filter { text: Some(words.into()), ..Filter::default() }, None, 100).unwrap();
    page.calls.iter().map(|call| serde_json::from_str(call.get()).unwrap()).collect()
}

#[test]
fn an_outcome_is_found_in_a_much_later_file_and_from_a_later_page() {
    let dir = tempdir().unwrap();
    let mut log = AuditLog::new(dir.path(), "p").unwrap();
    log.max_file_bytes = 400_000;
    log.append(Event::Call(&Call { call_id: "slow", decision: Decision::Allow, ..Call::default() })).unwrap();
    let large = Json::string(&"a".repeat(300_000));
    for _ in 0..5 {
        log.append(Event::Call(&Call { arguments: Arguments::Full(&large), ..Call::default() })).unwrap();
    }
    let (outcome, reason) = (Outcome::Blocked, Some("a key"));
    log.append(Event::Outcome(&OutcomeEvent { call_id: "slow", outcome, reason, ..Default::default() }))
        .unwrap();

    let search = Search::new(dir.path(), None);
    let next = search.newest(&Filter::default(), None, 5).unwrap().next;
    let page = search.newest(&Filter::default(), next.as_deref(), 5).unwrap();
    assert!(page.next.is_none() && page.calls[0].get().contains(r#""outcome":"blocked""#));
    assert_eq!(found(&search, "KEY withheld")[0]["call_id"], "slow");
}

#[test]
fn a_held_call_and_its_retry_get_the_late_answer_and_are_held_once() {
    let dir = tempdir().unwrap();
    let [proxy, console] = ["p"; 2].map(|prefix| AuditLog::new(dir.path(), prefix).unwrap());
    let asked = Approval { approval_id: "r1", ..Approval::default() };
    proxy.append(Event::Approval(&asked)).unwrap();
    let held = Call { decision: Decision::RequireApproval, approval_id: Some("r1"), ..Call::default() };
    (0..2).for_each(|_| proxy.append(Event::Call(&held)).unwrap());
    let search = Search::new(dir.path(), None);
    assert_eq!(found(&search, "held").len(), 2);

    // Records of different writers are ordered by their times, which count milliseconds.
    std::thread::sleep(Duration::from_millis(2));
    let refused = Approval { stage: Stage::Refused, by: Some("ann"), reason: Some("No"), ..asked };
    console.append(Event::Approval(&refused)).unwrap();
    let calls = found(&search, "refused by Ann");
    let why = json!("Refused by ann after the agent was told to call again: No");
    assert_eq!(calls.iter().map(|call| &call["labels"]["why"]).collect::<Vec<_>>(), [&why; 2]);
    let summary = search.summary(Duration::from_hours(1), 60).unwrap();
    assert_eq!((summary.held, summary.denied), (1, 0));
}

#[test]
fn words_match_what_is_shown_in_any_case_and_order() {
    let dir = tempdir().unwrap();
    let log = AuditLog::new(dir.path(), "prefix").unwrap();
    let arguments = Json::parse(r#"{"to":"Ünal ΟΔΟΣ","dir":"C:\\Temp","run":"\u0072make","n":615}"#).unwrap();
    let call = Call {
        call_id: "abc42def99",
        name: "Send_Email",
        reason: Some(r#"the word "wire" is banned"#),
        arguments: Arguments::Full(&arguments),
        ..Call::default()
    };
    log.append(Event::Call(&call)).unwrap();
    let search = Search::new(dir.path(), None);
    for words in
        ["", "denied SEND_email", "üNAL οδοσ", r"c:\temp", r#""wire""#, r#""n": 615"#, "rmake", "abc42d"]
    {
        assert_eq!(found(&search, words).len(), 1, "{words}");
    }
    for member in [r#""decision":"deny""#, r#""prefix":"prefix""#, r#""call_id":"abc"#] {
        assert_eq!(found(&search, member).len(), 1, "{member}");
    }
    for words in ["allowed", "email other", "decision", "prefix", "42", "seq", r#""decision":"allow""#] {
        assert_eq!(found(&search, words).len(), 0, "{words}");
    }
}

#[test]
fn a_terminal_finds_records_by_the_words_that_it_shows() {
    let dir = tempdir().unwrap();
    let log = AuditLog::new(dir.path(), "p").unwrap();
    let code = Some("approval_cancelled");
    for event in [
        Event::Call(&Call { decision: Decision::RequireApproval, code, ..Call::default() }),
        Event::Call(&Call { decision: Decision::Deny, refused_by: Some("ann"), ..Call::default() }),
        Event::Approval(&Approval { stage: Stage::Refused, by: Some("ann"), ..Approval::default() }),
        Event::Outcome(&OutcomeEvent::default()),
        Event::Reload(&Reload { error: Some("no file"), ..Reload::default() }),
    ] {
        log.append(event).unwrap();
    }
    for (words, expected) in [
        ("held", vec![1]),
        ("denied", vec![2]),
        ("refused by Ann", vec![2, 3]),
        ("approval ann", vec![3]),
        ("outcome", vec![4]),
        ("reload failed", vec![5]),
        ("reloaded", vec![]),
    ] {
        let filter = Filter { text: Some(words.into()), ..Filter::default() };
        assert_eq!(super::seqs(&mut Reader::filtered(dir.path(), filter).unwrap()), expected, "{words}");
    }
}
