use std::time::Duration;

use callgate_mcp::ItemKind::{Method, Prompt, Resource, Tool};

use super::{caller, load, refused};
use crate::{Access, Category, Item, Share};

const WIKI: &str =
    "servers: {wiki: {command: a, for: ['group:eng', ann], except: [eve]}, time: {command: b}}";

#[test]
fn for_and_except_cover_every_item_of_a_server() {
    let policy = load(&format!("{WIKI}\nresources: allow\nmethods: [vendor/x]\ntools: {{wiki__read: {{}}}}"));
    for (who, expected) in [
        (caller("ann", &[]), Access::Allowed),
        (caller("bob", &["eng"]), Access::Allowed),
        (caller("eve", &["eng"]), Access::Denied),
        (caller("group:eng", &[]), Access::Denied),
    ] {
        for (kind, name) in
            [(Tool, "wiki__read"), (Prompt, "wiki__a"), (Resource, "a://b"), (Method, "vendor/x")]
        {
            assert_eq!(policy.access(Item { kind, name, server: Some("wiki") }, &who), expected, "{name}");
            assert_eq!(policy.denies_all(kind, Some("wiki"), &who), expected == Access::Denied, "{name}");
        }
        assert_eq!(policy.template_access("a://{b}", Some("wiki"), &who), expected);
        assert!(policy.offers_server("time", &who));
    }
}

#[test]
fn editing_for_changes_the_lists_but_not_the_server() {
    let (old, new) = (load(WIKI), load(&WIKI.replace("eve", "bob")));
    assert_eq!(old.servers(), new.servers());
    assert!(!old.lists_same_as(&new, Tool) && old.lists_same_as(&load(WIKI), Tool));
}

#[test]
fn a_summary_says_who_reaches_the_server() {
    let policy = load(WIKI);
    assert_eq!(
        policy.treatment("wiki", "read", Category::Read),
        "allowed; only for ann, group:eng; not for eve"
    );
    assert_eq!(policy.treatment("time", "now", Category::Read), "allowed");
}

#[test]
fn timeout_and_share_are_read() {
    let policy = load("servers: {a: {command: a, share: all, timeout: 5m}, b: {command: b}}");
    let read: Vec<_> = policy.servers().iter().map(|spec| (spec.share, spec.timeout)).collect();
    assert_eq!(read, [(Share::All, Some(Duration::from_secs(300))), (Share::Session, None)]);
    refused("servers: {a: {url: 'http://localhost', share: all}}", "a server with a `command`");
    refused("servers: {a: {command: a, share: everyone}}", "`session`, `caller` or `all`");
    refused("servers: {a: {command: a, for: []}}", "this list is empty");
}
