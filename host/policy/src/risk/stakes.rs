//! Which reads and writes matter more than their verb shows.

use super::description::Description;
use super::vocabulary::{Vocabulary, has_phrase};

const CREDENTIALS: Vocabulary = Vocabulary(
    "secret password passwd credential creds apikey env envvar environ printenv dotenv cookie dsn kubeconfig \
     keychain mnemonic localstorage sessionstorage",
);
const CREDENTIAL_PHRASES: &str = "api key, access key, private key, signing key, service key, account key, \
    encryption key, access token, auth token, api token, refresh token, session token, bearer token, \
    connection string, connection uri, connection url, environment variable, config var, seed phrase, \
    storage state, local storage, session storage";
/// After these, a token is a unit of text, a colour or a coin.
const OTHER_TOKENS: Vocabulary = Vocabulary("count estimate design color theme search trending top");

const ACCESS: Vocabulary = Vocabulary(
    "token key permission role policy acl iam access collaborator admin grant invite share webhook firewall \
     protection",
);
const ACCESS_PHRASES: &str = "db user, database user, create user, add user, update user";
const WIDE: Vocabulary = Vocabulary("many bulk all mass everything");
const PRODUCTION: Vocabulary = Vocabulary(
    "merge push publish unpublish release promote prod production deployment rollout migration apply upgrade \
     restore rebase alter transfer dns order dispute coupon price",
);
const PRODUCTION_PHRASES: &str = "rename collection, rename table, rename database, rename repository";
const INFRASTRUCTURE: Vocabulary =
    Vocabulary("kubernetes kubectl k8s openshift helm terraform pulumi cloudformation cluster aws gcp");

/// Why a read may hand the agent credentials.
pub(super) fn credentials(name: &[String], description: &Description) -> Option<String> {
    let names_token = name.last().is_some_and(|word| matches!(word.as_str(), "token" | "tokens"))
        && OTHER_TOKENS.find(name).is_none();
    let word = credential_in(name)
        .or(names_token.then_some("token"))
        .or(name.last().map(String::as_str).filter(|word| *word == "environment"))
        .or_else(|| credential_in(description.object()))?;
    Some(format!("It may return credentials (\"{word}\")."))
}

/// Why a write reaches further than one ordinary record or file.
pub(super) fn reach(name: &[String], description: &Description) -> Option<String> {
    if let Some(word) = credential_in(name).or_else(|| access(name)) {
        return Some(format!("It may change secrets or access (\"{word}\")."));
    }
    if let Some(word) = WIDE.find(name) {
        return Some(format!("It changes much at once (\"{word}\")."));
    }
    // A merge request only proposes a change, unless the name has another "merge".
    let mut unproposed = name.to_vec();
    if let Some(at) = name.windows(2).position(|pair| has_phrase(pair, "merge request").is_some()) {
        unproposed.remove(at);
    }
    let word = PRODUCTION
        .find(&unproposed)
        .or_else(|| has_phrase(name, PRODUCTION_PHRASES))
        .or_else(|| INFRASTRUCTURE.find(name))
        .or_else(|| INFRASTRUCTURE.find(description.opening()))?;
    Some(format!("It may change what is in production (\"{word}\")."))
}

/// The word of a name that speaks of who may do what.
pub(super) fn access(name: &[String]) -> Option<&str> {
    ACCESS
        .find(name)
        .filter(|word| !word.starts_with("key") || Vocabulary("ssh gpg deploy").find(name).is_some())
        .or_else(|| has_phrase(name, ACCESS_PHRASES))
}

fn credential_in(words: &[String]) -> Option<&str> {
    CREDENTIALS.find(words).or_else(|| has_phrase(words, CREDENTIAL_PHRASES))
}
