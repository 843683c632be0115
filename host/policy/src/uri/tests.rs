use super::{Readings, normalize};

fn readings(uri: &str) -> Vec<String> {
    let mut texts: Vec<String> = Readings::of(uri).unwrap().all().map(|it| it.text.clone()).collect();
    texts.sort();
    texts.dedup();
    texts
}

#[test]
fn normalizing_changes_only_the_spelling() {
    for (uri, expected) in [
        ("FILE:///Srv/%64ocs/a%20b", "file:///Srv/docs/a b"),
        ("file:///caf%c3%a9", "file:///café"),
        ("file:///a%2fb/%2e%2e/%ff", "file:///a%2Fb/%2E%2E/%FF"),
        ("file:///100%", "file:///100%25"),
        ("HTTPS://Example.COM:443", "https://example.com/"),
        ("http://example.com:8080/a?b=%26", "http://example.com:8080/a?b=%26"),
        ("db://Users/../a", "db://Users/../a"),
    ] {
        assert_eq!(normalize(uri), expected);
        assert_eq!(normalize(expected), expected);
    }
}

#[test]
fn a_plain_uri_has_one_reading() {
    for uri in ["file:///srv/a.md", "memory://knowledge-graph", "https://example.com/a", "urn:isbn:123"] {
        assert_eq!(readings(uri), [uri]);
    }
}

#[test]
fn servers_may_stop_after_any_step() {
    assert_eq!(readings("file:///a/%2e%2e/b"), ["file:///a/%2E%2E/b", "file:///a/../b", "file:///b"]);
    assert_eq!(readings("db://a/b?c#d"), ["db://a/b", "db://a/b?c", "db://a/b?c#d"]);
}

#[test]
fn a_uri_has_no_canonical_form_if_servers_disagree_on_where_it_leads() {
    assert_eq!(Readings::of("FILE:///a/c/../%62?d").unwrap().canonical(), Some("file:///a/b"));
    // A URL parser lets the `..` remove the empty segment, and a file system lets it remove `a`.
    assert_eq!(Readings::of("file:///a//../b").unwrap().canonical(), None);
}
