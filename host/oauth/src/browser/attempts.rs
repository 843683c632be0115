//! Ties a trip to a provider to the browser that started it, by a cookie.
//!
//! Without this, a caller could start a sign-in, pass the provider's URL to someone else, and get that person's token.

use std::time::Duration;

use callgate_web::inbound::secrets_match;
use http::HeaderMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use super::{BrowserError, Cookie, digest, random_bytes, random_id};
use crate::{SignIn, TokenStore};

const LIFETIME: Duration = Duration::from_secs(15 * 60);

/// The open attempts that end at one callback.
pub struct Attempts<'a> {
    /// Where they are kept.
    pub store: &'a TokenStore,
    /// Where the provider sends the browser back to.
    pub callback: Url,
}

/// Attempts that share a bound. Starting one needs no token, so each takes a random place, and replaces any there.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    /// Goes into a cookie, so it has only letters and digits.
    pub name: &'a str,
    /// How many attempts may be open.
    pub places: u32,
}

/// A trip to a provider, and what it is for.
#[derive(Deserialize, Serialize)]
pub struct Attempt<T> {
    /// What the provider was asked.
    pub sign_in: SignIn,
    /// The value that [`Attempts::start`] was given.
    pub purpose: T,
    /// A random value that is also in the browser's cookie. It binds the attempt to that browser.
    secret: String,
}

/// The answer that sends a browser on.
pub struct Redirect {
    /// The `Location` header.
    pub url: Url,
    /// The `Set-Cookie` header.
    pub cookie: String,
}

impl Attempts<'_> {
    /// Stores an attempt, and returns the way to its provider.
    pub async fn start<T: Serialize + Sync>(
        &self,
        group: Group<'_>,
        sign_in: SignIn,
        purpose: T,
    ) -> Result<Redirect, BrowserError> {
        let place = format!("{}-{}", group.name, u32::from_le_bytes(random_bytes()?) % group.places);
        let attempt = Attempt { sign_in, purpose, secret: random_id()? };
        self.store.put(&self.record_name(&place), &attempt, LIFETIME).await?;
        let cookie =
            self.cookie(attempt.sign_in.state()).set(&format!("{place}.{}", attempt.secret), LIFETIME);
        Ok(Redirect { url: attempt.sign_in.url().clone(), cookie })
    }

    /// Returns the attempt that a callback's `query` answers, once, and only to the browser that started it.
    pub async fn resume<T: DeserializeOwned + Send>(
        &self,
        headers: &HeaderMap,
        query: &str,
    ) -> Result<Attempt<T>, BrowserError> {
        let state = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "state");
        let (_, state) = state.ok_or(BrowserError::UnknownAttempt)?;
        let cookie = self.cookie(&state).find(headers).and_then(|value| value.split_once('.'));
        let (place, secret) = cookie.ok_or(BrowserError::UnknownAttempt)?;
        let is_own = |attempt: &Attempt<T>| {
            secrets_match(secret, &attempt.secret) && secrets_match(&state, attempt.sign_in.state())
        };
        // It is read before it is taken, so that a wrong cookie cannot end another browser's attempt.
        let name = self.record_name(place);
        self.store.get(&name).await?.filter(is_own).ok_or(BrowserError::UnknownAttempt)?;
        self.store.take(&name).await?.filter(is_own).ok_or(BrowserError::UnknownAttempt)
    }

    /// The name depends on the callback, so one provider's answer is never taken for another's (a mix-up attack).
    fn record_name(&self, place: &str) -> String {
        format!("attempt/{}", digest(&[self.callback.path(), place]))
    }

    /// Each attempt has its own cookie, so that a person can sign in to several servers at once.
    fn cookie(&self, state: &str) -> Cookie {
        Cookie::new(&format!("callgate-sign-in-{:.12}", digest(&[state])), &self.callback)
    }
}

impl Redirect {
    /// Has the provider ask for a login even if it remembers one, so that the person can use another account.
    pub fn ask_for_login(&mut self) {
        let asked = self.url.clone();
        let others = asked.query_pairs().filter(|(name, _)| name != "prompt");
        self.url.query_pairs_mut().clear().extend_pairs(others).append_pair("prompt", "login");
    }
}
