//! Callers who sign in to a server through the gateway. tests/interop/browser does so with a real provider.

mod company;
#[cfg(unix)]
mod replicas;

use serde_json::json;
use url::Url;

use self::company::{Browser, Company, Quirks, parameter};
use crate::harness::{
    Client, Gateway, Provider, Site, assert_mentions, call, eventually, names, policy, text,
};

const SIGN_IN: [&str; 1] = ["notes__sign_in"];

/// A gateway whose callers come from `company`, and whose one server signs in at `notes`.
struct Office {
    gateway: Gateway,
    company: Company,
    notes: Provider,
}

impl Office {
    fn new() -> Self {
        Self::with("", &[])
    }

    fn with(jwt_keys: &str, flags: &[&str]) -> Self {
        let (company, notes) = (Company::new(), Provider::new());
        let gateway = Site::new(&body(&company.entry(jwt_keys), &notes)).listen(flags);
        Self { gateway, company, notes }
    }

    fn session(&self, user: &str) -> Client {
        self.gateway.client.bearing(&self.company.token_of(user)).session()
    }

    fn link(&self, user: &str) -> String {
        link(&self.session(user), SIGN_IN[0])
    }

    fn reload(&self, body: &str) {
        self.gateway.site.write("policy.yaml", policy(body));
    }
}

fn body(issuers: &str, notes: &Provider) -> String {
    format!("auth: {{jwt: [{issuers}]}}\nservers: {{notes: {{url: '{}'}}}}", notes.url())
}

fn said(client: &Client, tool: &str) -> String {
    text(&client.ask(&call(1, tool, json!({})))).into()
}

#[track_caller]
fn link(client: &Client, tool: &str) -> String {
    let said = said(client, tool);
    said.split_whitespace().find(|word| word.contains("/oauth/sign-in/")).expect(&said).into()
}

#[track_caller]
fn assert_page((status, text): (u16, String), expected: u16, words: &str) {
    assert_eq!(status, expected, "{text}");
    assert_mentions(&text, &[words]);
}

#[track_caller]
fn sign_in(user: &'static str, link: &str) {
    assert_page(Browser::of(user).open(link), 200, "You are signed in");
}

#[test]
fn each_caller_gets_the_token_of_their_own_sign_in() {
    let office = Office::new();
    let sessions = ["ann", "bob"].map(|user| (user, office.session(user)));
    let tokens = sessions.each_ref().map(|(user, session)| {
        assert_eq!(names(&session.list("tools")), SIGN_IN);
        let first = link(session, SIGN_IN[0]);
        assert_eq!(office.link(user), first, "a caller has one open link for each server");
        sign_in(user, &first);
        assert_page(Browser::of(user).open(&first), 404, "has been used");
        let newest = office.notes.grants().access_tokens.keys().max().cloned();
        format!("Bearer {}", newest.unwrap())
    });
    assert_ne!(tokens[0], tokens[1]);
    for ((_, session), token) in sessions.iter().zip(&tokens) {
        assert_eq!(said(session, "notes__read"), "{}");
        let sent = office.notes.server.got("tools/call").pop().unwrap();
        assert_eq!(sent.head.get("Authorization"), Some(token.as_str()));
    }
    assert!(!office.gateway.proxy.stderr().contains(Provider::TOKEN_PREFIX));
}

#[test]
fn only_the_caller_that_a_link_was_made_for_can_finish_it() {
    let office = Office::new();
    let link = office.link("ann");
    assert_page(Browser::of("<b>ob").open(&link), 403, "You are signed in as &lt;b&gt;ob");
    assert!(office.notes.got("/authorize").is_empty());

    // Whichever later step's URL is passed on, it is of no use in another browser.
    for step in ["/oauth/callback?", &office.notes.issuer.url("/authorize"), "/oauth/callback/notes?"] {
        let mut ann = Browser::of("ann");
        let url = ann.open_until(&link, step);
        let mut bob = Browser::of("bob");
        assert_page(bob.open(&url), 403, "another browser");
        let guess = |value: &str| format!("{}.{}", value.split_once('.').unwrap().0, "0".repeat(32));
        bob.cookies = ann.cookies.iter().map(|(name, value)| (name.clone(), guess(value))).collect();
        assert_page(bob.open(&url), 403, "another browser");
    }
    assert!(office.notes.got("/token").is_empty());
    sign_in("ann", &link);
    assert_eq!(names(&office.session("bob").list("tools")), SIGN_IN);
}

#[test]
fn a_callback_works_once_and_only_at_its_own_path() {
    let office = Office::new();
    let mut ann = Browser::of("ann");
    let proof = ann.open_until(&office.link("ann"), "/oauth/callback?");
    let callback = ann.open_until(&proof, "/oauth/callback/notes?");
    assert_page(ann.open(&proof), 403, "has been used");
    for other in ["/callback?", "/callback/wiki?"] {
        assert_page(ann.open(&callback.replace("/callback/notes?", other)), 403, "another browser");
    }
    assert_page(ann.open(&callback), 200, "You are signed in");
    assert_page(ann.open(&callback), 403, "has been used");
    assert_eq!(office.notes.got("/token").len(), 1);
}

