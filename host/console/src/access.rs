//! Finds who is asking, from their bearer token.

use std::hint::black_box;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use callgate_gate::Approver;
use sha2::{Digest, Sha256};

use crate::Console;
use crate::failure::Failure;
use crate::guard::single;

const MIN_TOKEN_CHARACTERS: usize = 16;

/// Finds the approver whose token a request's headers carry.
pub type People = Box<dyn Fn(HeaderMap) -> Identifying + Send + Sync>;
type Identifying = Pin<Box<dyn Future<Output = Result<Approver, Unadmitted>> + Send>>;

/// Why someone does not get in. They are told the text.
pub enum Unadmitted {
    /// Their token is nobody's.
    Unknown(String),
    /// They are known, and may not answer.
    NoApprover,
    /// It cannot be told now.
    Unavailable(String),
}

/// A secret that opens the console. It has no `Debug`, so that no log can hold it.
pub struct Token(String);

impl Token {
    /// 192 random bits, in hex.
    pub fn random() -> io::Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(format!("no random bytes: {error}")))?;
        Ok(Self(hex::encode(bytes)))
    }

    /// One that the user chose. The error says what it must be.
    pub fn chosen(text: String) -> Result<Self, String> {
        if text.len() < MIN_TOKEN_CHARACTERS || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "must have {MIN_TOKEN_CHARACTERS} or more visible ASCII characters, and no space"
            ));
        }
        Ok(Self(text))
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares digests, so that the time tells neither its length nor where a guess differs.
    fn is(&self, shown: &str) -> bool {
        let (own, other) = (Sha256::digest(&self.0), Sha256::digest(shown));
        own.iter().zip(other.iter()).fold(0_u8, |difference, (a, b)| black_box(difference | (a ^ b))) == 0
    }
}

/// Leaves an [`Approver`] in the request, for its handler.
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
    let (_, shown) = single(&headers, "authorization")?
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or_else(|| unauthorized("the request needs a token, as `Authorization: Bearer TOKEN`"))?;
    if console.token.is(shown.trim()) {
        return Ok(console.token_owner.clone());
    }
    let people = console.people.as_ref().ok_or_else(|| unauthorized("the token is not known"))?;
    people(headers).await.map_err(|why| match why {
        Unadmitted::Unknown(cause) => unauthorized(&cause),
        Unadmitted::NoApprover => Failure::forbidden("you are not one of this policy's approvers"),
        Unadmitted::Unavailable(cause) => Failure::unavailable(cause),
    })
}
