//! Starts a server, repeats the handshake to it, and starts it again when it dies.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use callgate_mcp::{Json, Role, method, printable};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Connector, Handshake, State, Target, Up};
use crate::child::Child;
use crate::event::Inbox;
use crate::http::Http;
use crate::link::{Link, Wire};
use crate::pending::PendingRequests;

/// Requests wait this long for a server's handshake. After that they fail at once, until it is done.
const START_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(120);
/// The pause before a restart doubles from the first to the longest. Requests wait through a short one.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const SHORT_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Supervisor {
    pub(super) connector: Arc<Connector>,
    pub(super) target: Target,
    pub(super) inbox: Inbox,
    pub(super) handshake: Arc<Handshake>,
    pub(super) state: watch::Sender<State>,
    pub(super) changed: watch::Sender<()>,
    pub(super) stop: CancellationToken,
}

impl Supervisor {
    pub(super) async fn run(self) {
        let (mut pause, mut first) = (FIRST_PAUSE, true);
        loop {
            let started = Instant::now();
            let (cause, running) = match self.launch() {
                Ok(mut running) => {
                    (self.stop.run_until_cancelled(self.serve(&mut running, first)).await, Some(running))
                }
                Err(cause) => (Some(cause), None),
            };
            pause = if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            if let Some(cause) = cause {
                self.went_down(cause, pause);
            }
            if let Some(running) = running {
                Box::pin(running.stop()).await;
            }
            if self.stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
            (pause, first) = ((pause * 2).min(LONGEST_PAUSE), false);
        }
    }

    fn went_down(&self, cause: String, pause: Duration) {
        if !matches!(&*self.state.borrow(), State::Down(known) if *known == cause) {
            tracing::warn!("{} is down, and will be tried again: {}", self.inbox.server, printable(&cause));
        }
        let was_up = matches!(*self.state.borrow(), State::Up(_));
        self.state.send_replace(if was_up && pause < SHORT_PAUSE {
            State::Starting
        } else {
            State::Down(cause)
        });
        if was_up {
            self.changed.send_replace(());
        }
    }

    fn launch(&self) -> Result<Running, String> {
        let Connector { web, bounds, children, .. } = &*self.connector;
        match &self.target {
            Target::Url(remote) => {
                let pending = PendingRequests::new(self.inbox.clone(), *bounds);
                let shared_entry = self
                    .handshake
                    .shared_session()
                    .map(|shared_session| shared_session.shared_entry(&self.inbox.server, remote));
                let http = Http::new(Arc::clone(&pending), Arc::clone(web), Arc::clone(remote), shared_entry);
                let opening = self.handshake.request.lock().clone();
                let resumed = opening.is_some_and(|(params, extras)| http.resume(params, extras));
                Ok(Running { link: Link::new(pending, Wire::Http(http)), child: None, resumed })
            }
            Target::Command(command) => {
                let place = Arc::clone(children).try_acquire_owned().map_err(|_| self.connector.limit())?;
                let child = Child::spawn(command, *bounds, self.inbox.clone());
                let child = child.map_err(|error| format!("cannot start {:?}: {error}", command.program))?;
                Ok(Running {
                    link: child.link().clone(),
                    child: Some((Box::new(child), place)),
                    resumed: false,
                })
            }
        }
    }

    /// Runs until the server is gone, and says why.
    async fn serve(&self, running: &mut Running, first: bool) -> String {
        let (link, resumed) = (running.link.clone(), running.resumed);
        let up = async {
            let hello = if resumed { Ok(None) } else { Box::pin(self.shake_hands(&link)).await };
            let up = match hello {
                Ok(hello) => {
                    Arc::new(Up { link: link.clone(), hello, told_initialized: AtomicBool::new(false) })
                }
                Err(cause) => return cause,
            };
            up.tell_initialized(&self.handshake).await;
            let awaited = matches!(self.state.send_replace(State::Up(Arc::clone(&up))), State::Starting);
            // The client may have finished in between, and found the server down.
            up.tell_initialized(&self.handshake).await;
            if !(first && awaited) {
                tracing::info!("{} is up", self.inbox.server);
                self.changed.send_replace(());
            }
            std::future::pending().await
        };
        tokio::select! {
            cause = up => cause,
            () = running.gone() => "it has exited, or closed its stream".into(),
        }
    }

    async fn shake_hands(&self, link: &Link) -> Result<Option<Json>, String> {
        let Some((params, extras)) = self.handshake.request.lock().clone() else { return Ok(None) };
        let mut asking = std::pin::pin!(link.ask(method::INITIALIZE, params, &extras));
        let answer = match timeout(START_TIMEOUT, &mut asking).await {
            Ok(answer) => answer,
            Err(_) => {
                tracing::warn!("{} is slow to start, and joins when it is ready", self.inbox.server);
                self.state.send_replace(State::Down("it is still starting".into()));
                timeout(HANDSHAKE_LIMIT, asking).await.map_err(|_| "it did not answer the handshake")?
            }
        };
        match answer.map_err(|lost| lost.cause)? {
            answer if answer.role() == Role::Result => Ok(answer.body().cloned()),
            error => Err(format!(
                "it refused the handshake: {:.300}",
                error.at(&["message"]).unwrap_or_else(Json::null).text()
            )),
        }
    }
}

struct Running {
    link: Link,
    child: Option<(Box<Child>, OwnedSemaphorePermit)>,
    /// Whether it has joined a session that is open already, and so needs no handshake.
    resumed: bool,
}

impl Running {
    async fn gone(&mut self) {
        match &mut self.child {
            Some((child, _)) => child.gone().await,
            None => self.link.ended().await,
        }
    }

    async fn stop(self) {
        match self.child {
            Some((mut child, _place)) => {
                _ = child.stop(std::future::pending()).await;
                // Its last answers may still be in the pipe.
                _ = timeout(SHORT_PAUSE, self.link.ended()).await;
            }
            None => self.link.close().await,
        }
    }
}
