use std::time::Duration;

use callgate_policy::{OAuthGrant, OAuthSpec};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::mock::{Mock, RESOURCE};
use super::store::shared;
use super::{lacking, process, renew, sign_in, with_secret};
use crate::Error;

/// Makes the local person's token older.
async fn age(mock: &Mock, seconds: u64) {
    let (store, name) = (mock.store(), json!(["grant", null, mock.server()]).to_string());
    let mut grant: Value = store.get(&name).await.unwrap().unwrap();
    grant["issued_at_ms"] = (grant["issued_at_ms"].as_u64().unwrap() - seconds * 1000).into();
    store.put(&name, &grant, Duration::from_secs(600)).await.unwrap();
}

async fn until(condition: impl AsyncFn() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), polling).await.unwrap();
}

#[tokio::test]
async fn many_processes_spend_each_refresh_token_once() {
    for is_shared in [false, true] {
        let mock = Mock::start().await;
        let store = if is_shared { shared(mock.folder.path()).1 } else { mock.store() };
        let account = |_| process(&store).account(&mock.server(), &OAuthSpec::default(), Some("ann"));
        let accounts: Vec<_> = (0..6).map(account).collect();
        let mut token = sign_in(&accounts[0]).await;
        for round in 2..5 {
            let renewed =
                join_all(accounts.iter().chain(&accounts).map(|account| renew(account, &token))).await;
            for result in renewed {
                token = result.unwrap();
                assert_eq!(token.expose(), format!("access-{round}"));
            }
            assert_eq!(mock.requests("/token").len(), round);
        }
    }
}

#[tokio::test]
async fn a_refresh_whose_caller_gave_up_is_still_stored() {
    let mock = Mock::start().await;
    let account = mock.account();
    let token = sign_in(&account).await;
    let pause = mock.shared.pause.lock().await;
    tokio::select! {
        early = renew(&account, &token) => panic!("{early:?}"),
        () = until(async || mock.requests("/token").len() == 2) => drop(pause),
    }
    assert_eq!(renew(&mock.account(), &token).await.unwrap().expose(), "access-2");
    assert_eq!(mock.requests("/token").len(), 2);
}

// Windows cannot rename a folder that holds an open lock file.
#[cfg(unix)]
#[tokio::test]
async fn a_refreshed_token_outlasts_a_failure_of_the_store() {
    let mock = Mock::start().await;
    let account = mock.account();
    let token = sign_in(&account).await;
    let [folder, aside] = ["tokens", "aside"].map(|name| mock.folder.path().join(name));
    let pause = mock.shared.pause.lock().await;
    let failure = async {
        until(async || mock.requests("/token").len() == 2).await;
        std::fs::rename(&folder, &aside).unwrap();
        std::fs::write(&folder, "").unwrap();
        drop(pause);
        until(async || account.token().await.unwrap().unwrap() != token).await;
        std::fs::remove_file(&folder).unwrap();
        std::fs::rename(&aside, &folder).unwrap();
    };
    let renewed = tokio::join!(renew(&account, &token), failure).0.unwrap();
    assert_eq!(renew(&mock.account(), &renewed).await.unwrap().expose(), "access-3");
}

#[tokio::test]
async fn an_old_token_serves_while_the_provider_is_down_and_is_refreshed_afterwards() {
    let mock = Mock::start().await;
    let token = sign_in(&mock.account()).await;
    mock.set("/token", 503, "");
    age(&mock, 3550).await;
    assert_eq!(mock.account().token().await, Ok(Some(token)));
    age(&mock, 50).await;
    assert!(matches!(mock.account().token().await, Err(Error::Unavailable { .. })));
    mock.unset("/token");
    assert_eq!(mock.account().token().await.unwrap().unwrap().expose(), "access-2");
}

#[tokio::test]
async fn a_refresh_token_is_kept_until_the_provider_says_that_it_is_dead() {
    let mock = Mock::start().await;
    let account = mock.account();
    let token = sign_in(&account).await;
    for (status, answer) in [(429, ""), (200, "<html>"), (404, ""), (400, "error=temporarily_unavailable")] {
        mock.set("/token", status, answer);
        assert!(renew(&account, &token).await.is_err());
    }
    mock.set("/token", 200, json!({"access_token": "with-no-new-refresh-token"}));
    let token = renew(&account, &token).await.unwrap();
    mock.unset("/token");
    let token = renew(&account, &token).await.unwrap();
    assert_eq!(token.expose(), "access-2");

    mock.set("/token", 200, "error=bad_refresh_token");
    let asked = mock.requests("/token").len();
    for _ in 0..2 {
        assert_eq!(
            renew(&account, &token).await.unwrap_err().to_string(),
            "your sign-in has expired or was revoked"
        );
    }
    assert_eq!(mock.requests("/token").len(), asked + 1);
}

#[tokio::test]
async fn a_new_provider_gets_nothing_of_the_old_one() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    let account = mock.account();
    let token = sign_in(&account).await;
    mock.set(RESOURCE, 200, json!({"resource": mock.server(), "authorization_servers": [other.origin]}));
    assert!(matches!(renew(&account, &token).await, Err(Error::SignInNeeded(_))));
    assert!(other.requests("/token").is_empty());
    sign_in(&account).await;
    assert_eq!(other.requests("/register").len(), 1);
}

#[tokio::test]
async fn client_credentials_are_shared_by_all_callers_within_the_configured_scopes() {
    let mock = Mock::start().await;
    let spec =
        OAuthSpec { grant: OAuthGrant::ClientCredentials, scopes: vec!["bill".into()], ..with_secret(None) };
    let oauth = process(&mock.store());
    let [ann, bob] = ["ann", "bob"].map(|caller| oauth.account(&mock.server(), &spec, Some(caller)));
    let (anns, bobs) = tokio::join!(ann.token(), bob.token());
    assert_eq!(anns, bobs);
    let token = renew(&bob, &anns.unwrap().unwrap()).await.unwrap();
    assert_eq!(token.expose(), "access-2");
    assert!(matches!(ann.renew(Some(&token), &lacking("admin")).await, Err(Error::Forbidden(_))));
    for form in mock.requests("/token") {
        assert_eq!([&form["grant_type"], &form["scope"]], ["client_credentials", "bill"]);
    }
    assert!(!mock.folder.path().join("tokens").exists());
}
