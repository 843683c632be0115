//! Finds out which era a server speaks, and puts an adapter in front of it for a client of the other era.
//!
//! The client's era is tried first, and only ever with `initialize` or `server/discover`, which run nothing. So no
//! request that may have run is sent again.

mod known;
mod opening;
mod probe;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use callgate_gate::ClientHeaders;
use callgate_mcp::{Era, Json, Message, method};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::known::KnownEra;
pub(crate) use self::known::KnownEras;
pub(crate) use self::opening::Opening;
use crate::handshake::{Handshake, START_TIMEOUT};
use crate::link::Link;
use crate::lost::{Cause, Lost};
use crate::to_legacy::{ToLegacy, input_capabilities, is_list, legacy_capabilities};

/// What is kept from one run of a server to the next.
#[derive(Default)]
pub(crate) struct EraHistory {
    known: Arc<KnownEra>,
    handshake: Arc<Handshake>,
    /// Notified when a probe ends after requests have stopped waiting for it.
    changed: watch::Sender<()>,
    /// Whether the last run ended during its probe.
    exited_on_probe: AtomicBool,
    /// The capabilities that a legacy child has been told its modern clients have.
    declared: Mutex<Option<Json>>,
}

/// Chooses the link for each message to one run of a server.
pub(crate) struct Negotiator {
    pub(crate) server: Arc<Link>,
    history: Arc<EraHistory>,
    links: Mutex<Links>,
    /// Held while the era is in question. It is fair, so that the messages which wait keep their order.
    deciding: Arc<tokio::sync::Mutex<()>>,
    /// Whether a child has been sent a probe that it may not survive.
    is_probing: AtomicBool,
    /// Whether a request has come that may leave state in the server.
    is_used: AtomicBool,
    missing_capability: Once,
    restart: CancellationToken,
}

#[derive(Default)]
struct Links {
    /// Where modern messages go, once that is known.
    modern: Option<Arc<Link>>,
    /// The adapter behind that link, if there is one.
    to_legacy: Option<Arc<ToLegacy>>,
    /// Where legacy messages go, if they need an adapter.
    to_modern: Option<Arc<Link>>,
}

/// The way to the server for one request.
pub(crate) struct Negotiated {
    pub(crate) link: Arc<Link>,
    /// The server's answer, if the request was a `server/discover` that has served as the probe.
    pub(crate) answer: Option<Message>,
    /// Set if a refusal of the request would put the era in question.
    pub(crate) opening: Option<Box<Opening>>,
}

impl From<Arc<Link>> for Negotiated {
    fn from(link: Arc<Link>) -> Self {
        Self { link, answer: None, opening: None }
    }
}

impl EraHistory {
    pub(crate) fn new(
        known: Arc<KnownEra>,
        handshake: Arc<Handshake>,
        changed: watch::Sender<()>,
    ) -> Arc<Self> {
        Arc::new(Self { known, handshake, changed, ..Self::default() })
    }

    /// Adds a request's capabilities to the declared ones, and returns them all.
    fn declare(&self, request: &Message) -> Json {
        let (own, mut declared) = (legacy_capabilities(request), self.declared.lock());
        let earlier = declared.take().unwrap_or_else(Json::null);
        declared.insert(input_capabilities(&earlier).fold(own, |all, (name, it)| all.with(name, it))).clone()
    }

    fn lacks_capability_of(&self, request: &Message) -> bool {
        let declared = self.declared.lock().clone().unwrap_or_else(Json::null);
        input_capabilities(&legacy_capabilities(request)).any(|(name, _)| declared.get(name).is_none())
    }
}

impl Negotiator {
    pub(crate) fn new(server: Arc<Link>, history: Arc<EraHistory>) -> Arc<Self> {
        let links = Links { modern: server.is_adapted().then(|| Arc::clone(&server)), ..Links::default() };
        let (deciding, is_probing, is_used, restart) = Default::default();
        let (links, missing_capability) = (Mutex::new(links), Once::new());
        Arc::new(Self { server, history, links, deciding, is_probing, is_used, missing_capability, restart })
    }

