//! What a session that several replicas serve knows of its servers' own sessions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::http::Remote;

/// Each copy of a session has 2^32 request ids to itself, and all stay exact in a JavaScript number.
const ID_BITS: u32 = 32;
const MAX_SERVERS: usize = 1024;

/// One replica's copy. Whoever holds it carries its changes to the others, and theirs to it.
pub struct SharedSession {
    pub(crate) ids: Arc<AtomicU64>,
    digest: fn(&str) -> String,
    /// By the server's name, with whether the others have yet to hear of it.
    sessions: Mutex<BTreeMap<String, (ServerSession, bool)>>,
    kept: AtomicBool,
    pinned: AtomicBool,
    /// Told when there is something new for the others.
    pub changed: Notify,
}

/// A session with a Streamable HTTP server.
#[derive(Clone, PartialEq)]
pub struct ServerSession {
    /// A digest of the server's URL and headers. The session is never named to any other.
    pub place: String,
    /// `None` if the server issues none.
    pub id: Option<String>,
    /// The revision that it agreed to.
    pub version: Option<String>,
}

/// One server's part in a [`SharedSession`].
pub(crate) struct SharedSessionEntry {
    pub(crate) shared_session: Arc<SharedSession>,
    name: String,
    place: String,
}

impl SharedSession {
    /// How many copies one session may have in its life.
    pub const MAX_COPIES: u64 = 1 << 20;

    /// No two copies of a session may have the same number. `digest` hides the secrets in a server's address.
    pub fn new(copy: u64, digest: fn(&str) -> String) -> Arc<Self> {
        let (sessions, kept, pinned, changed) = Default::default();
        let ids = Arc::new(AtomicU64::new(copy << ID_BITS));
        Arc::new(Self { ids, digest, sessions, kept, pinned, changed })
    }

    /// The sessions that were opened here, and that the others do not know.
    pub fn unsaved(&self) -> Vec<(String, ServerSession)> {
        let sessions = self.sessions.lock();
        let unsaved = sessions.iter().filter(|(_, (_, unsaved))| *unsaved);
        unsaved.map(|(name, (session, _))| (name.clone(), session.clone())).collect()
    }

    /// Takes what all replicas know of a server, unless something newer is waiting to be saved.
    pub fn learn(&self, name: &str, saved: ServerSession) {
        let mut sessions = self.sessions.lock();
        if sessions.get(name).is_none_or(|(own, unsaved)| !*unsaved || *own == saved) {
            sessions.insert(name.into(), (saved, false));
        }
    }

    /// Says whether the session outlives this copy, which must then leave the servers' sessions open.
    pub fn keep(&self, kept: bool) {
        self.kept.store(kept, Ordering::SeqCst);
    }

    /// Whether the session outlives this copy.
    pub fn is_kept(&self) -> bool {
        self.kept.load(Ordering::SeqCst)
    }

    /// Whether a server has turned out to speak HTTP+SSE, whose session is one connection.
    pub fn is_pinned(&self) -> bool {
        self.pinned.load(Ordering::SeqCst)
    }

    pub(crate) fn shared_entry(self: &Arc<Self>, name: &str, remote: &Remote) -> SharedSessionEntry {
        let headers = remote.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let mut headers: Vec<_> = headers.collect();
        headers.sort_unstable();
        let place = (self.digest)(&format!("{} {headers:?}", remote.url));
        SharedSessionEntry { shared_session: Arc::clone(self), name: name.into(), place }
    }
}

impl SharedSessionEntry {
    pub(crate) fn session(&self) -> Option<ServerSession> {
        let sessions = self.shared_session.sessions.lock();
        sessions.get(&self.name).map(|(session, _)| session.clone()).filter(|it| it.place == self.place)
    }

    pub(crate) fn opened(&self, id: Option<String>, version: Option<String>) {
        let mut sessions = self.shared_session.sessions.lock();
        if sessions.len() < MAX_SERVERS || sessions.contains_key(&self.name) {
            let session = ServerSession { place: self.place.clone(), id, version };
            sessions.insert(self.name.clone(), (session, true));
            self.shared_session.changed.notify_one();
        }
    }

    pub(crate) fn pin(&self) {
        self.shared_session.pinned.store(true, Ordering::SeqCst);
    }
}
