//! One session's use of a server whose child starts on demand.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, List, Message, Operation, Role, method};
use callgate_policy::{Definition, Share};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::cache::{ListCache, Wait};
use super::fill::{self, Part};
use super::mailbox::Mailbox;
use super::profile::{self, Opening, Profile};
use super::run::{Launcher, Run};
use super::slot::{ChildQuota, ChildSlot};
use super::{SessionParts, stand_in};
use crate::handshake::{Handshake, START_TIMEOUT};
use crate::link::Link;
use crate::lost::{Cause, Lost};
use crate::pending::PendingRequests;
use crate::supervisor::{Ready, State, Target};
use crate::upstream::Upstream;
use crate::{era, lists};

/// How long a child has for what Callgate asks of it in the background.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Member {
    pub(super) slot: Arc<ChildSlot>,
    pub(super) mailbox: Arc<Mailbox>,
    cache: Arc<ListCache>,
    /// Starts a child that fills the cache.
    filler: Launcher,
    handshake: Arc<Handshake>,
    quota: Arc<dyn ChildQuota>,
    /// The digest of each list that the session has from the cache, until it is compared with a child's.
    served: Mutex<HashMap<List, u64>>,
}

impl Member {
    pub(super) fn connect(
        slot: Arc<ChildSlot>,
        cache: Arc<ListCache>,
        filler: Launcher,
        session: SessionParts<'_>,
    ) -> Upstream {
        let SessionParts { mut inbox, handshake, changed, quota, era, .. } = session;
        if let Target::Command(command) = &filler.target {
            inbox.secrets = command.secrets();
        }
        let pending = PendingRequests::new(inbox, filler.connector.bounds);
        let mailbox = Arc::new(Mailbox::new(Arc::clone(&pending), changed, era::has_session(era)));
        slot.routes.join(&mailbox);
        let (refills, stop) = (cache.changed.subscribe(), CancellationToken::new());
        let member =
            Arc::new(Self { slot, mailbox, cache, filler, handshake, quota, served: Mutex::default() });
        tokio::spawn(Arc::clone(&member).follow_until(refills, stop.clone()));

        let link = Link::adapted(pending, Arc::clone(&member) as _);
        let state = watch::channel(State::Up(Ready::new(link, None))).1;
        let mut upstream = Upstream::new(state, Arc::clone(&member.handshake), stop);
        upstream.on_demand = Some(member);
        upstream
    }

    /// Starts the child if this request needs one. Returns the link to it if it is the session's own. `judged` is
    /// the definition by which the gate has permitted a call.
    pub(crate) async fn direct_link(
        &self,
        operation: &Operation,
        judged: Option<&Definition>,
    ) -> Result<Option<Arc<Link>>, Lost> {
        let request = operation.message();
        if !stand_in::needs_child(request) && self.own_child().is_none() {
            return Ok(None);
        }
        let link = self.child_link(request).await?;
        if let Some(judged) = judged {
            // The child may have been replaced while plugins judged the call.
            let tools = match link.definitions.last() {
                Some(tools) => tools,
                None => lists::tools(&link, operation, &ClientHeaders::default()).await,
            };
            if !tools.definition(operation.name()).is_ok_and(|listed| listed.json() == judged.json()) {
                return Err(Lost::unsent(Cause::ToolChanged));
            }
        }
        Ok((self.share() == Share::Session).then_some(link))
    }

    /// Returns the link to the child that would run a call, and starts that child if necessary.
    pub(crate) async fn child_link(&self, like: &Message) -> Result<Arc<Link>, Lost> {
        let (run, link) = self.child(like).await?;
        if era::has_session(like.era()) || self.share() == Share::All {
            return Ok(link);
        }
        // This restarts a legacy child that was not told of one of this modern client's capabilities.
        _ = run.upstream.link(like, &ClientHeaders::default()).await;
        Ok(run.started().await?.link)
    }

    /// Starts the child if this request needs one, and waits for it until it counts as slow to start.
    pub(crate) async fn start_child(&self, request: &Message) {
        let run = self.slot.running();
        if stand_in::needs_child(request) && run.as_ref().is_none_or(|run| run.is_starting()) {
            let launched = run.map_or_else(Instant::now, |run| run.launched);
            // The request meets any failure again, and reports it.
            _ = timeout_at(launched + START_TIMEOUT, self.child(request)).await;
        }
    }

    /// Waits while a child that a request has needed is starting.
    pub(crate) async fn wait_for_child(&self) {
        if let Some(run) = self.slot.running() {
            _ = run.started().await;
        }
    }

    /// Returns the session's own child, if it has started.
    pub(crate) fn own_child(&self) -> Option<Arc<Upstream>> {
        let run = self.slot.running().filter(|_| self.share() == Share::Session)?;
        Some(Arc::clone(&run.upstream))
    }

    /// Returns the result of the server's handshake, for a legacy session.
    pub(crate) async fn hello(&self) -> Option<Json> {
        let profile = Profile::of_handshake(self.handshake.params().as_ref(), self.share());
        self.cached_for(&profile, Part::Hello, Wait::Briefly).await.ok()?.body().cloned()
    }

