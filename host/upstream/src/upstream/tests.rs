use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Bounds, Era, Json, List, Message, method};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::Upstream;
use crate::event::{Delivery, Inbox, Unrelated};
use crate::link::{Link, Transport};
use crate::lost::{Cause, Lost};
use crate::pending::PendingRequests;
use crate::pipes::Pipes;
use crate::poll_once::poll_once;
use crate::supervisor::{Ready, State};

/// The test's end of a server's pipes, which are in memory.
struct Server {
    link: Arc<Link>,
    input: Lines<BufReader<DuplexStream>>,
    output: DuplexStream,
    unrelated: mpsc::UnboundedReceiver<Box<Delivery<Unrelated>>>,
}

impl Server {
    fn new() -> Self {
        let (messages, unrelated) = mpsc::unbounded_channel();
        let pending = PendingRequests::new(Inbox::new("a", messages), Bounds::default());
        let ((to_server, input), (output, from_server)) = (duplex(4096), duplex(4096));
        let pipes = Transport::Pipes(Pipes::open(&pending, from_server, to_server));
        Self { link: Link::new(pending, pipes), input: BufReader::new(input).lines(), output, unrelated }
    }

    fn up(&self, hello: Option<Json>) -> State {
        State::Up(Ready::new(Arc::clone(&self.link), hello))
    }

    async fn write(&mut self, message: Message) {
        self.output.write_all(format!("{}\n", message.json().text()).as_bytes()).await.unwrap();
    }

    async fn read(&mut self) -> Option<Json> {
        Some(Json::parse(self.input.next_line().await.unwrap()?).unwrap())
    }

    /// Closes the link, and returns every message that the server has not read yet.
    async fn rest(mut self) -> Vec<Json> {
        self.link.close().await;
        let mut messages = Vec::new();
        while let Some(message) = self.read().await {
            messages.push(message);
        }
        messages
    }
}

fn upstream(state: State) -> (Upstream, watch::Sender<State>) {
    let (state, states) = watch::channel(state);
    (Upstream::new(states, Arc::default(), CancellationToken::new()), state)
}

async fn notify(upstream: &Upstream, method: &str) -> Result<(), Lost> {
    upstream.send_one_way(&Message::notification(method, None), &ClientHeaders::default()).await
}

fn notifications(methods: &[&str]) -> Vec<Json> {
    methods.iter().map(|method| Message::notification(method, None).json().clone()).collect()
}

#[tokio::test]
async fn messages_wait_for_a_server_that_is_starting_and_keep_their_order() {
    let (server, (upstream, state)) = (Server::new(), upstream(State::Starting));
    let first = poll_once(async { notify(&upstream, "first").await.unwrap() }).await.unwrap();
    let second = poll_once(async { notify(&upstream, "second").await.unwrap() }).await.unwrap();
    state.send_replace(server.up(None));
    tokio::join!(second, first);
    assert_eq!(server.rest().await, notifications(&["first", "second"]));
}

#[tokio::test]
async fn nothing_is_sent_to_a_server_that_is_down_or_stopped() {
    let (upstream, state) = upstream(State::Down(Cause::Exited));
    let link =
        upstream.up(Era::default(), &ClientHeaders::default()).await.map(|ready| Arc::clone(&ready.link));
    assert_eq!(link.err(), Some(Lost::unsent(Cause::Exited)));
    assert_eq!(notify(&upstream, "any").await, Err(Lost::unsent(Cause::Exited)));

    state.send_replace(State::Starting);
    drop(state);
    assert_eq!(notify(&upstream, "any").await, Err(Lost::unsent(Cause::Stopped)));
}

#[tokio::test]
async fn a_message_for_a_server_that_has_just_died_goes_to_its_next_run() {
    let (dead, next) = (Server::new(), Server::new());
    let (upstream, state) = upstream(dead.up(None));
    dead.link.pending.end(Cause::Exited);
    let waiting = poll_once(async { notify(&upstream, "any").await.unwrap() }).await.unwrap();
    state.send_replace(next.up(None));
    waiting.await;
    assert!(dead.rest().await.is_empty());
    assert_eq!(next.rest().await, notifications(&["any"]));
}

#[tokio::test]
async fn a_notification_to_a_closed_pipe_was_not_sent() {
    let server = Server::new();
    let (upstream, _state) = upstream(server.up(None));
    drop(server.input);
    assert_eq!(notify(&upstream, "any").await, Err(Lost::unsent(Cause::InputClosed)));
}

#[tokio::test]
async fn a_handshake_that_callgate_began_is_ended_once() {
    let server = Server::new();
    let (upstream, _state) = upstream(server.up(Some(Json::empty_object())));
    upstream.handshake.finish();
    for _ in 0..2 {
        notify(&upstream, method::INITIALIZED).await.unwrap();
    }
    assert_eq!(server.rest().await, notifications(&[method::INITIALIZED]));
}

#[tokio::test]
async fn respond_sends_only_the_first_answer_to_what_the_server_asked() {
    let mut server = Server::new();
    let (upstream, _state) = upstream(server.up(None));
    let request = |method| Message::request(1_u64.into(), method, Json::empty_object());
    let answer = |id: u64| Message::result(&id.into(), Json::empty_object());
    server.write(request(method::PING)).await;
    server.unrelated.recv().await.unwrap();

    let notification = Message::notification(method::CALL_TOOL, None);
    for message in [request(method::CALL_TOOL), notification, answer(2), answer(1), answer(1)] {
        upstream.respond(&message, &ClientHeaders::default()).await;
    }
    assert_eq!(server.rest().await, [answer(1).json().clone()]);
}

#[tokio::test]
async fn a_list_is_read_page_by_page_until_a_cursor_repeats() {
    let mut server = Server::new();
    let (upstream, _state) = upstream(server.up(None));
    let like = Message::request(1_u64.into(), method::CALL_TOOL, Json::parse(r#"{"name":"hush"}"#).unwrap());
    let serving = async {
        for (params, name) in [("{}", "a"), (r#"{"cursor":"next"}"#, "b")] {
            let request = server.read().await.unwrap();
            assert_eq!(request.get("params").unwrap_or_else(Json::empty_object).text(), params);
            let page = Json::parse(format!(r#"{{"tools":["{name}"],"nextCursor":"next"}}"#)).unwrap();
            server.write(Message::result(&request.get("id").unwrap(), page)).await;
        }
    };
    let headers = ClientHeaders::default();
    let (tools, ()) = tokio::join!(upstream.list(List::Tools, &like, &headers), serving);
    assert_eq!(tools.unwrap(), ["a", "b"].map(Json::string));
}
