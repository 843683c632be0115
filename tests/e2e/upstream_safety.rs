//! Safe defaults on the way to a server: refunds, cookies, refused credentials, and what a child gets and writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::harness::{
    Gateway, Mock, Process, Site, assert_mentions, call, eventually, initialize, modern, outcome, read,
    request,
};

const ONE_CALL: &str = "tools: {read: {rate_limit: {max: 1, window: 1h}}}";

/// A gateway that merges one server, whose alias is `a`.
fn merging(server: &Mock) -> Gateway {
    Site::new(&format!("servers: {{a: {{url: '{}'}}}}", server.url("/mcp"))).listen(&[])
}

#[test]
fn a_call_that_reached_the_server_is_neither_refunded_nor_resent_whatever_the_status() {
    let elsewhere = Mock::server();
    let location = format!("Location: {}\r\n", elsewhere.url("/mcp"));
    let server = Mock::on("tools/call", move |http| {
        let status = http.request.message["params"]["arguments"]["status"].as_u64().unwrap();
        http.respond(status.try_into().unwrap(), &location, "");
    });
    let gateway = Site::new(ONE_CALL).listen_for(&server, &[]);
    let statuses = [302, 307, 400, 401, 403, 404, 405, 408, 413, 429, 500, 503];
    for status in statuses {
        let (client, call) = (gateway.client.session(), call(1, "read", json!({"status": status})));
        let reply = client.ask(&call);
        assert_eq!(outcome(&reply), "error", "{status}");
        assert!(!reply.to_string().contains("did not run"), "{reply}");
        assert_eq!(outcome(&client.ask(&call)), "rate_limited", "after a {status}");
    }
    assert_eq!([server.got("tools/call").len(), server.got("initialize").len()], [statuses.len(); 2]);
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_call_that_is_redirected_in_a_circle_is_not_refunded() {
    let server = Mock::on("tools/call", |http| http.respond(307, "Location: /mcp\r\n", ""));
    let gateway = Site::new(ONE_CALL).listen_for(&server, &[]);
    let client = gateway.client.session();
    assert_mentions(&client.ask(&read()).to_string(), &["redirects", "may have run"]);
    assert_eq!(outcome(&client.ask(&read())), "rate_limited");
}

/// A server that gives a new cookie to each request that has none. The cookie names the request's method.
fn balanced() -> Mock {
    Mock::new(|http| {
        if http.request.head.get("Cookie").is_some() || http.request.message.get("id").is_none() {
            return http.serve();
        }
        let (method, number) = (&http.request.method, http.earlier);
        let headers = format!(
            "Set-Cookie: lb={method}-{number}; Path=/; HttpOnly\r\nMcp-Session-Id: s{number}\r\n\
             Content-Type: application/json\r\n"
        );
        http.respond(200, &headers, &http.reply().to_string());
    })
}

fn cookies(server: &Mock, method: &str) -> Vec<String> {
    server.got(method).iter().map(|request| request.head.get("Cookie").unwrap_or("none").to_owned()).collect()
}

#[test]
fn a_cookie_goes_back_only_within_its_session() {
    let server = balanced();
    let gateway = Site::new("").listen_for(&server, &[]);
    let opened = gateway.client.post(&initialize());
    assert_eq!(opened.head.get("Set-Cookie"), None);
    let (first, second) = (gateway.client.join(opened), gateway.client.session());
    for client in [&first, &second, &first.with("Cookie", "lb=forged")] {
        assert_eq!(outcome(&client.ask(&read())), "allowed");
    }
    assert_eq!(cookies(&server, "initialize"), ["none", "none"]);
    assert_eq!(cookies(&server, "tools/call"), ["lb=initialize-0", "lb=initialize-1", "lb=initialize-0"]);
    assert!(server.first("GET").head.get("Cookie").is_some());
    second.delete();
    assert_eq!(server.first("DELETE").head.get("Cookie"), Some("lb=initialize-1"));
}

#[test]
fn a_cookie_does_not_go_to_another_server() {
    let (a, b) = (balanced(), Mock::server());
    let servers = format!("servers: {{a: {{url: '{}'}}, b: {{url: '{}'}}}}", a.url("/mcp"), b.url("/mcp"));
    let gateway = Site::new(&servers).listen(&[]);
    let client = gateway.client.session();
    for tool in ["a__read", "b__read"] {
        assert_eq!(outcome(&client.ask(&call(1, tool, json!({})))), "allowed");
    }
    assert_eq!([cookies(&a, "tools/call"), cookies(&b, "tools/call")], [["lb=initialize-0"], ["none"]]);
}

#[test]
fn modern_requests_share_cookies_only_if_they_come_from_one_stdio_client() {
    let (server, site) = (balanced(), Site::new(""));
    let gateway = site.listen_for(&server, &[]);
    for _ in 0..2 {
        assert_eq!(outcome(&gateway.client.ask_modern(&read())), "allowed");
    }
    let (_proxy, client) =
        Process::spawn(&mut site.command(&["-c", "policy.yaml", "--upstream", &server.url("/mcp")]));
    client.send(modern(read()));
    assert_eq!(outcome(&client.recv()), "allowed");
    assert_eq!(cookies(&server, "tools/call"), ["none", "none", "lb=server/discover-1"]);
}

/// A server that answers one method with 401 until the flag is set.
fn refusing(method: &'static str) -> (Mock, Arc<AtomicBool>) {
    let accepts = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&accepts);
    let server =
        Mock::on(
            method,
            move |http| {
                if flag.load(Ordering::SeqCst) { http.serve() } else { http.respond(401, "", "") }
            },
        );
    (server, accepts)
}

