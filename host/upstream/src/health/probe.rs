//! Asks a server for its tools on one session's behalf, until it answers in time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::breaker::{Breaker, OpenCall, SilentSession};
use super::question::{ListsTools, Question, Sender};
use crate::backoff::Backoff;
use crate::lost::{Cause, Lost};

/// How long a request to all servers waits for each.
pub(super) const LIST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a session waits for its own probe, while the breaker is open because of other sessions.
pub(super) const GRACE: Duration = Duration::from_millis(400);
/// A call waits this much longer, since a refused call is not made good later as a list is.
pub(super) const EXTRA_FOR_CALLS: Duration = Duration::from_millis(600);
/// How long a probe is left open, to tell a server with a slow list from a hung one.
const LATE_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const SLOW_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Probe {
    server: Arc<dyn ListsTools>,
    breaker: Arc<Breaker>,
    has_own_child: bool,
    changed: watch::Sender<()>,
    state: Mutex<State>,
    /// Notified when requests no longer need to wait for the probe.
    passable: Notify,
    pub(super) stop: CancellationToken,
}

#[derive(Default)]
struct State {
    was_called: bool,
    run: Option<Box<Run>>,
}

/// One spell of probing.
struct Run {
    question: Question,
    /// If set, requests wait for the probe until then, and are refused afterwards.
    refuses_from: Option<Instant>,
    /// Set once this session itself has found the server silent.
    silence: Option<(Instant, SilentSession)>,
    /// Whether the client has missed something, and so must be told when the server is back.
    was_left_out: bool,
    /// Whether a probe has failed instead of waiting, as the session's own requests then do.
    has_failed: bool,
}

enum Outcome {
    Answered,
    AnsweredLate,
    Unanswered,
    Failed(Cause),
}

impl Probe {
    pub(super) fn new(
        server: Arc<dyn ListsTools>,
        breaker: Arc<Breaker>,
        has_own_child: bool,
        changed: watch::Sender<()>,
    ) -> Arc<Self> {
        let (state, passable, stop) = Default::default();
        Arc::new(Self { server, breaker, has_own_child, changed, state, passable, stop })
    }

    /// Fails if the server is silent to this session.
    pub(super) async fn admit(self: &Arc<Self>, sender: Sender<'_>) -> Result<(), Lost> {
        self.admit_within(sender, Duration::ZERO).await
    }

    async fn admit_within(self: &Arc<Self>, sender: Sender<'_>, extra: Duration) -> Result<(), Lost> {
        let passable = self.passable.notified();
        let Some(deadline) = self.refuses_from(sender) else { return Ok(()) };
        if Box::pin(timeout_at(deadline + extra, passable)).await.is_ok() {
            return Ok(());
        }
        self.refuse(Cause::Silent)
    }

    /// As [`admit`](Self::admit), but lets a request go to a server that is only busy or slow.
    pub(super) async fn admit_call(self: &Arc<Self>, sender: Sender<'_>) -> Result<(), Lost> {
        let since = self.state.lock().run.as_mut().and_then(|run| {
            run.question = sender.question();
            run.silence.as_ref().map(|(since, _)| *since)
        });
        let takes_calls = self.breaker.takes_calls(since);
        if !takes_calls {
            let extra = if since.is_none() { EXTRA_FOR_CALLS } else { Duration::ZERO };
            Box::pin(self.admit_within(sender, extra)).await?;
        }
        if takes_calls && since.is_none() { Ok(()) } else { Box::pin(self.refuse_while_starting()).await }
    }

    /// A list fails at once while its server is starting, but other requests would wait for an on-demand child.
    pub(super) async fn refuse_while_starting(&self) -> Result<(), Lost> {
        let was_starting = |run: &Run| run.silence.is_some() && run.refuses_from.is_none();
        if !self.state.lock().run.as_deref().is_some_and(was_starting) {
            return Ok(());
        }
        match self.ask(GRACE).await {
            Outcome::Unanswered => self.refuse(Cause::Silent),
            Outcome::Failed(cause) if is_starting(&cause) => self.refuse(cause),
            _ => Ok(()),
        }
    }

    /// Fails, unless the server has answered in the meantime.
    fn refuse(&self, cause: Cause) -> Result<(), Lost> {
        let Some(run) = &mut self.state.lock().run else { return Ok(()) };
        run.was_left_out = true;
        Err(Lost::unsent(Cause::BreakerOpen(Box::new(cause))))
    }

    fn refuses_from(self: &Arc<Self>, sender: Sender<'_>) -> Option<Instant> {
        let (mut state, is_open) = (self.state.lock(), self.breaker.is_open());
        if state.run.is_none() && !is_open {
            return None;
        }
        let run = self.start(&mut state, sender);
        if is_open && !run.has_failed {
            run.refuses_from.get_or_insert_with(|| Instant::now() + GRACE);
        }
        run.refuses_from
    }

    fn is_open(&self) -> bool {
        self.breaker.is_open() || self.state.lock().run.as_ref().is_some_and(|run| run.silence.is_some())
    }

    pub(super) fn handshake_timeout(&self) -> Duration {
        if self.breaker.is_open() { GRACE } else { LIST_TIMEOUT }
    }

    pub(super) fn open_call(&self) -> OpenCall {
        self.state.lock().was_called = true;
        self.breaker.open_call()
    }

    /// Notes that the server has listed its tools in time.
    pub(super) fn listed(&self) {
        if self.is_open() {
            self.breaker.close();
        }
    }

