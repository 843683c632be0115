//! One request that is open at a legacy server, through all of the client's retries.

use std::sync::Arc;
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Kind, Message, Role, code, key, method};
use futures_util::future::OptionFuture;
use tokio::time::{Instant, timeout, timeout_at};

use super::messages;
use super::open_calls::{Input, Registration};
use super::question::Question;
use super::session::Session;
use crate::adapter::{InnerRequest, Responder};
use crate::event::{Delivery, Event};
use crate::lost::Lost;

/// Requests that a server makes within this time of its first go to the client together.
const GATHER_TIME: Duration = Duration::from_millis(20);
/// A server that has not taken an answer by then may be waiting for its own output to be read.
const ANSWER_TIME: Duration = Duration::from_secs(2);
const MAX_QUESTIONS: usize = 64;

pub(super) struct Call {
    session: Arc<Session>,
    registration: Registration,
    /// `None` before the request is sent, and after its end.
    inner: Option<InnerRequest>,
    /// How the request ended, until the client is told.
    ending: Option<Delivery<Event>>,
    /// What the client has yet to answer, by its key in `inputRequests`.
    questions: Vec<(String, Question)>,
    questions_so_far: u64,
    headers: ClientHeaders,
}

impl Call {
    pub(super) fn new(session: Arc<Session>, request: &Message, headers: &ClientHeaders) -> Self {
        let (registration, headers) = (session.calls.register(request, headers), headers.clone());
        let (inner, ending, questions, questions_so_far) = Default::default();
        Self { session, registration, inner, ending, questions, questions_so_far, headers }
    }

    /// Serves a request or its retry, and sends it to the server only once. Returns the call if the client must
    /// be asked for input first.
    pub(super) async fn run(
        mut self,
        request: &Message,
        headers: &ClientHeaders,
        responder: &mut Responder,
    ) -> Result<Option<Self>, Lost> {
        if self.inner.is_none() && self.ending.is_none() {
            self.send(request, headers).await?;
        }
        responder.sent();
        let mut deadline = None;
        loop {
            if self.has_questions_for(request) {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + GATHER_TIME);
                let Ok(notification) = timeout_at(deadline, self.next()).await else { return Ok(Some(self)) };
                pass(notification, request, responder).await;
            } else if let Some(ending) = self.ending.take_if(|_| self.registration.inputs.is_empty()) {
                responder.pass(ending.map(|event| match event {
                    Event::Answer(it) => {
                        Event::Answer(messages::modern_answer(it, request, &self.session.hello))
                    }
                    other => other,
                }));
                return Ok(None);
            } else {
                pass(self.next().await, request, responder).await;
            }
        }
    }

    async fn send(&mut self, request: &Message, headers: &ClientHeaders) -> Result<(), Lost> {
        if request.at(&["_meta", key::LOG_LEVEL]).is_some() {
            self.session.enable_logs(headers).await;
        }
        let sending = self.session.link.forward(messages::legacy_request(request), headers.clone().into());
        self.inner = Some(sending.await?);
        self.registration.is_running = true;
        Ok(())
    }

    /// Refuses the questions that cannot go to the client of `request`, and says whether any are left.
    fn has_questions_for(&mut self, request: &Message) -> bool {
        for (_, question) in self.questions.extract_if(.., |(_, it)| !it.is_open() || !it.suits(request)) {
            question.refuse(code::METHOD_NOT_FOUND, "The client does not support this request here.");
        }
        !self.questions.is_empty()
    }

    /// Waits for the server's next message. It returns a notification, and keeps a question or the ending.
    async fn next(&mut self) -> Option<Delivery<Message>> {
        let delivery = tokio::select! {
            biased;
            Some(input) = self.registration.inputs.recv() => match input {
                Input::Log(log) => return Some(Delivery::new(log, None)),
                Input::Question(question) => {
                    self.keep(question);
                    return None;
                }
            },
            Some(delivery) = OptionFuture::from(self.inner.as_mut().map(InnerRequest::next)) => delivery,
        };
        let (event, mut turn) = delivery.split();
        match event {
            Event::Related(request) if request.role() == Role::Request => {
                self.keep(Question::new(&self.session.link, request, &self.headers));
            }
            Event::Related(notification) if self.session.listeners.take(&notification) => {}
            Event::Related(notification) => return Some(turn.map(|()| notification)),
            ending => {
                if !self.questions.is_empty() || !self.registration.inputs.is_empty() {
                    turn.release_stream();
                }
                (self.ending, self.inner) = (Some(turn.map(|()| ending)), None);
                self.registration.is_running = false;
            }
        }
        None
    }

    fn keep(&mut self, question: Question) {
        if question.method() == method::PING {
            question.answer_ping();
        } else if self.questions.len() == MAX_QUESTIONS {
            question
                .refuse(code::INTERNAL_ERROR, "Too many requests of one call are waiting for the client.");
        } else {
            self.questions_so_far += 1;
            self.questions.push((format!("input-{}", self.questions_so_far), question));
        }
    }

    /// The `inputRequests` for the open questions.
    pub(super) fn inputs(&self) -> Json {
        Json::object(self.questions.iter().map(|(key, question)| (key, question.to_input())))
    }

    pub(super) fn bytes(&self) -> usize {
        self.questions.iter().map(|(_, question)| question.bytes()).sum()
    }

    /// Reads on while no request of the client is open, so that the server's other calls are not held up. It
    /// never returns.
    pub(super) async fn wait_for_client(&mut self) {
        loop {
            self.ending.iter_mut().for_each(Delivery::release_stream);
            self.next().await;
        }
    }

    /// Gives the server the answers in a retry. A question with no answer there is asked again.
    pub(super) async fn take_responses(&mut self, retry: &Message, headers: &ClientHeaders) {
        self.headers = headers.clone();
        let responses = retry.at(&["inputResponses"]).unwrap_or_else(Json::null);
        for (key, question) in std::mem::take(&mut self.questions) {
            match responses.get(&key).filter(|response| response.kind() == Kind::Object) {
                Some(response) => self.answer(question, response, headers).await,
                None => self.questions.push((key, question)),
            }
        }
    }

    /// Reads on meanwhile, since a server may not take the answer until its own output has been read.
    async fn answer(&mut self, question: Question, response: Json, headers: &ClientHeaders) {
        let mut answering = std::pin::pin!(question.answer(response, headers));
        if timeout(ANSWER_TIME, &mut answering).await.is_err() {
            tokio::select! {
                () = answering => {}
                () = self.wait_for_client() => {}
            }
        }
    }
}

/// Passes a notification on, if the client has asked for its kind.
async fn pass(notification: Option<Delivery<Message>>, request: &Message, responder: &mut Responder) {
    let Some((notification, _turn)) = notification.map(Delivery::split) else { return };
    if let Some(notification) = messages::notification_for(request, notification) {
        responder.send(notification).await;
    }
}
