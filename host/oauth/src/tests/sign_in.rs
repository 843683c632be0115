use callgate_policy::OAuthSpec;
use serde_json::json;

use super::mock::{METADATA, Mock, RESOURCE};
use super::{begin, lacking, parameter, process, redirect_uri, renew, sign_in, with_secret};
use crate::{Challenge, Error, SignOut};

#[tokio::test]
async fn a_token_belongs_to_one_caller_server_and_issuer() {
    let mock = Mock::start().await;
    let (oauth, spec) = (process(&mock.store()), OAuthSpec::default());
    let (ann, bob) = (
        oauth.account(&mock.server(), &spec, Some("ann")),
        oauth.account(&mock.server(), &spec, Some("bob")),
    );
    assert_eq!(sign_in(&ann).await.expose(), "access-1");

    let other_issuer = OAuthSpec { issuer: Some(format!("{}/other", mock.origin)), ..spec.clone() };
    for other in [
        bob.clone(),
        mock.account(),
        oauth.account(&mock.server().join("other").unwrap(), &spec, Some("ann")),
        oauth.account(&mock.server(), &other_issuer, Some("ann")),
    ] {
        assert_eq!(other.token().await, Ok(None));
    }
    let anns = begin(&ann).await.unwrap();
    assert_eq!(bob.finish(&anns, &format!("code=c&state={}", anns.state())).await, Err(Error::WrongState));
    assert_eq!(mock.requests("/register").len(), 1);
}

#[tokio::test]
async fn a_wrong_callback_sends_no_code() {
    let mock = Mock::start().await;
    mock.set_metadata(json!({"authorization_response_iss_parameter_supported": true}));
    let (account, iss) = (mock.account(), &mock.origin);
    let pending = begin(&account).await.unwrap();
    let state = pending.state();
    for (query, expected) in [
        (format!("code=c&iss={iss}"), "newest link"),
        (format!("code=c&iss={iss}&state={state}&state=other"), "newest link"),
        (format!("code=c&state={state}"), "`iss`"),
        (format!("code=c&state={state}&iss={iss}/"), "`iss`"),
        (format!("error=no&state={state}&iss={iss}&iss=other"), "`iss`"),
        (
            format!("error=access_denied&error_description=a%1Bb&state={state}&iss={iss}"),
            r"access_denied (a\u{1b}b)",
        ),
        (format!("code=c&code=d&state={state}&iss={iss}"), "one code"),
    ] {
        let error = account.finish(&pending, &query).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{query}: {error}");
    }
    assert!(mock.requests("/token").is_empty());
}

#[tokio::test]
async fn token_answers_are_read_in_every_honest_form() {
    let mock = Mock::start().await;
    for answer in [
        "access_token=a%2Bb&scope=repo%2Cuser&token_type=bearer&expires_in=60\n",
        r#"{"access_token": "a+b"}"#,
        r#"{"access_token": "a+b", "token_type": "user", "expires_in": "60", "scope": ["x"], "error": null}"#,
        r#"{"access_token": "a+b", "expires_in": 0, "refresh_token": "", "scope": null}"#,
        r#"{"access_token": "a+b", "expires_in": 1e30}"#,
    ] {
        mock.set("/token", 200, answer);
        assert_eq!(sign_in(&mock.account()).await.header(), "Bearer a+b", "{answer}");
    }
}

#[tokio::test]
async fn a_server_without_metadata_has_the_default_paths_or_no_sign_in() {
    let mock = Mock::start().await;
    mock.unset(RESOURCE);
    mock.set(METADATA, 200, "<html>");
    let bearer = Challenge { is_bearer: true, ..Challenge::default() };
    assert!(matches!(mock.account().renew(None, &bearer).await, Err(Error::SignInNeeded(_))));
    assert_eq!(sign_in(&mock.account()).await.expose(), "access-1");
    assert_eq!(mock.requests("/token")[0]["resource"], mock.server().as_str());

    mock.unset("/register");
    assert_eq!(mock.account().sign_out().await, Ok(SignOut::Forgotten));
    assert_eq!(mock.account().renew(None, &bearer).await, Err(Error::NotOffered));
    assert_eq!(begin(&mock.account()).await.err(), Some(Error::NotOffered));
}

