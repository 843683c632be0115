//! Each way out through a lookup is closed.

use std::fs;

use serde_json::{Map, Value, json};

use super::{ASK, HAS_FOUND, answer, api, asking, assert_fails, get, paths, service, site, site_with};
use crate::harness::{Mock, Session, assert_mentions};
use crate::sandbox::guest::{Kind, say, when};

const TOKEN: &str = "billing-token-0123456789";

#[track_caller]
fn assert_refused(attempts: &[&str], cause: &str) {
    let service = service();
    let session = site(&api(&service, "")).serve();
    for path in attempts {
        assert_fails(&session, get(path), cause);
    }
    assert_eq!(paths(&service), [""; 0]);
}

#[test]
fn dot_segments_do_not_leave_the_prefix() {
    let attempts =
        ["..", "../admin", "a/../../admin", "a/..?b", "a/.", "..;x/admin", ".. /admin", "../v1-admin"];
    assert_refused(&attempts, "`..` segment");
}

#[test]
fn encoded_dots_and_slashes_do_not_leave_the_prefix() {
    let attempts = [
        "%2e%2e/admin",
        ".%2E/admin",
        "..%2fadmin",
        "a%2F..%2F..%2Fadmin",
        "..%5cadmin",
        "%252e%252e%252fadmin",
        "%25252e%25252e/admin",
        "..%2500/admin",
        "..%3Bx/admin",
        "%c0%ae%c0%ae/admin",
        "．．/admin",
    ];
    assert_refused(&attempts, "`..` segment");
}

#[test]
fn a_backslash_a_fragment_and_a_stray_percent_are_refused() {
    assert_refused(
        &["..\\admin", "\\\\127.0.0.1/admin", "a#/b", "a?b#c", "%u002e%u002e/admin"],
        "not escaped",
    );
}

#[test]
fn control_characters_are_refused() {
    assert_refused(
        &[".\t./admin", "a\r\nX-Admin: 1", "a?b\nc", "a%0d%0aX-Admin:%201", "a%00"],
        "control character",
    );
}

#[test]
fn an_absolute_or_scheme_relative_url_reaches_no_other_server() {
    let other = service();
    let url = other.url("/yes");
    assert_refused(&[&url, url.trim_start_matches("http:"), "/admin"], "must be relative");
    assert_eq!(paths(&other), [""; 0]);
}

#[test]
fn a_prefix_without_a_final_slash_is_still_a_folder() {
    let service = service();
    let (folder, bare) = (service.url("/v1"), service.url(""));
    let session = site(&format!("services: {{api: {{url: '{folder}'}}, bare: {{url: '{bare}'}}}}")).serve();
    for path in ["-admin", "", "?q=1"] {
        answer(&session, get(path));
    }
    answer(&session, asking(json!({"service": "bare", "path": "@127.0.0.1"})));
    assert_eq!(paths(&service), ["/v1/-admin", "/v1", "/v1?q=1", "/@127.0.0.1"]);
}

#[test]
fn honest_ids_arrive_as_they_were_written() {
    let service = service();
    let session = site(&api(&service, "")).serve();
    let ids = [
        "group%2Fproject",
        "CORP%5Cann",
        "v1..v2",
        ".well-known/a.",
        "urn:isbn:1",
        "ann@example.com",
        "100%25ab",
        "https%3A%2F%2Fexample.com%2F",
        "find?path=../a&next=//b&text=a%0Ab",
    ];
    for id in ids {
        assert_eq!(answer(&session, get(id))["status"], 200, "{id}");
    }
    answer(&session, get("Zoë Day"));
    let expected = ids.iter().chain(&["Zo%C3%AB%20Day"]).map(|id| format!("/v1/{id}"));
    assert_eq!(paths(&service), expected.collect::<Vec<_>>());
}

#[test]
fn a_redirect_is_an_answer_and_is_not_followed() {
    let other = service();
    let location = format!("Location: {}\r\n", other.url("/yes"));
    let service = Mock::new(move |http| http.respond(307, &location, ""));
    let session = site(&api(&service, "")).serve();
    assert_eq!(answer(&session, get("a")), json!({"status": 307, "body": ""}));
    assert_eq!(paths(&other), [""; 0]);
}

#[test]
fn a_huge_answer_fails_the_call() {
    let service = Mock::new(|http| http.respond(200, "", &"a".repeat((1 << 20) + 1)));
    assert_fails(&site(&api(&service, "")).serve(), get("a"), "larger than 1048576 bytes");
}

#[test]
fn an_endless_answer_is_cut_off() {
    let service = Mock::new(|http| {
        http.stream();
        http.write("a".repeat(if http.request.path.ends_with("flood") { 2 << 20 } else { 1 }));
        http.linger();
    });
    assert_fails(&site(&api(&service, "timeout: 60s")).serve(), get("flood"), "larger than 1048576 bytes");
    assert_fails(&site(&api(&service, "timeout: 0.2s")).serve(), get("drip"), "did not answer in time");
}

#[test]
fn large_answers_are_capped_together_however_they_are_asked_for() {
    let service = Mock::new(|http| http.respond(200, "", &"a".repeat(900_000)));
    let session = site(&api(&service, "")).serve();
    assert_fails(&session, many(5, |number| number), "larger than 4 MiB together");
    assert_fails(&session, many(5, |_| 0), "larger than 4 MiB together");
}

#[test]
fn endless_rounds_fail_the_call_after_one_request() {
    let service = service();
    let session = site_with("", &api(&service, ""), &Kind::Core.evaluating(ASK)).serve();
    assert_fails(&session, get("a"), "after 32 rounds");
    assert_eq!(paths(&service), ["/v1/a"]);
}

