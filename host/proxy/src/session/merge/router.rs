//! Finds which of the merged servers a request is for.
//!
//! Tools, prompts and tasks carry their server's alias. URIs pass unchanged, since tools' results and other
//! resources refer to them, so a resource's server is found from the servers' lists.

use std::sync::Arc;

use callgate_gate::Gate;
use callgate_mcp::{ItemKind, List, Message, Operation, OperationKind, code, merged_name};

use super::directory::Directory;
use super::names;
use crate::era;
use crate::servers::{Route, Servers};
use crate::session::request::Request;

pub(super) struct Router {
    pub(super) gate: Arc<Gate>,
    pub(super) servers: Arc<Servers>,
    pub(super) directory: Arc<Directory>,
}

/// The JSON-RPC error for a request that can go to no server.
pub(in crate::session) struct Unroutable {
    pub(in crate::session) code: i64,
    pub(in crate::session) cause: String,
}

/// How well a server's lists fit a URI, worst first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Scheme,
    /// With the length of the template's fixed start.
    Template(usize),
    Listed,
}

impl Router {
    pub(super) async fn route(
        &self,
        request: &Request,
        operation: Operation,
    ) -> Result<(Route, Operation), Unroutable> {
        let invalid = |cause: String| Unroutable::new(code::INVALID_PARAMS, cause);
        let (message, name) = (operation.message(), operation.name());
        let text_at =
            |key| message.at(&[key]).and_then(|value| Some(value.as_str()?.into_owned())).unwrap_or_default();
        let (route, own_name) = match (operation.item(), operation.kind()) {
            (Some(ItemKind::Tool), _) => {
                let found = self.find_named(List::Tools, name, request, message).await;
                found.map(|(route, own)| (route, Some(own))).ok_or_else(|| Unroutable::unknown_tool(name))?
            }
            (Some(ItemKind::Prompt), _) => {
                let found = self.find_named(List::Prompts, name, request, message).await;
                found
                    .map(|(route, own)| (route, Some(own)))
                    .ok_or_else(|| invalid(format!("Unknown prompt: {name}")))?
            }
            (Some(ItemKind::Resource), _) => (
                self.find_resource(name, request, message).await.ok_or_else(|| not_found(request, name))?,
                None,
            ),
            (Some(ItemKind::Method), _) => {
                {
                    let cause = format!(
                        "Method not found: {name}. Send a server's own methods to /mcp/ALIAS, or use --server."
                    );
                    return Err(Unroutable::new(code::METHOD_NOT_FOUND, cause));
                };
            }
            (None, OperationKind::Task) => {
                let route = merged_name::split(&text_at("taskId"))
                    .and_then(|(alias, _)| self.servers.named(alias, request.era, &request.client.caller));
                (route.ok_or_else(|| invalid("Unknown task".into()))?, None)
            }
            (None, _) => (
                self.find_resource(&text_at("uri"), request, message)
                    .await
                    .ok_or_else(|| not_found(request, &text_at("uri")))?,
                None,
            ),
        };
        let operation = match own_name {
            Some(name) => operation.with_name(&name).map_err(invalid)?,
            None => operation,
        };
        let operation = route.inward(operation).map_err(invalid)?;
        Ok((route, operation))
    }

    /// The server of a merged name, and its own name for the tool or prompt.
    async fn find_named(
        &self,
        list: List,
        name: &str,
        request: &Request,
        like: &Message,
    ) -> Option<(Route, String)> {
        let (alias, own) = merged_name::split(name)?;
        let route = self.servers.named(alias, request.era, &request.client.caller)?;
        if !names::ends_in_hash(own) {
            return Some((route, own.into()));
        }
        let listed = || {
            self.directory
                .best(list, &route, |known| (names::merged(alias, known) == name).then(|| known.clone()))
        };
        if listed().is_none() {
            self.directory.fetch(list, vec![route.clone()], request, like).await;
        }
        let own = listed().unwrap_or_else(|| own.into());
        Some((route, own))
    }

    /// The first server that lists the URI, else the one with the closest template, else the only one that has
    /// its scheme, else the only one with resources at all. No other server learns of it.
    ///
    /// A server whose resources the caller may not use is chosen only if it fits better than the rest, or if there
    /// is no other. The gate then denies the request, instead of another server receiving it.
    pub(super) async fn find_resource(&self, uri: &str, request: &Request, like: &Message) -> Option<Route> {
        let is_open =
            |route: &Route| self.gate.responses().offers(ItemKind::Resource, &request.requester(route));
        let (mut open, closed): (Vec<_>, Vec<_>) =
            self.servers.all(request.era, &request.client.caller).into_iter().partition(is_open);
        if open.is_empty() && closed.len() == 1 {
            return closed.into_iter().next();
        }
        let fit = match self.best_fit(uri, &open, request, like).await {
            Some((Fit::Listed | Fit::Template(_), route)) => return Some(route),
            weak => weak.map(|(fit, _)| fit),
        };
        match self.best_fit(uri, &closed, request, like).await {
            Some((closed_fit, route)) if Some(&closed_fit) > fit.as_ref() => return Some(route),
            _ if open.is_empty() => return closed.into_iter().next(),
            _ if fit.is_some() => open.retain(|route| self.fit(uri, route).is_some()),
            _ => open.retain(|route| self.directory.has(List::Resources, route)),
        }
        open.pop().filter(|_| open.is_empty())
    }

    /// Returns the first server that fits best. Their lists are fetched anew unless one already covers the URI.
    async fn best_fit(
        &self,
        uri: &str,
        routes: &[Route],
        request: &Request,
        like: &Message,
    ) -> Option<(Fit, Route)> {
        let best = || {
            routes
                .iter()
                .rev()
                .filter_map(|route| Some((self.fit(uri, route)?, route.clone())))
                .max_by(|a, b| a.0.cmp(&b.0))
        };
        if best().is_none_or(|(fit, _)| fit == Fit::Scheme) {
            let fetch = |list| self.directory.fetch(list, routes.to_vec(), request, like);
            tokio::join!(fetch(List::Resources), fetch(List::ResourceTemplates));
        }
        best()
    }

    fn fit(&self, uri: &str, route: &Route) -> Option<Fit> {
        let scheme = |uri: &str| uri.split_once(':').map(|(scheme, _)| scheme.to_owned());
        let rank = |known: &String| match known.split_once('{') {
            _ if known == uri => Some(Fit::Listed),
            Some((start, _)) if uri.starts_with(start) => Some(Fit::Template(start.len())),
            _ => (scheme(known) == scheme(uri)).then_some(Fit::Scheme),
        };
        self.directory.best(List::Resources, route, rank).max(self.directory.best(
            List::ResourceTemplates,
            route,
            rank,
        ))
    }
}

impl Unroutable {
    pub(in crate::session) fn new(code: i64, cause: impl Into<String>) -> Self {
        Self { code, cause: cause.into() }
    }

    pub(in crate::session) fn unknown_tool(name: &str) -> Self {
        Self::new(code::INVALID_PARAMS, format!("Unknown tool: {name}"))
    }
}

fn not_found(request: &Request, uri: &str) -> Unroutable {
    Unroutable::new(
        era::resource_not_found(request.era),
        format!("Resource not found on any server: {}", ItemKind::Resource.loggable(uri)),
    )
}
