//! One caller's token for one server: what to send, and what to do when the server refuses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use callgate_mcp::Json;
use callgate_oauth::{AccessToken, Account, Challenge, Error};
use callgate_policy::{Caller, OAuthGrant, OAuthSpec};
use tokio::sync::watch;
use url::Url;

use super::first_use::FirstUse;
use super::links::{LinkRequest, SignInLinks};
use super::sent_tokens::SentTokens;
use super::waiting::Waiting;
use crate::event::Inbox;
use crate::lost::Cause;

/// The credentials of one session at one server.
pub struct Credentials {
    server: String,
    url: Url,
    spec: OAuthSpec,
    caller: Caller,
    account: Account,
    links: Option<Arc<dyn SignInLinks>>,
    first_use: Option<FirstUse>,
    sent: SentTokens,
    waiting: Waiting,
    /// Whether the server has accepted nothing since a sign-in was last needed.
    is_locked_out: AtomicBool,
    /// Whether it has accepted nothing since it refused a new token. Further refreshes would not help, and each would
    /// look like a sign-in to the sessions that await one.
    refuses_new_tokens: AtomicBool,
}

impl Credentials {
    pub(super) fn new(
        server: &str,
        url: &Url,
        spec: &OAuthSpec,
        caller: &Caller,
        account: Account,
        links: Option<Arc<dyn SignInLinks>>,
        first_use: Option<FirstUse>,
    ) -> Self {
        let (sent, waiting, is_locked_out, refuses_new_tokens) = Default::default();
        Self {
            server: server.into(),
            url: url.clone(),
            spec: spec.clone(),
            caller: caller.clone(),
            account,
            links,
            first_use,
            sent,
            waiting,
            is_locked_out,
            refuses_new_tokens,
        }
    }

    /// Returns the token to send with the next request, if there is one.
    pub(crate) async fn token(&self) -> Result<Option<AccessToken>, Cause> {
        match Box::pin(self.account.token()).await {
            Ok(Some(token)) => Ok(Some(self.hand_out(token).await)),
            Ok(None) => Ok(None),
            Err(error) => Err(Box::pin(self.failed(&error)).await),
        }
    }

    /// Handles a server's refusal of `sent`. Returns a token to send the request again with, or `None` if OAuth
    /// cannot help. After a retry, only a person's sign-in can.
    pub(crate) async fn renew(
        &self,
        sent: Option<&AccessToken>,
        challenge: &Challenge,
        is_retry: bool,
    ) -> Result<Option<AccessToken>, Cause> {
        if is_retry && !self.is_for_person() {
            return Ok(None);
        }
        if is_retry && challenge.lacks_scope {
            return Err(self.ask_person(challenge, "the server asks for more access".into()).await);
        }
        if is_retry || (sent.is_some() && self.refuses_new_tokens.load(Ordering::Relaxed)) {
            self.refuses_new_tokens.store(true, Ordering::Relaxed);
            return Err(self.ask_person(challenge, "the server refuses even a new token".into()).await);
        }
        match self.account.renew(sent, challenge).await {
            Ok(token) => Ok(Some(self.hand_out(token).await)),
            Err(Error::NotOffered) => Ok(None),
            Err(Error::SignInNeeded(reason)) if self.is_for_person() => {
                Err(self.ask_person(challenge, reason).await)
            }
            Err(error) => Err(self.failed(&error).await),
        }
    }

    /// Notes that the server has taken a message.
    pub(crate) fn accepted(&self) {
        self.is_locked_out.store(false, Ordering::Relaxed);
        self.refuses_new_tokens.store(false, Ordering::Relaxed);
    }

    async fn hand_out(&self, token: AccessToken) -> AccessToken {
        if let Some(first_use) = &self.first_use {
            Box::pin(first_use.wait()).await;
        }
        self.sent.add(&token);
        token
    }

    async fn ask_person(&self, challenge: &Challenge, reason: String) -> Cause {
        let Self { server, url, spec, caller, account, .. } = self;
        let Some(links) = &self.links else { return Cause::NotSignedIn(Box::new(challenge.clone())) };
        let stored = account.reload().await.ok().flatten();
        let link = links.link(LinkRequest { server, url, spec, caller, account, challenge }).await;
        let cause =
            link.map_or_else(Cause::SignInFailed, |link| Cause::SignInNeeded { link: link.into(), reason });
        self.is_locked_out.store(true, Ordering::Relaxed);
        self.waiting.begin(cause.clone(), stored, self.is_in_use());
        cause
    }

    async fn failed(&self, error: &Error) -> Cause {
        if !self.is_for_person() || matches!(error, Error::Forbidden(..)) {
            return Cause::NoToken(error.to_string());
        }
        let cause = Cause::SignInFailed(error.to_string());
        self.is_locked_out.store(true, Ordering::Relaxed);
        self.waiting.begin(cause.clone(), self.account.reload().await.ok().flatten(), false);
        cause
    }

    fn is_for_person(&self) -> bool {
        self.spec.grant == OAuthGrant::AuthorizationCode
    }

    pub(crate) fn mask(&self, bytes: &mut Vec<u8>) {
        self.sent.mask(bytes);
    }

    /// Tells the session of each sign-in that begins or ends, until it is dropped.
    pub(crate) async fn announce(&self, inbox: &Inbox, changed: &watch::Sender<()>) {
        self.waiting.announce(&self.account, inbox, changed).await;
    }

    /// Whether the server has been sent a token.
    pub fn is_in_use(&self) -> bool {
        !self.sent.is_empty()
    }

    /// Whether the server is likely to refuse the next request too. It is not if only some calls need the sign-in.
    pub fn is_locked_out(&self) -> bool {
        self.is_locked_out.load(Ordering::Relaxed)
    }

    /// Returns what the person was told last, while their sign-in is awaited.
    pub fn awaited(&self) -> Option<Cause> {
        self.waiting.cause()
    }

    /// Completes once no sign-in is awaited.
    pub async fn signed_in(&self) {
        self.waiting.ended().await;
    }

    /// Has the client told, when the awaited sign-in ends, that this URL elicitation is complete.
    pub fn complete_on_sign_in(&self, elicitation_id: Json) {
        self.waiting.set_elicitation_id(elicitation_id);
    }
}
