//! A call that waits for a service holds nothing that another call needs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use serde_json::json;

use super::{ASK, HAS_FOUND, api, get, judging, site, site_with};
use crate::harness::{Mock, call, cancel, eventually, modern, outcome};
use crate::sandbox::guest::{COUNT, Kind, SHOW, shown, when};

/// A service that answers a path with `slow` in it only once `barrier` opens.
fn slow_service(barrier: &Arc<Barrier>) -> Mock {
    let barrier = Arc::clone(barrier);
    Mock::new(move |http| {
        if http.request.path.contains("slow") {
            barrier.wait();
        }
        http.json(&json!({"ok": true}));
    })
}

#[test]
fn two_hundred_calls_that_wait_on_a_slow_service_delay_no_other_tool() {
    let barrier = Arc::new(Barrier::new(201));
    let (service, server) = (slow_service(&barrier), Mock::server());
    // All calls share the plugin's state, so none may hold its lock while it waits.
    let keys = format!("may: [state], state: {{per: global}}, {}", api(&service, "timeout: 60s"));
    let guest = Kind::Core.evaluating(&when("peek", SHOW, &when(HAS_FOUND, COUNT, ASK)));
    let gateway = site_with("", &keys, &guest).listen_for(&server, &[]);
    let start = |id: u64| {
        let request = modern(call(id, "read", get("slow")));
        gateway.client.announcing(&request).start(&request)
    };
    let waiting: Vec<_> = (0..200).map(start).collect();
    eventually("every call to wait", || service.requests().len() == 200);

    assert_eq!(outcome(&gateway.client.ask_modern(&call(1, "delete", get("quick")))), "allowed");
    barrier.wait();
    for pending in waiting {
        assert_eq!(outcome(&pending.response().reply()), "allowed");
    }
    assert_eq!(shown(&gateway.client.ask_modern(&call(1, "peek", json!({}))))["state"], 201);
    assert_eq!(service.requests().len(), 201);
}

#[test]
fn on_stdio_waiting_calls_delay_no_other_tool_either() {
    let barrier = Arc::new(Barrier::new(201));
    let service = slow_service(&barrier);
    let session = site(&api(&service, "timeout: 60s")).serve();
    for id in 100..300 {
        session.client.send(call(id, &format!("tool{id}"), get("slow")));
    }
    eventually("every call to wait", || service.requests().len() == 200);
    assert_eq!(session.judge("read", get("quick")), "allowed");
    barrier.wait();
    for _ in 0..200 {
        assert_eq!(outcome(&session.client.recv()), "allowed");
    }
}

#[test]
fn the_requests_of_a_round_are_under_way_together() {
    let service = slow_service(&Arc::new(Barrier::new(2)));
    let request = |path| json!({"service": "api", "path": path});
    let round = json!({"lookup": {"a": request("slow-a"), "b": request("slow-b")}});
    assert_eq!(site(&api(&service, "timeout: 60s")).serve().judge("read", round), "allowed");
}

#[test]
fn a_cancelled_call_drops_its_request_in_either_hook() {
    for guest in [Kind::Core.evaluating(&judging()), Kind::Core.inspecting(&judging())] {
        let hang_ups = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&hang_ups);
        let service = Mock::new(move |http| {
            http.linger();
            count.fetch_add(1, Ordering::Relaxed);
        });
        let session = site_with("", &api(&service, "timeout: 60s"), &guest).serve();
        session.client.send(call(7, "read", get("a")));
        service.first("GET");
        session.client.send(cancel(7));
        eventually("the request to be dropped", || hang_ups.load(Ordering::Relaxed) == 1);
        session.ask(crate::harness::request(8, "ping", json!({})));
        assert_eq!(session.proxy.logged("did not answer in time"), 0);
    }
}
