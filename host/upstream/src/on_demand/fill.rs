//! Reads a server's handshake and lists from a child that runs only for this.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, List, Message, Role, code, method};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::profile::Profile;
use super::run::Started;
use super::slot::ChildSlot;

use crate::lost::{Cause, Lost};
use crate::{era, lists};

/// After this long, a session may have stopped waiting for a fill. It is less than a merged list's time limit.
pub(super) const LATE_AFTER: Duration = Duration::from_secs(4);
/// For a failure, and for a list that a session's child has contradicted.
pub(super) const SHORTEST_LIFETIME: Duration = Duration::from_secs(10);
/// Resources are often data, which changes while the server's code does not.
const RESOURCES_LIFETIME: Duration = Duration::from_secs(30);
const LIFETIME: Duration = Duration::from_secs(300);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// For a list that the server does not declare. Some have it anyway, and some ignore the request.
const UNDECLARED_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the child stays after its lists were read, since some servers add tools as they finish starting.
const LINGER: Duration = Duration::from_secs(2);
const LINGER_WITHOUT_TOOLS: Duration = Duration::from_secs(30);
const MAX_READINGS: usize = 10;
const RETRY_DELAY: Duration = Duration::from_secs(1);
const OTHER_LISTS: [(List, &str); 3] =
    [(List::Prompts, "prompts"), (List::Resources, "resources"), (List::ResourceTemplates, "resources")];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    /// The answer to `initialize` or `server/discover`.
    Hello,
    List(List),
}

/// What is cached for one profile.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) parts: HashMap<Part, Cached>,
    /// Why the child gives no answers, while it does not.
    pub(super) failure: Option<Lost>,
}

#[derive(Clone)]
pub(super) struct Cached {
    /// The server's answer. A list is on one page.
    pub(super) answer: Result<Message, Lost>,
    /// The [`digest`] of a list that was read.
    pub(super) digest: Option<u64>,
    pub(super) lifetime: Duration,
    read_at: Instant,
}

pub(super) struct Fill {
    pub(super) profile: Profile,
    pub(super) slot: Arc<ChildSlot>,
    pub(super) contents: watch::Sender<Contents>,
    pub(super) changed: watch::Sender<()>,
    pub(super) started: Instant,
}

impl Fill {
    /// Fills the cache. A server that fails is tried again for as long as any session has it.
    pub(super) async fn run(self, fills: Arc<Semaphore>) {
        let mut permit = fills.acquire().await.ok();
        let (run, mut has_failed) = (self.slot.borrow(|| self.profile.opening()), false);
        loop {
            let outcome = async { self.read_until_settled(&run.started().await?, has_failed).await };
            let Err(lost) = outcome.await else { return };
            self.contents.send_modify(|contents| contents.failure = Some(lost));
            // A handshake that the server refuses must not keep other clients from theirs.
            drop(permit.take());
            has_failed = true;
            sleep(RETRY_DELAY).await;
            if self.changed.is_closed() {
                return;
            }
        }
    }

