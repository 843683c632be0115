//! Standard input and output.
//!
//! Tokio's own handles pass every read and write to another thread, which would double the proxy's cost. On Unix, a
//! pipe or a socket, which is what clients give, is polled directly instead.

use tokio::io::{AsyncRead, AsyncWrite};

/// Call it once, inside the runtime.
pub fn input() -> Box<dyn AsyncRead + Send + Unpin> {
    #[cfg(unix)]
    match unix::kind(std::io::stdin()) {
        Some(unix::Kind::Socket(socket)) => return Box::new(socket),
        Some(unix::Kind::Pipe(fd)) => {
            if let Ok(pipe) = tokio::net::unix::pipe::Receiver::from_owned_fd(fd) {
                return Box::new(pipe);
            }
        }
        None => {}
    }
    Box::new(tokio::io::stdin())
}

/// Call it once, inside the runtime.
pub fn output() -> Box<dyn AsyncWrite + Send + Unpin> {
    #[cfg(unix)]
    match unix::kind(std::io::stdout()) {
        Some(unix::Kind::Socket(socket)) => return Box::new(socket),
        Some(unix::Kind::Pipe(fd)) => {
            if let Ok(pipe) = tokio::net::unix::pipe::Sender::from_owned_fd(fd) {
                return Box::new(pipe);
            }
        }
        None => {}
    }
    Box::new(tokio::io::stdout())
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::FileTypeExt;

    pub(super) enum Kind {
        Pipe(OwnedFd),
        Socket(tokio::net::UnixStream),
    }

    pub(super) fn kind(handle: impl AsFd) -> Option<Kind> {
        let file = File::from(handle.as_fd().try_clone_to_owned().ok()?);
        let kind = file.metadata().ok()?.file_type();
        if !kind.is_socket() {
            return kind.is_fifo().then(|| Kind::Pipe(file.into()));
        }
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true).ok()?;
        tokio::net::UnixStream::from_std(socket).ok().map(Kind::Socket)
    }
}
