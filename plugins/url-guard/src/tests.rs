//! Every address here is only text: nothing resolves it or connects to it.

use callgate_sdk::{Call, Decision, Value, Verdict, json};

use crate::{Settings, describe, evaluate};

fn judge(settings: &Value, arguments: Value) -> Verdict {
    evaluate(&Call::new("fetch", arguments), &serde_json::from_value(settings.clone()).unwrap())
}

#[track_caller]
fn allows(settings: &Value, urls: &[&str]) {
    for url in urls {
        assert_eq!(judge(settings, json!({ "url": url })), Verdict::allow(), "{url:?}");
    }
}

#[track_caller]
fn refuses(settings: &Value, why: &str, urls: &[&str]) {
    for url in urls {
        let verdict = judge(settings, json!({ "url": url }));
        assert!(verdict.reason().is_some_and(|reason| reason.contains(why)), "{url:?}: {verdict:?}");
    }
}

#[track_caller]
fn refuses_hosts(why: &str, hosts: &str) {
    for host in hosts.split(' ') {
        refuses(&json!({}), why, &[&format!("http://{host}/")]);
    }
}

#[test]
fn ordinary_urls_pass() {
    let open = json!({});
    allows(
        &open,
        &["https://example.com", "HTTP://Example.COM.:8080/a/../b?c=d#e", "https://example.com?q=1"],
    );
    allows(&open, &["https://example.com/@ann?to=a@b.org", "https://example.com/caf\u{e9}/a%20b"]);
    allows(
        &open,
        &["https://xn--bcher-kva.example/", "https://3d.my_site.com", "https://localhost.example.com"],
    );
    allows(&open, &["https://example.com/?next=http://localhost/", "https://[2606:4700::1111]:8443/"]);
}

#[test]
fn addresses_next_to_a_private_range_pass() {
    let hosts = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 169.255.0.0 172.15.255.255 \
        172.32.0.0 192.169.0.0 198.20.0.0 223.255.255.255 [2001:200::1]";
    for host in hosts.split(' ') {
        allows(&json!({}), &[&format!("http://{host}/")]);
    }
}

#[test]
fn private_addresses_are_refused() {
    refuses_hosts(
        "private",
        "0.0.0.0 10.1.2.3 127.0.0.1 127.255.0.9:80 172.16.0.0 172.31.255.255 192.168.1.1",
    );
    refuses_hosts("private", "169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 198.19.0.1");
    refuses_hosts(
        "private",
        "224.0.0.1 255.255.255.255 [::] [::1] [0:0:0:0:0:0:0:1]:80 [fe80::1] [FD00:ec2::254]",
    );
    refuses_hosts("private", "[fec0::1] [ff02::1] [2001:db8::1]");
}

#[test]
fn ipv4_inside_ipv6_is_refused() {
    refuses_hosts(
        "private",
        "[::ffff:127.0.0.1] [::ffff:7f00:1] [::127.0.0.1] [::ffff:0:a00:1] [64:ff9b::a00:1]",
    );
    refuses_hosts("private", "[2002:7f00:1::] [2001:0:1:2::3] [2600::5efe:10.0.0.1]");
}

#[test]
fn local_names_are_refused() {
    refuses_hosts("private", "localhost LocalHost. a.localhost localhost.localdomain ip6-localhost db:5432");
    refuses_hosts("private", "metadata.google.internal nas.local kubernetes.default.svc router.home.arpa");
    refuses_hosts("private", "127.0.0.1.nip.io 7f000001.sslip.io localtest.me");
}

#[test]
fn other_spellings_of_an_address_are_refused() {
    refuses_hosts(
        "plain decimals",
        "2130706433 0x7f000001 017700000001 0 127.1 127.0.1 0177.0.0.1 0X7F.0.0.0x1",
    );
    refuses_hosts("plain decimals", "127.000.000.001 127.0.0.1. 383.0.0.1 1.127.0.0.1 0x 010.0.0.1");
    refuses_hosts("malformed", "%31%32%37.0.0.1 local%68ost 127.0.0.1.. [::1%25eth0] [127.0.0.1] ::1 [::1");
    refuses_hosts(
        "punycode",
        "127\u{3002}0\u{3002}0\u{3002}1 \u{24db}ocalhost local\u{ad}host \u{ff11}0.0.0.1",
    );
}

#[test]
fn text_that_parsers_read_differently_is_refused() {
    refuses_hosts("`@`", r"example.com@10.0.0.1 a:b@example.com 10.0.0.1\@example.com a@b@example.com");
    refuses_hosts("`@`", "example.com#@10.0.0.1 example.com?@10.0.0.1");
    refuses_hosts(
        "malformed",
        r"10.0.0.1\.example.com 10.0.0.1;.example.com 10.0.0.1%2f.example.com /10.0.0.1",
    );
    refuses_hosts("malformed", "{a,b}.example.com example.com[::1] [::1].example.com example.com:80:22");
    refuses_hosts("port", "example.com: example.com:+80 example.com:080 example.com:65616 example.com:0");
    refuses(&json!({}), "whitespace", &["http://a.com b.com/", "http://a.com\u{a0}"]);
    refuses(&json!({}), "private", &[" http://localhost", "http://a.com/ http://db"]);
    refuses(&json!({}), "control", &["http://local\thost", "http://a.com/\r\nHost: b"]);
    refuses(&json!({}), "control", &["http://localhost\0.example.com"]);
}