#[test]
fn an_id_token_must_be_from_this_sign_in() {
    let office = Office::new();
    let link = office.link("ann");
    let claims = [
        json!({"nonce": "other"}),
        json!({"nonce": null}),
        json!({"aud": "callgate"}),
        json!({"azp": "other"}),
        json!({"iss": "https://id.example"}),
        json!({"exp": 1}),
    ];
    let changed = claims.map(|id_token| Quirks { id_token, ..Quirks::default() });
    for quirks in changed.into_iter().chain([Quirks { signs_with_other_key: true, ..Quirks::default() }]) {
        office.company.set(Quirks { has_jwt_access_token: true, ..quirks });
        assert_page(Browser::of("ann").open(&link), 403, "did not prove who you are");
    }
    assert!(office.notes.got("/authorize").is_empty());
}

#[test]
fn the_access_token_names_a_person_whose_id_token_has_another_id_or_none() {
    let office = Office::new();
    for (user, sub) in [("ann", json!("pairwise")), ("bob", json!(null))] {
        office.company.set(Quirks {
            id_token: json!({"sub": sub}),
            has_jwt_access_token: true,
            ..Quirks::default()
        });
        let link = office.link(user);
        assert_page(Browser::of("cat").open(&link), 403, "You are signed in as cat");
        sign_in(user, &link);
    }
}

#[test]
fn a_client_from_the_policy_is_used_instead_of_registering() {
    let office = Office::with("client_id: gateway, client_secret: hush-0123456789", &[]);
    sign_in("ann", &office.link("ann"));
    let requests = office.company.mock.requests();
    assert!(requests.iter().all(|request| request.path != "/register"));
    let exchange = requests.iter().find(|request| request.path == "/token").unwrap();
    assert_eq!(exchange.head.get("Authorization"), Some("Basic Z2F0ZXdheTpodXNoLTAxMjM0NTY3ODk="));
}

#[test]
fn an_id_at_another_issuer_is_another_caller() {
    let (office, other) = (Office::new(), Company::new());
    sign_in("ann", &office.link("ann"));
    let bobs = office.link("bob");
    office.reload(&body(&other.entry(""), &office.notes));
    eventually("the reload", || Browser::of("cat").open(&bobs).1.contains("policy has changed"));
    let namesake = office.gateway.client.bearing(&other.token_of("ann")).session();
    assert_eq!(names(&namesake.list("tools")), SIGN_IN);
}

#[test]
fn with_several_issuers_a_link_leads_to_its_callers_own() {
    let (first, second, notes) = (Company::new(), Company::new(), Provider::new());
    let issuers = format!("{}, {}", first.entry("prefix: 'a:'"), second.entry("prefix: 'b:'"));
    let gateway = Site::new(&body(&issuers, &notes)).listen(&[]);
    let session = |company: &Company| gateway.client.bearing(&company.token_of("ann")).session();
    sign_in("ann", &link(&session(&second), SIGN_IN[0]));
    assert!(first.mock.requests().is_empty());
    assert_eq!(said(&session(&second), "notes__read"), "{}");
    assert_eq!(names(&session(&first).list("tools")), SIGN_IN);
}

#[test]
fn a_caller_signs_in_to_the_server_on_the_command_line_and_again_for_more_scopes() {
    let (company, notes) = (Company::new(), Provider::new());
    let gateway = Site::new(&format!("auth: {{jwt: {}}}", company.entry(""))).listen_for(&notes.server, &[]);
    let ann = gateway.client.bearing(&company.token_of("ann")).session();
    sign_in("ann", &link(&ann, "sign_in"));
    assert_eq!(said(&ann, "read"), "{}");
    sign_in("ann", &link(&ann, "delete"));
    assert_eq!(said(&ann, "delete"), "{}");
    assert_mentions(&notes.got("/authorize")[1]["scope"], &["read", "write"]);
}

#[test]
fn links_and_cookies_follow_the_public_url_and_never_the_host_header() {
    let office = Office::with("", &["--public-url", "https://tools.example/x/mcp"]);
    let ann = office.gateway.client.with("Host", "localhost").bearing(&office.company.token_of("ann"));
    let link = link(&ann.session(), SIGN_IN[0]);
    let response = office.gateway.client.at(link.strip_prefix("https://tools.example").unwrap()).get();
    let issuer = Url::parse(response.head.get("Location").unwrap()).unwrap();
    assert_eq!(parameter(issuer.query().unwrap(), "redirect_uri"), "https://tools.example/x/oauth/callback");
    let cookie = response.head.get("Set-Cookie").unwrap();
    assert_mentions(cookie, &["__Host-", "; HttpOnly", "; SameSite=Lax", "; Path=/; Secure"]);
    assert_eq!(response.head.get("Cache-Control"), Some("no-store"));
}

#[test]
fn a_sign_in_that_cannot_work_names_what_is_missing() {
    let office = Office::with("", &["--public-url", "http://tools.example"]);
    assert_mentions(&said(&office.session("ann"), SIGN_IN[0]), &["--public-url https://"]);

    let servers = format!("servers: {{notes: {{url: '{}'}}}}", office.notes.url());
    let token = "ci-token-0123456789abcdef";
    let gateway = Site::new(&format!("callers: {{ci: {{token: {token}}}}}\n{servers}")).listen(&[]);
    assert_mentions(&said(&gateway.client.bearing(token).session(), SIGN_IN[0]), &["auth.jwt"]);
}

#[cfg(unix)]
#[test]
fn redis_without_a_key_names_the_variable() {
    let redis = crate::harness::Redis::start();
    let office = Office::with("", &["--state-dsn", &redis.dsn()]);
    assert_mentions(&said(&office.session("ann"), SIGN_IN[0]), &["CALLGATE_TOKEN_KEY"]);
}
