//! A plugin that may follow paths is told where the server works.

use serde_json::{Value, json};

use super::site_with;
use crate::harness::{Process, Session, Site, call, eventually, modern, notification, request};
use crate::sandbox::guest::{Kind, SHOW, shown};

fn showing(keys: &str) -> Site {
    site_with("", keys, &Kind::Core.evaluating(SHOW)).with("one/file", "").with("two words/file", "")
}

fn roots(site: &Site, name: &str) -> Value {
    json!({"roots": [{"uri": format!("file://{}", site.real_path(name).replace(' ', "%20"))}]})
}

#[test]
fn only_a_plugin_with_the_grant_is_told_and_a_server_with_no_other_folder_works_where_it_runs() {
    let session = showing("may: [real_paths]").serve();
    let (folders, here) =
        (shown(&session.call("read", json!({})))["folders"].clone(), session.site.real_path("."));
    assert_eq!((&folders["roots"], &folders["working"]), (&json!([here]), &json!(here)));
    assert_eq!(shown(&showing("").serve().call("read", json!({}))).get("folders"), None);
}

#[test]
fn the_client_is_asked_for_its_roots_once_and_again_when_they_change() {
    let site = showing("may: [real_paths]");
    let session = site.offering_roots();
    for folder in ["one", "two words"] {
        session.client.send(call(1, "read", json!({})));
        let question = session.client.recv();
        assert_eq!(question["method"], "roots/list");
        session.client.answer(&question, roots(&site, folder));
        session.client.send(call(2, "read", json!({})));
        for _ in 0..2 {
            assert_eq!(shown(&session.client.recv())["folders"]["roots"], json!([site.real_path(folder)]));
        }
        session.client.send(notification("notifications/roots/list_changed", json!({})));
        assert_eq!(session.server.recv()["method"], "notifications/roots/list_changed");
    }
}

#[test]
fn the_roots_that_a_server_is_given_count_and_still_reach_it() {
    let site = showing("may: [real_paths]");
    let session = site.offering_roots();
    session.server.send(request("mine", "roots/list", json!({})));
    session.client.answer(&session.client.recv(), roots(&site, "one"));
    assert_eq!(session.server.recv()["result"], roots(&site, "one"));
    session.client.send(call(1, "read", json!({})));
    assert_eq!(shown(&session.client.recv())["folders"]["roots"], json!([site.real_path("one")]));
}

#[test]
fn a_modern_client_is_asked_for_its_roots_before_each_call() {
    let site = showing("may: [real_paths]");
    let session = site.serve();
    for folder in ["one", "two words"] {
        let mut call = modern(call(1, "read", json!({})));
        call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"roots": {}});
        session.client.send(call.clone());
        let result = session.client.recv()["result"].clone();
        let (key, input) = result["inputRequests"].as_object().unwrap().iter().next().unwrap();
        assert_eq!(input["method"], "roots/list");
        call["params"]["requestState"] = result["requestState"].clone();
        call["params"]["inputResponses"][key] = roots(&site, folder);
        session.client.send(call);
        assert_eq!(shown(&session.client.recv())["folders"]["roots"], json!([site.real_path(folder)]));
    }
}

#[test]
fn a_client_that_never_answers_is_still_served() {
    let site = showing("may: [real_paths]");
    let session = site.offering_roots();
    session.client.send(call(1, "read", json!({})));
    assert_eq!(session.client.recv()["method"], "roots/list");
    assert_eq!(shown(&session.client.recv())["folders"]["roots"], json!([site.real_path(".")]));
}

#[cfg(unix)]
#[test]
fn only_a_server_with_no_project_works_in_the_folders_of_the_others_while_they_run() {
    let site = showing("may: [real_paths]");
    let policy = site.real_path("policy.yaml");
    let from_root = Session::start(&site, site.proxy(&["-c", &policy]).current_dir("/")).echoing();
    let roots_of =
        |session: &Session<_>| shown(&Session::call(session, "read", json!({})))["folders"]["roots"].clone();
    assert_eq!(roots_of(&from_root), json!([]));

    let files = Process::spawn(site.proxy(&[]).args(["sh", "-c", "cat >/dev/null", &site.real_path("one")]));
    eventually("the folder is shared", || roots_of(&from_root) == json!([site.real_path("one")]));
    assert_eq!(roots_of(&site.serve()), json!([site.real_path(".")]));
    let (_proxy, client) = files;
    client.close();
    eventually("the folder is gone", || roots_of(&from_root) == json!([]));
}
