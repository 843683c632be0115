//! Requests to stop and to reload.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

/// SIGTERM and SIGINT or, on Windows, Ctrl-Break and Ctrl-C.
pub struct StopSignals {
    #[cfg(unix)]
    pair: (Signal, Signal),
    #[cfg(windows)]
    pair: (CtrlBreak, CtrlC),
}

impl StopSignals {
    /// Starts to listen for the signals. From then on they no longer end the process.
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let pair = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        #[cfg(windows)]
        let pair = (ctrl_break()?, ctrl_c()?);
        Ok(Self { pair })
    }

    /// Waits for either.
    pub async fn recv(&mut self) {
        let (terminate, interrupt) = &mut self.pair;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Starts to listen immediately, and returns a future that completes at the first of the [`StopSignals`].
pub fn first_stop() -> io::Result<impl Future<Output = ()>> {
    let mut signals = StopSignals::listen()?;
    Ok(async move { signals.recv().await })
}

/// Runs `action` at each SIGHUP. Windows has no such signal.
pub fn on_hangup(action: impl Fn() + Send + 'static) -> io::Result<()> {
    #[cfg(unix)]
    {
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangup.recv().await.is_some() {
                action();
            }
        });
    }
    #[cfg(windows)]
    let _ = action;
    Ok(())
}
