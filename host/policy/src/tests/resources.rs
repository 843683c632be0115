use callgate_mcp::ItemKind::Resource;

use super::{caller, item, judge_item, load, refused, request, verdict};
use crate::{Policy, Trace};

const DOCS: &str = "default: deny\nresources: {'file:///srv/docs/*': {}}";

fn read(policy: &Policy, uri: &str) -> String {
    verdict(request(policy, Resource, uri))
}

#[test]
fn the_default_decides_unless_resources_is_one_word() {
    for (body, expected) in [
        ("", "allow"),
        ("default: deny", "unlisted by default"),
        ("default: deny\ntools: {'memory://*': {}}", "unlisted by default"),
        ("default: deny\nresources: {}", "unlisted by default"),
        ("default: deny\nresources: {'*': {}}", "allow"),
        ("default: deny\nresources: {'*': {for: [bob]}}", "unlisted by default"),
        ("default: deny\nresources: {'*': {rate_limit: 1/day}}", "unlisted by default"),
        ("default: deny\nresources: {'memory://knowledge-graph': {}}", "allow"),
        ("default: deny\nresources: allow", "allow"),
        ("default: require_approval", "approval_pending by default"),
        ("resources: deny", "denied by resources"),
        ("resources: {'*': {action: deny}}", "denied by *"),
        ("hide: ['*']", "allow"),
    ] {
        assert_eq!(read(&load(body), "memory://knowledge-graph"), expected, "{body}");
    }
}

#[test]
fn honest_uris_are_listed() {
    let policy = load(DOCS);
    for path in [
        "",
        "a.md",
        "sub/folder/a.md",
        "sub/../a.md",
        "annual%20report.pdf",
        "annual report.pdf",
        "caf%C3%A9.md",
        "café.md",
        "100%25.txt",
        "100%.txt",
        "a..b.md",
        ".hidden",
        "ann@example.com.eml",
        "a.md?version=2#intro",
    ] {
        assert_eq!(read(&policy, &format!("file:///srv/docs/{path}")), "allow", "{path}");
    }
    for uri in ["FILE:///srv/docs/a.md", "file:///srv/%64ocs/a.md"] {
        assert_eq!(read(&policy, uri), "allow", "{uri}");
    }
}

#[test]
fn a_glob_lists_uris_that_are_written_like_it() {
    for (glob, uri) in [
        ("file:///srv/HR%20files/*", "file:///srv/HR files/a"),
        ("file:///srv/HR files/*", "file:///srv/HR%20files/a"),
        ("file:///srv/*.{md,txt}", "file:///srv/a.txt"),
        ("file:///C:/Users/*", "file:///C:/Users/a.txt"),
        ("db://users?limit=*", "db://users?limit=5"),
        ("postgres://ann@db:5432/*", "postgres://ann@db:5432/users/schema"),
        ("notes://Inbox/*", "notes://Inbox/7"),
        ("urn:isbn:*", "urn:isbn:123"),
        ("https://*.example.com/*", "https://docs.example.com/a"),
    ] {
        assert_eq!(
            read(&load(&format!("default: deny\nresources: {{'{glob}': {{}}}}")), uri),
            "allow",
            "{glob}"
        );
    }
}

#[test]
fn a_uri_that_a_server_may_read_outside_the_glob_is_not_listed() {
    let policy = load(DOCS);
    for path in [
        "../secret",
        "a/../../secret",
        "%2e%2e/secret",
        ".%2E/secret",
        "..%2fsecret",
        "%252e%252e/secret",
        r"..\secret",
        "..%5Csecret",
        ".%09./secret",
        "..%00/a",
        "a?/../../secret",
    ] {
        assert_eq!(read(&policy, &format!("file:///srv/docs/{path}")), "unlisted by default", "{path}");
    }
    for uri in ["file:///srv/docs-private/a", "file:///srv/DOCS/a", "file:///etc/../srv/docs/a"] {
        assert_eq!(read(&policy, uri), "unlisted by default", "{uri}");
    }
}

#[test]
fn a_wildcard_in_a_host_stays_in_the_host() {
    let policy = load("default: deny\nresources: {'https://*.example.com/*': {}}");
    for uri in ["https://other.test/.example.com/a", "https://other.test/?.example.com/a"] {
        assert_eq!(read(&policy, uri), "unlisted by default", "{uri}");
    }
}

