//! Proxies that share a real Redis. Each has a site of its own, so they share nothing else.

use serde_json::{Value, json};

use crate::harness::{
    Echo, Mock, Process, Redis, Session, Site, assert_mentions, call, denial, eventually, guest, outcome,
    wait_for,
};

const POLICY: &str = "tools:
  read: {rate_limit: {max: 3, window: 1h, per: global}}
  probe: {rate_limit: {max: 100000, window: 1h, per: global}}
  write: {action: require_approval}
  delete: {action: deny}
approvals: {hold: 0}";

fn replica(site: &Site, redis: &Redis, flags: &[&str]) -> Session<Echo> {
    site.scripted_with(&[&["--state-dsn", redis.dsn().as_str()][..], flags].concat()).echoing()
}

/// Its plugin judges `count`, and denies it once it has left a state.
fn remembering() -> Site {
    let verdict = r#"{"decision":"allow","state":"~"}"#;
    let code = r#"(call $read (i32.const 4096))
        (loop $next
          (local.set $length (i32.sub (local.get $length) (i32.const 1)))
          (if (i32.eq (i32.load8_u offset=4096 (local.get $length)) (i32.const 126))
            (then (call $write (i32.const 2048) (i32.const 19)) (return)))
          (br_if $next (local.get $length)))
        (call $say)"#;
    let items = format!(
        r#"(data (i32.const 2048) "{{\"decision\":\"deny\"}}") (func (export "evaluate") (param $length i32) {code})"#
    );
    let plugin = "{name: once, path: once.wat, tools: [count], may: [state], state: {per: global}}";
    Site::new(&format!("{POLICY}\nplugins: [{plugin}]")).with("once.wat", guest::module(verdict, &items))
}

/// Runs a command with a state folder that no proxy uses, and gives its standard output.
#[track_caller]
fn elsewhere(redis: &Redis, args: &[&str]) -> String {
    let run = Site::new("").run(&[args, &["--state-dsn", redis.dsn().as_str()][..]].concat());
    assert!(!run.exited(0).contains(Redis::PASSWORD));
    run.stdout
}

fn events(redis: &Redis, kind: &str) -> Vec<Value> {
    let log = elsewhere(redis, &["log", "--json"]);
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["event"] == kind).collect()
}

fn await_recovery(session: &Session<Echo>) {
    eventually("the proxy to reach Redis", || session.judge("probe", json!({})) == "allowed");
}

#[test]
fn replicas_share_one_exact_limit_and_one_log() {
    let redis = Redis::start();
    let [one, other] = [(); 2].map(|()| replica(&Site::new(POLICY), &redis, &[]));
    let (follower, followed) = Process::spawn(
        Site::new("").command(&["log", "--json", "-f"]).env("CALLGATE_STATE_DSN", redis.dsn()),
    );
    assert_eq!(one.outcomes(&["read"; 2]), ["allowed"; 2]);
    assert_eq!(other.outcomes(&["read"; 2]), ["allowed", "rate_limited"]);
    assert_eq!(one.outcomes(&["read"]), ["rate_limited"]);

    let calls = wait_for("five calls", || Some(events(&redis, "call")).filter(|calls| calls.len() == 5));
    assert_eq!(calls.iter().filter(|call| call["writer"] == calls[0]["writer"]).count(), 3);
    let status: Value = serde_json::from_str(&elsewhere(&redis, &["status", "--json"])).unwrap();
    assert_eq!(status["summary"]["calls"], 5);
    assert_eq!(status["limits"][0]["used"], 3.0);
    while followed.recv()["code"] != "rate_limited" {}
    follower.signal("TERM");
    assert_eq!(follower.exit_code(), Some(0));
}

#[test]
fn an_approval_is_asked_given_and_spent_in_three_processes() {
    let redis = Redis::start();
    // An approval is for one server, so both must name the same.
    let server = Mock::server();
    let [one, other] =
        [(); 2].map(|()| Site::new(POLICY).listen_for(&server, &["--state-dsn", &redis.dsn()]));
    let write = call(1, "write", json!({}));
    let reply = one.client.session().ask(&write);
    assert_eq!(outcome(&reply), "approval_pending");
    elsewhere(&redis, &["approvals", "approve", denial(&reply)["approval_id"].as_str().unwrap()]);
    assert!(events(&redis, "approval").iter().any(|event| event.to_string().contains("admin")));
    let client = other.client.session();
    assert_eq!(outcome(&client.ask(&write)), "allowed");
    assert_eq!(outcome(&client.ask(&write)), "approval_pending");
}