#[test]
fn only_listed_schemes_pass() {
    let open = json!({});
    refuses(
        &open,
        "scheme",
        &["file:///etc/passwd", "gopher://a.com", "view-source:http://a.com", "ws://a.com"],
    );
    refuses(
        &open,
        "scheme",
        &["/etc/passwd", "a.com/../../b", "//a.com", "http:a.com", "http:/a.com", r"http:\\a.com", "data:,a"],
    );
    let sockets = json!({"schemes": ["wss"]});
    allows(&sockets, &["wss://a.com"]);
    refuses(&sockets, "use wss", &["https://a.com"]);
}

#[test]
fn allow_matches_whole_labels_and_ports() {
    let settings = json!({"allow": ["Example.com", "*.docs.org", "api.net:443"]});
    allows(
        &settings,
        &["http://example.com.:81", "https://a.docs.org", "https://a.b.docs.org", "https://api.net"],
    );
    let elsewhere = |urls: &[&str]| refuses(&settings, "not on an allowed host", urls);
    elsewhere(&["https://a.example.com", "https://notexample.com", "https://example.com.evil.org"]);
    elsewhere(&["https://docs.org", "https://evildocs.org", "http://api.net", "https://api.net:8443"]);
    elsewhere(&["https://evil.org/example.com", "https://evil.org#.docs.org", "https://evil.org?.docs.org"]);
}

#[test]
fn a_private_host_passes_only_when_it_is_named() {
    let settings = json!({"allow": ["*", "localhost:3000", "[fd00::1]", "*.corp.internal"]});
    allows(
        &settings,
        &["http://localhost:3000", "http://[fd00:0::1]", "http://a.corp.internal", "http://a.com"],
    );
    refuses(&settings, "private", &["http://localhost:22", "http://127.0.0.1:3000", "http://a.internal"]);
}

#[test]
fn every_element_is_judged_and_none_is_quoted() {
    let verdict = judge(&json!({}), json!({"URLS": ["https://a.com", "http://db/?token=t"]}));
    assert_eq!(verdict, Verdict::deny("`URLS[1]` points to a private or special address"));
    assert!(!judge(&json!({}), json!({"url": {"href": "http://db"}})).is_allowed());
    assert!(judge(&json!({}), json!({"text": "http://db"})).is_allowed());
    let asking = json!({"arguments": ["link"], "otherwise": "require_approval"});
    assert_eq!(judge(&asking, json!({"link": "http://db"})).decision(), Decision::RequireApproval);
}

#[test]
fn mistaken_settings_are_errors() {
    for (settings, why) in [
        (json!({"alow": ["a.com"]}), "unknown field"),
        (json!({"allow": []}), "empty"),
        (json!({"allow": null}), "null"),
        (json!({"allow": ["https://a.com"]}), "no scheme"),
        (json!({"allow": ["*a.com"]}), "first label"),
        (json!({"allow": ["10.*"]}), "first label"),
        (json!({"allow": ["*.1.2.3.4"]}), "address"),
        (json!({"schemes": ["file"]}), "unknown variant"),
    ] {
        let error = serde_json::from_value::<Settings>(settings).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn web_resources_are_judged_and_other_schemes_pass() {
    let settings: Settings =
        serde_json::from_value(json!({"allow": ["example.com"], "arguments": ["link"]})).unwrap();
    let read = |uri: &str| evaluate(&Call::resource(uri), &settings);
    for uri in ["https://example.com/a", "file:///a", "db://localhost/a", "httpd://status", "notes"] {
        assert_eq!(read(uri), Verdict::allow(), "{uri}");
    }
    assert_eq!(
        read("HTTP://localhost/"),
        Verdict::deny("the resource points to a private or special address")
    );
    for uri in ["https://example.org", "http:localhost", " http://localhost", "ht\ttps://localhost"] {
        assert!(!read(uri).is_allowed(), "{uri:?}");
    }
}

#[test]
fn the_arguments_of_a_prompt_are_checked() {
    let verdict = |url: &str| evaluate(&Call::prompt("fetch", json!({ "url": url })), &Settings::default());
    assert!(verdict("https://example.com").is_allowed());
    assert_eq!(verdict("http://localhost"), Verdict::deny("`url` points to a private or special address"));
    assert_eq!(json!(describe())["judges"], json!(["tool", "resource", "prompt"]));
}
