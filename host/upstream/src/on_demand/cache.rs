//! Keeps one server's handshake and lists, for the sessions that have no child yet.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::{List, Message, Role};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::fill::{Cached, Contents, Fill, LATE_AFTER, Part, SHORTEST_LIFETIME};
use super::profile::Profile;
use super::slot::ChildSlot;
use crate::era;
use crate::handshake::START_TIMEOUT;
use crate::lost::{Cause, Lost};

/// How many kinds of client are remembered. The one that has been unused for longest makes room.
const MAX_PROFILES: usize = 32;
/// How many children of one server fill the cache at once.
const MAX_FILLS: usize = 8;
/// How long an expired answer is held back for its replacement.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct ListCache {
    /// The most recently used is last.
    entries: Mutex<VecDeque<Entry>>,
    fills: Arc<Semaphore>,
    /// Notified when a list differs from what sessions were told. Each session holds a receiver.
    pub(super) changed: watch::Sender<()>,
}

struct Entry {
    profile: Profile,
    contents: watch::Sender<Contents>,
    fill: Option<AbortOnDropHandle<()>>,
    fill_started: Instant,
}

/// How long a request waits for a server that is slow to start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    /// Until the server answers or fails, because the client has no other.
    ForOutcome,
    /// For the first seconds of the start only, because other servers' answers wait for this one.
    Briefly,
}

impl ListCache {
    pub(super) fn new() -> Self {
        let fills = Arc::new(Semaphore::new(MAX_FILLS));
        Self { entries: Mutex::default(), fills, changed: watch::Sender::default() }
    }

    /// Returns a cached answer. If it is missing or has expired, the child of `source` is asked first.
    pub(super) async fn get(
        &self,
        profile: &Profile,
        part: Part,
        wait: Wait,
        source: impl FnOnce() -> Arc<ChildSlot>,
    ) -> Result<Cached, Lost> {
        let (mut contents, fill_started) = self.subscribe(profile, part, source);
        let is_cached = contents.borrow().parts.contains_key(&part);
        let substitute =
            (!is_cached && wait == Wait::Briefly).then(|| self.substitute(profile, part)).flatten();
        let limit = match (is_cached, wait) {
            (true, _) => Some(REFRESH_TIMEOUT),
            (false, Wait::Briefly) if substitute.is_some() => Some(LATE_AFTER),
            (false, Wait::Briefly) => Some(START_TIMEOUT),
            (false, Wait::ForOutcome) => None,
        };
        let settled = async {
            _ = contents.wait_for(|it| it.is_fresh(part) || it.failure.is_some()).await;
        };
        match limit {
            Some(limit) => _ = timeout_at(fill_started + limit, settled).await,
            None => settled.await,
        }
        let contents = contents.borrow();
        // A full gateway says nothing about the server, so its last answer still stands.
        let failure = contents.failure.clone();
        let is_down = failure.as_ref().is_some_and(|lost| !matches!(lost.cause, Cause::TooManyChildren(_)));
        match contents
            .parts
            .get(&part)
            .or(substitute.as_ref())
            .filter(|_| contents.is_fresh(part) || !is_down)
        {
            Some(cached) => Ok(cached.clone()),
            None => Err(failure.unwrap_or_else(|| Lost::unsent(Cause::Starting))),
        }
    }

    /// Returns what another kind of client was told, which is better than nothing while a slow server starts.
    fn substitute(&self, profile: &Profile, part: Part) -> Option<Cached> {
        let entries = self.entries.lock();
        let fitting = entries
            .iter()
            .rev()
            .filter(|it| part != Part::Hello || it.profile.has_session == profile.has_session);
        let mut answers = fitting.filter_map(|entry| entry.contents.borrow().parts.get(&part).cloned());
        answers.find(|cached| cached.answer.as_ref().is_ok_and(|answer| answer.role() == Role::Result))
    }

    /// Has the lists read again soon, because a child has given one that differs.
    pub(super) fn expire(&self, like: &Message, list: List) {
        let has_session = era::has_session(like.era());
        for entry in self.entries.lock().iter().filter(|entry| entry.profile.has_session == has_session) {
            entry.contents.send_modify(|contents| {
                if let Some(cached) = contents.parts.get_mut(&Part::List(list)) {
                    cached.lifetime = SHORTEST_LIFETIME;
                }
            });
        }
    }

    /// Finds or makes a profile's entry, and starts a fill if `part` needs one. Also returns when the last began.
    fn subscribe(
        &self,
        profile: &Profile,
        part: Part,
        source: impl FnOnce() -> Arc<ChildSlot>,
    ) -> (watch::Receiver<Contents>, Instant) {
        let mut entries = self.entries.lock();
        let known = entries.iter().position(|entry| entry.profile == *profile);
        let mut entry = known.and_then(|index| entries.remove(index)).unwrap_or_else(|| Entry {
            profile: profile.clone(),
            contents: watch::Sender::default(),
            fill: None,
            fill_started: Instant::now(),
        });
        let is_filling = entry.fill.as_ref().is_some_and(|fill| !fill.is_finished());
        if !is_filling && !entry.contents.borrow().is_fresh(part) {
            entry.contents.send_modify(|contents| contents.failure = None);
            entry.fill_started = Instant::now();
            let fill = Fill {
                profile: profile.clone(),
                slot: source(),
                contents: entry.contents.clone(),
                changed: self.changed.clone(),
                started: entry.fill_started,
            };
            entry.fill = Some(AbortOnDropHandle::new(tokio::spawn(fill.run(Arc::clone(&self.fills)))));
        }
        let subscribed = (entry.contents.subscribe(), entry.fill_started);
        entries.push_back(entry);
        if entries.len() > MAX_PROFILES {
            entries.pop_front();
        }
        subscribed
    }
}
