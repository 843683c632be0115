use callgate_mcp::Json;
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::gateway::{parse, refused};
use super::json;
use crate::{Caller, HeaderError, HeaderTemplate};

fn server(header: &str) -> String {
    format!("servers: {{a: {{url: 'http://localhost', headers: {{X-User: '{header}'}}}}}}")
}

fn template(header: &str) -> HeaderTemplate {
    parse(&server(header)).unwrap().servers()[0].caller_headers()[0].1.clone()
}

fn with_id(id: &str) -> Caller {
    Caller { id: id.to_owned(), ..Caller::anonymous() }
}

#[test]
fn ordinary_ids_are_sent_as_they_are() {
    for id in [
        "ann",
        "ann.lee+x@example.com",
        "auth0|12",
        "corp:3f-a_b",
        "Ann Lee",
        "https://id.example/u/1",
        "YQ==",
    ] {
        assert_eq!(template("${caller.id}").render(&with_id(id)).unwrap(), id);
    }
    assert_eq!(
        template("user-${caller.id}@a.example").render(&with_id("a-b.c")).unwrap(),
        "user-a-b.c@a.example"
    );
    assert_eq!(template("${TOKEN} $${x} ${caller.id}").render(&with_id("ann")).unwrap(), "hunter2 ${x} ann");
}

#[test]
fn what_a_server_could_misread_is_encoded() {
    for (header, id, expected) in [
        ("${caller.id}", "ann\r\nX-Admin: 1", "ann%0D%0AX-Admin: 1"),
        ("${caller.id}", " ann ", "%20ann%20"),
        ("${caller.id}", "a  b\t", "a %20b%09"),
        ("${caller.id}", "bob,ann", "bob%2Cann"),
        ("${caller.id}", "\"ann\"", "%22ann%22"),
        ("${caller.id}", "%61nn", "%2561nn"),
        ("${caller.id}", "José\u{a0}", "Jos%C3%A9%C2%A0"),
        ("${caller.id}", "=?utf-8?q?ann?=", "=%3Futf-8?q?ann?="),
        ("${caller.id}", "${TOKEN}", "${TOKEN}"),
        ("user=${caller.id}&role=guest", "bob&role=admin", "user=bob%26role%3Dadmin&role=guest"),
    ] {
        assert_eq!(template(header).render(&with_id(id)).unwrap(), expected);
    }
}

#[test]
fn claims_become_text_or_deny() {
    let claims = r#"{"n":7,"yes":true,"list":["a,b","c"],"none":[],"org":{"id":"x"},"https://a.example/t":"y",
        "null":null,"empty":"","deep":[["a"]]}"#;
    let caller = Caller { claims: json(claims), ..Caller::anonymous() };
    let render = |name: &str| template(&format!("${{caller.claims.{name}}}")).render(&caller);
    for (name, expected) in [
        ("n", "7"),
        ("yes", "true"),
        ("list", "a%2Cb,c"),
        ("none", ""),
        ("org.id", "x"),
        ("https://a.example/t", "y"),
    ] {
        assert_eq!(render(name).unwrap(), expected);
    }
    for name in ["absent", "null", "empty", "n.x"] {
        assert_eq!(render(name), Err(HeaderError::MissingClaim(name.into())));
    }
    for name in ["org", "deep"] {
        assert_eq!(render(name), Err(HeaderError::NotText(name.into())));
    }
    let joined = template("${caller.claims.list},${caller.id}").render(&caller);
    assert_eq!(joined, Err(HeaderError::NotText("list".into())));
    assert_eq!(template("${caller.id}").render(&with_id(&"é".repeat(3000))), Err(HeaderError::TooLong));
}

#[test]
fn a_callers_values_work_only_in_a_servers_headers() {
    for body in [
        "servers: {a: {url: 'http://localhost/${caller.id}'}}",
        "servers: {a: {command: a, env: {USER: '${caller.id}'}}}",
        "servers: {a: {command: a, args: ['${caller.claims.x}']}}",
        "plugins: [{path: a.wasm, services: {b: {url: 'http://localhost', headers: {A: '${caller.id}'}}}}]",
    ] {
        refused(body, "only in a server's `headers`");
    }
    for header in ["${caller.groups}", "${caller.claims.}", "${caller.claims.x:-y}", "${caller.id"] {
        refused(&server(header), "names nothing that a caller has");
    }
    for header in ["${caller.id}${caller.id}", "${caller.id}x%${caller.id}"] {
        refused(&server(header), "nothing separates");
    }
    assert!(parse(&server("${NESTED}$${caller.id}")).unwrap().servers()[0].caller_headers().is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_server_can_read_back_exactly_the_values(
        org in "[ab/ %,\\-\r\n\0é2F]{1,6}",
        id in "[ab/ %,\\-\r\n\0é2F]{1,6}",
        separator in "[/ ,\\-]",
    ) {
        let caller = Caller { claims: Json::object([("org", Json::string(&org))]), ..with_id(&id) };
        let header = template(&format!("${{caller.claims.org}}{separator}${{caller.id}}")).render(&caller).unwrap();
        prop_assert!(header.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' '));
        let values: Vec<_> =
            header.split(&separator).map(|part| percent_decode_str(part.trim()).decode_utf8().unwrap()).collect();
        prop_assert_eq!(values, [org, id]);
    }
}