    async fn read_until_settled(&self, child: &Started, has_failed: bool) -> Result<(), Lost> {
        let mut announcements = self.slot.routes.lists_changed.subscribe();
        for _ in 0..MAX_READINGS {
            let linger = self.read(child, has_failed).await?;
            if timeout(linger, announcements.changed()).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Reads every part once. Returns how long the child is worth keeping afterwards.
    async fn read(&self, child: &Started, has_failed: bool) -> Result<Duration, Lost> {
        let hello = self.hello(child).await?;
        let is_new_hello = self.store(Part::Hello, Ok(hello.clone()), has_failed);
        let tools = match self.list(child, List::Tools, ANSWER_TIMEOUT).await {
            Err(lost) if child.link.pending.ended.is_cancelled() => return Err(lost),
            tools => tools,
        };
        let has_tools = tools.as_ref().is_ok_and(|tools| items(tools, List::Tools).next().is_some());
        // Each announcement has every session read all its lists again, but tools must not wait for the other lists.
        if self.store(Part::List(List::Tools), tools, has_failed) || is_new_hello {
            self.changed.send_replace(());
        }

        let mut others = OTHER_LISTS.map(|(list, name)| (list, hello.at(&["capabilities", name]).is_some()));
        others.sort_by_key(|(_, is_declared)| !is_declared);
        let mut is_news = false;
        for (list, is_declared) in others {
            let answer = if is_declared {
                self.list(child, list, ANSWER_TIMEOUT).await
            } else {
                let answer = self.list(child, list, UNDECLARED_TIMEOUT).await;
                Ok(answer
                    .unwrap_or_else(|_| Message::error(None, code::METHOD_NOT_FOUND, "Method not found")))
            };
            is_news |= self.store(Part::List(list), answer, has_failed);
        }
        if is_news {
            self.changed.send_replace(());
        }
        let may_change = hello.at(&["capabilities", "tools", "listChanged"]) == Some(true.into());
        Ok(if may_change && !has_tools { LINGER_WITHOUT_TOOLS } else { LINGER })
    }

    async fn hello(&self, child: &Started) -> Result<Message, Lost> {
        if self.profile.has_session {
            return Ok(Message::result(
                &0_u64.into(),
                child.hello.clone().unwrap_or_else(Json::empty_object),
            ));
        }
        let (params, headers) = (era::params_like(&self.profile.like()), ClientHeaders::default());
        let asking = timeout(ANSWER_TIMEOUT, child.link.ask(method::DISCOVER, params, &headers));
        asking.await.map_err(|_| Lost::unsent(Cause::HandshakeTimeout))?
    }

    async fn list(&self, child: &Started, list: List, limit: Duration) -> Result<Message, Lost> {
        let (like, headers) = (self.profile.like(), ClientHeaders::default());
        let reading = timeout(limit, lists::read(&child.link, list.method(), list.field(), &like, &headers));
        let items = match reading.await.map_err(|_| Lost::unanswered(Cause::ListTimeout(list.method())))? {
            Ok(items) => items,
            Err(Lost { cause: Cause::ListRefused { method, code }, .. }) => {
                return Ok(Message::error(None, code, &format!("The server refuses {method}.")));
            }
            Err(lost) => return Err(lost),
        };
        let mut result = Json::object([(list.field(), Json::array(items))]);
        if !self.profile.has_session {
            result = result.with("resultType", "complete").with("ttlMs", 0_u64).with("cacheScope", "private");
        }
        Ok(Message::result(&0_u64.into(), result))
    }

    /// Publishes a part. Returns whether some session may have been given another answer, or none.
    fn store(&self, part: Part, answer: Result<Message, Lost>, has_failed: bool) -> bool {
        let cached = Cached::new(part, answer);
        let is_late = has_failed || self.started.elapsed() >= LATE_AFTER;
        let mut is_news = false;
        self.contents.send_modify(|contents| {
            let differs = |old: &Cached| old.digest != cached.digest;
            let was_missed = cached.digest.is_some() && is_late;
            is_news = contents.parts.get(&part).map_or(was_missed, |old| differs(old) || has_failed);
            contents.parts.insert(part, cached);
            contents.failure = None;
        });
        is_news
    }
}

impl Contents {
    pub(super) fn is_fresh(&self, part: Part) -> bool {
        self.parts.get(&part).is_some_and(|cached| cached.read_at.elapsed() < cached.lifetime)
    }
}

impl Cached {
    fn new(part: Part, answer: Result<Message, Lost>) -> Self {
        let result = answer.as_ref().ok().filter(|answer| answer.role() == Role::Result);
        let lacks_method = answer.as_ref().is_ok_and(|it| it.error_code() == Some(code::METHOD_NOT_FOUND));
        let lifetime = match (part, result) {
            (Part::List(List::Resources), Some(_)) => RESOURCES_LIFETIME,
            (_, None) if !lacks_method => SHORTEST_LIFETIME,
            _ => LIFETIME,
        };
        let digest = match part {
            Part::List(list) => result.map(|result| digest(items(result, list))),
            Part::Hello => None,
        };
        Self { answer, digest, lifetime, read_at: Instant::now() }
    }
}

/// Returns the items in the answer to a list.
pub(super) fn items(answer: &Message, list: List) -> impl Iterator<Item = Json> + use<> {
    answer.at(&[list.field()]).into_iter().flat_map(|items| items.elements())
}

/// Tells whether a list has changed. No decision about a call rests on it.
pub(super) fn digest(items: impl Iterator<Item = Json>) -> u64 {
    let mut hasher = DefaultHasher::new();
    items.for_each(|item| item.hash(&mut hasher));
    hasher.finish()
}
