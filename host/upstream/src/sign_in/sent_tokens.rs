//! Remembers the tokens that a server was sent, to mask them if it sends one back.

use std::collections::VecDeque;

use callgate_gate::ServerSecrets;
use callgate_oauth::AccessToken;
use parking_lot::Mutex;

/// A token that has been replaced may still be valid, and may come back in the answer to an earlier request.
const KEPT_TOKENS: usize = 8;

#[derive(Default)]
pub(super) struct SentTokens(Mutex<(VecDeque<AccessToken>, ServerSecrets)>);

impl SentTokens {
    pub(super) fn add(&self, token: &AccessToken) {
        let (tokens, secrets) = &mut *self.0.lock();
        if !tokens.contains(token) {
            tokens.truncate(KEPT_TOKENS - 1);
            tokens.push_front(token.clone());
            *secrets = ServerSecrets::default().with(tokens.iter().map(|it| ("authorization", it.header())));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().0.is_empty()
    }

    /// Masks the tokens in what a server sent.
    pub(super) fn mask(&self, bytes: &mut Vec<u8>) {
        let secrets = self.0.lock().1.clone();
        if secrets.are_in(bytes) {
            *bytes = secrets.masked_start(bytes, bytes.len()).0.into_bytes();
        }
    }
}