#[test]
fn replicas_share_a_plugins_state() {
    let redis = Redis::start();
    let [one, other] = [(); 2].map(|()| replica(&remembering(), &redis, &[]));
    assert_eq!(one.outcomes(&["count"]), ["allowed"]);
    assert_eq!(other.outcomes(&["count"]), ["denied"]);
}

#[test]
fn a_frozen_redis_denies_and_charges_nothing_late() {
    let redis = Redis::start();
    let session = replica(&Site::new(POLICY), &redis, &[]);
    assert_eq!(session.outcomes(&["read"]), ["allowed"]);
    redis.freeze();
    assert_eq!(session.outcomes(&["read"]), ["state_unavailable"]);
    redis.thaw();
    await_recovery(&session);
    assert_eq!(session.outcomes(&["read"; 3]), ["allowed", "allowed", "rate_limited"]);
}

#[test]
fn a_proxy_starts_without_redis_and_outlives_its_restarts() {
    let redis = Redis::start();
    redis.kill();
    let session = replica(&Site::new(POLICY), &redis, &[]);
    for _ in 0..2 {
        let reply = session.call("read", json!({}));
        assert_eq!(outcome(&reply), "state_unavailable");
        assert!(!reply.to_string().contains(Redis::PASSWORD));
        redis.restart();
        await_recovery(&session);
        redis.kill();
    }
    assert_eq!(session.proxy.logged(Redis::PASSWORD), 0);
}

#[test]
fn failing_open_skips_limits_and_nothing_else() {
    let redis = Redis::start();
    redis.kill();
    let session = replica(&remembering(), &redis, &["--state-fail-mode", "open"]);
    session.proxy.wait_for_log("--state-fail-mode open: while");
    assert_eq!(
        session.outcomes(&["read", "delete", "write", "count"]),
        ["allowed", "denied", "state_unavailable", "state_unavailable"]
    );
    session.proxy.wait_for_log("UNCOUNTED");
    assert_eq!(session.server.calls().len(), 1);
    let decisions: Vec<_> = session.site.decisions().iter().map(|call| call["decision"].clone()).collect();
    assert_eq!(decisions, ["allow", "deny", "deny", "deny"]);
}

#[test]
fn the_password_and_the_token_key_reach_no_output_and_no_server() {
    let redis = Redis::start();
    let (site, dsn) = (Site::new(POLICY), redis.dsn());
    let script = "echo \"the server has [$CALLGATE_STATE_DSN$CALLGATE_TOKEN_KEY]\" >&2";
    let secrets = [("CALLGATE_STATE_DSN", dsn.clone()), ("CALLGATE_TOKEN_KEY", "k".repeat(32))];
    let (proxy, _client) = Process::spawn(site.proxy(&[]).args(["sh", "-c", script]).envs(secrets));
    proxy.wait_for_log("the server has []");

    let help = site.command(&["--help"]).env("CALLGATE_STATE_DSN", &dsn).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    assert_mentions(&help, &["--state-dsn", "CALLGATE_STATE_DSN", "--state-fail-mode"]);

    let config = json!({"mcpServers": {"files": {"command": "files", "args": ["."]}}}).to_string();
    site.write("client.json", &config);
    let read = || std::fs::read_to_string(site.path("client.json")).unwrap();
    let wrapped = site.run(&["wrap", "client.json", "-c", "policy.yaml", "--state-dsn", &dsn]).exited(0);
    let entry = serde_json::from_str::<Value>(&read()).unwrap()["mcpServers"]["files"].clone();
    assert!(!entry.to_string().contains(Redis::PASSWORD), "{entry}");
    let unwrapped = site.run(&["unwrap", "client.json"]).exited(0);
    assert_eq!(read(), config);

    redis.kill();
    let down = site.run(&["status", "--state-dsn", &dsn]).exited(1);
    let mistyped = site.start_up(&["--state-dsn", &dsn.replacen("redis", "reds", 1)]).exited(1);
    for output in [help, wrapped, entry["args"].to_string(), unwrapped, down, mistyped, proxy.stderr()] {
        assert!(!output.contains(Redis::PASSWORD), "{output}");
    }
}
