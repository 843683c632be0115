//! What release 1 stored opens whole. `tests/fixtures/release-1/README.md` says what the files hold.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Gateway, Mock, Site, assert_mentions, call, denial, names, outcome};
use crate::store_safety::sqlite_bytes;

const ANN: &str = "ann-0123456789abcdef0123456789abcdef";
const BOB: &str = "bob-0123456789abcdef0123456789abcdef";
/// What the stored approvals, session and pins are bound to. A [`Mock`] answers for it, as its HTTP proxy.
const SERVER_URL: &str = "http://mcp.invalid/mcp";
const PREFIX: [&str; 2] = ["--state-prefix", "example"];

/// The arguments in the names of the stored counters.
const PER_VALUES: [&str; 2] = [r#"["full"]"#, r#"["half"]"#];

/// Both stores were written in the four seconds before this time.
const WRITTEN_MS: u64 = 1_798_547_151_000;
const DAY_MS: u64 = 86_400_000;

/// The records of either store, as [`summary`] gives them.
const RECORDS: [&str; 27] = [
    "call search allow",
    "outcome search ok",
    "call search allow",
    "outcome search ok",
    "call push allow",
    "outcome push ok",
    "call push allow",
    "outcome push ok",
    "call push deny",
    "call push allow",
    "outcome push ok",
    "call refund allow",
    "outcome refund ok",
    "call refund allow",
    "outcome refund ok",
    "call refund deny",
    "call read allow",
    "outcome read ok",
    "approval delete requested",
    "call delete require_approval",
    "approval delete approved",
    "call delete allow",
    "outcome delete ok",
    "approval delete requested",
    "call delete require_approval",
    "request prompts/get deny",
    "reload",
];

#[test]
fn the_sqlite_store_keeps_its_counters_plugin_state_and_approval() {
    let (site, server) = (site(), Mock::server());
    fs::write(site.state_path("state.db"), with_expiries_moved(&stored("state/state.db"))).unwrap();

    let before = sqlite_bytes(&site);
    assert_mentions(&before, &PER_VALUES);

    let check = ["check", "-c", "policy.yaml", "push", r#"{"repo":"full"}"#];
    assert_mentions(&site.run(&[&check[..], &PREFIX].concat()).stdout, &["2 of 2 used"]);
    assert!(sqlite_bytes(&site) == before, "`check` changed the store");

    let gateway = listen(&site, &server, &PREFIX);
    let upgraded = sqlite_bytes(&site);
    for value in [PER_VALUES[0], PER_VALUES[1], r#"{"name":"old"}"#] {
        assert!(!upgraded.contains(value), "{value}");
    }
    assert_counters_go_on(&gateway, &PREFIX);
    assert_plugins_go_on(&gateway);
    assert_approval_is_spent_once(&gateway, &PREFIX, "a7b3958a53ae");
}

#[cfg(unix)]
#[test]
fn the_redis_dump_keeps_the_same_and_its_audit_stream_and_session() {
    let (site, server) = (site(), Mock::server());
    let mut dump = with_expiries_moved(&stored("redis/dump.rdb"));
    // Redis does not verify a checksum of zero.
    *dump.last_chunk_mut::<8>().unwrap() = [0; 8];
    site.write("redis/dump.rdb", &dump);
    let redis = crate::harness::Redis::start_from(&site.path("redis/dump.rdb"));
    let dsn = redis.dsn();
    let store = [PREFIX[0], PREFIX[1], "--state-dsn", dsn.as_str()];

    let log = stdout(&site, &["log", "--json"], &store);
    assert_eq!(log.lines().map(summary).collect::<Vec<_>>(), RECORDS);
    for line in log.lines() {
        assert!(dump.windows(line.len()).any(|bytes| bytes == line.as_bytes()), "not as stored: {line}");
    }

    let gateway = listen(&site, &server, &store);
    let upgraded = crate::store_safety::redis_bytes(&redis, &site);
    for value in PER_VALUES {
        assert!(String::from_utf8_lossy(&dump).contains(value) && !upgraded.contains(value), "{value}");
    }
    let id = String::from_utf8(stored("redis/session-id")).unwrap();
    let resumed = gateway.client.bearing(ANN).with("Mcp-Session-Id", id.trim());
    assert_eq!(resumed.judge("locate", json!({})), "allowed");
    assert_eq!(server.first("tools/call").head.get("Mcp-Session-Id"), Some("upstream-0"));
    assert_eq!(server.got("initialize").len(), 0);

    assert_counters_go_on(&gateway, &store);
    assert_plugins_go_on(&gateway);
    assert_approval_is_spent_once(&gateway, &store, "30931d56baea");
}

#[test]
fn the_audit_files_are_read_verified_and_replayed() {
    let site = site();
    let files = copy_folder("state/audit", &site.state_path("audit")).concat();
    let log = stdout(&site, &["log", "--json"], &[]);
    assert_eq!(log.lines().map(summary).collect::<Vec<_>>(), RECORDS);
    assert_eq!(sorted(log.lines()), sorted(files.lines()));

    let heads = [
        "dc00737b6fdd0474b008ecaa2f9a007d62925e030783c458728dc6896b6edc36",
        "1c7b3e4171e043d6f13fb257701b9ba9e42f79cad44d34c4ec713aa8e656cf13",
    ];
    let report = json_output(&site, &["log", "verify"], &[]);
    assert_eq!(report["breaks"], json!([]));
    assert_eq!(report["chains"].as_array().unwrap().len(), 2);
    assert_holds(&report["chains"][0], &json!({"records": 1, "head": heads[0]}));
    assert_holds(&report["chains"][1], &json!({"records": 26, "head": heads[1]}));
    assert_mentions(
        &stdout(&site, &["replay", "-c", "policy.yaml"], &[]),
        &["Nothing would change in 13 calls"],
    );

    // Under another prefix, so that retention leaves the old files alone however old they are.
    let server = Mock::server();
    let gateway = listen(&site, &server, &["--state-prefix", "later"]);
    assert_eq!(gateway.client.bearing(BOB).session().judge("refund", json!({"amount": 501})), "denied");
    assert_mentions(&stdout(&site, &["log", "verify"], &[]), &["29 records in 3 files", heads[0], heads[1]]);
}

#[test]
fn the_catalog_shows_the_scanned_server() {
    let site = site();
    let files = copy_folder("state/catalog", &site.state_path("catalog"));
    assert_mentions(&stdout(&site, &["catalog"], &[]), &["mock: high risk, 3 tools", SERVER_URL]);
    assert_holds(&json_output(&site, &["catalog", "mock"], &[]), &serde_json::from_str(&files[0]).unwrap());
}

#[test]
fn unwrap_restores_the_backup_byte_for_byte() {
    let site = site().with("mcp.json", stored("mcp.json"));
    let unwrapped = || {
        stdout(&site, &["unwrap", "mcp.json"], &[]);
        fs::read_to_string(site.path("mcp.json")).unwrap()
    };
    let without_backup = unwrapped();

    // The folder is named after the config's path, which is another here.
    let config = fs::canonicalize(site.path("mcp.json")).unwrap();
    let hash = hex::encode(Sha256::digest(config.as_os_str().as_encoded_bytes()));
    let folder = site.state_path("backups").join(format!("{hash:.24}"));
    let backups = copy_folder("state/backups/3a381cb0c97af1aee08fd998", &folder);
    site.write("mcp.json", stored("mcp.json"));
    assert_eq!(backups, [unwrapped()]);
    assert_ne!(backups, [without_backup], "the config does not need its backup, so this proves nothing");
}

#[test]
fn the_lock_file_accepts_the_pinned_tools_and_withholds_a_changed_one() {
    let site =
        Site::new("").with("policy.yaml", stored("pinned.yaml")).with("policy.lock", stored("pinned.lock"));
    let same = Mock::server();
    let pin = through(&same, &mut site.command(&["pin", "-c", "policy.yaml"])).output().unwrap();
    assert_eq!(pin.status.code(), Some(0), "{pin:?}");
    assert_mentions(&String::from_utf8_lossy(&pin.stdout), &["No change", "pins 3 tools"]);
    assert_eq!(fs::read(site.path("policy.lock")).unwrap(), stored("pinned.lock"));

    let changed = Mock::on("tools/list", |http| {
        let mut reply = http.reply();
        reply["result"]["tools"][1]["description"] = json!("Deletes more");
        http.json(&reply);
    });
    let gateway = listen(&site, &changed, &[]);
    let ann = gateway.client.bearing(ANN).session();
    assert_eq!(names(&ann.list("tools")), ["read", "locate"]);
    assert_eq!(ann.judge("read", json!({})), "allowed");
    assert_eq!(ann.judge("delete", json!({})), "tool_changed");
}

/// Each counter has its stored amount, and admits exactly what is left.
fn assert_counters_go_on(gateway: &Gateway, store: &[&str]) {
    let status = json_output(&gateway.site, &["status"], store);
    let fills = status["limits"].as_array().unwrap().iter().map(|limit| {
        let amount = |key: &str| limit[key].as_f64().unwrap();
        format!("{} {}/{}", limit["rule"].as_str().unwrap(), amount("used"), amount("max"))
    });
    assert_eq!(sorted(fills), ["push 1/2", "push 2/2", "search 2/3", "yearly spend 750/1000"]);

    let (ann, bob) = (gateway.client.bearing(ANN).session(), gateway.client.bearing(BOB).session());
    for (client, tool, arguments, expected) in [
        (&ann, "search", json!({}), "allowed"),
        (&ann, "search", json!({}), "rate_limited"),
        (&bob, "search", json!({}), "allowed"),
        (&ann, "push", json!({"repo": "full"}), "rate_limited"),
        (&ann, "push", json!({"repo": "half"}), "allowed"),
        (&ann, "push", json!({"repo": "half"}), "rate_limited"),
        (&ann, "push", json!({"repo": "new"}), "allowed"),
        (&ann, "refund", json!({"amount": 251}), "rate_limited"),
        (&ann, "refund", json!({"amount": 250}), "allowed"),
        (&ann, "refund", json!({"amount": 1}), "rate_limited"),
    ] {
        assert_eq!(client.judge(tool, arguments.clone()), expected, "{tool} {arguments}");
    }
}

/// The plugin that the release built still judges, and flow-guard still knows who has read.
fn assert_plugins_go_on(gateway: &Gateway) {
    let (ann, bob) = (gateway.client.bearing(ANN).session(), gateway.client.bearing(BOB).session());
    let refund = ann.ask(&call(1, "refund", json!({"amount": 501})));
    assert_holds(denial(&refund), &json!({"code": "denied", "plugin": "refund-ceiling"}));
    let send = ann.ask(&call(1, "send", json!({})));
    assert_holds(denial(&send), &json!({"code": "denied", "plugin": "flow-guard"}));
    assert_eq!(bob.judge("send", json!({})), "allowed");
}

/// The request is listed, a retry joins it, and its approval runs one call.
fn assert_approval_is_spent_once(gateway: &Gateway, store: &[&str], id: &str) {
    let pending = || json_output(&gateway.site, &["approvals", "list"], store);
    let request = json!({
        "id": id, "tool": "delete", "arguments": {"name": "draft"}, "reason": "Deleting needs a person",
        "caller": "ann", "server": "http://mcp.invalid", "prefix": "example",
    });
    assert_holds(&pending(), &json!([request]));

    let ann = gateway.client.bearing(ANN).session();
    let retry = || ann.ask(&call(1, "delete", json!({"name": "draft"})));
    assert_holds(denial(&retry()), &json!({"code": "approval_pending", "approval_id": id}));
    stdout(&gateway.site, &["approvals", "approve", id], store);
    assert_eq!(pending(), json!([]));
    assert_eq!(outcome(&retry()), "allowed");
    assert_eq!(outcome(&retry()), "approval_pending");
}

/// Equality, except that `actual` may have gained keys since the release.
#[track_caller]
fn assert_holds(actual: &Value, expected: &Value) {
    fn holds(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(actual), Value::Object(expected)) => {
                expected.iter().all(|(key, value)| actual.get(key).is_some_and(|found| holds(found, value)))
            }
            (Value::Array(actual), Value::Array(expected)) => {
                actual.len() == expected.len()
                    && actual.iter().zip(expected).all(|(found, value)| holds(found, value))
            }
            _ => actual == expected,
        }
    }
    assert!(holds(actual, expected), "expected {expected} in {actual}");
}

