//! The `tools/list` request that finds out whether a server answers.

use std::pin::Pin;

use callgate_gate::ClientHeaders;
use callgate_mcp::{List, Message, method};

use crate::era;
use crate::lost::{Cause, Lost};
use crate::upstream::Upstream;

/// The client's request in whose revision, and with whose headers, a probe is sent.
#[derive(Clone, Copy)]
pub(super) struct Sender<'a> {
    like: &'a Message,
    headers: &'a ClientHeaders,
}

/// What is kept of a [`Sender`]. It holds none of the request's arguments.
#[derive(Clone)]
pub(super) struct Question {
    like: Message,
    headers: ClientHeaders,
}

pub(super) type Listing<'a> = Pin<Box<dyn Future<Output = Result<(), Lost>> + Send + 'a>>;

/// What a probe needs of a server.
pub(super) trait ListsTools: Send + Sync {
    /// Succeeds if the server answers, even with an error.
    fn list_tools<'a>(&'a self, question: &'a Question) -> Listing<'a>;
}

impl<'a> Sender<'a> {
    pub(super) fn of(like: &'a Message, headers: &'a ClientHeaders) -> Self {
        Self { like, headers }
    }

    pub(super) fn question(self) -> Question {
        let like = Message::request(0_u64.into(), method::LIST_TOOLS, era::params_like(self.like).detached());
        Question { like, headers: self.headers.clone() }
    }
}

impl Question {
    pub(super) fn sender(&self) -> Sender<'_> {
        Sender::of(&self.like, &self.headers)
    }
}

impl ListsTools for Upstream {
    fn list_tools<'a>(&'a self, question: &'a Question) -> Listing<'a> {
        Box::pin(async move {
            if let Some(member) = &self.on_demand {
                // The cache would answer for a child that hangs as it starts.
                member.wait_for_child().await;
            }
            let Err(lost) = self.list(List::Tools, &question.like, &question.headers).await else {
                return Ok(());
            };
            match lost.cause {
                Cause::ListRefused { .. }
                | Cause::ListTooLong { .. }
                | Cause::AnswerTooLarge(_)
                | Cause::InvalidAnswer(_) => Ok(()),
                _ => Err(lost),
            }
        })
    }
}