#[test]
fn too_many_requests_fail_the_call_in_one_round_or_in_several() {
    let service = service();
    let guest = Kind::Core.evaluating(&when(HAS_FOUND, &say(get("one-more")), ASK));
    let session = site_with("", &api(&service, "timeout: 60s"), &guest).serve();
    assert_fails(&session, many(129, |number| number), "more than 128 lookups");
    assert_eq!(paths(&service).len(), 0);
    assert_fails(&session, many(128, |number| number), "more than 128 lookups");
    assert_eq!(paths(&service).len(), 128);
}

#[test]
fn a_plugin_gets_only_what_its_entry_grants_and_a_refused_round_sends_nothing() {
    let service = service();
    let session = site(&api(&service, "")).serve();
    let allowed = json!({"service": "api", "path": "a"});
    for (request, cause) in [
        (json!({"service": "other", "path": "a"}), "not in its entry's `services`"),
        (json!({"real_path": "a"}), "needs the grant `real_paths`"),
        (json!({"service": "api", "path": "a", "headers": {}}), "a request has `service`"),
        (json!({"service": "api", "path": "a", "body": "a".repeat(256 << 10)}), "larger than 256 KiB"),
    ] {
        assert_fails(&session, json!({"lookup": {"first": allowed, "second": request}}), cause);
    }
    assert_fails(&session, json!({"lookup": {}}), "at least one request");
    assert_fails(&session, json!({"lookup": {"it": allowed}, "decision": "allow"}), "beside `lookup`");
    assert_eq!(paths(&service), [""; 0]);
}

#[test]
fn a_services_token_reaches_only_the_service() {
    let service = Mock::new(|http| {
        let quoted = format!("bad {}", http.request.head.get("Authorization").unwrap());
        if http.request.path.ends_with("quote") {
            http.respond(401, "", &quoted);
        }
    });
    let keys = api(&service, "headers: {Authorization: 'Bearer ${TOKEN}'}");
    let site = site_with("audit: {arguments: full}", &keys, &Kind::Core.evaluating(&super::judging()));
    let mut command = site.proxy(&["--log-level", "debug"]);
    command.env("TOKEN", TOKEN).env("OTHER", "inherited");
    if cfg!(unix) {
        command.args(["sh", "-c", r#"echo "$OTHER $TOKEN" >inherited; exec "$@""#, "sh"]);
    }
    let session = Session::start(&site, &mut command).echoing();
    assert_eq!(answer(&session, get("quote"))["body"], "bad Bearer [redacted]");
    assert_fails(&session, get("hang-up"), "the connection broke");

    assert_eq!(service.first("GET").head.get("Authorization"), Some(format!("Bearer {TOKEN}").as_str()));
    let written = format!("{} {:?}", session.proxy.stderr(), site.decisions());
    assert_mentions(&written, &["[redacted]", "the connection broke"]);
    assert!(!written.contains(TOKEN), "{written}");
    if cfg!(unix) {
        assert_eq!(fs::read_to_string(site.path("inherited")).unwrap(), "inherited \n");
    }
}

#[test]
fn a_token_that_is_quoted_with_escapes_reaches_neither_the_plugin_nor_the_log_nor_check() {
    let quoted = r"sk\/live\u002B0123456789";
    let service =
        Mock::new(move |http| http.respond(401, "", &format!(r#"{{"{quoted}":["bad {quoted}"]}}"#)));
    let keys = api(&service, "headers: {Authorization: 'Bearer sk/live+0123456789'}");
    let site = site_with("audit: {arguments: full}", &keys, &Kind::Core.evaluating(&super::judging()));
    let (session, redacted) = (site.serve(), json!({"[redacted]": ["bad [redacted]"]}));
    assert_eq!(answer(&session, get("a"))["body"], redacted);
    assert_eq!(site.decisions()[0]["found"][0]["answer"]["body"], redacted);
    let report = site.run(&["check", "-c", "policy.yaml", "read", &get("a").to_string()]).exited(1);
    assert_mentions(&report, &["bad [redacted]"]);
    assert!(!report.contains("live"), "{report}");
}

#[test]
fn a_mistake_in_services_is_reported_without_its_secret() {
    for (service, cause) in [
        ("api: {url: 'https://billing.example/?key=hunter2'}", "cannot have a `?`"),
        ("api: {url: 'ftp://ann:hunter2@billing.example/'}", "URL is not valid"),
        ("api: 'https://ann:hunter2@billing.example/'", "expected a mapping"),
        ("api: {url: 'https://billing.example/', headers: {Host: hunter2}}", "reserved"),
        ("api: {url: 'https://billing.example/', timeout: 2m}", "at most `60s`"),
        ("a/b: {url: 'https://billing.example/'}", "not a valid name"),
    ] {
        let report = site(&format!("services: {{{service}}}")).validate().exited(1);
        assert_mentions(&report, &[cause]);
        assert!(!report.contains("hunter2"), "{report}");
    }
    let plain = site("services: {api: {url: 'http://billing.example/'}}");
    assert_mentions(&plain.validate().exited(0), &["over plain HTTP"]);
}

/// Arguments that ask for this many paths in one round, each under its own key.
fn many(count: usize, path: impl Fn(usize) -> usize) -> Value {
    let request =
        |number: usize| (number.to_string(), json!({"service": "api", "path": path(number).to_string()}));
    json!({"lookup": (0..count).map(request).collect::<Map<_, _>>()})
}
