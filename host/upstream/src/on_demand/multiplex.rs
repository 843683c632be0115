//! Takes one session's request to a child that others use too, and brings back only what is that session's.

use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::{Json, Message, Role, code, method};
use callgate_policy::Share;
use tokio_util::task::AbortOnDropHandle;

use super::member::Member;
use super::routes::{MAX_SUBSCRIPTIONS, RELATED_TASK, task_in, unwrap_token, wrap_token};
use super::run::{Run, reply_to_child};
use super::stand_in::needs_child;
use crate::adapter::{InnerRequest, Responder};
use crate::event::{Delivery, Event};
use crate::http::RequestHeaders;
use crate::link::Link;
use crate::lists;
use crate::lost::{Cause, Lost};
use crate::vocabulary::FILTER;

/// How long a child stays for the retry of a call that has asked for input.
const INPUT_TIMEOUT: Duration = Duration::from_secs(600);

/// One request that is with the child.
struct Relay {
    member: Arc<Member>,
    /// Keeps the child from counting as idle.
    run: Arc<Run>,
    responder: Responder,
    method: String,
    /// Whether the child is not idle because of this request. A list does not make it less so.
    is_use: bool,
    /// The resource of a new subscription, which is withdrawn if the child refuses it.
    new_subscription: Option<String>,
}

pub(super) async fn forward(
    member: Arc<Member>,
    request: Message,
    headers: RequestHeaders,
    responder: Responder,
) -> Result<(), Lost> {
    let is_use = needs_child(&request);
    let (run, link) = match member.slot.running().filter(|_| !is_use) {
        Some(run) => (Arc::clone(&run), run.started().await?.link),
        None => member.child(&request).await?,
    };
    let method = request.method().into();
    let mut relay = Relay { member, run, responder, method, is_use, new_subscription: None };
    let Some(inner) = relay.send(&link, request, headers).await? else { return Ok(()) };
    relay.responder.sent();
    // A task of its own, because this future is not polled while the client is behind, and the child must be read.
    _ = AbortOnDropHandle::new(tokio::spawn(relay.until_end(inner))).await;
    Ok(())
}

impl Relay {
    /// Sends the request, or answers it and returns `None`.
    async fn send(
        &mut self,
        link: &Arc<Link>,
        request: Message,
        headers: RequestHeaders,
    ) -> Result<Option<InnerRequest>, Lost> {
        let (routes, number) = (Arc::clone(&self.member.slot.routes), self.member.mailbox.number);
        let is_about_subscription = [method::SUBSCRIBE, method::UNSUBSCRIBE].contains(&request.method());
        let _subscribing = if is_about_subscription { Some(routes.subscribing.lock().await) } else { None };
        let uri = || request.at(&["uri"]).and_then(|it| Some(it.as_str()?.into_owned())).unwrap_or_default();
        let answer = match request.method() {
            method::LIST_TASKS => Some(self.own_tasks(link, &request, &headers).await?),
            _ if !self.owns_its_tasks(&request) => Some(invalid("Unknown task")),
            method::SUBSCRIBE => match routes.subscribe(&uri(), number) {
                Some(is_new) => {
                    self.new_subscription = is_new.then(uri);
                    None
                }
                None => Some(invalid(&format!("A session may subscribe to {MAX_SUBSCRIPTIONS} resources."))),
            },
            method::UNSUBSCRIBE if !routes.unsubscribe(&uri(), number) => {
                Some(Message::result(&Json::null(), Json::empty_object()))
            }
            _ => None,
        };
        if let Some(answer) = answer {
            self.pass(Event::Answer(answer));
            return Ok(None);
        }
        let request = wrap_token(self.member.for_child(self.without_foreign_tasks(request)), number);
        link.forward(request, headers).await.map(Some)
    }

    /// Reads every page, because a cursor may name another session's task.
    async fn own_tasks(
        &self,
        link: &Link,
        like: &Message,
        headers: &RequestHeaders,
    ) -> Result<Message, Lost> {
        let tasks = match lists::read(link, method::LIST_TASKS, "tasks", like, &headers.client).await {
            Err(Lost { cause: Cause::ListRefused { code, .. }, .. }) => {
                return Ok(Message::error(None, code, "The server refuses tasks/list."));
            }
            tasks => tasks?,
        };
        let own = tasks.into_iter().filter(|task| task.get("taskId").is_some_and(|id| self.owns(&id)));
        Ok(Message::result(&Json::null(), Json::object([("tasks", Json::array(own))])))
    }

