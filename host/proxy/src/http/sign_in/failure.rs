//! Why a sign-in in the browser goes no further.

use http::StatusCode;

/// The texts are shown to whoever has the browser, so none names the caller that a link was made for.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("this link has expired, or has been used; ask your agent for a new one")]
    UnknownLink,
    #[error(
        "this sign-in was started in another browser, has expired, or has been used; open the link from your \
         agent again, in a browser that accepts cookies"
    )]
    UnknownAttempt,
    #[error("the gateway's policy has changed since this link was made; ask your agent for a new one")]
    PolicyChanged,
    #[error("the identity provider did not prove who you are: {0}")]
    Unproven(String),
    #[error(
        "a sign-in needs an address at which browsers reach the gateway; start Callgate with \
         `--public-url https://...`"
    )]
    NoPublicUrl,
    #[error(
        "each caller signs in to this server for themselves, which needs a token from `auth.jwt`; to use one \
         account for all callers, give the server `oauth: {{grant: client_credentials}}` or an Authorization header"
    )]
    NoIssuer,
    #[error("the system has no random numbers: {0}")]
    Random(getrandom::Error),
    #[error(transparent)]
    OAuth(#[from] callgate_oauth::Error),
}

impl Failure {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::UnknownLink | Self::PolicyChanged => StatusCode::NOT_FOUND,
            Self::UnknownAttempt | Self::Unproven(_) | Self::NoIssuer => StatusCode::FORBIDDEN,
            Self::NoPublicUrl | Self::Random(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Self::OAuth(_) => StatusCode::BAD_GATEWAY,
        }
    }
}
