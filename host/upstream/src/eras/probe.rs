//! Finds the way to a server for a modern client: `server/discover` first, and else the handshake.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, Role, code, key, method, revision};
use http::StatusCode;
use tokio::time::timeout;

use super::known::Speaks;
use super::{Negotiated, Negotiator, own_identity};
use crate::handshake::HANDSHAKE_TIMEOUT;
use crate::link::Link;
use crate::lost::{Cause, Lost};
use crate::to_legacy::ToLegacy;

/// After this much silence the handshake is tried too, since some legacy servers answer nothing before it.
pub(super) const SILENCE: Duration = Duration::from_secs(3);

type Translation = (Arc<ToLegacy>, Arc<Link>);
/// The outcome of `server/discover`.
type Discovery = Result<Message, Lost>;

/// What an attempt at each era has shown.
enum Found {
    Modern(Message),
    /// `is_certain` is false if discovery failed in a way that may pass.
    Legacy {
        translation: Translation,
        is_certain: bool,
    },
    /// The server has refused both, so its own errors are the best that a client can get.
    Neither(Message),
    /// A slow child has answered discovery, but has also taken the handshake.
    Both,
}

impl Negotiator {
    pub(super) async fn find_modern_link(
        self: &Arc<Self>,
        request: &Message,
        headers: &ClientHeaders,
    ) -> Result<Negotiated, Lost> {
        let known = &self.history.known;
        if matches!(known.get(), Some(Speaks::Modern | Speaks::ModernOnly)) {
            self.links.lock().modern = Some(Arc::clone(&self.server));
            return Ok(self.negotiated(Arc::clone(&self.server), request));
        }
        if self.history.exited_on_probe.swap(false, Ordering::SeqCst) || known.get().is_some() {
            match self.translate(request, headers).await {
                Ok(translation) => {
                    return self.settle(Found::Legacy { translation, is_certain: true }, request);
                }
                Err(Lost { cause: Cause::HandshakeRefused(_), .. }) => known.set(None),
                Err(lost) => return Err(lost),
            }
        }
        self.is_probing.store(!self.server.is_http(), Ordering::SeqCst);
        let found = timeout(HANDSHAKE_TIMEOUT, self.probe(request, headers)).await;
        let found = found.map_or(Err(Cause::HandshakeTimeout), |found| found.map_err(|lost| lost.cause));
        if let Err(Cause::Gone | Cause::Exited | Cause::OutputClosed | Cause::InputClosed) = found
            && !self.server.is_http()
        {
            self.history.exited_on_probe.store(true, Ordering::SeqCst);
            return Err(self.restart());
        }
        self.is_probing.store(false, Ordering::SeqCst);
        self.settle(found.map_err(Lost::unsent)?, request)
    }

    async fn probe(&self, request: &Message, headers: &ClientHeaders) -> Result<Found, Lost> {
        let mut discovering = pin!(self.discover_for(request, headers));
        let mut translating = pin!(self.translate(request, headers));
        let (discovery, translation) = match timeout(SILENCE, &mut discovering).await {
            Ok(Ok(answer)) if is_modern(&answer) => return Ok(Found::Modern(answer)),
            Ok(Err(lost)) if !may_be_legacy(&lost) => return Err(lost),
            Ok(discovery) => (discovery, translating.await),
            Err(_) => tokio::select! {
                biased;
                discovery = &mut discovering => match discovery {
                    Ok(answer) if is_modern(&answer) && self.server.is_http() => return Ok(Found::Modern(answer)),
                    discovery => (discovery, translating.await),
                },
                translation = &mut translating => match translation {
                    Ok(translation) => return Ok(Found::Legacy { translation, is_certain: true }),
                    failure => (discovering.await, failure),
                },
            },
        };
        match (discovery, translation) {
            (Ok(answer), Ok(_)) if is_modern(&answer) => Ok(Found::Both),
            (Ok(answer), Err(_)) if is_modern(&answer) => Ok(Found::Modern(answer)),
            (discovery, Ok(translation)) => {
                Ok(Found::Legacy { translation, is_certain: is_refusal(&discovery) })
            }
            (Ok(error), Err(Lost { cause: Cause::HandshakeRefused(_), .. })) => Ok(Found::Neither(error)),
            (Err(lost), Err(Lost { cause: Cause::HandshakeRefused(_), .. })) | (_, Err(lost)) => Err(lost),
        }
    }

