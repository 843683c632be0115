//! What all plugins share: instances, memory and address space.

use serde_json::json;

use crate::harness::{Echo, Session, Site, call, guest, outcome};

const SPIN: &str = "(loop $again (br $again))";
const PATIENT: &str = "time_ms: 60000";

/// Code that adds `mib` to the memory, one MiB at a time, and writes to all of it.
#[cfg(target_os = "linux")]
fn filling(mib: u32) -> String {
    format!(
        "(loop $again
            (memory.fill (i32.shl (memory.grow (i32.const 16)) (i32.const 16)) (i32.const 1) (i32.const 1048576))
            (br_if $again (i32.lt_u (memory.size) (i32.const {}))))",
        mib * 16
    )
}

/// Sixteen plugins that each run `code` for their own tool, from `t0` to `t15`, and then the entries in `others`.
fn crowd(code: &str, others: &str) -> Site {
    let entry = |n| format!("{{name: p{n}, path: crowd.wat, tools: [t{n}], budget: {{{PATIENT}}}}},");
    Site::new(&format!("plugins: [{} {others}]", (0..16).map(entry).collect::<String>()))
        .with("crowd.wat", guest::when_provoked("", code))
}

/// Sends each plugin of a [`crowd`] four calls, without waiting.
fn provoke(session: &Session<Echo>) {
    assert_eq!(session.judge("t0", json!({})), "allowed");
    for n in 0..64 {
        session.client.send(call(format!("c{n}"), &format!("t{}", n % 16), guest::provoking()));
    }
}

#[cfg(target_os = "linux")]
fn assert_all_allowed(session: &Session<Echo>) {
    provoke(session);
    for _ in 0..64 {
        let reply = session.client.recv();
        assert_eq!(outcome(&reply), "allowed", "{reply}");
    }
}

fn large(mib: u32) -> Site {
    Site::new(&format!("plugins: [{{name: large, path: large.wat, budget: {{memory_mb: 2048, {PATIENT}}}}}]"))
        .with("large.wat", guest::evaluating("", &format!("{} (call $allow)", growing(mib))))
}

/// Code that adds `mib` to the memory at once, and writes to its last byte.
fn growing(mib: u32) -> String {
    format!(
        "(drop (memory.grow (i32.const {}))) (i32.store8 (i32.const {}) (i32.const 1))",
        mib * 16,
        mib << 20
    )
}

#[test]
fn spinning_plugins_leave_room_for_a_quick_one() {
    let site = crowd(SPIN, "{name: quick, path: quick.wat, tools: [read]}");
    let session = site.with("quick.wat", guest::allowing()).serve();
    provoke(&session);
    // A long input takes a thread of its own, as the spinning calls do.
    for arguments in [json!({}), json!({"text": "x".repeat(200_000)}), json!({})] {
        assert_eq!(session.judge("read", arguments), "allowed");
    }
}

#[test]
fn greedy_plugins_leave_room_for_short_calls_of_any_size() {
    let others = "{name: usual, path: usual.wat, tools: [read]},
        {name: large, path: large.wat, tools: [write], budget: {memory_mb: 2048}}";
    let session = crowd(&format!("{} {SPIN}", growing(120)), others)
        .with("usual.wat", guest::evaluating("", &format!("{} (call $allow)", growing(120))))
        .with("large.wat", guest::evaluating("", &format!("{} (call $allow)", growing(2000))))
        .serve();
    provoke(&session);
    assert_eq!(session.outcomes(&["read", "write"]), ["allowed"; 2]);
}

