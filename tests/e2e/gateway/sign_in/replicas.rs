//! Replicas that share callers' tokens through Redis.

use std::thread;

use super::{Company, SIGN_IN, body, link, said, sign_in};
use crate::harness::{Gateway, Provider, Redis, Site};

#[test]
fn replicas_spend_each_refresh_token_once() {
    let (redis, company, notes) = (Redis::start(), Company::new(), Provider::new());
    let replicas = [(); 3].map(|()| {
        let site = Site::new(&body(&company.entry(""), &notes));
        let mut command = site.listener(&["--state-dsn", &redis.dsn()]);
        Gateway::start(&site, command.env("CALLGATE_TOKEN_KEY", "k".repeat(32)))
    });
    let session = |replica: &Gateway| replica.client.bearing(&company.token_of("ann")).session();
    sign_in("ann", &link(&session(&replicas[0]), SIGN_IN[0]));

    let sessions = replicas.each_ref().map(session);
    for round in 1..=3 {
        notes.grants().access_tokens.clear();
        thread::scope(|scope| {
            for session in &sessions {
                scope.spawn(move || assert_eq!(said(session, "notes__read"), "{}"));
            }
        });
        assert_eq!(
            notes.got("/token").iter().filter(|it| it["grant_type"] == "refresh_token").count(),
            round
        );
    }
}
