//! Why a server's tools cannot be listed.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use callgate_mcp::{Json, JsonError, TextError};
use callgate_upstream::{Cause, Lost};

/// Why a server has no record. The text may quote the server. In it, "it" is the server or the saved list.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum ScanError {
    #[error("cannot start {program:?}: {error}")]
    CannotStart { program: OsString, error: io::Error },
    #[error(transparent)]
    Lost(#[from] Lost),
    #[error("it refused {method}: {message}")]
    Refused { method: &'static str, message: Json },
    #[error("it gave no list of tools within {} s (--timeout)", .0.as_secs_f64())]
    Timeout(Duration),
    #[error("{error} (exit status {status})")]
    Exited { error: Box<ScanError>, status: i32 },
    #[error("cannot read it: {0}")]
    Unreadable(io::Error),
    #[error("it is not text: {0}")]
    NotText(TextError),
    #[error("it is not JSON: {0}")]
    NotJson(JsonError),
    #[error("it has no list of tools: save the result of tools/list")]
    NoTools,
}

impl ScanError {
    /// Whether the server answered HTTP 401.
    pub fn is_unauthorized(&self) -> bool {
        matches!(self, Self::Lost(Lost { cause: Cause::WantsCredentials(status), .. }) if *status == 401)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_status_401_is_unauthorized_whatever_the_server_writes() {
        let of_status = |status: u16| Lost::unsent(Cause::WantsCredentials(status.try_into().unwrap()));
        assert!(ScanError::from(of_status(401)).is_unauthorized());
        assert!(!ScanError::from(of_status(403)).is_unauthorized());
        let refused = ScanError::Refused { method: "initialize", message: Json::string("HTTP 401") };
        assert!(!refused.is_unauthorized());
    }
}
