//! Which callers reach a server.

use serde_json::{Value, json};

use super::error_message;
use super::issuers::Issuer;
use crate::harness::{
    Client, Gateway, Mock, Site, assert_mentions, call, initialize, names, outcome, policy, request,
};

/// A gateway with the servers `wiki`, which has some keys of a test's own, and `time`.
pub(super) struct Company {
    pub(super) gateway: Gateway,
    pub(super) issuer: Issuer,
    pub(super) wiki: Mock,
    /// The policy's body.
    pub(super) body: String,
}

impl Company {
    pub(super) fn new(keys: &str, flags: &[&str]) -> Self {
        Self::with(Mock::server(), keys, flags)
    }

    pub(super) fn with(wiki: Mock, keys: &str, flags: &[&str]) -> Self {
        let (issuer, time) = (Issuer::new(), Mock::server());
        let (first, second) = (wiki.url("/mcp"), time.url("/mcp"));
        let body = issuer.auth("audience: gate")
            + &format!("servers:\n  wiki: {{url: '{first}', {keys}}}\n  time: {{url: '{second}'}}");
        Self { gateway: Site::new(&body).listen(flags), issuer, wiki, body }
    }

    pub(super) fn client(&self, claims: Value) -> Client {
        self.gateway.client.bearing(&self.issuer.token(claims))
    }

    /// This header of each request with this method that `wiki` got.
    pub(super) fn sent(&self, method: &str, header: &str) -> Vec<String> {
        self.wiki.got(method).iter().map(|request| request.head.get(header).unwrap().to_owned()).collect()
    }
}

pub(super) fn read_wiki() -> Value {
    call(1, "wiki__read", json!({}))
}

pub(super) fn lists_wiki(list: &Value) -> bool {
    assert!(names(list).contains(&"time__read"), "{list}");
    names(list).contains(&"wiki__read")
}

#[test]
fn a_server_hears_nothing_of_a_caller_that_it_is_not_for() {
    let company = Company::new("for: ['group:eng'], except: [eve]", &[]);
    for claims in [json!({"sub": "bob"}), json!({"sub": "eve", "groups": ["eng"]})] {
        let client = company.client(claims);
        let session = client.session();
        assert!(!lists_wiki(&session.list("tools")));
        assert!(!lists_wiki(&client.ask_modern(&request(1, "tools/list", json!({})))));
        assert_eq!(
            [session.ask(&read_wiki()), client.ask_modern(&read_wiki())].each_ref().map(outcome),
            ["hidden"; 2]
        );
        let prompt = session.ask(&request(1, "prompts/get", json!({"name": "wiki__greet"})));
        assert_mentions(error_message(&prompt), &["`wiki` is not for"]);
        assert!(!session.list("resources").to_string().contains(&company.wiki.resource()));
        session.ask(&request(1, "resources/read", json!({"uri": company.wiki.resource()})));
        assert_eq!(outcome(&session.ask(&request(1, "tasks/get", json!({"taskId": "wiki__t1"})))), "error");

        let unknown = client.at("/mcp/nothing").post(&initialize()).refused(404);
        assert_eq!(client.at("/mcp/wiki").post(&initialize()).refused(404), unknown);
        client.at("/sse/wiki").get().refused(404);
    }
    assert!(company.wiki.requests().is_empty(), "{:?}", company.wiki.requests());
    let record = &company.gateway.site.decisions()[0];
    assert_eq!([&record["tool"], &record["caller"], &record["code"]], ["wiki__read", "bob", "hidden"]);

    let ann = company.client(json!({"groups": ["eng"]}));
    assert!(lists_wiki(&ann.session().list("tools")));
    assert_eq!(outcome(&ann.session().ask(&read_wiki())), "allowed");
    let list = ann.at("/mcp/wiki").ask_modern(&request(1, "tools/list", json!({})));
    assert_eq!(list["result"]["cacheScope"], "private");
}

