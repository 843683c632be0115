//! A store does not forget unseen, and does not keep arguments.

use std::fs;
#[cfg(unix)]
use std::process::Command;

use serde_json::{Value, json};

#[cfg(unix)]
use crate::harness::Redis;
use crate::harness::{Gateway, Mock, Site, assert_mentions, call, denial, eventually, outcome};

const POLICY: &str = "tools:
  read: {rate_limit: {max: 1, window: 1h, per: [caller.id, args.card]}}
  probe: {rate_limit: {max: 100000, window: 1h, per: global}}
  write: {action: require_approval}
approvals: {hold: 0}";
const SECRET: &str = "card-4111111111111111";

/// Runs one command on a test's Redis, and returns what it prints.
#[cfg(unix)]
fn ask_redis(redis: &Redis, command: &[&str]) -> String {
    let dsn = redis.dsn();
    let run = Command::new("redis-cli")
        .args(["-h", "127.0.0.1", "-p", dsn.rsplit_once(':').unwrap().1])
        .env("REDISCLI_AUTH", Redis::PASSWORD)
        .args(command)
        .output()
        .unwrap();
    String::from_utf8_lossy(&run.stdout).into_owned()
}

/// Everything that Redis holds, as an uncompressed dump.
#[cfg(unix)]
pub(crate) fn redis_bytes(redis: &Redis, site: &Site) -> String {
    let dump = site.path("copy.rdb");
    ask_redis(redis, &["CONFIG", "SET", "rdbcompression", "no", "repl-diskless-sync-delay", "0"]);
    ask_redis(redis, &["--rdb", dump.to_str().unwrap()]);
    String::from_utf8_lossy(&fs::read(dump).unwrap()).into_owned()
}

/// The SQLite store and its write-ahead log.
pub(crate) fn sqlite_bytes(site: &Site) -> String {
    let files = ["state.db", "state.db-wal"].map(|name| fs::read(site.state_path(name)).unwrap_or_default());
    String::from_utf8_lossy(&files.concat()).into_owned()
}

fn judge(gateway: &Gateway, tool: &str) -> Value {
    gateway.client.session().ask(&call(1, tool, json!({"card": SECRET})))
}

fn output(site: &Site, args: &[&str], store: &[&str]) -> String {
    let run = site.run(&[args, store].concat());
    run.exited(0);
    run.stdout
}

fn status(site: &Site, store: &[&str]) -> Value {
    serde_json::from_str(&output(site, &["status", "--json"], store)).unwrap()
}

