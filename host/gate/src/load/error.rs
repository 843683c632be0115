//! The error of a policy that does not load.

use std::path::PathBuf;

use callgate_policy::Problems;

/// Why a policy does not load.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The policy file itself cannot be read.
    #[error("cannot read the policy {0:?}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    /// It does not fit the way that the proxy was started.
    #[error("cannot use the policy {0:?}: {1}")]
    Unfit(PathBuf, String),
    /// Its lock file is there, and cannot be used.
    #[error("cannot use the lock file {0:?}: {1}; mend it, or run `callgate pin --accept`")]
    Lock(PathBuf, String),
    /// It has mistakes, or its plugins do.
    #[error(transparent)]
    Invalid(#[from] Problems),
}
