//! Requests to stop and to reload, and the signal of a file-size limit.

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

/// Makes a write past the file-size limit (`ulimit -f`) fail with an error, where SIGXFSZ would end the process.
///
/// The signal is caught and not ignored, because a child inherits an ignored signal but never a handler.
pub fn survive_file_size_limit() -> io::Result<()> {
    #[cfg(unix)]
    {
        // Tokio needs a runtime to install a handler, which then stays for the life of the process.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let _context = runtime.enter();
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    }
    Ok(())
}

/// The most bytes that this process may put in one file, if there is such a limit.
pub fn file_size_limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    #[cfg(windows)]
    None
}
