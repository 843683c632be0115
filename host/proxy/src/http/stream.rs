//! Buffers the messages of one event stream until the client reads them, and keeps the latest for a resumption.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_mcp::{Json, Kind, Message, code, method};
use callgate_upstream::{Account, Charge, offload};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::outlet::{Outlet, Sending};

/// A sender waits while this much is unread. If there is no reader, the oldest messages are dropped instead.
const UNREAD_BYTES: usize = 1 << 20;
/// How much of what has been read is kept for a resumption.
const READ_BYTES: usize = 64 << 10;
/// A reader that takes nothing for this long loses the stream, since other clients may share its server.
const READER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Stream {
    /// Unique in its session. The standalone stream is 0.
    pub(super) number: u64,
    /// The session's account.
    pub(super) account: Account,
    /// With no reader for this long, large messages are dropped if they make others wait.
    resume_limit: Duration,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    read: Queue,
    unread: Queue,
    /// How many messages have been read or dropped, which is also the position of the last of them.
    position: u64,
    /// Counts readers, so that an old one can tell that it has been replaced.
    readers: u64,
    has_reader: bool,
    /// Whether a client has been told of it, and so may come back for it.
    resumable: bool,
    /// Whether the first message was the answer.
    answer_came_first: bool,
    finished: bool,
    /// Whether a task is waiting to drop its large messages.
    is_watched: bool,
}

/// A message for the client. A large one counts against the budget until this is dropped.
pub(super) struct Queued {
    pub(super) message: Json,
    charge: Option<Charge>,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Queued>,
    bytes: usize,
}

/// The one current reader of a stream.
pub(super) struct Reader {
    stream: Arc<Stream>,
    number: u64,
}

/// The outlet through which a session writes to a stream.
pub(super) struct StreamOutlet {
    stream: Arc<Stream>,
    /// Gets every message but the answer, if the client accepts no event stream or hung up before it got one.
    standalone: Arc<Stream>,
    account: Account,
    takes_stream: bool,
    finishes: bool,
}

impl Stream {
    pub(super) fn new(number: u64, account: Account, resume_limit: Duration) -> Arc<Self> {
        Arc::new(Self { number, account, resume_limit, state: Mutex::default(), changed: Notify::new() })
    }

    /// Makes another stream of the same session.
    pub(super) fn sibling(&self, number: u64) -> Arc<Self> {
        Self::new(number, self.account.clone(), self.resume_limit)
    }

    /// Replaces the reader. The new one starts after `position`, or else where the last one stopped.
    pub(super) fn read(self: &Arc<Self>, position: Option<u64>) -> Reader {
        let number = self.change(|state| {
            while position.is_some_and(|position| position < state.position)
                && let Some(message) = state.read.messages.pop_back()
            {
                (state.read.bytes, state.position) = (state.read.bytes - size(&message), state.position - 1);
                state.unread.bytes += size(&message);
                state.unread.messages.push_front(message);
            }
            (state.readers, state.has_reader) = (state.readers + 1, true);
            state.readers
        });
        Reader { stream: Arc::clone(self), number }
    }

    pub(super) fn finish(&self) {
        self.change(|state| state.finished = true);
    }

    pub(super) fn mark_resumable(&self) {
        self.state.lock().resumable = true;
    }

    fn can_be_read(&self) -> bool {
        let state = self.state.lock();
        state.has_reader || state.resumable
    }

    pub(super) fn is_finished(&self) -> bool {
        self.state.lock().finished
    }

    /// Whether a reader would get nothing more.
    pub(super) fn is_exhausted(&self) -> bool {
        let state = self.state.lock();
        state.finished && state.unread.messages.is_empty()
    }

    async fn push(self: &Arc<Self>, message: &Json, account: &Account, is_answer: bool) {
        let has_room =
            |state: &mut State| (!state.has_reader || state.unread.bytes < UNREAD_BYTES).then_some(());
        if has_room(&mut self.state.lock()).is_none()
            && timeout(READER_TIMEOUT, self.until(has_room)).await.is_err()
        {
            self.change(|state| (state.readers, state.has_reader) = (state.readers + 1, false));
        }
        let charge = account.queue(message.text().len());
        self.change(|state| {
            if charge.is_some() && !std::mem::replace(&mut state.is_watched, true) {
                tokio::spawn(Self::drop_abandoned(Arc::downgrade(self), self.resume_limit));
            }
            state.answer_came_first = is_answer && state.position == 0 && state.unread.messages.is_empty();
            while state.unread.bytes >= UNREAD_BYTES && !state.has_reader && state.unread.pop().is_some() {
                (state.position, state.read) = (state.position + 1, Queue::default());
            }
            state.unread.push(Queued { message: message.clone(), charge });
        });
    }