fn recorded_losses(site: &Site) -> usize {
    output(site, &["log", "--json"], &[]).matches(r#""event":"store_lost""#).count()
}

fn losses_metric(gateway: &Gateway, count: usize) -> bool {
    gateway.client.at("/metrics").get().text().contains(&format!("callgate_store_lost_total {count}\n"))
}

#[cfg(unix)]
fn let_evict(redis: &Redis) {
    ask_redis(redis, &["CONFIG", "SET", "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru"]);
}

#[cfg(unix)]
#[test]
fn a_redis_that_may_evict_is_refused_at_start_but_can_be_read() {
    let (redis, site) = (Redis::start(), Site::new(POLICY));
    let store = ["--state-dsn", &redis.dsn()];
    let_evict(&redis);
    let run = site.start_up(&store);
    assert_ne!(run.code, Some(0));
    assert_mentions(&run.stderr, &["allkeys-lru", "CONFIG SET maxmemory-policy noeviction"]);
    assert_eq!(run.stderr.matches("allkeys-lru").count(), 1, "{}", run.stderr);
    assert_eq!(status(&site, &store)["proxies"], json!([]));

    ask_redis(&redis, &["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(outcome(&judge(&site.listen_for(&Mock::server(), &store), "read")), "allowed");
}

#[cfg(unix)]
#[test]
fn a_redis_that_is_down_at_start_is_checked_when_it_answers() {
    let (redis, site, server) = (Redis::start(), Site::new(POLICY), Mock::server());
    let_evict(&redis);
    redis.freeze();
    let gateway = site.listen_for(&server, &["--state-dsn", &redis.dsn()]);
    redis.thaw();
    eventually("the remedy to be logged", || {
        assert_eq!(outcome(&judge(&gateway, "probe")), "state_unavailable");
        gateway.proxy.logged("maxmemory-policy noeviction") > 0
    });
    ask_redis(&redis, &["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    eventually("calls to pass", || outcome(&judge(&gateway, "probe")) == "allowed");
}

#[cfg(unix)]
#[test]
fn a_running_proxy_reports_a_flushed_redis() {
    let (redis, site, server) = (Redis::start(), Site::new(POLICY), Mock::server());
    let store = ["--state-dsn", &redis.dsn()];
    let gateway = site.listen_for(&server, &store);
    assert!(losses_metric(&gateway, 0));
    assert_eq!(status(&site, &store)["store_lost_ms"], Value::Null);

    ask_redis(&redis, &["FLUSHALL"]);
    eventually("the metric", || losses_metric(&gateway, 1));
    assert_eq!(recorded_losses(&site), 1);
    assert_mentions(&output(&Site::new(""), &["status"], &store), &["STORE LOST"]);
}

fn a_loss_while_no_proxy_ran_is_reported_once(site: &Site, store: &[&str], lose: impl Fn()) {
    let server = Mock::server();
    for _ in 0..2 {
        assert!(losses_metric(&site.listen_for(&server, store), 0));
    }
    lose();
    assert!(status(site, store)["store_lost_ms"].is_u64());
    for count in [1, 0] {
        assert!(losses_metric(&site.listen_for(&server, store), count));
        assert_eq!(recorded_losses(site), 1);
        assert_mentions(&output(site, &["status"], store), &["STORE LOST"]);
    }
}

#[test]
fn a_deleted_database_is_reported_at_the_next_start() {
    let site = Site::new(POLICY);
    a_loss_while_no_proxy_ran_is_reported_once(&site, &[], || {
        for name in ["state.db", "state.db-wal", "state.db-shm"] {
            _ = fs::remove_file(site.state_path(name));
        }
    });
}

#[cfg(unix)]
#[test]
fn a_redis_that_came_back_empty_is_reported_at_the_next_start_and_another_store_is_no_loss() {
    let (redis, site) = (Redis::start(), Site::new(POLICY));
    a_loss_while_no_proxy_ran_is_reported_once(&site, &["--state-dsn", &redis.dsn()], || redis.restart());
    assert!(losses_metric(&site.listen_for(&Mock::server(), &[]), 0));
}

fn arguments_do_not_stay(site: &Site, store: &[&str], stored: impl Fn() -> String) {
    let server = Mock::server();
    let gateway = site.listen_for(&server, store);
    assert_eq!(outcome(&judge(&gateway, "read")), "allowed");
    assert_eq!(outcome(&judge(&gateway, "read")), "rate_limited");
    assert!(!stored().contains(SECRET));
    let counter = status(site, store)["limits"][0]["counter"].to_string();
    assert!(counter.contains("anonymous") && !counter.contains(SECRET), "{counter}");

    let held = judge(&gateway, "write");
    assert!(stored().contains(SECRET));
    output(site, &["approvals", "approve", denial(&held)["approval_id"].as_str().unwrap()], store);
    assert_eq!(outcome(&judge(&gateway, "write")), "allowed");
    assert!(!stored().contains(SECRET));

    let held = judge(&gateway, "write");
    assert!(stored().contains(SECRET));
    output(site, &["approvals", "deny", denial(&held)["approval_id"].as_str().unwrap()], store);
    assert!(!stored().contains(SECRET));
    assert_eq!(outcome(&judge(&gateway, "write")), "approval_refused");
}

#[test]
fn sqlite_keeps_no_per_value_and_no_spent_or_refused_approval() {
    let site = Site::new(POLICY);
    arguments_do_not_stay(&site, &[], || sqlite_bytes(&site));
}

#[cfg(unix)]
#[test]
fn redis_keeps_no_per_value_and_no_spent_or_refused_approval() {
    let (redis, site) = (Redis::start(), Site::new(POLICY));
    arguments_do_not_stay(&site, &["--state-dsn", &redis.dsn()], || redis_bytes(&redis, &site));
}

#[test]
fn an_expired_approval_is_erased() {
    let (site, server) = (Site::new(&POLICY.replace("hold: 0", "hold: 0, timeout: 1")), Mock::server());
    let gateway = site.listen_for(&server, &[]);
    assert_eq!(outcome(&judge(&gateway, "write")), "approval_pending");
    eventually("its arguments to go", || !sqlite_bytes(&site).contains(SECRET));
}
