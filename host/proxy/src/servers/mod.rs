//! The servers that one session reaches. Each is started when it is first needed.

mod route;
mod target;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use callgate_gate::PolicySnapshot;
use callgate_policy::{Address, ServerSpec};
use callgate_upstream::{Connection, Delivery, Handshake, Inbox, Target, Unrelated};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

pub(crate) use self::route::{Route, SEPARATOR, from_merged_id, outward};
pub use self::target::{remote, target_of};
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
    unrelated: mpsc::UnboundedSender<Box<Delivery<Unrelated>>>,
    /// At most two for each server, since the eras never share one.
    started: Mutex<Vec<Started>>,
    /// Those that a reload has replaced, for as long as requests are open with them.
    retired: Mutex<Vec<(Arc<str>, Weak<Connection>)>>,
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
    ) -> (Self, mpsc::UnboundedReceiver<Box<Delivery<Unrelated>>>) {
        let (unrelated, received) = mpsc::unbounded_channel();
        let (handshake, changed, started, retired, closed) = Default::default();
        (Self { proxy, endpoint, handshake, changed, unrelated, started, retired, closed }, received)
    }

    pub(crate) fn inbox(&self, server: &str) -> Inbox {
        Inbox { server: server.into(), messages: self.unrelated.clone() }
    }

    /// Takes a server that is running already, for both eras: its one client has chosen what to send it.
    pub(crate) fn adopt(&self, name: &str, target: &Target, connection: Connection) {
        let route = Route {
            place: Arc::new(target::place_of(target, None)),
            connection: Arc::new(connection),
            name: name.into(),
            aliased: false,
            merged: false,
        };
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
        let version = self.proxy.gate.snapshot();
        self.of_spec(version.policy().servers().iter().find(|spec| spec.alias == alias)?, modern)
    }

    /// Every server of the endpoint, in the policy's order.
    pub(crate) fn all(&self, modern: bool) -> Vec<Route> {
        if !self.is_merged() {
            return self.only(modern).into_iter().collect();
        }
        self.proxy
            .gate
            .snapshot()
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
        let place = Arc::new(target::place_of(&target, spec.map(|spec| spec.alias.as_str())));
        let connection =
            self.proxy.connector.connect(target, self.inbox(&name), handshake, self.changed.clone());
        let route = Route {
            connection: Arc::new(connection),
            name: name.into(),
            place,
            aliased: spec.is_some(),
            merged: self.is_merged(),
        };
        self.retire(&mut started, |known| known.modern == modern && known.route.name == route.name);
        started.push(Started { spec: spec.cloned(), modern, route: route.clone() });
        Some(route)
    }

    /// Lets go of the servers that a reload removed or edited. Each stops once its open requests are answered.
    pub(crate) fn follow(&self, old: &PolicySnapshot, new: &PolicySnapshot) {
        let (old, new) = (old.policy().servers(), new.policy().servers());
        self.retire(&mut self.started.lock(), |known| {
            known.spec.as_ref().is_some_and(|spec| !new.contains(spec))
        });
        let own = |spec: &&ServerSpec| self.alias().is_none_or(|alias| spec.alias == alias);
        if !old.iter().filter(own).eq(new.iter().filter(own)) {
            self.changed.send_replace(());
        }
    }

    fn retire(&self, started: &mut Vec<Started>, chosen: impl Fn(&Started) -> bool) {
        let mut retired = self.retired.lock();
        retired.retain(|(_, connection)| connection.strong_count() > 0);
        let leaving = started.extract_if(.., |known| chosen(known));
        retired.extend(leaving.map(|known| (known.route.name, Arc::downgrade(&known.route.connection))));
    }

    /// The servers of this name that may be waiting for an answer from the client: `current`, and its forerunners.
    pub(crate) fn askers(&self, name: &str, current: Option<Route>) -> Vec<Route> {
        let retired = self.retired.lock();
        let old = retired.iter().filter(|(own, _)| **own == *name).filter_map(|(name, connection)| {
            Some(Route {
                connection: connection.upgrade()?,
                name: Arc::clone(name),
                place: Arc::default(),
                aliased: true,
                merged: self.is_merged(),
            })
        });
        old.chain(current).collect()
    }

    /// Whether another replica could carry on with these servers.
    pub(crate) fn can_move(&self) -> bool {
        self.handshake.shared_session().is_some_and(|shared_session| !shared_session.is_pinned())
            && is_all_http(&self.proxy, &self.endpoint)
    }

    pub(crate) fn no_room(&self) -> Option<String> {
        self.proxy.connector.full()
    }

    /// Stops the policy's servers that were started for a client's probe, once it has chosen the handshake.
    pub(crate) fn release_modern(&self) {
        self.started.lock().retain(|known| !known.modern || known.spec.is_none());
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.retire(&mut self.started.lock(), |_| true);
        self.retired
            .lock()
            .iter()
            .filter_map(|(_, connection)| connection.upgrade())
            .for_each(|held| held.stop_soon());
    }
}

/// Whether none of an endpoint's servers is a child, or is known to speak HTTP+SSE.
pub(crate) fn is_all_http(proxy: &Proxy, endpoint: &Endpoint) -> bool {
    let alias = match endpoint {
        Endpoint::One(target) => return matches!(target, Target::Url(remote) if !remote.sse),
        Endpoint::Alias(alias) => Some(&**alias),
        Endpoint::Merged => None,
    };
    let version = proxy.gate.snapshot();
    let mut own =
        version.policy().servers().iter().filter(|spec| alias.is_none_or(|alias| spec.alias == alias));
    own.all(|spec| matches!(spec.address, Address::Url { sse: false, .. }))
}
