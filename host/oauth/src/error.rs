//! Why Callgate has no token to send.

use callgate_mcp::{printable, shorten};
use url::Url;

const MAX_QUOTED_BYTES: usize = 200;

/// Why a sign-in or a renewal failed. No text holds a secret or a control character.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A person must sign in, for this reason.
    #[error("{0}")]
    SignInNeeded(String),
    /// The server wants credentials, but not by OAuth.
    #[error("the server offers no OAuth sign-in: give it its key in `headers`")]
    NotOffered,
    /// The server wants more than a new token would give.
    #[error("{0}")]
    Forbidden(String),
    /// A callback belongs to another sign-in, or to none.
    #[error("this answer is not for the sign-in that is waiting: use the newest link")]
    WrongState,
    /// A request failed in a way that may pass.
    #[error("the sign-in service at {origin} is unavailable ({cause}): try again later")]
    Unavailable {
        /// Where the request went.
        origin: String,
        /// What happened to it.
        cause: String,
    },
    /// The provider said no.
    #[error("the provider refused: {code}{detail}")]
    Refused {
        /// OAuth's error code, or else the HTTP status.
        code: String,
        /// The provider's description in brackets, or nothing.
        detail: String,
    },
    /// A request would have gone to this origin without TLS.
    #[error("a sign-in needs HTTPS, or HTTP on loopback, and {0} is neither")]
    Insecure(String),
    /// A remote server's metadata names this origin.
    #[error(
        "the server's sign-in points at {0}, which is a private address: if that is your own provider, name it in \
         `oauth.issuer`"
    )]
    PrivateAddress(String),
    /// Metadata, an answer or the settings cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// Tokens cannot be read or written.
    #[error("the token store failed: {0}")]
    Store(String),
    /// Tokens belong in Redis, and there is no key to encrypt them with.
    #[error(
        "sign-ins are kept in Redis only when encrypted: set CALLGATE_TOKEN_KEY on every replica to the same \
         random text of at least 32 characters, such as the output of `openssl rand -hex 32`"
    )]
    NoKey,
}

impl Error {
    pub(crate) fn unavailable(url: &Url, cause: impl ToString) -> Self {
        Self::Unavailable { origin: origin(url), cause: quoted(&cause.to_string()) }
    }

    pub(crate) fn refused(code: &str, description: Option<&str>) -> Self {
        let detail = description.map(|text| format!(" ({})", quoted(text))).unwrap_or_default();
        Self::Refused { code: quoted(code), detail }
    }

    pub(crate) fn store(cause: impl ToString) -> Self {
        Self::Store(cause.to_string())
    }

    pub(crate) fn has_code(&self, codes: &[&str]) -> bool {
        matches!(self, Self::Refused { code, .. } if codes.contains(&code.as_str()))
    }
}

/// Makes another party's text fit for a message.
pub(crate) fn quoted(text: &str) -> String {
    printable(&shorten(text, MAX_QUOTED_BYTES)).into_owned()
}

/// Returns the part of a URL that messages show. Its path or query may hold a key.
pub(crate) fn origin(url: &Url) -> String {
    let origin = url.origin();
    quoted(&if origin.is_tuple() { origin.ascii_serialization() } else { format!("{}:", url.scheme()) })
}