    /// Without this, what a client left behind would hold up its other answers until the session ended.
    async fn drop_abandoned(stream: Weak<Self>, resume_limit: Duration) {
        // The reader that had left at the last look, if one had.
        let mut left = None;
        while let Some(stream) = stream.upgrade() {
            {
                let mut state = stream.state.lock();
                let left_before = std::mem::replace(&mut left, (!state.has_reader).then_some(state.readers));
                if left.is_some() && left == left_before && stream.account.is_over_share() {
                    offload(state.unread.bytes, || state.unread.drop_large());
                }
                state.is_watched = state.unread.messages.iter().any(|queued| queued.charge.is_some());
                if !state.is_watched {
                    return;
                }
            }
            drop(stream);
            sleep(resume_limit).await;
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state.lock());
        self.changed.notify_waiters();
        outcome
    }

    async fn until<T>(&self, ready: impl Fn(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(outcome) = ready(&mut self.state.lock()) {
                return outcome;
            }
            changed.await;
        }
    }
}

impl Reader {
    /// Waits for the first message or the end of the stream, and takes that message if it is the answer.
    pub(super) async fn answer_if_first(&self) -> Option<Queued> {
        let happened = |state: &mut State| state.finished || !state.unread.messages.is_empty();
        self.stream
            .until(|state| {
                happened(state).then(|| state.answer_came_first.then(|| state.unread.pop()).flatten())
            })
            .await
    }

    /// The next message and its position, or `None` at the end. Nothing is lost if this is cancelled.
    pub(super) async fn next(&self) -> Option<(u64, Queued)> {
        let next = self.stream.until(|state| {
            if state.readers != self.number {
                return Some(None);
            }
            let Some(message) = state.unread.pop() else { return state.finished.then_some(None) };
            state.position += 1;
            state.read.push(Queued { message: message.message.clone(), charge: None });
            while state.read.bytes > READ_BYTES && state.read.pop().is_some() {}
            Some(Some((state.position, message)))
        });
        next.await.inspect(|_| self.stream.changed.notify_waiters())
    }

    pub(super) fn position(&self) -> u64 {
        self.stream.state.lock().position
    }

    pub(super) fn stream(&self) -> &Arc<Stream> {
        &self.stream
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stream.change(|state| state.has_reader &= state.readers != self.number);
    }
}

impl Queue {
    /// Replaces each large message by a notice, so that positions hold and no request waits for ever.
    fn drop_large(&mut self) {
        for queued in std::mem::take(self).messages {
            let message =
                if queued.charge.is_some() { dropped_notice(&queued.message) } else { queued.message };
            self.push(Queued { message, charge: None });
        }
    }

    fn push(&mut self, message: Queued) {
        self.bytes += size(&message);
        self.messages.push_back(message);
    }

    fn pop(&mut self) -> Option<Queued> {
        self.messages.pop_front().inspect(|message| self.bytes -= size(message))
    }
}

/// Returns a message's length, plus an estimate of the overhead of queueing it.
fn size(queued: &Queued) -> usize {
    queued.as_ref().len() + 100
}

fn dropped_notice(message: &Json) -> Json {
    const CAUSE: &str = "nobody read it, and other messages needed the memory (--max-buffered-bytes)";
    let error = |answer: &Json| {
        let text = format!("The request ran, but Callgate dropped its answer: {CAUSE}.");
        Message::error(answer.get("id").as_ref(), code::INTERNAL_ERROR, &text).json().clone()
    };
    if message.kind() == Kind::Array {
        Json::array(message.elements().map(|answer| error(&answer)))
    } else if message.get("method").is_none() {
        error(message)
    } else {
        let params =
            serde_json::json!({"level": "warning", "data": format!("Callgate dropped a message: {CAUSE}.")});
        Message::notification(method::LOG, Some(params.into())).json().clone()
    }
}

impl AsRef<[u8]> for Queued {
    fn as_ref(&self) -> &[u8] {
        self.message.as_ref()
    }
}

impl StreamOutlet {
    /// Makes the outlet of one POST. Its stream finishes when the last request in that POST is done.
    pub(super) fn of_request(
        stream: Arc<Stream>,
        standalone: Arc<Stream>,
        account: Account,
        takes_stream: bool,
    ) -> Arc<dyn Outlet> {
        Arc::new(Self { stream, standalone, account, takes_stream, finishes: true })
    }

    /// Makes an outlet to a session's standalone stream, which stays open when the outlet is dropped.
    pub(super) fn of_session(stream: &Arc<Stream>) -> Arc<dyn Outlet> {
        let (stream, standalone) = (Arc::clone(stream), Arc::clone(stream));
        Arc::new(Self {
            account: stream.account.clone(),
            stream,
            standalone,
            takes_stream: false,
            finishes: false,
        })
    }
}

impl Outlet for StreamOutlet {
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a> {
        let own = self.takes_stream && self.stream.can_be_read();
        let (stream, account) =
            if own { (&self.stream, &self.account) } else { (&self.standalone, &self.standalone.account) };
        Box::pin(stream.push(message, account, false))
    }

    fn answer<'a>(&'a self, answer: &'a Json) -> Sending<'a> {
        Box::pin(self.stream.push(answer, &self.account, true))
    }
}

impl Drop for StreamOutlet {
    fn drop(&mut self) {
        if self.finishes {
            self.stream.finish();
        }
    }
}
