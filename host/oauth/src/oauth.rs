//! What all of a process's sign-ins share.

use std::collections::HashMap;
use std::sync::Arc;

use callgate_policy::{OAuthGrant, OAuthSpec};
use callgate_web::Client;
use parking_lot::Mutex;
use serde_json::json;
use url::Url;

use crate::account::{Account, Cache};
use crate::store::TokenStore;

/// Past this many accounts, those that are not in use are dropped from memory.
const MAX_CACHED: usize = 10_000;

/// An OAuth client. Clones share their tokens.
#[derive(Clone)]
pub struct OAuth {
    web: Client,
    tokens: TokenStore,
    caches: Arc<Mutex<HashMap<String, Arc<Cache>>>>,
}

impl OAuth {
    /// Makes a client. Nothing is read until an account is used.
    pub fn new(web: Client, tokens: TokenStore) -> Self {
        Self { web, tokens, caches: Arc::default() }
    }

    /// Returns a caller's access to a server. With no caller, it is that of the person at this machine. All callers
    /// share an account that uses `client_credentials`.
    pub fn account(&self, server: &Url, spec: &OAuthSpec, caller: Option<&str>) -> Account {
        let mut server = server.clone();
        server.set_fragment(None);
        let name = match spec.grant {
            OAuthGrant::AuthorizationCode => json!(["grant", caller, server]),
            OAuthGrant::ClientCredentials => {
                let secret = spec.client_secret.as_ref().map(|secret| secret.expose());
                json!(["service", server, spec.issuer, spec.client_id, secret, spec.scopes])
            }
        };
        let name = name.to_string();
        let cache = self.cache(&name);
        Account::new(self.web.clone(), self.tokens.clone(), server, spec.clone(), name, cache)
    }

    /// Returns the store, which also keeps short-lived secrets for any replica to read.
    pub fn tokens(&self) -> &TokenStore {
        &self.tokens
    }

    pub(crate) fn web(&self) -> &Client {
        &self.web
    }

    fn cache(&self, name: &str) -> Arc<Cache> {
        let mut caches = self.caches.lock();
        if caches.len() >= MAX_CACHED && !caches.contains_key(name) {
            caches.retain(|_, cache| Arc::strong_count(cache) > 1);
        }
        Arc::clone(caches.entry(name.to_owned()).or_default())
    }
}
