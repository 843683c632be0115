//! Finds the call that caused a server's request or log message, where the transport does not say.
//!
//! While all open calls are one client's, any of them will do. Anonymous clients over HTTP cannot be told apart,
//! and a server may ask about a call that it has answered. So such a call is chosen only if it has had the server
//! to itself.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::{Caller, ClientHeaders};
use callgate_mcp::{Message, code, key};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::messages;
use super::question::{LIST_ROOTS, Question};

/// For this long, a server may still ask something for a call that has ended.
const AFTER_END: Duration = Duration::from_secs(10);
/// A slow client must not stop the stream that all calls share, so log messages beyond these bounds are dropped.
const MAX_QUEUED: usize = 256;
const MAX_LOG_BYTES: usize = 64 << 10;
const UNCLEAR: &str = "Callgate cannot tell which client this request is for, since anonymous clients share the \
                       server. Try the call again by itself, or give each client a token under `callers`.";

#[derive(Default)]
pub(super) struct OpenCalls(Mutex<State>);

#[derive(Default)]
struct State {
    next_number: u64,
    calls: BTreeMap<u64, Entry>,
    /// The fingerprint of the anonymous call that ended last, and when it did.
    last_ended: Option<(u64, Instant)>,
    /// Until when a message may be about an anonymous call that was cancelled, or was another client's.
    in_doubt_until: Option<Instant>,
    /// Whether the server has been seen to ask about a call that it had answered.
    asks_late: bool,
}

struct Entry {
    /// `None` for an anonymous client over HTTP, which may be anyone.
    client: Option<String>,
    fingerprint: u64,
    takes_input: bool,
    takes_logs: bool,
    /// Whether no other call has been open at any time during this one.
    is_alone: bool,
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
    Unclear,
}

impl OpenCalls {
    /// A request for a list is left out, since it can carry no question and causes none.
    pub(super) fn register(self: &Arc<Self>, request: &Message, headers: &ClientHeaders) -> Registration {
        let ((sender, inputs), mut state) = (mpsc::channel(MAX_QUEUED), self.0.lock());
        let number = state.next_number;
        state.next_number += 1;
        if !messages::is_list(request) {
            let caller =
                headers.caller.as_ref().map(|it| it.id.clone()).filter(|id| *id != Caller::anonymous().id);
            let entry = Entry {
                client: caller.or_else(|| headers.http.is_none().then(String::new)),
                fingerprint: fingerprint(request, headers),
                takes_input: messages::takes_input(request),
                takes_logs: request.at(&["_meta", key::LOG_LEVEL]).is_some(),
                is_alone: state.calls.is_empty(),
                inputs: sender,
            };
            state.add(number, entry);
        }
        Registration { calls: Arc::clone(self), number, inputs, is_running: false }
    }

    /// Passes a log message to its call, if that is known.
    pub(super) fn route_log(&self, log: Message) {
        if let Owner::Call(entry) = self.0.lock().owner(|entry| entry.takes_logs)
            && log.json().text().len() <= MAX_LOG_BYTES
        {
            _ = entry.inputs.try_send(Input::Log(log));
        }
    }

    /// Passes a server's request to its call if that is known, or else refuses it.
    pub(super) fn route_question(&self, question: Question) {
        let mut state = self.0.lock();
        let is_for_roots = question.method() == LIST_ROOTS;
        let (code, cause) = match state.owner(|entry| entry.takes_input) {
            Owner::Call(entry) if entry.client.is_some() || !state.asks_late => {
                _ = entry.inputs.try_send(Input::Question(question));
                return;
            }
            Owner::Nobody => (code::INVALID_REQUEST, "This client can be asked only during a call."),
            Owner::Call(_) | Owner::Unclear => (code::INTERNAL_ERROR, UNCLEAR),
        };

        state.asks_late |=
            !is_for_roots && state.calls.is_empty() && state.last_ended.is_some() && !state.is_in_doubt();
        question.refuse(code, cause);
    }
}

impl State {
    fn add(&mut self, number: u64, entry: Entry) {
        if let Some((_, ended)) = self.last_ended.filter(|(last, _)| *last != entry.fingerprint) {
            self.doubt_after(ended);
        }
        // Only the oldest call can have been alone.
        self.calls.values_mut().take(1).for_each(|oldest| oldest.is_alone = false);
        self.calls.insert(number, entry);
    }

    fn owner(&self, takes_it: impl Fn(&Entry) -> bool) -> Owner<'_> {
        let Some(first) = self.calls.values().next() else { return Owner::Nobody };
        let is_one_client = first.client.is_some() && self.calls.values().all(|it| it.client == first.client);
        if is_one_client || (first.is_alone && !self.is_in_doubt()) {
            self.calls.values().rfind(|entry| takes_it(entry)).map_or(Owner::Nobody, Owner::Call)
        } else {
            Owner::Unclear
        }
    }

    fn doubt_after(&mut self, ended: Instant) {
        self.in_doubt_until = self.in_doubt_until.max(Some(ended + AFTER_END));
    }

    fn is_in_doubt(&self) -> bool {
        self.in_doubt_until.is_some_and(|until| Instant::now() < until)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.calls.0.lock();
        let Some(own) = state.calls.remove(&self.number) else { return };
        if own.client.is_none() {
            let now = Instant::now();
            if self.is_running || state.calls.values().any(|other| other.fingerprint != own.fingerprint) {
                state.doubt_after(now);
            }
            state.last_ended = Some((own.fingerprint, now));
            return;
        }
        // What this call did not pass on may be for another call of the same client.
        let heir = state.calls.values().rfind(|other| other.client == own.client && other.takes_input);
        while let (Some(heir), Ok(input)) = (heir, self.inputs.try_recv()) {
            _ = heir.inputs.try_send(input);
        }
    }
}

/// Requests whose fingerprints differ are from different clients. Equal ones prove nothing.
fn fingerprint(request: &Message, headers: &ClientHeaders) -> u64 {
    let mut hasher = DefaultHasher::new();
    for name in [key::CLIENT_INFO, key::CLIENT_CAPABILITIES] {
        request.at(&["_meta", name]).hash(&mut hasher);
    }
    for name in ["user-agent", "forwarded", "x-forwarded-for"] {
        headers.http.as_ref().and_then(|all| all.get(name)).hash(&mut hasher);
    }
    hasher.finish()
}
