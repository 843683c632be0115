//! The server after `--` of a stdio client. The proxy ends with it, so it is started again only to settle its era.

use std::io;
use std::sync::Arc;

use callgate_mcp::Bounds;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::child::{Child, CommandLine};
use crate::eras::{EraHistory, Negotiator};
use crate::event::Inbox;
use crate::supervisor::{Ready, State};
use crate::upstream::Upstream;

/// A child that its caller watches and stops.
pub struct OwnChild {
    child: Child,
    negotiator: Arc<Negotiator>,
    command: CommandLine,
    bounds: Bounds,
    inbox: Inbox,
    history: Arc<EraHistory>,
    state: watch::Sender<State>,
}

impl OwnChild {
    /// Starts the server, and also returns the way to it.
    pub fn spawn(command: &CommandLine, bounds: Bounds, inbox: Inbox) -> io::Result<(Self, Upstream)> {
        let (child, history) = (Child::spawn(command, bounds, inbox.clone())?, Arc::<EraHistory>::default());
        let negotiator = Negotiator::new(Arc::clone(&child.link), Arc::clone(&history));
        let (state, states) = watch::channel(State::Up(Ready::negotiating(&negotiator, None)));
        let own = Self { child, negotiator, command: command.clone(), bounds, inbox, history, state };
        Ok((own, Upstream::new(states, Arc::default(), CancellationToken::new())))
    }

    /// Waits until the server has exited or closed its output for good.
    pub async fn gone(&mut self) {
        loop {
            tokio::select! {
                () = self.child.gone() => {}
                () = self.negotiator.restart_wanted() => {}
            }
            if !self.negotiator.expects_restart() || self.restart().await.is_err() {
                return;
            }
        }
    }

    /// Returns the process, to be stopped. Requests that wait for a restart fail.
    pub fn into_child(self) -> Child {
        self.child
    }

    async fn restart(&mut self) -> io::Result<()> {
        self.child.stop(std::future::ready(())).await?;
        self.negotiator.close().await;
        self.child = Child::spawn(&self.command, self.bounds, self.inbox.clone())?;
        self.negotiator = Negotiator::new(Arc::clone(&self.child.link), Arc::clone(&self.history));
        self.state.send_replace(State::Up(Ready::negotiating(&self.negotiator, None)));
        Ok(())
    }
}