#[tokio::test]
async fn metadata_that_is_wrong_or_down_is_not_replaced_by_the_default_paths() {
    let mock = Mock::start().await;
    for (changes, expected) in [
        (json!({"issuer": format!("{}/", mock.origin)}), "another issuer"),
        (json!({"issuer": null}), "another issuer"),
        (json!({"code_challenge_methods_supported": ["plain"]}), "PKCE"),
        (json!({"authorization_endpoint": "javascript:void(0)"}), "needs HTTPS"),
        (json!({"registration_endpoint": null}), "`client_id`"),
    ] {
        mock.set_metadata(changes);
        let error = begin(&mock.account()).await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
    mock.set(METADATA, 503, "");
    assert!(matches!(begin(&mock.account()).await, Err(Error::Unavailable { .. })));
    assert!(mock.requests("/register").is_empty());
}

#[tokio::test]
async fn metadata_may_redirect_and_a_token_request_may_not() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    mock.set(RESOURCE, 302, "/moved");
    mock.set("/moved", 200, json!({"resource": mock.server(), "scopes_supported": ["moved"]}));
    mock.set("/token", 307, format!("{}/token", other.origin));
    let pending = begin(&mock.account()).await.unwrap();
    assert_eq!(parameter(&pending, "scope").unwrap(), "moved");
    assert!(mock.account().finish(&pending, &format!("code=c&state={}", pending.state())).await.is_err());
    assert!(other.requests("/token").is_empty());

    mock.set(RESOURCE, 302, "data:,{}");
    assert!(matches!(begin(&mock.account()).await, Err(Error::Insecure(_))));
}

#[tokio::test]
async fn a_client_secret_goes_only_to_the_named_issuer_or_the_servers_origin() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    sign_in(&mock.account_with(&with_secret(None))).await;
    assert_eq!(mock.requests("/token")[0]["authorization"], "Basic YXBwOmFwcC1zZWNyZXQ=");

    mock.set(RESOURCE, 200, json!({"resource": mock.server(), "authorization_servers": [other.origin]}));
    for issuer in [None, Some(mock.origin.as_str())] {
        let error = begin(&mock.account_with(&with_secret(issuer))).await.err().unwrap();
        assert!(error.to_string().contains("`oauth.issuer`"), "{error}");
    }
    assert!(other.requests(METADATA).is_empty());
    sign_in(&mock.account_with(&with_secret(Some(&other.origin)))).await;
    assert_eq!(other.requests("/token").len(), 1);
}

#[tokio::test]
async fn a_refused_secret_is_tried_in_the_body_and_never_shown() {
    let mock = Mock::start().await;
    mock.set("/token", 401, json!({"error": "invalid_client", "error_description": "app-secret, the-code"}));
    let account = mock.account_with(&with_secret(None));
    let pending = begin(&account).await.unwrap();
    let error =
        account.finish(&pending, &format!("code=the-code&state={}", pending.state())).await.unwrap_err();
    assert_eq!(error.to_string(), "the provider refused: invalid_client ([secret], [secret])");
    assert_eq!(mock.requests("/token")[1]["client_secret"], "app-secret");
    assert!(!serde_json::to_string(&pending).unwrap().contains("app-secret"));
}

#[tokio::test]
async fn a_step_up_keeps_the_old_scopes_and_does_not_repeat() {
    let mock = Mock::start().await;
    let account = mock.account();
    let token = sign_in(&account).await;
    assert!(matches!(account.renew(Some(&token), &lacking("write")).await, Err(Error::SignInNeeded(_))));
    assert!(matches!(account.renew(Some(&token), &lacking("read")).await, Err(Error::Forbidden(_))));
    let pending = account.begin(&lacking("write"), &redirect_uri()).await.unwrap();
    assert_eq!(parameter(&pending, "scope").unwrap(), "read write");
}

#[tokio::test]
async fn signing_out_revokes_the_tokens_and_deletes_them_even_if_that_fails() {
    let mock = Mock::start().await;
    let running = mock.account();
    let token = sign_in(&running).await;
    assert_eq!(mock.account().sign_out().await, Ok(SignOut::Revoked));
    let revoked: Vec<_> = mock.requests("/revoke").iter().map(|form| form["token"].clone()).collect();
    assert_eq!(revoked, ["refresh-1", "access-1"]);
    assert!(matches!(renew(&running, &token).await, Err(Error::SignInNeeded(_))));

    sign_in(&running).await;
    mock.set("/revoke", 503, "");
    assert!(matches!(running.sign_out().await, Ok(SignOut::NotRevoked(_))));
    assert_eq!(running.sign_out().await, Ok(SignOut::NotSignedIn));
}
