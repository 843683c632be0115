//! Finds the call that caused a server's request or log message, where the transport does not say.
//!
//! While all open calls are one client's, any of them will do. Anonymous clients over HTTP cannot be told apart,
//! so a request then waits until only one of the calls that could have caused it is left. It is never a guess.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use callgate_gate::{Caller, ClientHeaders};
use callgate_mcp::{Message, code, key};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use super::messages;
use super::question::{LIST_ROOTS, Question};

/// How long a server's request waits for the other calls to end.
const WAIT_TIMEOUT: Duration = Duration::from_secs(30);
/// For this long, a server may still ask something for a call that was cancelled.
const AFTER_CANCELLATION: Duration = Duration::from_secs(10);
/// A slow client must not stop the stream that all calls share, so log messages beyond these bounds are dropped.
const MAX_QUEUED: usize = 256;
const MAX_LOG_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct OpenCalls {
    state: watch::Sender<State>,
    /// Whether the server has asked for roots while no call could carry the question.
    wants_roots: AtomicBool,
}

#[derive(Default)]
struct State {
    next_number: u64,
    calls: BTreeMap<u64, Entry>,
    /// How many of the server's requests wait for calls to end.
    waiting: usize,
    /// Until when a message may be about an anonymous client's cancelled call.
    in_doubt_until: Option<Instant>,
}

struct Entry {
    /// `None` for an anonymous client over HTTP, which may be anyone.
    client: Option<String>,
    takes_input: bool,
    takes_logs: bool,
    /// Whether the server is not working on the call: it has answered, or has waited a while for the client.
    is_blocked: bool,
    inputs: mpsc::Sender<Input>,
}

/// What a call is sent from the stream that all calls share.
pub(super) enum Input {
    Question(Question),
    Log(Message),
}

/// Keeps a call among the open ones.
pub(super) struct Registration {
    calls: Arc<OpenCalls>,
    number: u64,
    pub(super) inputs: mpsc::Receiver<Input>,
    /// Whether the server may be working on the call.
    pub(super) is_running: bool,
}

enum Owner<'a> {
    Call(&'a Entry),
    /// No call that may have caused it can pass it on.
    Nobody,
    OneOf(usize),
    Unknown,
}

impl OpenCalls {
    pub(super) fn register(self: &Arc<Self>, request: &Message, headers: &ClientHeaders) -> Registration {
        let ((sender, inputs), mut number) = (mpsc::channel(MAX_QUEUED), 0);
        let caller =
            headers.caller.as_ref().map(|it| it.id.clone()).filter(|id| *id != Caller::anonymous().id);
        let entry = Entry {
            client: caller.or_else(|| headers.http.is_none().then(String::new)),
            takes_input: messages::takes_input(request),
            takes_logs: request.at(&["_meta", key::LOG_LEVEL]).is_some(),
            is_blocked: false,
            inputs: sender,
        };
        self.state.send_modify(|state| {
            number = state.next_number;
            state.next_number += 1;
            state.calls.insert(number, entry);
        });
        Registration { calls: Arc::clone(self), number, inputs, is_running: false }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.borrow().calls.is_empty()
    }

    /// True once after the server has asked for roots in vain.
    pub(super) fn take_wish_for_roots(&self) -> bool {
        self.wants_roots.swap(false, Ordering::Relaxed)
    }

    /// Notes that the server has given up on one of its requests, so any waiting call may be at work again.
    pub(super) fn unblock_all(&self) {
        self.state.send_modify(|state| state.calls.values_mut().for_each(|entry| entry.is_blocked = false));
    }

    /// Passes a log message to its call, if that is known.
    pub(super) fn route_log(&self, log: Message) {
        let state = self.state.borrow();
        if let Owner::Call(entry) = state.owner(u64::MAX, Instant::now(), |entry| entry.takes_logs)
            && log.json().text().len() <= MAX_LOG_BYTES
        {
            _ = entry.inputs.try_send(Input::Log(log));
        }
    }

    /// Passes a server's request to its call once that is known, or else refuses it.
    pub(super) fn route_question(self: &Arc<Self>, question: Question) {
        let state = self.state.borrow();
        let (before, asked) = (state.next_number, Instant::now());
        match state.owner(before, asked, |entry| entry.takes_input) {
            // If each of the calls were waiting for an answer, none of them would end.
            Owner::OneOf(calls) if state.waiting + 1 < calls => drop(state),
            owner => return self.deliver(question, &owner),
        }
        self.state.send_modify(|state| state.waiting += 1);
        let (calls, mut states) = (Arc::clone(self), self.state.subscribe());
        tokio::spawn(async move {
            let is_decided = |state: &State| !matches!(state.owner(before, asked, |_| true), Owner::OneOf(_));
            _ = timeout(WAIT_TIMEOUT, states.wait_for(is_decided)).await;
            calls.state.send_modify(|state| {
                state.waiting -= 1;
                calls.deliver(question, &state.owner(before, asked, |entry| entry.takes_input));
            });
        });
    }

    fn deliver(&self, question: Question, owner: &Owner<'_>) {
        match owner {
            Owner::Call(entry) => _ = entry.inputs.try_send(Input::Question(question)),
            Owner::Nobody => {
                self.wants_roots.fetch_or(question.method() == LIST_ROOTS, Ordering::Relaxed);
                question.refuse(code::INVALID_REQUEST, "This client can be asked only during a call.");
            }
            Owner::OneOf(_) | Owner::Unknown => question.refuse(
                code::INTERNAL_ERROR,
                "Callgate cannot tell which client's call this request is for. Try the call again.",
            ),
        }
    }
}

impl State {
    /// Finds the call for a message that came at `time`, when the calls numbered below `before` had begun.
    fn owner(&self, before: u64, time: Instant, takes_it: impl Fn(&Entry) -> bool) -> Owner<'_> {
        let earlier = || self.calls.range(..before).map(|(_, entry)| entry);
        let suspects = || earlier().filter(|entry| !entry.is_blocked);
        let is_one_client =
            |first: &Entry| first.client.is_some() && earlier().all(|it| it.client == first.client);
        let chosen = if earlier().next().is_none_or(is_one_client) {
            suspects().rfind(|entry| takes_it(entry)).or_else(|| earlier().rfind(|entry| takes_it(entry)))
        } else if self.in_doubt_until.is_some_and(|until| time < until) {
            return Owner::Unknown;
        } else if let count @ 2.. = suspects().count() {
            return Owner::OneOf(count);
        } else {
            suspects().find(|entry| takes_it(entry))
        };
        chosen.map_or(Owner::Nobody, Owner::Call)
    }
}

impl Registration {
    pub(super) fn set_blocked(&self, is_blocked: bool) {
        self.calls.state.send_modify(|state| {
            state.calls.entry(self.number).and_modify(|entry| entry.is_blocked = is_blocked);
        });
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.calls.state.send_modify(|state| {
            let Some(own) = state.calls.remove(&self.number) else { return };
            if own.client.is_none() {
                if self.is_running && own.takes_input {
                    state.in_doubt_until = Some(Instant::now() + AFTER_CANCELLATION);
                }
                return;
            }
            // What this call did not pass on may be for another call of the same client.
            let heir = state.calls.values().rfind(|other| other.client == own.client && other.takes_input);
            while let (Some(heir), Ok(input)) = (heir, self.inputs.try_recv()) {
                _ = heir.inputs.try_send(input);
            }
        });
    }
}