    /// Checks on a server that has left a request unanswered. Requests go on meanwhile.
    pub(super) fn suspect(self: &Arc<Self>, sender: Sender<'_>) {
        self.start(&mut self.state.lock(), sender);
    }

    /// Notes that the server was left out, because it did not answer its list or handshake in time.
    pub(super) fn found_silent(self: &Arc<Self>, sender: Sender<'_>) {
        self.start(&mut self.state.lock(), sender).was_left_out = true;
        self.note_silence(Some(Instant::now()));
    }

    /// Notes that the server has not answered its handshake. Lists fail at once until it does.
    pub(super) fn found_starting(self: &Arc<Self>, sender: Sender<'_>) {
        self.start(&mut self.state.lock(), sender).was_left_out = true;
        self.note_failure(&Cause::Starting);
    }

    /// Starts probing unless that is under way.
    fn start<'a>(self: &Arc<Self>, state: &'a mut State, sender: Sender<'_>) -> &'a mut Run {
        let run = state.run.get_or_insert_with(|| {
            let probe = Arc::clone(self);
            tokio::spawn(async move {
                probe.stop.run_until_cancelled(probe.run()).await;
                probe.finish();
            });
            let (refuses_from, silence, was_left_out) = Default::default();
            Box::new(Run {
                question: sender.question(),
                refuses_from,
                silence,
                was_left_out,
                has_failed: false,
            })
        });
        run.question = sender.question();
        run
    }

    async fn run(&self) {
        let (mut was_late, mut backoff) = (false, Backoff::new(SHORTEST_PAUSE, LIST_TIMEOUT));
        loop {
            let outcome = self.attempt(was_late).await;
            let is_late = matches!(outcome, Outcome::AnsweredLate);
            match outcome {
                Outcome::Answered => return self.breaker.close(),
                Outcome::AnsweredLate | Outcome::Unanswered => self.breaker.set_slow(is_late),
                // The delay may have been the sign-in's, and asking again on a timer could lock the account.
                Outcome::Failed(cause) if cause.wants_credentials() => return self.breaker.close(),
                Outcome::Failed(cause) => {
                    if !self.note_failure(&cause) {
                        return;
                    }
                    _ = self.breaker.turn(backoff.next_pause()).await;
                }
            }
            // One late answer may come from a server that has just recovered.
            if std::mem::replace(&mut was_late, is_late) && is_late {
                sleep(SLOW_PAUSE).await;
            }
        }
    }

    async fn attempt(&self, was_late: bool) -> Outcome {
        let mut first = pin!(self.ask(LATE_TIMEOUT));
        if let Ok(outcome) = timeout(LIST_TIMEOUT, &mut first).await {
            return outcome;
        }
        self.note_silence(Some(Instant::now()));
        // A server may recover and still never answer the first request.
        tokio::select! {
            outcome = first => outcome,
            outcome = self.ask_in_turns(), if !was_late => outcome,
        }
    }

    async fn ask_in_turns(&self) -> Outcome {
        loop {
            let turn = self.breaker.turn(SHORTEST_PAUSE).await;
            if turn.is_none() {
                self.note_silence(Some(Instant::now() + GRACE));
            }
            match self.ask(LIST_TIMEOUT).await {
                Outcome::Unanswered => self.note_silence(Some(Instant::now())),
                outcome => return outcome,
            }
        }
    }

    async fn ask(&self, limit: Duration) -> Outcome {
        let question = self.state.lock().run.as_ref().map(|run| run.question.clone());
        let (Some(question), started) = (question, Instant::now()) else { return Outcome::Answered };
        match timeout(limit, self.server.list_tools(&question)).await {
            Err(_) => Outcome::Unanswered,
            Ok(Err(lost)) => Outcome::Failed(lost.cause),
            Ok(Ok(())) if started.elapsed() > LIST_TIMEOUT => Outcome::AnsweredLate,
            Ok(Ok(())) => Outcome::Answered,
        }
    }

    fn note_silence(&self, refuses_from: Option<Instant>) {
        let mut state = self.state.lock();
        // A child that is stuck in this session's call says nothing of other sessions' children.
        let trips = !(self.has_own_child && state.was_called);
        let Some(run) = &mut state.run else { return };
        run.refuses_from = refuses_from;
        run.silence.get_or_insert_with(|| (Instant::now(), self.breaker.went_silent(trips)));
        if trips {
            self.breaker.still_silent();
        }
    }

    /// Lets requests through, since they now fail without waiting. Returns whether probing should go on.
    fn note_failure(&self, cause: &Cause) -> bool {
        if is_starting(cause) {
            self.note_silence(None);
        }
        let Some(run) = &mut self.state.lock().run else { return false };
        (run.refuses_from, run.has_failed) = (None, true);
        run.silence.take_if(|_| !is_starting(cause));
        self.passable.notify_waiters();
        run.was_left_out || run.silence.is_some()
    }

    fn finish(&self) {
        let run = self.state.lock().run.take();
        self.passable.notify_waiters();
        if run.is_some_and(|run| run.was_left_out) && !self.stop.is_cancelled() {
            self.changed.send_replace(());
        }
    }
}

/// Whether a server has been started, and has not answered its handshake.
pub(super) fn is_starting(cause: &Cause) -> bool {
    matches!(cause, Cause::Starting | Cause::HandshakeTimeout)
}