    /// Keeps what was found, for this run and for the process.
    fn settle(&self, found: Found, request: &Message) -> Result<Negotiated, Lost> {
        let (known, mut links) = (&self.history.known, self.links.lock());
        let answer = match found {
            Found::Both => {
                known.set(Some(Speaks::Modern));
                return Err(self.restart());
            }
            Found::Legacy { translation: (adapter, link), is_certain } => {
                if is_certain && known.get().is_none() {
                    let server = &self.server.pending.inbox.server;
                    tracing::info!(
                        "{server} needs the handshake, so {} is translated for it",
                        revision::MODERN
                    );
                    known.set(Some(Speaks::LegacyOnly));
                }
                (links.modern, links.to_legacy) = (Some(Arc::clone(&link)), Some(adapter));
                return Ok(link.into());
            }
            Found::Modern(answer) => {
                known.set(Some(Speaks::Modern));
                links.modern = Some(Arc::clone(&self.server));
                answer
            }
            // An HTTP server may only be overloaded, so it is probed again by the next request.
            Found::Neither(error) => {
                links.modern = (!self.server.is_http()).then(|| Arc::clone(&self.server));
                error
            }
        };
        let answer = (request.method() == method::DISCOVER).then_some(answer);
        Ok(Negotiated { link: Arc::clone(&self.server), answer, opening: None })
    }

    async fn translate(&self, like: &Message, headers: &ClientHeaders) -> Result<Translation, Lost> {
        ToLegacy::open(&self.server, &self.history.declare(like), like, headers).await
    }

    /// A client's own discovery is the probe. If its parameters are refused, that says nothing about the server.
    async fn discover_for(&self, request: &Message, headers: &ClientHeaders) -> Discovery {
        let Some(params) = request.body().filter(|_| request.method() == method::DISCOVER) else {
            return self.discover(headers).await;
        };
        let answer = self.server.ask(method::DISCOVER, params.clone(), headers).await?;
        if answer.error_code() != Some(code::INVALID_PARAMS) {
            return Ok(answer);
        }
        self.discover(headers).await
    }

    pub(super) async fn discover(&self, headers: &ClientHeaders) -> Discovery {
        let meta = Json::object([
            (key::PROTOCOL_VERSION, revision::MODERN.into()),
            (key::CLIENT_CAPABILITIES, Json::empty_object()),
            (key::CLIENT_INFO, own_identity()),
        ]);
        self.server.ask(method::DISCOVER, Json::object([("_meta", meta)]), headers).await
    }
}

/// Whether only a server with a modern revision gives this answer to `server/discover`.
pub(super) fn is_modern(answer: &Message) -> bool {
    let has_modern = |versions: Json| versions.elements().any(|version| !is_legacy(&version));
    match answer.error_code() {
        Some(code::UNSUPPORTED_VERSION) => answer.at(&["data", "supported"]).is_none_or(has_modern),
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY) => true,
        _ => answer.role() == Role::Result && answer.at(&["supportedVersions"]).is_some_and(has_modern),
    }
}

pub(super) fn is_legacy(version: &Json) -> bool {
    revision::LEGACY.iter().any(|legacy| version.is_str(legacy))
}

/// Whether the server is there, and has not asked for credentials. Some refuse an unknown revision with 403.
fn may_be_legacy(lost: &Lost) -> bool {
    let is_forbidden = lost.cause == Cause::WantsCredentials(StatusCode::FORBIDDEN);
    lost.may_have_run && (is_forbidden || !lost.cause.wants_credentials())
}

fn is_refusal(discovery: &Discovery) -> bool {
    match discovery.as_ref().map_err(|lost| &lost.cause) {
        Ok(_) => true,
        Err(Cause::Status(status) | Cause::WantsCredentials(status)) => status.is_client_error(),
        Err(_) => false,
    }
}
