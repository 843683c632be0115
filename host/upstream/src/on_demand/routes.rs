//! Knows which session owns each of a child's tasks, subscriptions and progress tokens, and routes by that.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use callgate_mcp::{Json, Message, Role, code, key, method};
use callgate_policy::Share;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::mailbox::Mailbox;
use crate::vocabulary::{LISTS, RESOURCE_UPDATED};

/// For each session. Beyond it, the oldest task is forgotten.
const MAX_TASKS: usize = 10_000;
const MAX_TASK_ID_BYTES: usize = 1024;
/// For each session. Beyond it, a subscription is refused.
pub(super) const MAX_SUBSCRIPTIONS: usize = 1000;
pub(super) const RELATED_TASK: [&str; 3] = ["_meta", key::RELATED_TASK, "taskId"];
const TOKEN_PREFIX: &str = "session-";

pub(super) struct Routes {
    pub(super) share: Share,
    /// Notified when the child announces a change of a list.
    pub(super) lists_changed: watch::Sender<()>,
    /// Held from a change of the subscriptions until the child has been told, so that it learns of them in order.
    pub(super) subscribing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sessions: BTreeMap<u64, Session>,
    task_owners: HashMap<Json, u64>,
    log_level: Option<Json>,
    /// Whether the running child has announced a change, so that a new one may have other lists.
    has_changed_lists: bool,
}

struct Session {
    mailbox: Arc<Mailbox>,
    /// Oldest first.
    tasks: VecDeque<Json>,
    uris: HashSet<String>,
}

impl Routes {
    pub(super) fn new(share: Share) -> Self {
        let (lists_changed, subscribing, state) = Default::default();
        Self { share, lists_changed, subscribing, state }
    }

    /// Delivers a message that belongs to no request. A request that reaches no client gets the returned answer.
    pub(super) fn deliver(&self, message: Message) -> Option<Message> {
        if LISTS.iter().any(|(.., notification)| *notification == message.method()) {
            self.list_changed(&message);
            return None;
        }
        if message.method() == method::PROGRESS {
            let (number, progress) = unwrap_token(message)?;
            self.state.lock().sessions.get(&number)?.mailbox.put(progress);
            return None;
        }
        let recipients = self.recipients(&message);
        let Some(id) = message.id().filter(|_| message.role() == Role::Request) else {
            recipients.iter().for_each(|mailbox| _ = mailbox.put(message.clone()));
            return None;
        };
        if message.method() == method::PING {
            return Some(Message::result(id, Json::empty_object()));
        }
        let is_delivered = recipients.last().is_some_and(|newest| newest.put(message.clone()));
        let cause = "No client can be asked, because Callgate runs this server for several or none.";
        (!is_delivered).then(|| Message::error(Some(id), code::METHOD_NOT_FOUND, cause))
    }

    fn recipients(&self, message: &Message) -> Vec<Arc<Mailbox>> {
        let state = self.state.lock();
        let those = |chosen: &dyn Fn(&Session) -> bool| -> Vec<_> {
            state.sessions.values().filter(|it| chosen(it)).map(|it| Arc::clone(&it.mailbox)).collect()
        };
        let is_for_all = self.share == Share::All;
        if is_for_all && (message.role() == Role::Request || message.method() == method::LOG) {
            return Vec::new();
        }
        if let Some(task) = task_in(message) {
            let owner = state.task_owners.get(&task).and_then(|owner| state.sessions.get(owner));
            return owner.map(|owner| Arc::clone(&owner.mailbox)).into_iter().collect();
        }
        if message.method() != RESOURCE_UPDATED {
            return those(&|_| !is_for_all);
        }
        let uri = message.at(&["uri"]).and_then(|uri| Some(uri.as_str()?.into_owned())).unwrap_or_default();
        // An update may be about a part of a resource. It is the closest subscription that has caused it.
        let parents = uri.rmatch_indices('/').flat_map(|(at, _)| [uri.get(..=at), uri.get(..at)]).flatten();
        let subscribers = |uri: &str| those(&|session| session.uris.contains(uri));
        std::iter::once(&*uri)
            .chain(parents.take(64))
            .map(subscribers)
            .find(|it| !it.is_empty())
            .unwrap_or_default()
    }

    /// Tells every session of a change that the child has announced. Any other message is ignored.
    pub(super) fn list_changed(&self, message: &Message) {
        let Some((_, topic, name)) = LISTS.into_iter().find(|(.., name)| *name == message.method()) else {
            return;
        };
        self.lists_changed.send_replace(());
        let mut state = self.state.lock();
        state.has_changed_lists = true;
        state.sessions.values().for_each(|session| session.mailbox.list_changed(topic, name));
    }

    /// Whether anybody hears of a modern child's changes only through Callgate's own subscription.
    pub(super) fn wants_list_changes(&self) -> bool {
        self.share != Share::Session
            || self.state.lock().sessions.values().any(|it| it.mailbox.is_subscribed())
    }

    /// Tells every session that any list may have changed.
    pub(super) fn announce_change(&self) {
        self.state.lock().sessions.values().for_each(|session| session.mailbox.changed.send_replace(()));
    }