/// Leaves time for several retries on a timer. A slow machine can only make a test that uses this pass.
fn idle() {
    sleep(Duration::from_secs(1));
}

#[test]
fn a_server_that_answers_401_is_asked_again_only_when_a_client_needs_it() {
    let (server, accepts) = refusing("initialize");
    let gateway = merging(&server);
    let (client, call) = (gateway.client.session(), call(1, "a__read", json!({})));
    idle();
    assert_eq!(server.got("initialize").len(), 1);
    assert_mentions(&client.ask(&call).to_string(), &["401", "credentials"]);
    let asked = server.requests().len();
    idle();
    assert_eq!(server.requests().len(), asked);

    accepts.store(true, Ordering::SeqCst);
    assert_eq!(outcome(&client.ask(&call)), "allowed");
}

#[test]
fn a_401_from_an_sse_server_is_named_and_not_repeated() {
    let server = Mock::new(|http| http.respond(if http.request.method == "GET" { 401 } else { 405 }, "", ""));
    let gateway = merging(&server);
    gateway.client.session();
    gateway.proxy.wait_for_log("when a client needs it: it answered HTTP 401");
    idle();
    // The other requests look for OAuth metadata.
    assert_eq!(server.got("GET").iter().filter(|request| request.path == "/mcp").count(), 1);
}

#[test]
fn a_refused_get_stream_is_opened_again_once_the_server_takes_a_call() {
    let (server, _) = refusing("GET");
    let gateway = Site::new("").listen_for(&server, &[]);
    let client = gateway.client.session();
    server.first("GET");
    idle();
    assert_eq!(server.got("GET").len(), 1);
    eventually("another GET", || outcome(&client.ask(&read())) == "allowed" && server.got("GET").len() > 1);
}

