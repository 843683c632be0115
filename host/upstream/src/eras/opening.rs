//! Draws the consequences when a server refuses `initialize` or `server/discover`.

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Era, Json, Message, Role, code, method};
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::Negotiator;
use super::known::Speaks;
use super::probe::{SILENCE, is_legacy, is_modern};
use crate::link::Link;
use crate::lost::{Cause, Lost};
use crate::to_modern;

/// A client's `initialize` or `server/discover`, until its answer.
pub(crate) struct Opening {
    negotiator: Arc<Negotiator>,
    pub(crate) request: Message,
    /// Keeps what follows a handshake from leaving before its era is known.
    _deciding: Option<OwnedMutexGuard<()>>,
}

impl Opening {
    pub(super) fn new(
        negotiator: &Arc<Negotiator>,
        request: &Message,
        deciding: Option<OwnedMutexGuard<()>>,
    ) -> Box<Self> {
        Box::new(Self { negotiator: Arc::clone(negotiator), request: request.clone(), _deciding: deciding })
    }

    /// Takes the request's outcome, and returns the link on which to send it again, if there is one.
    pub(crate) async fn other_link(
        &self,
        outcome: Result<&Message, &Lost>,
        headers: &ClientHeaders,
    ) -> Option<Arc<Link>> {
        let negotiator = &self.negotiator;
        if self.request.method() == method::INITIALIZE {
            return negotiator.link_after_handshake(outcome, headers).await;
        }
        if !is_refusal(outcome) || outcome.is_ok_and(is_modern) {
            return None;
        }
        // The server may have been replaced by an older one.
        negotiator.history.known.set(None);
        negotiator.links.lock().modern = None;
        negotiator.route(&self.request, headers).await.ok().map(|it| it.link).filter(|link| link.is_adapted())
    }
}

impl Negotiator {
    /// Sends `initialize` in the client's place.
    pub(crate) async fn initialize(&self, params: Json, headers: &ClientHeaders) -> Result<Message, Lost> {
        let outcome = self.link_for_handshake().ask(method::INITIALIZE, params.clone(), headers).await;
        match self.link_after_handshake(outcome.as_ref(), headers).await {
            Some(link) => link.ask(method::INITIALIZE, params, headers).await,
            None => outcome,
        }
    }

    pub(super) fn link_for_handshake(&self) -> Arc<Link> {
        let mut links = self.links.lock();
        // The eras meet on one run only for the child of a stdio client, which has chosen what to send it.
        links.modern.get_or_insert_with(|| Arc::clone(&self.server));
        if self.history.known.get() == Some(Speaks::ModernOnly) && links.to_modern.is_none() {
            links.to_modern = Some(self.adapt_to_modern());
        }
        drop(links);
        self.link_of(Era::Legacy)
    }

    /// After a refused handshake, changes to the other era if the server may speak that.
    async fn link_after_handshake(
        &self,
        outcome: Result<&Message, &Lost>,
        headers: &ClientHeaders,
    ) -> Option<Arc<Link>> {
        if !is_refusal(outcome) {
            return None;
        }
        let adapted = self.links.lock().to_modern.take();
        if let Some(adapted) = adapted {
            self.history.known.set(None);
            adapted.close().await;
            return Some(Arc::clone(&self.server));
        }
        let discovery = timeout(SILENCE, self.discover(headers)).await.ok()?.ok()?;
        let versions = discovery.at(&["supportedVersions"])?;
        if !is_modern(&discovery) || versions.elements().any(|version| is_legacy(&version)) {
            return None;
        }
        // Any other error may be this client's own fault, which must not change how others are served.
        let about_era = [code::UNSUPPORTED_VERSION, code::METHOD_NOT_FOUND, code::HEADER_MISMATCH];
        if outcome.ok().and_then(Message::error_code).is_some_and(|code| about_era.contains(&code)) {
            self.history.known.set(Some(Speaks::ModernOnly));
        }
        Some(Arc::clone(self.links.lock().to_modern.insert(self.adapt_to_modern())))
    }

    fn adapt_to_modern(&self) -> Arc<Link> {
        to_modern::adapt(&self.server, &self.history.handshake)
    }
}

fn is_refusal(outcome: Result<&Message, &Lost>) -> bool {
    match outcome {
        Ok(answer) => answer.role() == Role::Error,
        Err(lost) => matches!(lost.cause, Cause::Status(status) if status.is_client_error()),
    }
}
