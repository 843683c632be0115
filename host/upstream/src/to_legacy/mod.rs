//! Serves a modern client from a server that speaks only the legacy era.
//!
//! Callgate makes the handshake, and answers `server/discover` from its result. A request of the server's own
//! becomes an `input_required` result, while the call stays open at the server until the client's retry.

mod call;
mod messages;
mod open_calls;
mod parked;
mod question;
mod roots;
mod session;
mod sessions;
mod subscriptions;

use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, code, method};

use self::call::Call;
pub(crate) use self::messages::{input_capabilities, is_list, legacy_capabilities};
use self::parked::ParkedCalls;
use self::sessions::Sessions;
use crate::adapter::{Adapter, Responder, Work};
use crate::http::RequestHeaders;
use crate::link::Link;
use crate::lost::Lost;

pub(crate) struct ToLegacy {
    sessions: Sessions,
    parked: Arc<ParkedCalls>,
}

impl ToLegacy {
    /// Makes the handshake for the client of the request `like`, and returns the adapter with its link. A child
    /// has one session for all requests, in which `capabilities` are declared.
    pub(crate) async fn open(
        server: &Arc<Link>,
        capabilities: &Json,
        like: &Message,
        headers: &ClientHeaders,
    ) -> Result<(Arc<Self>, Arc<Link>), Lost> {
        let outer = server.pending.sibling();
        let sessions = Sessions::open(server, &outer, capabilities, like, headers).await?;
        let adapter = Arc::new(Self { sessions, parked: Arc::default() });
        Ok((Arc::clone(&adapter), Link::adapted(outer, adapter)))
    }

    /// Whether the server needs the client's roots before each call.
    pub(crate) fn wants_roots(&self) -> bool {
        self.sessions.want_roots()
    }

    async fn serve(
        &self,
        request: Message,
        headers: ClientHeaders,
        mut responder: Responder,
    ) -> Result<(), Lost> {
        if let Some(error) = messages::refusal(&request) {
            responder.answer(error);
            return Ok(());
        }
        let call = if request.at(&["requestState"]).is_some_and(|state| !state.is_null()) {
            let Some(mut call) = self.parked.take(&request, &headers).await else {
                let cause = "The requestState is unknown, used or expired, or is for another call. \
                             The call may have partly run.";
                responder.answer(Message::error(None, code::INVALID_PARAMS, cause));
                return Ok(());
            };
            call.take_responses(&request, &headers).await;
            call
        } else {
            let session = self.sessions.get(&request, &headers).await?;
            match request.method() {
                method::DISCOVER => {
                    responder.answer(Message::result(&responder.id(), messages::discovery(&session.hello)));
                    return Ok(());
                }
                method::LISTEN => {
                    return subscriptions::listen(&session, &request, &headers, responder).await;
                }
                _ => {}
            }
            if let Some(question) = session.roots.prepare(&session.link, &request, &headers).await {
                responder.answer(question);
                return Ok(());
            }
            Call::new(session, &request, &headers)
        };
        if let Some(waiting) = call.run(&request, &headers, &mut responder).await? {
            responder.answer(self.parked.park(waiting, &request, &headers));
        }
        Ok(())
    }
}

impl Adapter for ToLegacy {
    fn request(
        self: Arc<Self>,
        request: Message,
        headers: RequestHeaders,
        responder: Responder,
    ) -> Work<'static, Result<(), Lost>> {
        Box::pin(async move { self.serve(request, headers.client, responder).await })
    }

    /// A modern client's only notification is a cancellation, which comes another way, and it is asked nothing.
    fn send<'a>(&'a self, _: &'a Message, _: &'a ClientHeaders) -> Work<'a, Result<(), Lost>> {
        Box::pin(std::future::ready(Ok(())))
    }

    fn is_http(&self) -> bool {
        self.sessions.is_http()
    }

    fn close(&self) -> Work<'_> {
        self.parked.clear();
        Box::pin(self.sessions.close())
    }
}