#[test]
fn a_refused_subscription_is_not_repeated() {
    let (server, _) = refusing("subscriptions/listen");
    let gateway = merging(&server);
    let listen = request(1, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let _stream = gateway.client.announcing(&listen).post(&modern(listen));
    server.first("subscriptions/listen");
    // A lost subscription is renewed after two seconds.
    (0..3).for_each(|_| idle());
    assert_eq!(server.got("subscriptions/listen").len(), 1);
}

#[cfg(unix)]
mod children {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::harness::wait_for;

    #[test]
    fn a_child_keeps_the_machines_proxy_certificate_and_docker_variables() {
        let site = Site::new(
            "servers: {a: {command: sh, args: [-c, 'env > part; mv part env.log; cat > /dev/null']}}",
        );
        let kept = "HTTPS_PROXY https_proxy NO_PROXY no_proxy npm_config_cafile NODE_EXTRA_CA_CERTS SSL_CERT_FILE \
            REQUESTS_CA_BUNDLE UV_NATIVE_TLS GIT_SSL_CAINFO CURL_CA_BUNDLE JAVA_TOOL_OPTIONS DOCKER_HOST XDG_RUNTIME_DIR";
        let mut command = site.listener(&[]);
        command.envs(kept.split_whitespace().map(|name| (name, site.path("kept"))));
        let gateway = Gateway::start(&site, command.env("DOCKER_PASSWORD", "secret"));
        let _pending = gateway.client.start(&initialize());
        let environment = wait_for("the child", || fs::read_to_string(site.path("env.log")).ok());
        for name in kept.split_whitespace() {
            assert_mentions(&environment, &[&format!("{name}={}", site.path("kept").display())]);
        }
        assert!(!environment.contains("DOCKER_PASSWORD"));
    }

    #[test]
    fn a_flood_on_either_stream_is_folded_but_its_start_and_end_are_logged() {
        for stream in [1, 2] {
            let script =
                format!("(seq -f banner%g. 300; yes junk | head -n 50000; seq -f frame%g. 100) >&{stream}");
            let site = Site::new("");
            let (proxy, _client) = Process::spawn(site.proxy(&[]).args(["sh", "-c", &script]));
            proxy.wait_for_log("frame100.");
            assert_eq!([proxy.logged("banner"), proxy.logged("frame")], [300, 100]);
            assert_eq!(proxy.logged(&format!(" {} lines are left out", 50_000 - proxy.logged("junk"))), 1);
            assert!(proxy.stderr().len() < 512 << 10);
        }
    }

    #[test]
    fn the_status_of_a_child_that_exits_at_its_start_is_named() {
        let gateway = Site::new("servers: {a: {command: sh, args: [-c, 'exit 3']}}").listen(&[]);
        let client = gateway.client.session();
        gateway.proxy.wait_for_log("it has exited with status 3");
        assert_mentions(&client.ask(&call(1, "a__read", json!({}))).to_string(), &["status 3"]);
        assert_eq!(gateway.proxy.logged("a is up"), 0);
    }

    #[test]
    fn a_failed_start_names_its_cause() {
        let cases = [
            ("command: sh, cwd: gone", "gone\\\" does not exist"),
            ("command: sh, cwd: plain", "cannot be entered"),
            ("command: no-such-program", "it is not on the PATH."),
            ("command: sh, env: {PATH: ./empty}", "the PATH that the server's `env` sets"),
            ("command: sh -c true", "give the arguments separately"),
            ("command: ~/server", "expands the `~`"),
            ("command: ./missing", "missing\\\" does not exist"),
            ("command: ./dangling", "symbolic link"),
            ("command: ./empty", "is a folder"),
            ("command: ./plain", "is not executable"),
            ("command: ./crlf", "CRLF"),
            ("command: ./env-crlf", "CRLF"),
            ("command: ./orphan", "names the interpreter \\\"/no/such/python"),
            ("command: ./env-orphan", "names the interpreter \\\"no-such-python"),
        ];
        let entries =
            cases.iter().enumerate().map(|(number, (entry, _))| format!("  s{number}: {{{entry}}}\n"));
        let site = Site::new(&format!("servers:\n{}", entries.collect::<String>()));
        let site = site.with("plain", "#!/bin/sh\n").with("empty/.keep", "");
        symlink("nowhere", site.path("dangling")).unwrap();
        for (name, line) in [
            ("crlf", "/bin/sh\r"),
            ("env-crlf", "/usr/bin/env sh\r"),
            ("orphan", "/no/such/python -u"),
            ("env-orphan", "/usr/bin/env no-such-python"),
        ] {
            site.write(name, format!("#!{line}\n"));
            fs::set_permissions(site.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let gateway = site.listen(&[]);
        for (number, (_, cause)) in cases.iter().enumerate() {
            let reply = gateway.client.at(&format!("/mcp/s{number}")).ask(&initialize());
            assert_mentions(&reply.to_string(), &["cannot start", cause]);
        }
    }
}
