//! A server as a session sees it: starting, up or down.

mod supervisor;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use callgate_mcp::{Bounds, Json, Message, method};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::supervisor::Supervisor;
use crate::child::CommandLine;
use crate::event::{Inbox, Lost};
use crate::http::Remote;
use crate::link::{Extras, Link};
use crate::shared_session::SharedSession;
use crate::web::Web;

/// How long cancellations have to reach a server whose session has ended.
const LAST_MESSAGES: std::time::Duration = std::time::Duration::from_secs(1);

/// How a server is reached.
#[derive(Clone)]
pub enum Target {
    /// As a child process.
    Command(CommandLine),
    /// Over HTTP.
    Url(Arc<Remote>),
}

/// What all connections share.
pub struct Connector {
    /// For HTTP servers.
    pub web: Arc<Web>,
    /// How large a message may be.
    pub bounds: Bounds,
    max_children: usize,
    children: Arc<Semaphore>,
    tasks: TaskTracker,
}

/// A legacy session's opening, kept so that it can be repeated to a server that starts later.
#[derive(Default)]
pub struct Handshake {
    request: Mutex<Option<(Json, Extras)>>,
    finished: AtomicBool,
    shared_session: OnceLock<Arc<SharedSession>>,
}

/// A server, kept running for as long as this lives.
pub struct Connection {
    state: watch::Receiver<State>,
    handshake: Arc<Handshake>,
    /// Fair, so that messages which wait for the server reach it in order.
    line: tokio::sync::Mutex<()>,
    stop: DropGuard,
}

enum State {
    Starting,
    Up(Arc<Up>),
    Down(String),
}

struct Up {
    link: Link,
    /// The server's answer, if the handshake was Callgate's.
    hello: Option<Json>,
    told_initialized: AtomicBool,
}

impl Connector {
    /// A connector that runs up to `max_children` processes.
    pub fn new(web: Arc<Web>, bounds: Bounds, max_children: usize) -> Arc<Self> {
        Arc::new(Self {
            web,
            bounds,
            max_children,
            children: Arc::new(Semaphore::new(max_children)),
            tasks: TaskTracker::new(),
        })
    }

    /// Starts a server. `changed` is told whenever it goes, or comes later than it was waited for.
    pub fn connect(
        self: &Arc<Self>,
        target: Target,
        inbox: Inbox,
        handshake: Arc<Handshake>,
        changed: watch::Sender<()>,
    ) -> Connection {
        let ((state, states), stop) = (watch::channel(State::Starting), CancellationToken::new());
        let connection = Connection::new(states, Arc::clone(&handshake), stop.clone());
        self.tasks.spawn(
            Supervisor { connector: Arc::clone(self), target, inbox, handshake, state, changed, stop }.run(),
        );
        connection
    }

    /// Why no more children can be started, if none can.
    pub fn full(&self) -> Option<String> {
        (self.children.available_permits() == 0).then(|| self.limit())
    }

    fn limit(&self) -> String {
        format!("{} children are running, which is the limit (--max-children)", self.max_children)
    }

    /// Waits until every connection has been dropped, and its server has been stopped.
    pub async fn all_stopped(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Handshake {
    /// Keeps the client's `initialize` request.
    pub fn remember(&self, request: &Message, extras: &Extras) {
        *self.request.lock() =
            Some((request.body().map_or_else(Json::empty_object, Json::detached), extras.detached()));
    }

    /// Shares the sessions of the servers that start from now on with other replicas.
    pub fn share(&self, shared_session: Arc<SharedSession>) {
        _ = self.shared_session.set(shared_session);
    }

    /// What is shared with other replicas, if anything is.
    pub fn shared_session(&self) -> Option<&Arc<SharedSession>> {
        self.shared_session.get()
    }

    /// The parameters of the client's `initialize` request.
    pub fn params(&self) -> Option<Json> {
        self.request.lock().as_ref().map(|(params, _)| params.clone())
    }

    /// What the client said that it can do.
    pub fn capabilities(&self) -> Option<Json> {
        self.request.lock().as_ref()?.0.get("capabilities")
    }

    /// Notes that the client has sent `notifications/initialized`.
    pub fn finish(&self) {
        self.finished.store(true, Ordering::SeqCst);
    }
}

impl Connection {
    /// A connection to a server that someone else runs, and that is not restarted.
    pub fn fixed(link: Link) -> Self {
        let up = Up { link, hello: None, told_initialized: AtomicBool::new(false) };
        Self::new(watch::channel(State::Up(Arc::new(up))).1, Arc::default(), CancellationToken::new())
    }

    fn new(state: watch::Receiver<State>, handshake: Arc<Handshake>, stop: CancellationToken) -> Self {
        Self { state, handshake, line: tokio::sync::Mutex::default(), stop: stop.drop_guard() }
    }

    /// Stops the server in a moment, even if something that waits on it still holds this.
    pub fn stop_soon(&self) {
        let stop = self.stop.token().clone();
        tokio::spawn(async move {
            stop.run_until_cancelled(tokio::time::sleep(LAST_MESSAGES)).await;
            stop.cancel();
        });
    }

    /// The link, once the server is up. It fails at once while the server is down.
    pub async fn link(&self) -> Result<Link, Lost> {
        let _front = self.line.lock().await;
        Ok(self.up().await?.link.clone())
    }

    /// The result of the handshake that Callgate made, once the server is up.
    pub async fn hello(&self) -> Option<Json> {
        self.up().await.ok()?.hello.clone()
    }

    /// Sends a notification or an answer, if the server is up.
    pub async fn send(&self, message: &Message, extras: &Extras) {
        let front = self.line.lock().await;
        let Ok(up) = self.up().await else { return };
        // Only the end of the handshake must be through before a request leaves.
        if message.method() != method::INITIALIZED {
            drop(front);
        } else if up.hello.is_some() {
            return up.tell_initialized(&self.handshake).await;
        }
        up.link.send(message, extras).await;
    }

    async fn up(&self) -> Result<Arc<Up>, Lost> {
        let mut states = self.state.clone();
        loop {
            match &*states.borrow_and_update() {
                State::Up(up) if !up.link.pending.ended.is_cancelled() => return Ok(Arc::clone(up)),
                State::Down(cause) => return Err(Lost::unsent(cause)),
                State::Up(_) | State::Starting => {}
            }
            states.changed().await.map_err(|_| Lost::unsent("it has stopped"))?;
        }
    }
}

impl Up {
    async fn tell_initialized(&self, handshake: &Handshake) {
        let due = self.hello.is_some() && handshake.finished.load(Ordering::SeqCst);
        if due && !self.told_initialized.swap(true, Ordering::SeqCst) {
            let extras = handshake.request.lock().clone().map(|(_, extras)| extras).unwrap_or_default();
            Box::pin(self.link.send(&Message::notification(method::INITIALIZED, None), &extras)).await;
        }
    }
}
