//! Ties a trip to a provider to the browser that started it, by a cookie.
//!
//! Without this, a caller could start a sign-in, pass the provider's URL to someone else, and get that person's token.

use std::time::Duration;

use callgate_oauth::{SignIn, TokenStore};
use callgate_web::inbound::secrets_match;
use http::HeaderMap;
use http::header::COOKIE;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use super::failure::Failure;

const LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Starting an attempt needs no token, so each takes one of this many places in its group, chosen at random.
const PLACES: u32 = 64;

/// The open attempts that end at one callback.
pub(super) struct Attempts<'a> {
    pub(super) store: &'a TokenStore,
    pub(super) callback: Url,
}

/// A trip to a provider, and what it is for.
#[derive(Deserialize, Serialize)]
pub(super) struct Attempt<T> {
    pub(super) sign_in: SignIn,
    pub(super) purpose: T,
    /// Only the browser's cookie also has this.
    secret: String,
}

/// Where to send the browser, and the `Set-Cookie` header to send it with.
pub(super) struct Redirect {
    pub(super) url: Url,
    pub(super) cookie: String,
}

impl Attempts<'_> {
    /// Stores an attempt. It may replace an earlier one of the same `group`.
    pub(super) async fn start<T: Serialize + Sync>(
        &self,
        group: &str,
        sign_in: SignIn,
        purpose: T,
    ) -> Result<Redirect, Failure> {
        let place = format!("{group}-{}", getrandom::u32().map_err(Failure::Random)? % PLACES);
        let attempt = Attempt { sign_in, purpose, secret: random_id()? };
        self.store.put(&self.record_name(&place), &attempt, LIFETIME).await?;
        let cookie = self.cookie(attempt.sign_in.state(), &format!("{place}.{}", attempt.secret));
        Ok(Redirect { url: attempt.sign_in.url().clone(), cookie })
    }

    /// Returns the attempt that a callback's `query` answers, once, and only to the browser that started it.
    pub(super) async fn resume<T: DeserializeOwned + Send>(
        &self,
        headers: &HeaderMap,
        query: &str,
    ) -> Result<Attempt<T>, Failure> {
        let state = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "state");
        let (_, state) = state.ok_or(Failure::UnknownAttempt)?;
        let cookie = find_cookie(headers, &self.cookie_name(&state)).and_then(|value| value.split_once('.'));
        let (place, secret) = cookie.ok_or(Failure::UnknownAttempt)?;
        let is_own = |attempt: &Attempt<T>| {
            secrets_match(secret, &attempt.secret) && secrets_match(&state, attempt.sign_in.state())
        };
        // It is read before it is taken, so that a wrong cookie cannot end another browser's attempt.
        let name = self.record_name(place);
        self.store.get(&name).await?.filter(is_own).ok_or(Failure::UnknownAttempt)?;
        self.store.take(&name).await?.filter(is_own).ok_or(Failure::UnknownAttempt)
    }

    /// The name depends on the callback, so one provider's answer is never taken for another's (a mix-up attack).
    fn record_name(&self, place: &str) -> String {
        format!("attempt/{}", digest(&[self.callback.path(), place]))
    }

    fn cookie(&self, state: &str, value: &str) -> String {
        // Cookies ignore ports, so on loopback the path keeps this one from the other programs there.
        let scope = if self.is_secure() { "/; Secure" } else { self.callback.path() };
        let (name, seconds) = (self.cookie_name(state), LIFETIME.as_secs());
        format!("{name}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax; Path={scope}")
    }

    /// Each attempt has its own cookie, so that a person can sign in to several servers at once. The `__Host-`
    /// prefix keeps a site on a sibling domain from planting one.
    fn cookie_name(&self, state: &str) -> String {
        let prefix = if self.is_secure() { "__Host-" } else { "" };
        format!("{prefix}callgate-sign-in-{:.12}", digest(&[state]))
    }

    fn is_secure(&self) -> bool {
        self.callback.scheme() == "https"
    }
}

/// Returns 128 random bits, in hex.
pub(super) fn random_id() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(Failure::Random)?;
    Ok(hex::encode(bytes))
}

/// Hashes a list of texts into a name of fixed length.
pub(super) fn digest(parts: &[&str]) -> String {
    hex::encode(Sha256::digest(serde_json::json!(parts).to_string()))
}

/// Reads bytes, because another site's cookie in the same header need not be ASCII.
fn find_cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
        .find_map(|(key, value)| (key == name).then_some(value))
}
