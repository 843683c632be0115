//! Finds the server of a resource. URIs pass unchanged, since tools' results and other resources refer to them.

use callgate_mcp::Message;

use super::lists::{RESOURCES, TEMPLATES};
use crate::servers::Route;
use crate::session::Request;

/// How well a server's lists fit a URI, worst first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Scheme,
    /// With the length of the template's fixed start.
    Template(usize),
    Listed,
}

impl Request {
    /// The first server that lists the URI, else the one with the closest template, else the only one that has
    /// its scheme, else the only one with resources at all. No other server learns of it.
    pub(super) async fn find_resource(&self, uri: &str, like: &Message) -> Option<Route> {
        let version = self.session.gate.snapshot();
        let mut routes = self.session.servers.all(self.modern);
        routes.retain(|route| RESOURCES.is_allowed(version.policy(), route));
        if self.best_fit(uri, &routes).is_none_or(|(fit, _)| fit == Fit::Scheme) {
            tokio::join!(
                self.gather(RESOURCES, routes.clone(), like),
                self.gather(TEMPLATES, routes.clone(), like)
            );
        }
        match self.best_fit(uri, &routes) {
            Some((Fit::Scheme, _)) => routes.retain(|route| self.fit(uri, route).is_some()),
            Some((_, route)) => return Some(route),
            None => routes.retain(|route| {
                self.session.directory.0.lock().contains_key(&(RESOURCES, route.name.to_string()))
            }),
        }
        routes.pop().filter(|_| routes.is_empty())
    }

    fn best_fit(&self, uri: &str, routes: &[Route]) -> Option<(Fit, Route)> {
        let fits = routes.iter().rev().filter_map(|route| Some((self.fit(uri, route)?, route.clone())));
        fits.max_by(|a, b| a.0.cmp(&b.0))
    }

    fn fit(&self, uri: &str, route: &Route) -> Option<Fit> {
        let scheme = |uri: &str| uri.split_once(':').map(|(scheme, _)| scheme.to_owned());
        let rank = |known: &String| match known.split_once('{') {
            _ if known == uri => Some(Fit::Listed),
            Some((start, _)) if uri.starts_with(start) => Some(Fit::Template(start.len())),
            _ => (scheme(known) == scheme(uri)).then_some(Fit::Scheme),
        };
        self.recall(RESOURCES, route, rank).max(self.recall(TEMPLATES, route, rank))
    }
}
