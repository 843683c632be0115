//! Fetches the servers' lists, and remembers what each listed so that requests can be routed.

use std::collections::HashMap;
use std::sync::Arc;

use callgate_gate::Gate;
use callgate_mcp::{Json, List, Message, printable};
use parking_lot::Mutex;

use super::fan_out;
use crate::servers::Route;
use crate::session::request::Request;

/// A list, and the alias of the server that gave it.
type Key = (List, Arc<str>);

pub(super) struct Directory {
    gate: Arc<Gate>,
    /// The names or URIs on each server's last list. A list is bounded by the size of a message.
    listed: Mutex<HashMap<Key, Vec<String>>>,
}

impl Directory {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self { gate, listed: Mutex::default() }
    }

    /// Returns the unfiltered items of each server that answers, asked for in the revision of the request `like`.
    pub(super) async fn fetch(
        &self,
        list: List,
        routes: Vec<Route>,
        request: &Request,
        like: &Message,
    ) -> Vec<(Route, Vec<Json>)> {
        let read =
            |route: Route| async move { route.upstream.list(list, like, &request.client.headers).await };
        let mut fetched = Vec::new();
        for (route, outcome) in fan_out::with_each(routes, list.method(), request, like, read).await {
            match outcome {
                Some(Ok(items)) => {
                    let names = items.iter().filter_map(|item| list.name_of(item)).collect();
                    self.listed.lock().insert((list, Arc::clone(&route.name)), names);
                    fetched.push((route, items));
                }
                Some(Err(lost)) if lost.cause.awaits_sign_in() => {}
                failed if list == List::Tools => {
                    let cause = failed
                        .and_then(Result::err)
                        .map_or_else(|| "it is too slow".into(), |lost| lost.to_string());
                    tracing::warn!("the tools of {} are left out: {}", route.name, printable(&cause));
                }
                _ => {}
            }
        }
        let snapshot = self.gate.snapshot();
        self.listed
            .lock()
            .retain(|(_, alias), _| snapshot.policy().servers().iter().any(|spec| *spec.alias == **alias));
        fetched
    }

    /// Returns the highest rank among the names on a server's last list.
    pub(super) fn best<T: Ord>(
        &self,
        list: List,
        route: &Route,
        rank: impl Fn(&String) -> Option<T>,
    ) -> Option<T> {
        self.listed.lock().get(&(list, Arc::clone(&route.name)))?.iter().filter_map(rank).max()
    }

    /// Whether a server has ever given this list.
    pub(super) fn has(&self, list: List, route: &Route) -> bool {
        self.listed.lock().contains_key(&(list, Arc::clone(&route.name)))
    }
}
