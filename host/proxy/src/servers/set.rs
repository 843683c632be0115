//! Starts each of a session's servers when it is first needed, and lets go of those that a reload replaces.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use callgate_gate::{Caller, PolicySnapshot, ServerIdentity};
use callgate_mcp::Era;
use callgate_policy::ServerSpec;
use callgate_upstream::{
    Account, ChildQuota, Children, Delivery, Handshake, Inbox, ServerHealth, SessionParts, Target, Unrelated,
    Upstream,
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::route::Route;
use super::{identity, mobility, target};
use crate::endpoint::Endpoint;
use crate::era;
use crate::proxy::Proxy;

/// What the servers send that belongs to no request.
pub(crate) type UnrelatedMessages = mpsc::UnboundedReceiver<Box<Delivery<Unrelated>>>;

pub(crate) struct Servers {
    proxy: Arc<Proxy>,
    endpoint: Endpoint,
    /// Charged for what the servers send, until the client has read it.
    account: Account,
    pub(crate) handshake: Arc<Handshake>,
    /// Notified when a server goes, comes or is edited.
    pub(crate) changed: watch::Sender<()>,
    unrelated: mpsc::UnboundedSender<Box<Delivery<Unrelated>>>,
    /// At most two for each server, since the eras never share one.
    started: Mutex<Vec<Started>>,
    /// Those that a reload has replaced, for as long as requests are open with them.
    retired: Mutex<Vec<(Arc<str>, Weak<Upstream>)>>,
    /// Set on a gateway. A client on stdio is alone, so a cache would only start its servers twice.
    on_demand: OnceLock<(Arc<Children>, Arc<dyn ChildQuota>)>,
    closed: AtomicBool,
}

struct Started {
    /// `None` for the server on the command line.
    spec: Option<ServerSpec>,
    era: Era,
    route: Route,
}

impl Started {
    fn runs_like(&self, spec: &ServerSpec) -> bool {
        self.spec.as_ref().is_some_and(|own| own.runs_like(spec))
    }
}

impl Servers {
    pub(crate) fn new(proxy: Arc<Proxy>, endpoint: Endpoint, account: Account) -> (Self, UnrelatedMessages) {
        let (unrelated, received) = mpsc::unbounded_channel();
        let (handshake, changed, started, retired, on_demand, closed) = Default::default();
        (
            Self {
                proxy,
                endpoint,
                account,
                handshake,
                changed,
                unrelated,
                started,
                retired,
                on_demand,
                closed,
            },
            received,
        )
    }

    /// Has the policy's children start only when a request needs one, and be shared as the policy says.
    pub(crate) fn start_on_demand(&self, children: &Arc<Children>, quota: Arc<dyn ChildQuota>) {
        _ = self.on_demand.set((Arc::clone(children), quota));
    }

    pub(crate) fn inbox(&self, server: &str) -> Inbox {
        Inbox::new(server, self.unrelated.clone()).charged_to(self.account.clone())
    }

    /// Takes a server that is running already, for both eras: its one client has chosen what to send it.
    pub(crate) fn adopt(&self, name: &str, target: &Target, upstream: Upstream) {
        let identity = Arc::new(identity::of(target, None));
        let route = Route::unwatched(Arc::new(upstream), name.into(), identity, false);
        self.started.lock().extend([Era::Legacy, Era::Modern].map(|era| Started {
            spec: None,
            era,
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
    pub(crate) fn only(&self, era: Era, caller: &Caller) -> Option<Route> {
        match &self.endpoint {
            Endpoint::One(target) => self.start(None, era, caller, || {
                Some((
                    target::name_of(target),
                    target::without_secrets(target, self.proxy.gate.snapshot().policy()),
                ))
            }),
            Endpoint::Alias(alias) => self.named(alias, era, caller),
            Endpoint::Merged => None,
        }
    }

    pub(crate) fn named(&self, alias: &str, era: Era, caller: &Caller) -> Option<Route> {
        let snapshot = self.proxy.gate.snapshot();
        self.of_spec(snapshot.policy().server(alias)?, era, caller)
    }

    /// Every server of the endpoint that the caller may reach, in the policy's order.
    pub(crate) fn all(&self, era: Era, caller: &Caller) -> Vec<Route> {
        if !self.is_merged() {
            return self.only(era, caller).into_iter().collect();
        }
        let snapshot = self.proxy.gate.snapshot();
        snapshot.policy().servers().iter().filter_map(|spec| self.of_spec(spec, era, caller)).collect()
    }

    /// Names a server that may have been replaced since it sent a message. Its address is left out.
    pub(crate) fn identity_by_name(&self, name: &str) -> ServerIdentity {
        let alias = (!matches!(self.endpoint, Endpoint::One(_))).then(|| name.into());
        ServerIdentity { alias, name: name.into(), ..ServerIdentity::default() }
    }

    /// `caller` is that of the request, since a new token may have other groups or claims than the session's first.
    fn of_spec(&self, spec: &ServerSpec, era: Era, caller: &Caller) -> Option<Route> {
        if self.proxy.gate.server_denial(&spec.alias, caller).is_some() {
            return None;
        }
        self.start(Some(spec), era, caller, || {
            Some((spec.alias.clone(), target::of(spec, &self.proxy.policy_folder)?))
        })
    }

    fn start(
        &self,
        spec: Option<&ServerSpec>,
        era: Era,
        caller: &Caller,
        target: impl FnOnce() -> Option<(String, Target)>,
    ) -> Option<Route> {
        let mut started = self.started.lock();
        if let Some(known) = started.iter().find(|known| known.era == era && known.spec.as_ref() == spec) {
            return Some(known.route.clone());
        }
        if let Some(spec) = spec
            && let Some(known) = started.iter_mut().find(|known| known.era == era && known.runs_like(spec))
        {
            (known.spec, known.route.health) = (Some(spec.clone()), self.health(&known.route, spec));
            return Some(known.route.clone());
        }
        let (name, target) = target().filter(|_| !self.closed.load(Ordering::SeqCst))?;
        let handshake = if era::has_session(era) { Arc::clone(&self.handshake) } else { Arc::default() };
        let target = self.proxy.sign_ins.attach(target, &name, caller);
        let identity = Arc::new(identity::of(&target, spec.map(|spec| spec.alias.as_str())));
        let (inbox, changed) = (self.inbox(&name), self.changed.clone());
        let upstream = match (spec, &target, self.on_demand.get().cloned()) {
            (Some(spec), Target::Command(_), Some((children, quota))) => {
                let session = SessionParts { caller: &caller.id, era, inbox, handshake, changed, quota };
                children.connect(spec, target, session)
            }
            _ => self.proxy.connector.connect(target, inbox, handshake, changed),
        };
        let mut route = Route::unwatched(Arc::new(upstream), name.into(), identity, self.is_merged());
        if let Some(spec) = spec {
            route.health = self.health(&route, spec);
        }
        self.retire(&mut started, |known| known.era == era && known.route.name == route.name);
        started.push(Started { spec: spec.cloned(), era, route: route.clone() });
        Some(route)
    }

    fn health(&self, route: &Route, spec: &ServerSpec) -> Arc<ServerHealth> {
        ServerHealth::new(&route.upstream, spec, &self.proxy.connector.breakers, self.changed.clone())
    }

    /// Lets go of the servers that a reload removed, edited or took from the session's caller. Each stops once its
    /// open requests are answered.
    pub(crate) fn apply_reload(&self, old: &PolicySnapshot, new: &PolicySnapshot, caller: &Caller) {
        let [old, new] = [old, new].map(|snapshot| snapshot.policy());
        let is_moved = |alias: &str| old.is_server_for(alias, caller) != new.is_server_for(alias, caller);
        if new.servers().iter().any(|spec| is_moved(&spec.alias)) {
            let is_taken =
                |alias: &str| is_moved(alias) && self.proxy.gate.server_denial(alias, caller).is_some();
            self.retire(&mut self.started.lock(), |known| known.route.alias().is_some_and(is_taken));
            self.changed.send_replace(());
        }
        let (old, new) = (old.servers(), new.servers());
        self.retire(&mut self.started.lock(), |known| {
            known.spec.is_some() && !new.iter().any(|spec| known.runs_like(spec))
        });
        let own = |spec: &&ServerSpec| self.alias().is_none_or(|alias| spec.alias == alias);
        if !old.iter().filter(own).eq(new.iter().filter(own)) {
            self.changed.send_replace(());
        }
    }

    /// Whether the session starts the command after `--` for itself.
    pub(crate) fn starts_command(&self) -> bool {
        matches!(self.endpoint, Endpoint::One(Target::Command(_)))
    }

    /// Lets go of a server, so that the next message for it starts it anew.
    pub(crate) fn release(&self, route: &Route) {
        self.retire(&mut self.started.lock(), |known| known.route.is(route));
    }

    fn retire(&self, started: &mut Vec<Started>, chosen: impl Fn(&Started) -> bool) {
        let mut retired = self.retired.lock();
        retired.retain(|(_, upstream)| upstream.strong_count() > 0);
        let leaving = started.extract_if(.., |known| chosen(known));
        retired.extend(leaving.map(|known| (known.route.name, Arc::downgrade(&known.route.upstream))));
    }

    /// The servers of this alias that may be waiting for the client's answer: the current one, and those it replaced.
    pub(crate) fn with_predecessors(&self, alias: &str, caller: &Caller) -> Vec<Route> {
        let current = self.named(alias, Era::Legacy, caller);
        let retired = self.retired.lock();
        let old = retired.iter().filter(|(name, _)| **name == *alias).filter_map(|(name, upstream)| {
            let (identity, merged) = (Arc::new(self.identity_by_name(name)), self.is_merged());
            Some(Route::unwatched(upstream.upgrade()?, Arc::clone(name), identity, merged))
        });
        old.chain(current).collect()
    }

    /// Whether another replica could carry on with these servers.
    pub(crate) fn can_move(&self) -> bool {
        self.handshake.shared_session().is_some_and(|shared| self.is_merged() || !shared.is_pinned())
            && mobility::can_move(&self.proxy, &self.endpoint)
    }

    /// Stops the policy's servers that were started for a client's probe, once it has chosen the handshake.
    pub(crate) fn release_probed(&self) {
        self.started.lock().retain(|known| era::has_session(known.era) || known.spec.is_none());
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.retire(&mut self.started.lock(), |_| true);
        self.retired
            .lock()
            .iter()
            .filter_map(|(_, upstream)| upstream.upgrade())
            .for_each(|held| held.stop_soon());
    }
}
