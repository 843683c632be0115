//! Whole sign-ins against a server that is its own provider, on loopback.

mod mock;
mod renewal;
mod sign_in;
mod store;

use callgate_policy::OAuthSpec;
use callgate_web::Client;
use url::Url;

use crate::{AccessToken, Account, Challenge, Error, OAuth, SignIn, TokenStore};

/// A client with nothing in memory, as in a new process.
fn process(store: &TokenStore) -> OAuth {
    OAuth::new(Client::default(), store.clone())
}

fn redirect_uri() -> Url {
    "http://127.0.0.1:1/callback".parse().unwrap()
}

fn with_secret(issuer: Option<&str>) -> OAuthSpec {
    let (client_id, client_secret) = (Some("app".into()), Some("app-secret".to_owned().into()));
    OAuthSpec { issuer: issuer.map(String::from), client_id, client_secret, ..OAuthSpec::default() }
}

fn lacking(scope: &str) -> Challenge {
    Challenge { lacks_scope: true, scopes: vec![scope.into()], ..Challenge::default() }
}

fn parameter(sign_in: &SignIn, name: &str) -> Option<String> {
    sign_in.url().query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

async fn begin(account: &Account) -> Result<SignIn, Error> {
    account.begin(&Challenge::default(), &redirect_uri()).await
}

async fn sign_in(account: &Account) -> AccessToken {
    let sign_in = begin(account).await.unwrap();
    account.finish(&sign_in, &format!("code=the-code&state={}", sign_in.state())).await.unwrap();
    account.token().await.unwrap().unwrap()
}

async fn renew(account: &Account, rejected: &AccessToken) -> Result<AccessToken, Error> {
    account.renew(Some(rejected), &Challenge::default()).await
}
