//! Finds who is asking, from their bearer token.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use callgate_gate::Approver;
use callgate_web::inbound::{bearer_token, secrets_match};

use crate::Console;
use crate::failure::Failure;
use crate::guard::single;

const MIN_TOKEN_CHARACTERS: usize = 16;

/// Finds the approver whose token a request's headers carry.
pub type IdentifyApprover = Box<dyn Fn(HeaderMap) -> Identifying + Send + Sync>;
type Identifying = Pin<Box<dyn Future<Output = Result<Approver, SignInError>> + Send>>;

/// Why a person is not signed in. The text in a variant is sent to them.
pub enum SignInError {
    /// The token belongs to no known caller.
    Unknown(String),
    /// The caller is known, but is not one of the policy's approvers.
    NoApprover,
    /// The token cannot be checked at the moment.
    Unavailable(String),
}

/// A secret that opens the console. It has no `Debug`, so that no log can hold it.
pub struct Token(String);

impl Token {
    /// Makes a token of 192 random bits, in hex.
    pub fn random() -> io::Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(format!("no random bytes: {error}")))?;
        Ok(Self(hex::encode(bytes)))
    }

    /// Checks a token that the user chose. The error says what a token must look like.
    pub fn chosen(text: String) -> Result<Self, String> {
        if text.len() < MIN_TOKEN_CHARACTERS || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "must have {MIN_TOKEN_CHARACTERS} or more visible ASCII characters, and no space"
            ));
        }
        Ok(Self(text))
    }

    /// Returns the token's text.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// Identifies the sender, and adds the [`Approver`] to the request's extensions for its handler.
pub(crate) async fn sign_in(
    State(console): State<Arc<Console>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let headers = request.headers().clone();
    let who = identify(&console, headers).await?;
    request.extensions_mut().insert(who);
    Ok(next.run(request).await)
}

async fn identify(console: &Console, headers: HeaderMap) -> Result<Approver, Failure> {
    let unauthorized = |cause: &str| Failure::new(StatusCode::UNAUTHORIZED, cause);
    // The console answers a repeated or non-ASCII header with 400, not 401.
    single(&headers, &AUTHORIZATION)?;
    let presented = bearer_token(&headers).map_err(|error| unauthorized(&error.to_string()))?;
    if secrets_match(presented, console.token.expose()) {
        return Ok(console.token_owner.clone());
    }
    let identify_approver =
        console.identify_approver.as_ref().ok_or_else(|| unauthorized("the token is not known"))?;
    identify_approver(headers).await.map_err(|why| match why {
        SignInError::Unknown(cause) => unauthorized(&cause),
        SignInError::NoApprover => Failure::forbidden("you are not one of this policy's approvers"),
        SignInError::Unavailable(cause) => Failure::unavailable(cause),
    })
}
