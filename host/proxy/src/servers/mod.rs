//! The servers that one session reaches. Each is started when it is first needed.

mod route;
mod target;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use callgate_gate::Version;
use callgate_policy::ServerSpec;
use callgate_upstream::{Connection, Delivery, Handshake, Inbox, Target, Unrelated};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

pub(crate) use self::route::{Route, SEPARATOR, from_merged_id, outward};
pub use self::target::remote;
use crate::Proxy;

/// What a client is served.
#[derive(Clone)]
pub enum Endpoint {
    /// The server on the command line.
    One(Target),
    /// One of the policy's `servers`, under its own names.
    Alias(Arc<str>),
    /// All of the policy's `servers`, as one.
    Merged,
}

pub(crate) struct Servers {
    proxy: Arc<Proxy>,
    endpoint: Endpoint,
    pub(crate) handshake: Arc<Handshake>,
    /// Told when a server goes, comes or is edited.
    pub(crate) changed: watch::Sender<()>,
    unrelated: mpsc::UnboundedSender<Delivery<Unrelated>>,
    /// At most two for each server, since the eras never share one.
    started: Mutex<Vec<Started>>,
    closed: AtomicBool,
}

struct Started {
    /// `None` for the server on the command line.
    spec: Option<ServerSpec>,
    modern: bool,
    route: Route,
}

impl Servers {
    pub(crate) fn new(
        proxy: Arc<Proxy>,
        endpoint: Endpoint,
    ) -> (Self, mpsc::UnboundedReceiver<Delivery<Unrelated>>) {
        let (unrelated, received) = mpsc::unbounded_channel();
        let (handshake, changed, started, closed) = Default::default();
        (Self { proxy, endpoint, handshake, changed, unrelated, started, closed }, received)
    }

    pub(crate) fn inbox(&self, server: &str) -> Inbox {
        Inbox { server: server.into(), messages: self.unrelated.clone() }
    }

    /// Takes a server that is running already, for both eras: its one client has chosen what to send it.
    pub(crate) fn adopt(&self, name: &str, connection: Connection) {
        let route =
            Route { connection: Arc::new(connection), name: name.into(), aliased: false, merged: false };
        self.started.lock().extend([false, true].map(|modern| Started {
            spec: None,
            modern,
            route: route.clone(),
        }));
    }

    pub(crate) fn is_merged(&self) -> bool {
        matches!(self.endpoint, Endpoint::Merged)
    }

    /// The alias of an endpoint that serves one of the policy's servers alone.
    pub(crate) fn alias(&self) -> Option<&str> {
        if let Endpoint::Alias(alias) = &self.endpoint { Some(alias) } else { None }
    }

    /// The one server of an endpoint that is not merged, unless it has been removed.
    pub(crate) fn only(&self, modern: bool) -> Option<Route> {
        match &self.endpoint {
            Endpoint::One(target) => {
                self.start(None, modern, || Some((target::name_of(target), target.clone())))
            }
            Endpoint::Alias(alias) => self.named(alias, modern),
            Endpoint::Merged => None,
        }
    }

    pub(crate) fn named(&self, alias: &str, modern: bool) -> Option<Route> {
        let version = self.proxy.gate.version();
        self.of_spec(version.policy().servers().iter().find(|spec| spec.alias == alias)?, modern)
    }

    /// Every server of the endpoint, in the policy's order.
    pub(crate) fn all(&self, modern: bool) -> Vec<Route> {
        if !self.is_merged() {
            return self.only(modern).into_iter().collect();
        }
        self.proxy
            .gate
            .version()
            .policy()
            .servers()
            .iter()
            .filter_map(|spec| self.of_spec(spec, modern))
            .collect()
    }

    fn of_spec(&self, spec: &ServerSpec, modern: bool) -> Option<Route> {
        self.start(Some(spec), modern, || {
            Some((spec.alias.clone(), target::of(spec, &self.proxy.policy_folder)?))
        })
    }

    fn start(
        &self,
        spec: Option<&ServerSpec>,
        modern: bool,
        target: impl FnOnce() -> Option<(String, Target)>,
    ) -> Option<Route> {
        let mut started = self.started.lock();
        if let Some(known) =
            started.iter().find(|known| known.modern == modern && known.spec.as_ref() == spec)
        {
            return Some(known.route.clone());
        }
        let (name, target) = target().filter(|_| !self.closed.load(Ordering::SeqCst))?;
        let handshake = if modern { Arc::default() } else { Arc::clone(&self.handshake) };
        let connection =
            self.proxy.connector.connect(target, self.inbox(&name), handshake, self.changed.clone());
        let route = Route {
            connection: Arc::new(connection),
            name: name.into(),
            aliased: spec.is_some(),
            merged: self.is_merged(),
        };
        started.retain(|known| known.modern != modern || known.route.name != route.name);
        started.push(Started { spec: spec.cloned(), modern, route: route.clone() });
        Some(route)
    }

    /// Lets go of the servers that a reload removed or edited. Each stops once its open requests are answered.
    pub(crate) fn follow(&self, old: &Version, new: &Version) {
        let (old, new) = (old.policy().servers(), new.policy().servers());
        self.started.lock().retain(|known| known.spec.as_ref().is_none_or(|spec| new.contains(spec)));
        let own = |spec: &&ServerSpec| self.alias().is_none_or(|alias| spec.alias == alias);
        if !old.iter().filter(own).eq(new.iter().filter(own)) {
            self.changed.send_replace(());
        }
    }

    /// Stops the policy's servers that were started for a client's probe, once it has chosen the handshake.
    pub(crate) fn release_modern(&self) {
        self.started.lock().retain(|known| !known.modern || known.spec.is_none());
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.started.lock().clear();
    }
}
