//! What the operating system asks of a running proxy.

use std::io;
use std::sync::Arc;

use callgate_gate::Gate;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

/// Ready once the user or a supervisor asks the proxy to stop. It listens from the moment of the call.
#[cfg(unix)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Ready once the user asks the proxy to stop.
#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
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