#[test]
fn no_child_starts_for_a_caller_that_it_is_not_for() {
    let issuer = Issuer::new();
    let body = issuer.auth("audience: gate") + "servers: {wiki: {command: no-such-program, for: [ann]}}";
    let gateway = Site::new(&body).listen(&[]);
    let [ann, bob] = ["ann", "bob"].map(|id| gateway.client.bearing(&issuer.token(json!({"sub": id}))));
    assert!(names(&bob.session().list("tools")).is_empty());
    assert_eq!(outcome(&bob.ask_modern(&read_wiki())), "hidden");
    assert_eq!(gateway.proxy.logged("no-such-program"), 0);
    ann.session().ask(&read_wiki());
    gateway.proxy.wait_for_log("no-such-program");
}

#[test]
fn each_request_is_judged_by_the_groups_of_its_own_token() {
    let company = Company::new("for: ['group:eng']", &[]);
    let [inside, outside] =
        [json!({"groups": ["eng"]}), json!({})].map(|claims| company.issuer.token(claims));
    let merged = company.gateway.client.bearing(&outside).session();
    assert_eq!(outcome(&merged.bearing(&inside).ask(&read_wiki())), "allowed");
    assert_eq!(outcome(&merged.ask(&read_wiki())), "hidden");

    let alone = company.gateway.client.at("/mcp/wiki").bearing(&inside).session().bearing(&outside);
    assert_eq!(outcome(&alone.ask(&call(1, "read", json!({})))), "hidden");
    assert!(names(&alone.list("tools")).is_empty());
    assert_eq!(company.wiki.got("tools/call").len(), 1);
}

#[test]
fn a_reload_takes_a_server_from_one_caller_and_leaves_the_others_alone() {
    let company = Company::new("for: [ann, bob]", &[]);
    let [ann, bob] = ["ann", "bob"].map(|id| company.client(json!({"sub": id})).session());
    assert!(lists_wiki(&ann.list("tools")) && lists_wiki(&bob.list("tools")));
    let mut stream = bob.get();
    company.gateway.site.write("policy.yaml", policy(&company.body.replace("[ann, bob]", "[ann]")));
    while stream.message()["method"] != "notifications/tools/list_changed" {}
    assert_eq!(company.wiki.first("DELETE").head.get("Mcp-Session-Id"), Some("upstream-1"));
    assert_eq!([ann.ask(&read_wiki()), bob.ask(&read_wiki())].each_ref().map(outcome), ["allowed", "hidden"]);
    assert_eq!(company.wiki.got("initialize").len(), 2);
}

#[test]
fn monitoring_waives_for_but_not_a_missing_claim() {
    let company = Company::new("for: [bob], headers: {X-Org: '${caller.claims.org}'}", &["--monitor"]);
    assert_eq!(outcome(&company.client(json!({"org": "red"})).session().ask(&read_wiki())), "allowed");
    assert_eq!(outcome(&company.client(json!({})).session().ask(&read_wiki())), "denied");
    assert_eq!(company.sent("tools/call", "X-Org"), ["red"]);
}

#[test]
fn check_says_who_reaches_a_server() {
    let site = Site::new(
        "servers: {wiki: {url: 'http://localhost', for: ['group:eng'], headers: {X-Org: '${caller.claims.org}'}}}",
    );
    for (caller, code, expected) in [
        (r#"{"id": "bob"}"#, 1, "`wiki` is not for the caller `bob`"),
        (r#"{"id": "ann", "groups": ["eng"]}"#, 1, "no claim `org`"),
        (r#"{"id": "ann", "groups": ["eng"], "claims": {"org": "red"}}"#, 0, "may reach `wiki`"),
    ] {
        let run = site.run(&["check", "-c", "policy.yaml", "wiki__read", "--caller", caller]);
        assert_mentions(&run.exited(code), &[expected]);
    }
}