    fn owns(&self, task: &Json) -> bool {
        self.member.slot.routes.owns_task(task, self.member.mailbox.number)
    }

    fn owns_its_tasks(&self, request: &Message) -> bool {
        let owns_subject = || request.at(&["taskId"]).is_some_and(|task| self.owns(&task));
        (!self.is_about_task() || owns_subject()) && request.at(&RELATED_TASK).is_none_or(|it| self.owns(&it))
    }

    fn is_about_task(&self) -> bool {
        self.method.starts_with("tasks/")
    }

    fn without_foreign_tasks(&self, request: Message) -> Message {
        match request.at(&[FILTER, "taskIds"]).filter(|_| self.method == method::LISTEN) {
            Some(tasks) => request
                .with_at(&[FILTER, "taskIds"], Json::array(tasks.elements().filter(|it| self.owns(it)))),
            None => request,
        }
    }

    async fn until_end(mut self, mut inner: InnerRequest) {
        loop {
            // The turn is held until the message is routed, so that a task has its owner before its first status.
            let (event, turn) = inner.next().await.split();
            let Event::Related(message) = event else { return self.finish(event) };
            let reply = self.related(message);
            drop(turn);
            reply_to_child(&self.run.upstream, reply).await;
        }
    }

    /// Passes on a message that came with the request. A request that reaches no client gets the returned answer.
    fn related(&mut self, message: Message) -> Option<Message> {
        let routes = Arc::clone(&self.member.slot.routes);
        if message.method() == method::PROGRESS {
            let (_, progress) = unwrap_token(message).filter(|(to, _)| *to == self.member.mailbox.number)?;
            self.pass(Event::Related(progress));
            return None;
        }
        // On pipes, it is only a guess that a log message or a request is about this request.
        let is_guess = message.role() == Role::Request || message.method() == method::LOG;
        let is_foreign = task_in(&message).is_some_and(|task| !self.owns(&task));
        if routes.share == Share::All && (is_guess || self.method != method::LISTEN) {
            return routes.deliver(message).filter(|_| is_guess);
        }
        if is_foreign && !is_guess {
            return None;
        }
        let asked = message.id().cloned();
        let is_passed = self.pass(Event::Related(message));
        let refusal =
            |id: Json| Message::error(Some(&id), code::INTERNAL_ERROR, "The client is not reading.");
        asked.filter(|_| !is_passed).map(refusal)
    }

    fn finish(&mut self, mut event: Event) {
        let (slot, number) = (Arc::clone(&self.member.slot), self.member.mailbox.number);
        let result = match &event {
            Event::Answer(answer) if answer.role() == Role::Result => Some(answer.clone()),
            _ => None,
        };
        if let Some(uri) = self.new_subscription.as_ref().filter(|_| result.is_none()) {
            slot.routes.unsubscribe(uri, number);
        }
        if let Some(result) = result {
            let is = |kind| result.at(&["resultType"]).is_some_and(|own| own.is_str(kind));
            let task =
                result.at(&["task", "taskId"]).or_else(|| result.at(&["taskId"]).filter(|_| is("task")));
            if let Some(task) = task.filter(|_| !self.is_about_task()) {
                slot.routes.add_task(&task, number);
            }
            let asks_client = result.at(&["inputRequests"]).is_some_and(|it| it.members().next().is_some());
            if is("input_required") && asks_client && slot.routes.share == Share::All {
                let cause = "The server asks for input, which a server with `share: all` cannot get.";
                event = Event::Answer(Message::error(None, code::INTERNAL_ERROR, cause));
            } else if is("input_required") {
                slot.note_use(INPUT_TIMEOUT);
            }
        }
        self.pass(event);
    }

    /// Hands an event to the session without waiting for its client. Returns whether there was room for it.
    fn pass(&mut self, event: Event) -> bool {
        let turn = match &event {
            Event::Related(message) | Event::Answer(message) => self.member.mailbox.reserve(message),
            Event::Closed(_) | Event::Lost(_) => Some(None),
        };
        let has_room = turn.is_some();
        match (event, turn) {
            (event, Some(turn)) => self.responder.pass(Delivery::new(event, turn)),
            (Event::Answer(_), None) => {
                self.responder.pass(Delivery::new(Event::Lost(Lost::unanswered(Cause::Unread)), None));
            }
            (_, None) => {}
        }
        has_room
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if self.is_use {
            self.member.slot.note_use(Duration::ZERO);
        }
    }
}

fn invalid(cause: &str) -> Message {
    Message::error(None, code::INVALID_PARAMS, cause)
}
