//! What can go wrong with a request, or with the certificates to trust.

use std::path::PathBuf;

use http::StatusCode;

/// Why a request failed. No text shows the URL, since it may hold a key. In the texts, "it" is the other side.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file of extra certificates cannot be read.
    #[error("cannot read {0:?}: {1}")]
    UnreadableCaFile(PathBuf, String),
    /// The file of extra certificates is empty or malformed.
    #[error("{0:?} holds no certificate in PEM")]
    InvalidCaFile(PathBuf),
    /// The URL does not parse.
    #[error("{0}")]
    InvalidUrl(url::ParseError),
    /// The URL's scheme is neither `http` nor `https`.
    #[error("its URL is no HTTP address")]
    NotHttp,
    /// The request may go only to a public address, and its host has none.
    #[error("its address is private")]
    PrivateAddress,
    /// The header of this name cannot be sent.
    #[error("the header {0} is not valid")]
    InvalidHeader(String),
    /// No connection was made, so the request was not sent.
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    /// The connection failed after the request may have been sent.
    #[error("the connection broke: {0}")]
    ConnectionBroke(String),
    /// The whole response did not come within the time limit.
    #[error("it did not answer in time")]
    Timeout,
    /// The status is not a success. That includes redirects.
    #[error("it answered HTTP {0}")]
    Status(StatusCode),
    /// The body is compressed in this way, which the request did not offer.
    #[error("its answer is compressed with {0}, though Callgate asks for `Accept-Encoding: identity`")]
    Compressed(&'static str),
    /// The body is over the size limit.
    #[error("it is larger than {0} bytes")]
    TooLarge(usize),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        if error.is_timeout() {
            Self::Timeout
        } else if error.is_builder() {
            Self::NotHttp
        } else if error.is_connect() {
            Self::Unreachable(root_cause(&error))
        } else {
            Self::ConnectionBroke(root_cause(&error))
        }
    }
}

/// Returns the text of an error's innermost source, which is the one that names what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    innermost.unwrap_or(error).to_string()
}
