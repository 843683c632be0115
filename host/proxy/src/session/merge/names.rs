//! Merged names: `ALIAS__NAME`, within the 64 of `A-Za-z0-9_-` that every client takes.

use callgate_mcp::Message;
use sha2::{Digest, Sha256};

use super::lists::List;
use crate::servers::{Route, SEPARATOR};
use crate::session::Request;

const MAX_LENGTH: usize = 64;
const HASH_DIGITS: usize = 8;

/// A name that does not fit is cut and cleaned, and ends in a hash of what it was.
pub(super) fn merged(alias: &str, name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let whole = format!("{alias}{SEPARATOR}{name}");
    if whole.len() <= MAX_LENGTH && whole.chars().all(plain) {
        return whole;
    }
    let kept: String =
        whole.chars().map(|c| if plain(c) { c } else { '_' }).take(MAX_LENGTH - HASH_DIGITS - 1).collect();
    format!("{kept}-{:.HASH_DIGITS$}", hex::encode(Sha256::digest(name)))
}

fn ends_in_hash(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(_, hash)| {
        hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

impl Request {
    /// The server of a merged name, and its own name for the thing.
    pub(super) async fn find_named(&self, list: List, name: &str, like: &Message) -> Option<(Route, String)> {
        let (alias, own) = name.split_once(SEPARATOR)?;
        let route = self.session.servers.named(alias, self.modern)?;
        if !ends_in_hash(own) {
            return Some((route, own.into()));
        }
        let recall =
            || self.recall(list, &route, |known| (merged(alias, known) == name).then(|| known.clone()));
        if recall().is_none() {
            self.gather(list, vec![route.clone()], like).await;
        }
        let own = recall().unwrap_or_else(|| own.into());
        Some((route, own))
    }
}
