//! What can go wrong with a reference, a registry, an artifact or the cache.

use std::io;
use std::path::{Path, PathBuf};

use callgate_mcp::{printable, shorten};
use http::StatusCode;

use crate::signature::SignatureError;

/// Why an artifact cannot be fetched or pushed. Each text is one printable line, and leaves it to the caller to
/// name the reference.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text is not a reference.
    #[error("{0}: write a reference as HOST/REPOSITORY:TAG, such as registry.example.com/acme/pii:1.4")]
    InvalidReference(String),
    /// A digest has another algorithm than SHA-256, or is malformed.
    #[error("`{0}` is not a digest that Callgate accepts: it must be `sha256:` and 64 lowercase hex digits")]
    InvalidDigest(String),
    /// No whole answer came.
    #[error("the request to the registry failed, because {}{}", quote(&.0.to_string()), advice(.0))]
    Request(callgate_web::Error),
    /// The registry answered with a failure, and perhaps an explanation.
    #[error("the registry answered HTTP {0}{1}")]
    Status(StatusCode, String),
    /// The registry wants credentials, or better ones.
    #[error("the registry refused access {how}: check the repository's name, and run `docker login {host}`")]
    Denied {
        /// The registry's name.
        host: String,
        /// Which credentials the request had, such as "without credentials".
        how: String,
    },
    /// The registry has no manifest under the tag or digest.
    #[error("the registry has no such repository, tag or digest: check the reference, or push it first")]
    NotFound,
    /// The registry does not follow the distribution protocol, or asks for something unsafe.
    #[error("the registry {0}")]
    Protocol(String),
    /// The content is not what its digest names.
    #[error(
        "the content that the registry sent does not match its digest {0}, so it was changed: push it again"
    )]
    Changed(String),
    /// The module is not the one that the policy pins.
    #[error(
        "the module's sha256 is {found}, but the policy pins {pinned}: if you trust the new module, update `sha256`"
    )]
    WrongModule {
        /// The module's hash.
        found: String,
        /// The hash in the policy.
        pinned: String,
    },
    /// The artifact is not a plugin or a policy that Callgate can take.
    #[error("{0}")]
    InvalidArtifact(String),
    /// The key does not vouch for the artifact, or the artifact may not replace the last one.
    #[error(transparent)]
    Signature(#[from] SignatureError),
    /// A file of the cache cannot be read or written.
    #[error("cannot use {0:?} in the cache of registry artifacts: {1}")]
    Cache(PathBuf, io::Error),
    /// An upload failed.
    #[error("the upload failed: {0}")]
    Upload(String),
}

impl Error {
    /// Whether the registry is down, hanging or overloaded, so that the same request may succeed later.
    pub fn is_unavailable(&self) -> bool {
        use callgate_web::Error::{ConnectionBroke, Timeout, Unreachable};
        match self {
            Self::Request(error) => matches!(error, Unreachable(_) | ConnectionBroke(_) | Timeout),
            Self::Status(status, _) => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            _ => false,
        }
    }

    /// Returns a function for `map_err` that names a path in the cache.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Cache(path.into(), error)
    }
}

/// The cause is in the text. With `#[from]` it would be a source too, and a report would show it twice.
impl From<callgate_web::Error> for Error {
    fn from(error: callgate_web::Error) -> Self {
        Self::Request(error)
    }
}

fn advice(error: &callgate_web::Error) -> &'static str {
    match error {
        callgate_web::Error::Unreachable(_) => {
            "; check that it is up, and that this system trusts its certificate (SSL_CERT_FILE names a private CA)"
        }
        _ => "",
    }
}

/// Makes text from a registry fit into an error.
pub(crate) fn quote(text: &str) -> String {
    printable(&shorten(text.trim(), 200)).into_owned()
}
