//! Resources and prompts.

use callgate_sdk::{Call, Decision, Value, Verdict, json};

use super::{allows, posix, windows};
use crate::{Settings, describe, evaluate};

fn read(settings: &Value, uri: &str) -> Verdict {
    evaluate(&Call::resource(uri), &serde_json::from_value(settings.clone()).unwrap())
}

#[test]
fn file_resources_inside_the_roots_and_other_schemes_pass() {
    for uri in [
        "file:///srv/app/a%20b.md",
        "FILE://LocalHost/srv/app/a",
        "file:/srv/app/x/../a",
        "file:///srv/app/a.md?raw=1#L10",
        "file:///srv/app/data",
        "memory://knowledge-graph",
        "files://etc/.env",
        "https://example.com/.env",
    ] {
        assert_eq!(read(&posix(), uri), Verdict::allow(), "{uri}");
    }
    for uri in ["file:///C:/Work/a", "file:///c%3A/work/a#top"] {
        assert_eq!(read(&windows(), uri), Verdict::allow(), "{uri}");
    }
}

#[test]
fn a_file_resource_is_judged_as_a_read_of_its_path() {
    for (settings, uri, why) in [
        (posix(), "file:///etc/hosts", "the resource is outside"),
        (posix(), "File:/srv/app/%2e%2e/b", "outside"),
        (posix(), "file:///etc/hosts?/../../srv/app/a", "outside"),
        (posix(), "file:///srv/app/a#/../../b", "outside"),
        (posix(), "file://localhost/srv/app/%2Eenv", "secrets"),
        (posix(), "file:///srv/app/.env?a", "secrets"),
        (posix(), "file:///srv/app/.env#a?b", "secrets"),
        (posix(), "file:///srv/app/a?/../.env#b", "secrets"),
        (posix(), "file:///srv/app/data/private/a", "deny list"),
        (posix(), "file://host/srv/app/a", "URL"),
        (posix(), "f%69le:///etc/hosts", "URL"),
        (posix(), " file:///etc/hosts", "whitespace"),
        (posix(), "fi\tle:///etc/hosts", "control character"),
        (windows(), "file:///D:/Work/a", "outside"),
        (windows(), "file:///c%3a/Work/hr/a", "deny list"),
        (windows(), "file:///C|/Work/hr/a", "URL"),
        (json!({"arguments": ["file"]}), "file:///home/ann/.ssh/config", "secrets"),
    ] {
        let verdict = read(&settings, uri);
        assert!(verdict.reason().is_some_and(|reason| reason.contains(why)), "{uri:?}: {verdict:?}");
    }
}

#[test]
fn a_protected_resource_is_never_put_to_a_person() {
    let guard = json!({"otherwise": "require_approval", "protect": ["/srv/policy.yaml"]});
    for uri in ["file:///srv/policy.yaml", "file:///srv/policy%2Eyaml#a", "file://host/srv/policy.yaml?a"] {
        assert_eq!(read(&guard, uri).decision(), Decision::Deny, "{uri}");
    }
    assert_eq!(read(&guard, "file:///srv/.env").decision(), Decision::RequireApproval);
}

#[test]
fn the_arguments_of_a_prompt_are_checked() {
    let settings: Settings = serde_json::from_value(posix()).unwrap();
    let verdict = |path: &str| evaluate(&Call::prompt("review", json!({ "path": path })), &settings);
    assert!(verdict("src/main.rs").is_allowed());
    assert!(verdict("/etc/hosts").reason().unwrap().starts_with("`path` is outside"));
    assert_eq!(json!(describe())["judges"], json!(["tool", "resource", "prompt"]));
}

#[test]
fn doubled_slashes_and_slashes_in_a_query_pass_unless_they_change_the_file() {
    for uri in ["file:///srv/app/a//b", "file:///srv/app/a?u=a%2Fb", "file:///srv/app/a#https://b/c%5Cd"] {
        assert_eq!(read(&posix(), uri), Verdict::allow(), "{uri}");
    }
    allows(&posix(), &["file:///srv//app/a//b"]);
    for (uri, why) in [
        ("file:///srv/app/data//private/a", "deny list"),
        ("file:///srv/app/a?u=b%2F.env", "secrets"),
        ("file:///srv/app/data//../private/a", "both `..`"),
        ("file:///srv/app/data//%2E%2e/private/a", "both `..`"),
        ("file:///srv/app/a?b%2Fc/../../d", "both `..`"),
        ("file:///srv/app/a%2Fb", "encoded slash in its path"),
        ("file:////srv/app/a", "plain local"),
    ] {
        let verdict = read(&posix(), uri);
        assert!(verdict.reason().is_some_and(|reason| reason.contains(why)), "{uri}: {verdict:?}");
    }
}

#[test]
fn a_resource_with_no_scheme_is_judged_as_a_path() {
    for uri in ["/srv/app/a.md?raw", "src/main.rs", "urn:isbn:123", "my_app://etc/.env"] {
        assert_eq!(read(&posix(), uri), Verdict::allow(), "{uri}");
    }
    for (settings, uri, why) in [
        (json!({}), "/etc/shadow", "secrets"),
        (posix(), "/etc/a:b", "outside"),
        (posix(), "../db", "outside"),
        (posix(), ".env?raw", "secrets"),
        (windows(), r"C:\Work\hr\a", "deny list"),
    ] {
        let verdict = read(&settings, uri);
        assert!(verdict.reason().is_some_and(|reason| reason.contains(why)), "{uri}: {verdict:?}");
    }
}
