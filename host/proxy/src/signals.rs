//! What the operating system asks of a running proxy.

use std::io;
use std::sync::Arc;

use callgate_gate::Gate;
use callgate_mcp::{ClientMessage, Incoming, Refusal, Role, code};
use callgate_os::signals::{StopSignals, on_hangup};
use tokio_util::sync::CancellationToken;

/// The two stages of stopping.
#[derive(Clone)]
pub(crate) struct Stop {
    /// Take no more requests, and let the open ones finish.
    pub(crate) soon: CancellationToken,
    /// Wait for nothing. This implies `soon`.
    pub(crate) now: CancellationToken,
}

impl Default for Stop {
    fn default() -> Self {
        let now = CancellationToken::new();
        Self { soon: now.child_token(), now }
    }
}

impl Stop {
    /// SIGTERM or an interrupt starts the first stage, and another the second.
    pub(crate) fn on_signals() -> io::Result<Self> {
        let mut signals = StopSignals::listen()?;
        let stop = Self::default();
        let stages = [stop.soon.clone(), stop.now.clone()];
        tokio::spawn(async move {
            for stage in stages {
                signals.recv().await;
                stage.cancel();
            }
        });
        Ok(stop)
    }
}

/// While the proxy drains, requests are refused. Answers and cancellations are still needed by the open ones.
pub(crate) fn without_requests(incoming: Incoming<ClientMessage>) -> Incoming<ClientMessage> {
    let refuse = |message: Result<ClientMessage, Refusal>| match message {
        Ok(request) if request.message().role() == Role::Request => Err(Refusal::new(
            request.message().id().cloned(),
            code::INTERNAL_ERROR,
            "it is shutting down".into(),
        )),
        other => other,
    };
    match incoming {
        Incoming::One(message) => Incoming::One(refuse(message)),
        Incoming::Batch(members) => Incoming::Batch(members.into_iter().map(refuse).collect()),
    }
}

/// Makes SIGHUP reload the policy, where there is such a signal.
pub fn reload_on_hangup(gate: &Arc<Gate>) -> io::Result<()> {
    let gate = Arc::clone(gate);
    on_hangup(move || gate.force_reload())
}
