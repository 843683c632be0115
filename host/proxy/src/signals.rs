//! What the operating system asks of a running proxy.

use std::io;
use std::sync::Arc;

use callgate_gate::Gate;
use callgate_mcp::{ClientMessage, Incoming, Refusal, Role, code};
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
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
        #[cfg(unix)]
        let (mut first, mut other) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        #[cfg(windows)]
        let (mut first, mut other) =
            (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
        let stop = Self::default();
        let stages = [stop.soon.clone(), stop.now.clone()];
        tokio::spawn(async move {
            for stage in stages {
                tokio::select! {
                    _ = first.recv() => stage.cancel(),
                    _ = other.recv() => stage.cancel(),
                }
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
    #[cfg(unix)]
    {
        let (mut hangup, gate) = (signal(SignalKind::hangup())?, Arc::clone(gate));
        tokio::spawn(async move {
            while hangup.recv().await.is_some() {
                gate.force_reload();
            }
        });
    }
    Ok(())
}

/// Ready when the process that started this one has died.
#[cfg(target_os = "linux")]
pub(crate) async fn launcher_gone() {
    use rustix::process::{PidfdFlags, getppid, pidfd_open};

    let launcher = getppid().and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    // A process's descriptor becomes readable when it exits, which is all that is asked of this "pipe".
    match launcher.and_then(|fd| tokio::net::unix::pipe::Receiver::from_owned_fd_unchecked(fd).ok()) {
        Some(launcher) => _ = launcher.readable().await,
        None => std::future::pending().await,
    }
}

/// Elsewhere, only the end of standard input tells.
#[cfg(not(target_os = "linux"))]
pub(crate) async fn launcher_gone() {
    std::future::pending().await
}