#[test]
fn the_trace_names_the_reading_that_is_not_listed() {
    let (uri, mut trace) = (item(Resource, "file:///srv/docs/../secret"), Trace::on());
    judge_item(&load(DOCS), &caller("ann", &[]), uri, "{}", &mut trace);
    assert_eq!(trace.steps()[0].why, "a server may read it as `file:///srv/secret`, which no entry lists");
}

#[test]
fn no_spelling_gets_round_a_denial() {
    let files = [
        "file:///srv/docs/../secret/a",
        "file:///srv/docs/%2E%2E/secret/a",
        "file:///srv/%73ecret/a",
        "file:///srv%2Fsecret/a",
        "file:///srv//secret/a",
        "file:///srv/./secret/a",
        "FILE:///srv/secret/a",
        "file:/srv/secret/a",
        "file://localhost/srv/secret/a",
    ];
    let graphs =
        ["MEMORY://graph", "memory://Graph", "memory://%67raph", "memory://graph/", "memory://graph?a#b"];
    let pages = [
        "HTTPS://HR.example:443/a",
        "https://bob@hr.example/a",
        "https://hr.example./a",
        "https://hr.example",
    ];
    for (glob, uris, neighbour) in [
        ("file:///srv/secret/*", &files[..], "file:///srv/secretary/a"),
        ("memory://graph", &graphs[..], "memory://graph-2"),
        ("https://hr.example/*", &pages[..], "https://www.example/hr.example/a"),
    ] {
        let policy = load(&format!("resources: {{'{glob}': {{action: deny}}}}"));
        for uri in uris {
            assert_eq!(read(&policy, uri), format!("denied by {glob}"), "{uri}");
        }
        assert_eq!(read(&policy, neighbour), "allow");
    }
}

#[test]
fn denying_a_query_leaves_the_plain_uri_alone() {
    let policy = load("resources: {'db://users?admin=1': {action: deny}}");
    assert_eq!(read(&policy, "db://users?admin=1"), "denied by db://users?admin=1");
    assert_eq!(read(&policy, "db://users"), "allow");
}

#[test]
fn a_uri_with_too_many_readings_is_denied_only_if_there_are_entries() {
    let uri = format!("file:///srv/docs/%{}2e", "25".repeat(300));
    assert_eq!(read(&load(DOCS), &uri), "denied by resources");
    assert_eq!(read(&load(""), &uri), "allow");
}

#[test]
fn a_condition_on_the_name_judges_every_reading() {
    let policy = load(
        "resources:
  'db://*':
    rules:
      - {name: public, conditions: [{path: name, op: regex, value: '^db://public/'}]}
      - {name: keys, when: [{path: name, op: eq, value: 'DB://public/%6Beys'}], action: deny}",
    );
    assert_eq!(read(&policy, "db://public/a"), "allow");
    assert_eq!(read(&policy, "db://public/../private/a"), "denied by public");
    assert_eq!(read(&policy, "db://public/./keys?a"), "denied by keys");
}

#[test]
fn an_entry_lists_and_applies_only_for_its_callers() {
    let policy = load(
        "default: deny
resources:
  'crm://*': {for: ['group:sales'], except: [eve]}
  'crm://salaries/*': {action: deny, except: [ann]}",
    );
    for (who, uri, expected) in [
        (caller("ann", &["sales"]), "crm://salaries/7", "allow"),
        (caller("bob", &["sales"]), "crm://salaries/7", "denied by crm://salaries/*"),
        (caller("bob", &["sales"]), "crm://leads/7", "allow"),
        (caller("eve", &["sales"]), "crm://leads/7", "unlisted by default"),
        (caller("bob", &[]), "crm://leads/7", "unlisted by default"),
    ] {
        let judgement = judge_item(&policy, &who, item(Resource, uri), "{}", &mut Trace::off());
        assert_eq!(verdict(judgement), expected, "{} reads {uri}", who.id);
    }
}

