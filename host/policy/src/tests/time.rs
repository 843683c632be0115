use callgate_mcp::ItemKind;
use jiff::Timestamp;

use super::{caller, item, json, load, parse_beside, refused};
use crate::{Call, Outcome, Policy, Trace};

fn body(zone: &str, conditions: &str) -> String {
    format!("timezone: {zone}\ntools: {{t: {{rules: [{{conditions: [{conditions}]}}]}}}}")
}

fn allows_at(policy: &Policy, time: &str) -> bool {
    let call = Call {
        item: item(ItemKind::Tool, "t"),
        arguments: &json("{}"),
        caller: &caller("ann", &[]),
        session: "s1",
        category: None,
        time_ms: time.parse::<Timestamp>().unwrap().as_millisecond().try_into().unwrap(),
    };
    policy.judge(&call, &mut Trace::off()).outcome == Outcome::Allow
}

#[track_caller]
fn assert_times(zone: &str, conditions: &str, allowed: &[&str], denied: &[&str]) {
    let policy = load(&body(zone, conditions));
    for time in allowed.iter().chain(denied) {
        assert_eq!(allows_at(&policy, time), allowed.contains(time), "{conditions} at {time}");
    }
}

#[test]
fn hours_include_their_start_but_not_their_end_and_follow_summer_time() {
    assert_times(
        "Europe/Berlin",
        "{path: time.of_day, op: between, value: [09:00, '17:00']}",
        &["2026-03-28T08:00Z", "2026-03-28T15:59:59.999Z", "2026-03-29T07:00Z", "2046-07-01T07:00Z"],
        &["2026-03-28T07:59:59.999Z", "2026-03-28T16:00Z", "2026-03-29T15:00Z", "2046-07-01T15:00Z"],
    );
}

#[test]
fn an_hour_that_is_repeated_counts_twice_and_one_that_is_skipped_never() {
    assert_times(
        "Europe/Berlin",
        "{path: time.of_day, op: between, value: ['02:00', '03:00']}",
        &["2026-10-25T00:30Z", "2026-10-25T01:30Z"],
        &["2026-10-25T02:00Z", "2026-03-29T00:59:59Z", "2026-03-29T01:00Z"],
    );
}

#[test]
fn ranges_run_over_midnight_and_over_the_weekend() {
    let hours = |range: &str| format!("{{path: time.of_day, op: between, value: {range}}}");
    let (night, day) =
        (["2026-03-02T22:00Z", "2026-03-03T00:00Z", "2026-03-03T05:59Z"], ["2026-03-03T06:00Z"]);
    assert_times("UTC", &hours("['22:00', '06:00']"), &night, &day);
    assert_times("UTC", &format!("{{not: {}}}", hours("['22:00', '06:00']")), &day, &night);
    for range in ["['22:00', '00:00']", "['22:00', '24:00']"] {
        assert_times("UTC", &hours(range), &["2026-03-02T23:59:59Z"], &["2026-03-03T00:00Z"]);
    }
    assert_times(
        "UTC",
        "{path: time.weekday, op: between, value: [sun, Thursday]}",
        &["2026-03-01T00:00Z", "2026-03-02T00:00Z", "2026-03-05T23:59Z"],
        &["2026-03-06T00:00Z", "2026-03-07T23:59Z"],
    );
}

#[test]
fn the_day_is_that_of_the_conditions_own_zone() {
    // In Tokyo, Saturday 7 March starts at 15:00 UTC on Friday.
    let (friday, saturday) = (["2026-03-06T14:59:59Z"], ["2026-03-06T15:00Z"]);
    for test in [
        "time.weekday, op: not_in, value: [sat, sun]",
        "time.weekday, op: eq, value: FRI",
        "time.date, op: neq, value: 2026-03-07",
        "time.date, op: lt, value: 2026-03-07",
        "time.date, op: lte, value: 2026-03-06",
        "time.date, op: between, value: [2025-12-31, 2026-03-06]",
        "time.of_day, op: gt, value: '00:00'",
        "time.of_day, op: gte, value: '23:59:59'",
    ] {
        assert_times("UTC", &format!("{{path: {test}, timezone: Asia/Tokyo}}"), &friday, &saturday);
    }
}