/// The stored policy and its plugin, with no state yet.
fn site() -> Site {
    Site::new("")
        .with("policy.yaml", stored("policy.yaml"))
        .with("refund-ceiling.wasm", stored("refund-ceiling.wasm"))
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/release-1").join(name)
}

fn stored(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// Returns the text of each file.
fn copy_folder(name: &str, to: &Path) -> Vec<String> {
    fs::create_dir_all(to).unwrap();
    let mut texts = Vec::new();
    for file in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(file.path()).unwrap();
        fs::write(to.join(file.file_name()), &text).unwrap();
        texts.push(text);
    }
    texts
}

/// A store's bytes with each expiry later by the store's age, since nothing in a store lasts over 366 days.
///
/// It works on bytes, so that no code under test reads the store first. A time keeps its width, and all move
/// alike, so lengths and indexes stay true.
fn with_expiries_moved(store: &[u8]) -> Vec<u8> {
    let now_ms = u64::try_from(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis()).unwrap();
    let age_ms = now_ms.saturating_sub(WRITTEN_MS);
    // SQLite's integers, Redis's integers and scores, and text.
    let encodings = |time: u64| {
        [
            time.to_be_bytes()[2..].to_vec(),
            time.to_le_bytes().to_vec(),
            (time as f64).to_le_bytes().to_vec(),
            time.to_string().into_bytes(),
        ]
    };
    // The audit stream lasts 30 days, and the rest 366. Keys and sweeps wait a minute more.
    let lifetimes = [30 * DAY_MS + 60_000, 366 * DAY_MS, 366 * DAY_MS + 60_000];
    let expiries = lifetimes.into_iter().flat_map(|ms| WRITTEN_MS + ms - 4000..WRITTEN_MS + ms);
    let moves: HashMap<Vec<u8>, Vec<u8>> =
        expiries.flat_map(|time| encodings(time).into_iter().zip(encodings(time + age_ms))).collect();

    let mut moved = store.to_vec();
    for width in encodings(WRITTEN_MS).map(|bytes| bytes.len()) {
        for (at, bytes) in store.windows(width).enumerate() {
            if let Some(later) = moves.get(bytes) {
                moved[at..at + width].copy_from_slice(later);
            }
        }
    }
    moved
}

/// Points the command at [`SERVER_URL`], and sends what it asks there to `server`.
fn through<'a>(server: &Mock, command: &'a mut Command) -> &'a mut Command {
    command.env("http_proxy", server.url("")).args(["--upstream", SERVER_URL])
}

fn listen(site: &Site, server: &Mock, flags: &[&str]) -> Gateway {
    Gateway::start(site, through(server, &mut site.listener(flags)))
}

/// The standard output of a command that succeeds.
#[track_caller]
fn stdout(site: &Site, args: &[&str], store: &[&str]) -> String {
    let run = site.run(&[args, store].concat());
    run.exited(0);
    run.stdout
}

#[track_caller]
fn json_output(site: &Site, args: &[&str], store: &[&str]) -> Value {
    serde_json::from_str(&stdout(site, &[args, ["--json"].as_slice()].concat(), store)).unwrap()
}

/// A record's event, subject and result.
fn summary(line: &str) -> String {
    let record: Value = serde_json::from_str(line).unwrap();
    let keys = ["event", "tool", "method", "decision", "outcome", "stage"];
    keys.iter().filter_map(|key| record[*key].as_str()).collect::<Vec<_>>().join(" ")
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items
}
