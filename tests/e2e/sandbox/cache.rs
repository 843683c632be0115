//! Compiled modules and snapshots.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use serde_json::json;

use super::guest::{ALLOW, Kind};
use super::site;
use crate::harness::{Echo, Session, Site, assert_mentions, text};

for_both_kinds!(
    a_second_start_compiles_nothing,
    an_edited_module_is_compiled_again,
    a_damaged_entry_is_compiled_again,
    ten_proxies_can_start_at_once,
);

fn debugging(site: &Site) -> Session<Echo> {
    site.scripted_with(&["--log-level", "debug"]).echoing()
}

fn talking(kind: Kind) -> Site {
    site("", &kind.evaluating(&format!("(call $print «at work\n») {ALLOW}")))
}

/// Starts a proxy, proves that its plugin works, and says whether it had to be compiled.
fn compiles(site: &Site) -> bool {
    let session = debugging(site);
    assert_eq!(session.judge("read", json!({})), "allowed");
    session.proxy.wait_for_log("at work");
    session.proxy.logged("compiling the plugin judge") > 0
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn a_second_start_compiles_nothing(kind: Kind) {
    let site = talking(kind);
    assert_eq!([compiles(&site), compiles(&site)], [true, false]);
}

fn an_edited_module_is_compiled_again(kind: Kind) {
    let site = talking(kind);
    assert!(compiles(&site));
    site.write("judge.wat", kind.evaluating(&format!("(call $print «back at work\n») {ALLOW}")));
    assert!(compiles(&site));
}

fn a_damaged_entry_is_compiled_again(kind: Kind) {
    let site = talking(kind);
    assert!(compiles(&site));
    let damages: [fn(&mut Vec<u8>); 2] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| {
            let middle = bytes.len() / 2;
            if let Some(byte) = bytes.get_mut(middle) {
                *byte ^= 1;
            }
        },
    ];
    for damage in damages {
        for path in files(&site.cache()) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert_eq!([compiles(&site), compiles(&site)], [true, false]);
    }
}

fn ten_proxies_can_start_at_once(kind: Kind) {
    let site = talking(kind);
    let compilations = || {
        thread::scope(|scope| {
            let starts = [(); 10].map(|()| scope.spawn(|| compiles(&site)));
            starts.map(|start| usize::from(start.join().unwrap())).iter().sum::<usize>()
        })
    };
    assert!(compilations() > 0);
    assert_eq!(compilations(), 0);
}

#[cfg(unix)]
#[test]
fn the_cache_is_private_and_not_used_once_others_can_write_to_it() {
    use std::os::unix::fs::PermissionsExt;

    let site = talking(Kind::Core);
    assert!(compiles(&site));
    for path in files(&site.cache()).into_iter().chain([site.cache()]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
    fs::set_permissions(site.cache(), fs::Permissions::from_mode(0o777)).unwrap();
    assert!(compiles(&site));
}

#[test]
fn a_snapshot_gives_the_same_answers() {
    // `_initialize` sets a global and `configure` a cell of memory. A call changes both, and tells their sum.
    let initialize = r#"(global $base (mut i64) (i64.const 0))
        (func (export "_initialize") (global.set $base (i64.add (global.get $base) (i64.const 100))))
        (func $begin"#;
    let configure = r#"(i64.store (i32.const 512) (call $number (call $find «"pin":»))) (call $put «{}»)"#;
    let evaluate = r#"(global.set $base (i64.add (global.get $base) (i64.const 1)))
        (i64.store (i32.const 512) (i64.add (i64.load (i32.const 512)) (global.get $base)))
        (call $put «{"decision":"deny","reason":"[») (call $put_number (i64.load (i32.const 512)))
        (call $put «]"}»)"#;
    let module = Kind::Core.with(&[("configure", configure), ("evaluate", evaluate)]);
    let site = site("settings: {pin: 20}", &module.replace("(func $begin", initialize));
    let assert_answers = |session: &Session<Echo>, sum: &str| {
        for _ in 0..3 {
            assert_mentions(text(&session.call("read", json!({}))), &[sum]);
        }
    };
    let session = debugging(&site);
    assert_answers(&session, "[121]");
    session.proxy.wait_for_log("snapshot of the plugin judge is ready");
    assert_answers(&session, "[121]");
    assert_answers(&site.serve(), "[121]");

    let edited = fs::read_to_string(site.path("policy.yaml")).unwrap().replace("20", "30");
    site.write("policy.yaml", edited);
    assert_answers(&site.serve(), "[131]");
}