    /// Finds the way for a request. After [`Cause::Restarting`], the server's next run must be asked.
    pub(crate) async fn route(
        self: &Arc<Self>,
        request: &Message,
        headers: &ClientHeaders,
    ) -> Result<Negotiated, Lost> {
        let deciding = Arc::clone(&self.deciding).lock_owned().await;
        if self.restart.is_cancelled() || self.needs_fresh_child(request) {
            return Err(self.restart());
        }
        if !is_list(request) && ![method::DISCOVER, method::LISTEN].contains(&request.method()) {
            self.is_used.store(true, Ordering::Relaxed);
        }
        let link = match request.era() {
            Era::Legacy if request.method() == method::INITIALIZE && !self.server.is_adapted() => {
                let opening = Some(Opening::new(self, request, Some(deciding)));
                return Ok(Negotiated { link: self.link_for_handshake(), answer: None, opening });
            }
            Era::Legacy => Some(self.link_of(Era::Legacy)),
            Era::Modern => self.links.lock().modern.clone(),
        };
        if let Some(link) = link {
            return Ok(self.negotiated(link, request));
        }
        // In a task of its own, so that a client which gives up leaves no half-made handshake behind.
        let (negotiator, request, headers) = (Arc::clone(self), request.clone(), headers.clone());
        let probing = tokio::spawn(async move {
            let (started, _deciding) = (Instant::now(), deciding);
            let found = negotiator.find_modern_link(&request, &headers).await;
            if started.elapsed() > START_TIMEOUT {
                negotiator.history.changed.send_replace(());
            }
            found
        });
        probing.await.unwrap_or_else(|_| Err(Lost::unsent(Cause::Stopping)))
    }

    fn negotiated(self: &Arc<Self>, link: Arc<Link>, request: &Message) -> Negotiated {
        let is_discovery = request.method() == method::DISCOVER && request.is_modern() && !link.is_adapted();
        Negotiated { link, answer: None, opening: is_discovery.then(|| Opening::new(self, request, None)) }
    }

    /// A child takes one handshake. So it starts again for a client that makes its own after all, and, while it has
    /// no state to lose, for one with a capability that it was not told of.
    fn needs_fresh_child(&self, request: &Message) -> bool {
        if self.server.is_http() || self.links.lock().to_legacy.is_none() {
            return false;
        }
        if request.era() == Era::Legacy {
            return request.method() == method::INITIALIZE;
        }
        let lacks_capability = self.history.lacks_capability_of(request);
        if lacks_capability && self.is_used.load(Ordering::Relaxed) {
            self.missing_capability.call_once(|| {
                tracing::warn!(
                    "{} may not use this client's sampling, elicitation or roots: its handshake was made \
                     without them, and a restart would lose its state. Declare them from the first call on, \
                     or give each client a token under `callers`",
                    self.server.pending.inbox.server
                );
            });
            return false;
        }
        lacks_capability
    }

    /// Whether a legacy server needs a modern client's roots before each call.
    pub(crate) fn wants_roots(&self) -> bool {
        self.links.lock().to_legacy.as_ref().is_some_and(|adapter| adapter.wants_roots())
    }

    /// Returns the link for a notification or an answer, which starts no probe.
    pub(crate) async fn link_for_one_way(&self, message: &Message) -> Arc<Link> {
        // An answer does not wait, since a server may ask the client something before it ends the handshake.
        if !message.is_response() {
            drop(self.deciding.lock().await);
        }
        self.link_of(message.era())
    }

    pub(crate) fn link_of(&self, era: Era) -> Arc<Link> {
        let links = self.links.lock();
        let chosen = if era == Era::Modern { &links.modern } else { &links.to_modern };
        Arc::clone(chosen.as_ref().unwrap_or(&self.server))
    }

    fn restart(&self) -> Lost {
        self.restart.cancel();
        Lost::unsent(Cause::Restarting)
    }

    /// Waits until this run must make way for another.
    pub(crate) async fn restart_wanted(&self) {
        self.restart.cancelled().await;
    }

    /// Whether the end of this run is no failure, so that the next should start at once.
    pub(crate) fn expects_restart(&self) -> bool {
        self.is_probing.load(Ordering::SeqCst) || self.is_restarting()
    }

    pub(crate) fn is_restarting(&self) -> bool {
        self.restart.is_cancelled()
    }

    /// Closes the adapters.
    pub(crate) async fn close(&self) {
        let adapted = [Era::Legacy, Era::Modern].map(|era| self.link_of(era));
        for link in adapted.iter().filter(|link| !Arc::ptr_eq(link, &self.server)) {
            link.close().await;
        }
    }
}

/// How Callgate names itself to a server.
pub(crate) fn own_identity() -> Json {
    Json::object([("name", "callgate".into()), ("version", env!("CARGO_PKG_VERSION").into())])
}
