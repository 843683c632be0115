use super::*;

fn origins(bind: &str, hosts: &[&str]) -> AllowList {
    let hosts = hosts.iter().copied().map(str::to_owned).collect();
    let listed = ["https://App.example/", "chrome-extension://abc", "null"].map(str::to_owned).to_vec();
    AllowList::new(
        bind.parse().unwrap(),
        hosts,
        listed,
        Some(&Url::parse("https://gate.example/mcp").unwrap()),
    )
}

fn headers(pairs: &[(HeaderName, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.clone(), http::HeaderValue::from_str(value).unwrap())).collect()
}

#[test]
fn loopback_addresses_and_known_names_pass() {
    let origins = origins("127.0.0.1", &["Listed.example"]);
    let check = |host: &str| origins.check(&headers(&[(HOST, host)]), true);
    for host in ["LOCALHOST:80", "localhost.", "[::1]:9", "192.0.2.1", "listed.example:8", "gate.example"] {
        assert_eq!(check(host), Ok(()), "{host}");
    }
    for host in ["other.example", "localhost.example", "127.0.0.1.example", "a@localhost", ""] {
        assert!(check(host).unwrap_err().contains("--allow-host"), "{host}");
    }
}

#[test]
fn any_name_passes_only_beyond_loopback_with_tokens_and_no_list() {
    let request = headers(&[(HOST, "other.example")]);
    assert_eq!(origins("0.0.0.0", &[]).check(&request, true), Ok(()));
    assert!(origins("0.0.0.0", &[]).check(&request, false).is_err());
    assert!(origins("0.0.0.0", &["listed.example"]).check(&request, true).is_err());
    assert!(origins("::1", &[]).check(&request, true).is_err());
}

#[test]
fn only_loopback_and_known_origins_pass() {
    let origins = origins("0.0.0.0", &[]);
    let check = |origin: &str| origins.check(&headers(&[(HOST, "localhost"), (ORIGIN, origin)]), true);
    for origin in [
        "http://localhost:5173",
        "http://[::1]",
        "https://app.example:443",
        "https://gate.example",
        "chrome-extension://abc",
    ] {
        assert_eq!(check(origin), Ok(()), "{origin}");
    }
    for origin in ["null", "", "http://app.example", "https://app.example:8", "http://192.0.2.1", "file://"] {
        assert!(check(origin).unwrap_err().contains("--allow-origin"), "{origin}");
    }
}

#[test]
fn a_missing_or_repeated_host_is_refused() {
    let origins = origins("127.0.0.1", &[]);
    assert!(origins.check(&headers(&[]), false).unwrap_err().contains("no host"));
    let twice = headers(&[(HOST, "localhost"), (HOST, "other.example")]);
    assert!(origins.check(&twice, false).unwrap_err().contains("repeated"));
}
