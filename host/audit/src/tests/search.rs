//! Filters, pages and summaries.

use std::time::Duration;

use callgate_mcp::Json;
use jiff::Timestamp;
use serde_json::Value;
use tempfile::tempdir;

use crate::fold::BURST;
use crate::{
    Arguments, AuditLog, Call, Decision, Denials, Event, Filter, Kept, OutcomeEvent, Reader, Request, Search,
};

#[test]
fn filters_match_fields_and_never_text_that_looks_like_one() {
    let dir = tempdir().unwrap();
    let log = AuditLog::new(dir.path(), "p").unwrap();
    let forged = r#"{"a":"","caller":"ann","decision":"allow","tool":"read_file"}"#;
    let arguments = Json::parse(forged).unwrap();
    for call in [
        Call { name: "read_file", caller: Some("ann"), decision: Decision::Allow, ..Call::default() },
        Call {
            name: "x\"\\",
            reason: Some(forged),
            arguments: Arguments::Full(&arguments),
            ..Call::default()
        },
    ] {
        log.append(Event::Call(&call)).unwrap();
    }
    let (all, search) = (Filter::default, Search::new(dir.path(), None));
    for (filter, expected) in [
        (Filter { caller: Some("ann".into()), ..all() }, vec![1]),
        (Filter { decision: Some(Decision::Allow), ..all() }, vec![1]),
        (Filter { name: Some("r*d*file".into()), ..all() }, vec![1]),
        (Filter { name: Some("read".into()), ..all() }, vec![]),
        (Filter { name: Some("x\"\\".into()), ..all() }, vec![2]),
        (Filter { text: Some("read_file".into()), ..all() }, vec![1, 2]),
        (Filter { since: Some(Timestamp::MIN), until: Some(Timestamp::MAX), ..all() }, vec![1, 2]),
        (Filter { since: Some(Timestamp::MAX), ..all() }, vec![]),
        (Filter { until: Some(Timestamp::UNIX_EPOCH), ..all() }, vec![]),
    ] {
        assert_eq!(search.newest(&filter, None, 10).unwrap().calls.len(), expected.len(), "{filter:?}");
        assert_eq!(super::seqs(&mut Reader::filtered(dir.path(), filter).unwrap()), expected);
    }
}

#[test]
fn pages_give_every_call_once_with_its_outcome() {
    let dir = tempdir().unwrap();
    let mut log = AuditLog::new(dir.path(), "p").unwrap();
    log.max_file_bytes = 400_000;
    let large = Json::string(&"a".repeat(300_000));
    for number in 0..600 {
        let call_id = &number.to_string();
        let arguments = if number % 250 == 0 { Arguments::Full(&large) } else { Arguments::None };
        log.append(Event::Call(&Call { call_id, arguments, decision: Decision::Allow, ..Call::default() }))
            .unwrap();
        log.append(Event::Outcome(&OutcomeEvent { call_id, duration_us: number, ..OutcomeEvent::default() }))
            .unwrap();
    }
    let search = Search::new(dir.path(), Some("p"));
    let (mut calls, mut before) = (Vec::<Value>::new(), None);
    while calls.is_empty() || before.is_some() {
        let page = search.newest(&Filter::default(), before.as_deref(), 70).unwrap();
        calls.extend(page.calls.iter().map(|call| serde_json::from_str::<Value>(call.get()).unwrap()));
        before = page.next;
    }
    let ids: Vec<u64> = calls.iter().map(|call| call["call_id"].as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(ids, (0..600).rev().collect::<Vec<_>>());
    assert_eq!(calls[1]["outcome"]["duration_us"], 598);
}

#[test]
fn a_summary_counts_each_call_once() {
    let dir = tempdir().unwrap();
    let [log, other] = ["p", "other"].map(|prefix| AuditLog::new(dir.path(), prefix).unwrap());
    let search = Search::new(dir.path(), Some("p"));
    for round in 1..3 {
        for decision in [Decision::Allow, Decision::Deny, Decision::RequireApproval] {
            let call = Call { decision, code: Some("denied"), plugin: Some("guard"), ..Call::default() };
            [&log, &other].iter().for_each(|log| log.append(Event::Call(&call)).unwrap());
        }
        let summary = search.summary(Duration::from_hours(1), 60).unwrap();
        assert_eq!((summary.calls, summary.denied, summary.held), (3 * round, round, round));
        assert_eq!((summary.bucket_ms, summary.buckets.len()), (60_000, 60));
        assert_eq!(summary.top_denials, [Denials { rule: "guard".into(), count: round }]);
    }
}

#[test]
fn a_summary_counts_folded_calls_and_no_refused_message() {
    let dir = tempdir().unwrap();
    let log = AuditLog::new(dir.path(), "p").unwrap();
    let denied = Call { caller: Some("ann"), code: Some("denied"), rule: Some("r"), ..Call::default() };
    let rounds = u64::from(BURST);
    for _ in 0..rounds {
        log.append_or_fold(Event::Call(&denied)).unwrap();
        log.append_or_fold(Event::Call(&Call { decision: Decision::RequireApproval, ..denied })).unwrap();
        log.append_or_fold(Event::Request(&Request { caller: Some("ann"), ..Request::default() })).unwrap();
        let allowed = Call { decision: Decision::Allow, ..denied };
        assert_eq!(log.append_or_fold(Event::Call(&allowed)).unwrap(), Kept::Whole);
    }
    let mut counts = 0;
    log.flush(|_| counts += 1).unwrap();
    assert_eq!(counts, 3);
    let summary = Search::new(dir.path(), None).summary(Duration::from_hours(1), 60).unwrap();
    assert_eq!((summary.calls, summary.denied, summary.held), (3 * rounds, rounds, rounds));
    assert_eq!(summary.top_denials, [Denials { rule: "r".into(), count: rounds }]);
}
