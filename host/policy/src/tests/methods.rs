use callgate_mcp::ItemKind::Method;

use super::{load, refused, request, verdict};

#[test]
fn an_unknown_method_gets_the_default_unless_it_is_listed() {
    for (body, expected) in [
        ("", "allow"),
        ("default: deny", "unlisted by default"),
        ("default: deny\ntools: {'vendor/*': {}}", "unlisted by default"),
        ("default: deny\nmethods: [vendor/other, Vendor/refresh]", "unlisted by default"),
        ("default: deny\nmethods: [vendor/refresh]", "allow"),
        ("default: deny\nmethods: ['vendor/*']", "allow"),
        ("default: deny\nmethods: ['*']", "allow"),
        ("default: require_approval", "approval_pending by default"),
    ] {
        assert_eq!(verdict(request(&load(body), Method, "vendor/refresh")), expected, "{body}");
    }
}

#[test]
fn denying_all_resources_denies_their_unknown_methods_but_allowing_them_does_not() {
    let denying = load("resources: deny\nmethods: [resources/dump]");
    assert_eq!(verdict(request(&denying, Method, "resources/dump")), "denied by resources");
    assert!(denying.warnings().lines()[0].contains("`resources/dump` is never allowed"));
    let allowing = load("default: deny\nresources: allow");
    assert_eq!(verdict(request(&allowing, Method, "resources/dump")), "unlisted by default");
}

#[test]
fn a_method_that_mcp_defines_cannot_be_listed() {
    for (method, expected) in [
        ("tools/call", "list the tools under `tools`"),
        ("resources/read", "list the URIs under `resources`"),
        ("prompts/get", "list the prompts under `prompts`"),
        ("ping", "only for methods that MCP does not define"),
        ("roots/list", "only for methods that MCP does not define"),
    ] {
        refused(&format!("methods: [{method}]"), expected);
    }
}
