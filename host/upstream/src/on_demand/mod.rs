//! A gateway's children, which start at the first request that needs them and may be shared.
//!
//! A session's [`Upstream`] for such a server leads to a `Member`. That answers the handshake and the lists from
//! the server's `ListCache`, and gets a running child from a `ChildSlot`. A session's own child is then used
//! directly. Requests to a shared child go through `multiplex`, which keeps the sessions apart.

mod cache;
mod fill;
mod mailbox;
mod member;
mod multiplex;
mod profile;
mod routes;
mod run;
mod slot;
mod stand_in;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::Era;
use callgate_policy::{ServerSpec, Share};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use self::cache::ListCache;
pub(crate) use self::member::Member;
use self::run::Launcher;
pub use self::slot::ChildQuota;
use self::slot::ChildSlot;
use crate::budget::Budget;
use crate::connector::Connector;
use crate::era;
use crate::event::Inbox;
use crate::handshake::Handshake;
use crate::supervisor::Target;
use crate::upstream::Upstream;

/// The children of a policy's `servers`, for all sessions of one process.
pub struct Children {
    connector: Arc<Connector>,
    /// Starts the children that fill a cache, so that clients get their lists even when the limit is reached.
    short_lived: Arc<Connector>,
    budget: Arc<Budget>,
    idle_limit: Duration,
    servers: Mutex<Vec<Server>>,
}

/// The session that a server is connected for.
pub struct SessionParts<'a> {
    /// The id of its caller.
    pub caller: &'a str,
    /// The era of the requests that it will send.
    pub era: Era,
    /// Where the server's unrelated messages go.
    pub inbox: Inbox,
    /// How its client opened it.
    pub handshake: Arc<Handshake>,
    /// Notified when the server's lists may have changed.
    pub changed: watch::Sender<()>,
    /// Limits the children that its caller may start.
    pub quota: Arc<dyn ChildQuota>,
}

struct Server {
    spec: ServerSpec,
    cache: Arc<ListCache>,
    shared: HashMap<SlotKey, Arc<ChildSlot>>,
}

#[derive(PartialEq, Eq, Hash)]
struct SlotKey {
    /// The eras never share a child.
    has_session: bool,
    /// `None` for the child that all share.
    caller: Option<String>,
}

impl Children {
    /// A shared child stops once it has been unused for `idle_limit`.
    pub fn new(connector: &Arc<Connector>, budget: &Arc<Budget>, idle_limit: Duration) -> Arc<Self> {
        Arc::new(Self {
            connector: Arc::clone(connector),
            short_lived: connector.without_child_limit(),
            budget: Arc::clone(budget),
            idle_limit,
            servers: Mutex::default(),
        })
    }

    /// Returns one session's way to a server. It starts no process.
    pub fn connect(&self, spec: &ServerSpec, target: Target, session: SessionParts<'_>) -> Upstream {
        let launcher = |connector: &Arc<Connector>, inbox| Launcher {
            connector: Arc::clone(connector),
            target: target.clone(),
            inbox,
        };
        // What a child says to several sessions is counted against none of them until it is routed.
        let own_inbox =
            || Inbox::new(&spec.alias, mpsc::unbounded_channel().0).charged_to(self.budget.account(None));
        let mut servers = self.servers.lock();
        let known = servers.iter().position(|server| server.spec.runs_like(spec));
        let mut server = known.map_or_else(|| Server::new(spec), |index| servers.swap_remove(index));
        let slot = if spec.share == Share::Session {
            ChildSlot::new(launcher(&self.connector, session.inbox.clone()), spec.share, self.idle_limit)
        } else {
            let caller = (spec.share == Share::Caller).then(|| session.caller.into());
            let key = SlotKey { has_session: era::has_session(session.era), caller };
            let new = || ChildSlot::new(launcher(&self.connector, own_inbox()), spec.share, self.idle_limit);
            Arc::clone(server.shared.entry(key).or_insert_with(new))
        };
        let cache = Arc::clone(&server.cache);
        servers.push(server);
        let filler = launcher(&self.short_lived, own_inbox());
        Member::connect(slot, cache, filler, session)
    }

    /// Forgets every server but these. The children of the others stop when the last session lets go of them.
    pub fn retain(&self, specs: &[ServerSpec]) {
        let mut servers = self.servers.lock();
        servers.retain(|server| specs.iter().any(|spec| spec.runs_like(&server.spec)));
        for server in &mut *servers {
            server.shared.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.is_started());
        }
    }
}

impl Server {
    fn new(spec: &ServerSpec) -> Self {
        Self { spec: spec.clone(), cache: Arc::new(ListCache::new()), shared: HashMap::new() }
    }
}