    /// Forgets the tasks of a child that has died, since the next may give their ids to others.
    pub(super) fn child_ended(&self) {
        let mut state = self.state.lock();
        state.task_owners.clear();
        state.sessions.values_mut().for_each(|session| session.tasks.clear());
        drop(state);
        self.announce_change();
    }

    /// Notes that an idle child has been stopped.
    pub(super) fn child_stopped(&self) {
        if std::mem::take(&mut self.state.lock().has_changed_lists) {
            self.announce_change();
        }
    }

    pub(super) fn join(&self, mailbox: &Arc<Mailbox>) {
        let session = Session { mailbox: Arc::clone(mailbox), tasks: VecDeque::new(), uris: HashSet::new() };
        self.state.lock().sessions.insert(mailbox.number, session);
    }

    /// Removes a session, and returns the resources that it was the last to subscribe to.
    pub(super) fn leave(&self, number: u64) -> Vec<String> {
        let mut state = self.state.lock();
        let Some(session) = state.sessions.remove(&number) else { return Vec::new() };
        session.tasks.iter().for_each(|task| state.forget_task(task, number));
        session.uris.into_iter().filter(|uri| !state.is_subscribed(uri)).collect()
    }

    /// Whether a session would lose a task or a subscription if the child stopped.
    pub(super) fn has_owned_state(&self) -> bool {
        let state = self.state.lock();
        !state.task_owners.is_empty() || state.sessions.values().any(|session| !session.uris.is_empty())
    }

    pub(super) fn add_task(&self, task: &Json, number: u64) {
        let state = &mut *self.state.lock();
        let Some(session) = state.sessions.get_mut(&number) else { return };
        if task.text().len() > MAX_TASK_ID_BYTES
            || state.task_owners.insert(task.detached(), number) == Some(number)
        {
            return;
        }
        session.tasks.push_back(task.detached());
        if session.tasks.len() > MAX_TASKS
            && let Some(oldest) = session.tasks.pop_front()
        {
            state.forget_task(&oldest, number);
        }
    }

    pub(super) fn owns_task(&self, task: &Json, number: u64) -> bool {
        self.state.lock().task_owners.get(task) == Some(&number)
    }

    /// Returns whether the subscription is new, or `None` if the session has too many.
    pub(super) fn subscribe(&self, uri: &str, number: u64) -> Option<bool> {
        let mut state = self.state.lock();
        let uris = &mut state.sessions.get_mut(&number)?.uris;
        (uris.len() < MAX_SUBSCRIPTIONS || uris.contains(uri)).then(|| uris.insert(uri.into()))
    }

    /// Returns whether the session was the resource's last subscriber.
    pub(super) fn unsubscribe(&self, uri: &str, number: u64) -> bool {
        let mut state = self.state.lock();
        state.sessions.get_mut(&number).is_some_and(|it| it.uris.remove(uri)) && !state.is_subscribed(uri)
    }

    pub(super) fn subscribed_uris(&self) -> HashSet<String> {
        self.state.lock().sessions.values().flat_map(|session| session.uris.iter().cloned()).collect()
    }

    pub(super) fn set_log_level(&self, level: &Json) {
        self.state.lock().log_level = (self.share != Share::All).then(|| level.detached());
    }

    /// A session talks to its own child directly, so a level that it set before would be out of date at a restart.
    pub(super) fn log_level_for_start(&self) -> Option<Json> {
        let level = &mut self.state.lock().log_level;
        if self.share == Share::Session { level.take() } else { level.clone() }
    }
}

impl State {
    fn forget_task(&mut self, task: &Json, number: u64) {
        if self.task_owners.get(task) == Some(&number) {
            self.task_owners.remove(task);
        }
    }

    fn is_subscribed(&self, uri: &str) -> bool {
        self.sessions.values().any(|session| session.uris.contains(uri))
    }
}

/// Returns the task that a notification or a request is about.
pub(super) fn task_in(message: &Message) -> Option<Json> {
    message.at(&["taskId"]).or_else(|| message.at(&RELATED_TASK))
}

/// Puts the session's number in a request's progress token. Progress can outlast its request, so a token that
/// was merely unused at the time could bring one client the progress of another.
pub(super) fn wrap_token(request: Message, number: u64) -> Message {
    const PATH: [&str; 2] = ["_meta", key::PROGRESS_TOKEN];
    match request.at(&PATH).filter(|token| !token.is_null()) {
        Some(token) => request.with_at(&PATH, format!("{TOKEN_PREFIX}{number}:{token}").as_str()),
        None => request,
    }
}

/// Returns the session that a progress notification is for, and the notification with that session's own token.
pub(super) fn unwrap_token(progress: Message) -> Option<(u64, Message)> {
    let wrapped = progress.at(&[key::PROGRESS_TOKEN])?;
    let text = wrapped.as_str()?;
    let (number, token) = text.strip_prefix(TOKEN_PREFIX)?.split_once(':')?;
    Some((number.parse().ok()?, progress.with_at(&[key::PROGRESS_TOKEN], Json::parse(token).ok()?)))
}