    /// Returns a list from the child once it has started, and until then from the cache.
    pub(crate) async fn list(&self, list: List, like: &Message) -> Result<Vec<Json>, Lost> {
        if let Some(run) = self.slot.running().filter(|run| !run.is_starting()) {
            let link = run.started().await?.link;
            if list == List::Tools {
                link.pending.tools_may_have_changed();
            }
            return read(&link, list, &self.for_child(like.clone())).await;
        }
        let answer = self.cached(like, Part::List(list), Wait::Briefly).await?;
        if answer.role() == Role::Error {
            let code = answer.error_code().unwrap_or_default();
            return Err(Lost::unanswered(Cause::ListRefused { method: list.method(), code }));
        }
        Ok(fill::items(&answer, list).collect())
    }

    pub(super) fn share(&self) -> Share {
        self.slot.routes.share
    }

    /// Returns a request as this server's child may see it.
    pub(super) fn for_child(&self, request: Message) -> Message {
        if self.share() == Share::All { profile::for_child_of_all(request) } else { request }
    }

    /// Starts the child if necessary, and counts as a use of it.
    pub(super) async fn child(&self, like: &Message) -> Result<(Arc<Run>, Arc<Link>), Lost> {
        if self.mailbox.pending.ended.is_cancelled() {
            return Err(Lost::unsent(Cause::SessionEnded));
        }
        let (run, started) = self.slot.start(|| self.opening(like), &*self.quota).await?;
        self.slot.note_use(Duration::ZERO);
        self.compare_lists(&started.link, like);
        Ok((run, started.link))
    }

    fn opening(&self, like: &Message) -> Opening {
        match self.share() {
            Share::Session => Opening::with_handshake(Arc::clone(&self.handshake), like),
            Share::Caller => Opening::new(self.handshake.params(), like),
            Share::All => Profile::of_request(like, &self.handshake, Share::All).opening(),
        }
    }

    pub(super) async fn cached(&self, like: &Message, part: Part, wait: Wait) -> Result<Message, Lost> {
        self.cached_for(&Profile::of_request(like, &self.handshake, self.share()), part, wait).await
    }

    async fn cached_for(&self, profile: &Profile, part: Part, wait: Wait) -> Result<Message, Lost> {
        let source = || match self.share() {
            // That child knows no client, so it can fill the cache and then stay for the first call.
            Share::All => Arc::clone(&self.slot),
            _ => ChildSlot::new(self.filler.clone(), Share::All, Duration::ZERO),
        };
        let cached = self.cache.get(profile, part, wait, source).await?;
        if let (Part::List(list), Some(digest)) = (part, cached.digest) {
            self.served.lock().insert(list, digest);
        }
        cached.answer
    }

    /// Tells the client if the child's lists are not the ones that it has from the cache.
    fn compare_lists(&self, link: &Arc<Link>, like: &Message) {
        let served = std::mem::take(&mut *self.served.lock());
        if served.is_empty() {
            return;
        }
        let (link, cache, changed) =
            (Arc::clone(link), Arc::clone(&self.cache), self.mailbox.changed.clone());
        let like = self.for_child(Message::request(0_u64.into(), method::LIST_TOOLS, era::params_like(like)));
        tokio::spawn(timeout(BACKGROUND_TIMEOUT, async move {
            for (list, digest) in served {
                if read(&link, list, &like).await.is_ok_and(|items| fill::digest(items.into_iter()) != digest)
                {
                    cache.expire(&like, list);
                    changed.send_replace(());
                }
            }
        }));
    }

    /// Passes the cache's changes on until the session lets go of the server, and then releases what it held.
    async fn follow_until(self: Arc<Self>, mut refills: watch::Receiver<()>, stop: CancellationToken) {
        while let Some(Ok(())) = stop.run_until_cancelled(refills.changed()).await {
            if !self.slot.is_started() {
                self.mailbox.changed.send_replace(());
            }
        }
        self.mailbox.pending.end(Cause::SessionEnded);
        if self.share() == Share::Session {
            self.slot.stop();
        }
        let routes = &self.slot.routes;
        let _subscribing = routes.subscribing.lock().await;
        let (uris, run) = (routes.leave(self.mailbox.number), self.slot.running());
        let unsubscribing = async {
            let link = run.filter(|_| !uris.is_empty())?.started().await.ok()?.link;
            for uri in uris {
                let params = Json::object([("uri", uri.as_str().into())]);
                _ = link.ask(method::UNSUBSCRIBE, params, &ClientHeaders::default()).await;
            }
            Some(())
        };
        _ = timeout(BACKGROUND_TIMEOUT, unsubscribing).await;
    }
}

async fn read(link: &Link, list: List, like: &Message) -> Result<Vec<Json>, Lost> {
    lists::read(link, list.method(), list.field(), like, &ClientHeaders::default()).await
}