#[test]
fn large_calls_take_turns() {
    let session = large(2000).serve();
    for id in 10..16 {
        session.client.send(call(id, "read", json!({"text": "x".repeat(200_000)})));
    }
    for _ in 10..16 {
        assert_eq!(outcome(&session.client.recv()), "allowed");
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::process::Command;

    use super::*;
    use crate::harness::{assert_mentions, text};

    /// Serves with 4 GiB of address space.
    fn serve_limited(site: &Site) -> Session<Echo> {
        let proxy = site.proxy(&["--log-level", "debug"]);
        let mut shell = Command::new("sh");
        shell.current_dir(site.path("")).args(["-c", r#"ulimit -v 4194304 && exec "$@""#, "sh"]);
        Session::start(site, shell.arg(proxy.get_program()).args(proxy.get_args())).echoing()
    }

    #[test]
    fn calls_wait_for_memory_and_stay_within_the_bound() {
        let session = crowd(&format!("{} (call $allow)", filling(60)), "").serve();
        assert_all_allowed(&session);
        let peak = session.proxy.memory("VmHWM").unwrap();
        assert!(peak < 1200 << 20, "it held {peak} bytes");
    }

    #[test]
    fn many_calls_fit_in_limited_address_space() {
        assert_all_allowed(&serve_limited(&crowd(&format!("{} (call $allow)", filling(16)), "")));
    }

    #[test]
    fn a_bundled_plugin_works_in_limited_address_space() {
        let session =
            serve_limited(&Site::new("plugins: [{builtin: path-guard, settings: {roots: [/srv]}}]"));
        assert_eq!(session.judge("read", json!({"path": "/srv/notes"})), "allowed");
        assert_eq!(session.judge("read", json!({"path": "/etc/hosts"})), "denied");
    }

    #[test]
    fn a_component_and_its_snapshot_work_in_limited_address_space() {
        let component = r#"(component
            (core module $code
                (memory (export "memory") 1)
                (data (i32.const 0) "\10\00\00\00\14\00\00\00\30\00\00\00\02\00\00\00{\"decision\":\"allow\"}")
                (data (i32.const 48) "{}")
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64))
                (func (export "evaluate") (param i32 i32) (result i32) (i32.const 0))
                (func (export "configure") (param i32 i32) (result i32) (i32.const 8)))
            (core instance $main (instantiate $code))
            (alias core export $main "memory" (core memory $memory))
            (alias core export $main "realloc" (core func $realloc))
            (func (export "evaluate") (param "input" string) (result string)
                (canon lift (core func $main "evaluate") (memory $memory) (realloc $realloc)))
            (func (export "configure") (param "input" string) (result string)
                (canon lift (core func $main "configure") (memory $memory) (realloc $realloc))))"#;
        let session = serve_limited(&Site::new("plugins: [{path: judge.wat}]").with("judge.wat", component));
        session.proxy.wait_for_log("snapshot of the plugin judge is ready");
        assert_eq!(session.outcomes(&["read"; 2]), ["allowed"; 2]);
    }

    #[test]
    fn each_layout_has_its_own_cached_code_and_keeps_a_guest_inside_its_memory() {
        let site = Site::new("plugins: [{path: judge.wat}]")
            .with("judge.wat", guest::when_provoked("", "(drop (i32.load (i32.const -8)))"));
        let compiles = |is_limited| {
            let session = match is_limited {
                true => serve_limited(&site),
                false => site.scripted_with(&["--log-level", "debug"]).echoing(),
            };
            assert_eq!(session.judge("read", json!({})), "allowed");
            assert_mentions(text(&session.call("read", guest::provoking())), &["out of bounds"]);
            session.proxy.logged("compiling the plugin judge") > 0
        };
        assert_eq!([false, true, false, true].map(compiles), [true, true, false, false]);
    }

    #[test]
    fn a_large_budget_works_in_limited_address_space() {
        assert_eq!(serve_limited(&large(1000)).judge("read", json!({})), "allowed");
    }

    #[test]
    fn a_call_that_cannot_fit_names_the_limit() {
        // A memory that moves is mapped twice for a moment.
        let code = format!("{} {}", growing(1500), growing(500));
        let session = serve_limited(&large(0).with("large.wat", guest::when_provoked("", &code)));
        assert_mentions(text(&session.call("read", guest::provoking())), &["4096 MiB", "ulimit -v"]);
        assert_eq!(session.judge("read", json!({})), "allowed");
    }
}