#[test]
fn an_entry_holds_and_charges_once_however_many_readings_match() {
    let policy = load("resources: {'db://*': {action: require_approval, rate_limit: {max: 2, window: 60}}}");
    let judgement = request(&policy, Resource, "db://a/./b?c");
    let ([hold], [charge]) = (&judgement.holds[..], &judgement.charges[..]) else { panic!("{judgement:?}") };
    assert_eq!(hold.rule, "db://*");
    assert_eq!(charge.counter, r#"[["resource","rule","db://*",""],["session"],"sliding",60000]["s1"]"#);
}

#[test]
fn respelling_a_uri_starts_no_new_counter() {
    let policy = load("resources: {'file:///*': {rate_limit: {max: 1, window: 60, per: [name]}}}");
    let counter = |uri| request(&policy, Resource, uri).charges.remove(0).counter;
    for uri in ["FILE:///a/%62", "file:///a/./b", "file:///a/c/../b", "file:///a/b?c"] {
        assert_eq!(counter(uri), counter("file:///a/b"), "{uri}");
    }
    assert_ne!(counter("file:///a/c"), counter("file:///a/b"));
    assert_eq!(read(&policy, "file:///a//../b"), "denied by file:///*");
}

#[test]
fn mistakes_are_refused() {
    for (body, expected) in [
        ("resources:", "expected `allow`, `deny` or a mapping"),
        ("resources: ['db://*']", "expected `allow`, `deny` or a mapping"),
        ("resources: dney", "`resources` cannot be `dney`"),
        ("resources: {'db://[': {}}", "not a valid glob"),
        ("resources: {'db://*': {acton: deny}}", "did you mean `action`?"),
        ("plugins: [{path: a, resources: []}]", "this list is empty"),
    ] {
        refused(body, expected);
    }
}

#[test]
fn entries_that_cannot_work_are_warned_about() {
    for (entries, expected) in [
        ("'/srv/docs/*': {}", "has no scheme"),
        ("'db://a': {}, 'db://*': {action: deny}", "`db://a` is never allowed"),
        ("'db://*': {rules: [{conditions: [{path: args.a, op: eq, value: 1}]}]}", "has no arguments"),
    ] {
        let lines = load(&format!("resources: {{{entries}}}")).warnings().lines();
        assert!(matches!(&lines[..], [line] if line.contains(expected)), "{lines:?}");
    }
}

#[test]
fn a_lone_star_lists_every_uri_and_template() {
    let (policy, ann) = (load("default: deny\nresources: {'*': {}}"), caller("ann", &[]));
    for uri in ["a://b", "file:///a/../b?c#d", "https://e.test", "urn:isbn:1", "/srv/a"] {
        assert_eq!(read(&policy, uri), "allow", "{uri}");
    }
    assert_eq!(policy.template_access("demo://r/{id}", None, &ann), crate::Access::Allowed);
    assert!(!policy.denies_all(Resource, None, &ann));
    assert!(!policy.lists_same_as(&load("default: deny"), Resource));
}

#[test]
fn a_bare_path_is_denied_as_a_file_but_not_listed_as_one() {
    let policy = load("resources: {'file:///{srv,C:}/hr/*': {action: deny}}");
    for uri in ["/srv/hr/a", "/srv/docs/../%68r/a", "//srv/hr/a", r"\srv\hr\a", r"C:\hr\a", "c:/hr/a"] {
        assert_eq!(read(&policy, uri), "denied by file:///{srv,C:}/hr/*", "{uri}");
    }
    assert_eq!(read(&policy, "/srv/docs/a"), "allow");
    assert_eq!(read(&load(DOCS), "/srv/docs/a"), "unlisted by default");
}

#[test]
fn a_pasted_template_is_refused() {
    for expression in ["{id}", "{+path}", "{/path*}", "{?page,size}"] {
        let fix = format!("write `*` in place of `{expression}`");
        refused(&format!("resources: {{'demo://{{a,b}}/{expression}': {{action: deny}}}}"), &fix);
    }
    refused("plugins: [{path: a, resources: ['demo://r/{id}']}]", "is a URI template");
    for glob in ["demo://r/a{.md,.txt}", "demo://r/a{/b,}", "demo://r/[{]id[}]"] {
        assert!(load(&format!("resources: {{'{glob}': {{}}}}")).warnings().lines().is_empty(), "{glob}");
    }
}