#[test]
fn holidays_come_from_a_file_of_dates() {
    let body = body("Asia/Tokyo", "{path: time.date, op: not_in, value_from: days.txt}");
    let policy = parse_beside(&body, &[("days.txt", b"2027-01-01\n")]).unwrap();
    assert_eq!(
        ["2026-12-31T14:59Z", "2026-12-31T15:00Z"].map(|time| allows_at(&policy, time)),
        [true, false]
    );
    let report = parse_beside(&body, &[("days.txt", b"2027-01-01\n02/01/2027\n")]).unwrap_err().to_string();
    assert!(report.starts_with("days.txt:2:1: this entry is not a date"), "{report}");
}

#[test]
fn a_rule_on_the_time_alone_reads_no_arguments() {
    let weekdays = "{not: {path: time.weekday, op: eq, value: sun}}";
    let reads = |conditions: &str| {
        let policy = load(&body("UTC", conditions));
        (policy.reads_arguments(item(ItemKind::Tool, "t"), None), policy.reads_time())
    };
    assert_eq!(reads(weekdays), (false, true));
    assert_eq!(reads(&format!("{{any: [{weekdays}, {{path: args.a, op: eq, value: 1}}]}}")), (true, true));
    assert_eq!(reads("{path: args.a, op: eq, value: 1}"), (true, false));
}

#[test]
fn mistakes_are_named_with_their_fix() {
    let monday = "{path: time.weekday, op: eq, value: mon}";
    for (zone, expected) in [
        ("Europe/Berln", "unknown time zone `Europe/Berln`; did you mean `Europe/Berlin`?"),
        ("New York", "did you mean `America/New_York`?"),
        ("PST", "unknown time zone `PST`; name a region and a city"),
        ("Etc/Unknown", "unknown time zone"),
        ("EST", "`EST` does not follow daylight saving time"),
    ] {
        refused(&body(zone, monday), expected);
    }
    refused(&format!("tools: {{t: {{rules: [{{conditions: [{monday}]}}]}}}}"), "needs a time zone");
    for (test, expected) in [
        ("time.of_day, op: gte, value: 9:00", "found `9:00`; use the 24-hour clock with two digits"),
        ("time.of_day, op: lt, value: '24:01'", "expected a time of day"),
        ("time.of_day, op: in, value: ['09:00', '17:00']", "does not apply to `time.of_day`; use `between`"),
        ("time.of_day, op: between, value: '09:00-17:00'", "expected a start and an end"),
        ("time.of_day, op: between, value: ['09:00', '09:00']", "this range ends when it starts"),
        (
            "time.of_day, op: gte, value: '22:00'}, {path: time.of_day, op: lt, value: '06:00'",
            "over midnight",
        ),
        ("time.weekday, op: in, value: [1]", "expected a weekday"),
        ("time.weekday, op: in, value: []", "this list is empty"),
        ("time.weekday, op: in, value_from: a.txt", "a file can list only dates"),
        ("time.date, op: eq, value: 2026-02-30", "expected a date"),
        ("time.date, op: between, value: [2026-02-02, 2026-02-01]", "this range ends before it starts"),
        ("time.hour, op: lt, value: 9", "use `time.weekday`, `time.of_day` or `time.date`"),
        ("args.n, op: between, value: [1, 2]", "`between` applies only to a `time.` path"),
        ("args.n, op: eq, value: 1, timezone: UTC", "`timezone` applies only to a `time.` path"),
    ] {
        refused(&body("UTC", &format!("{{path: {test}}}")), expected);
    }
}
