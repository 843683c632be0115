use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use callgate_mcp::{Bounds, Frame, Json, Message, code, method};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{Asker, EventReceiver, MAX_ASKED, PendingRequests, Stream};
use crate::event::{Delivery, Event, Inbox, Unrelated};
use crate::lost::{Cause, Lost};

const WITH_PROGRESS: &str = r#"{"_meta":{"progressToken":"mine"}}"#;
const LOG: &str = r#""method":"notifications/message","params":{}"#;

/// The pending requests, with the test in the place of both the client and the server.
struct Fixture {
    pending: Arc<PendingRequests>,
    unrelated: UnboundedReceiver<Box<Delivery<Unrelated>>>,
}

struct Opened {
    id: u64,
    events: EventReceiver,
    sent: Message,
}

fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

impl Fixture {
    fn new() -> Self {
        let (messages, unrelated) = mpsc::unbounded_channel();
        let inbox = Inbox::new("a", messages);
        Self { pending: PendingRequests::new(inbox, Bounds::default()), unrelated }
    }

    fn open_as(&self, asker: Asker, id: &str, method: &str, params: &str) -> Opened {
        let request = Message::request(json(id), method, json(params));
        let (id, events, sent) = self.pending.open(request, asker).unwrap();
        Opened { id, events, sent }
    }

    fn call(&self, id: &str, params: &str) -> Opened {
        self.open_as(Asker::Client, id, method::CALL_TOOL, params)
    }

    /// Delivers a server's message with these members, and returns the error that the server is owed.
    fn receive_on(&self, stream: Stream, members: &str) -> Option<Message> {
        let frame = Frame::Whole(format!(r#"{{"jsonrpc":"2.0",{members}}}"#).into_bytes());
        self.pending.dispatch(self.pending.read(frame).pop()?, stream, None)
    }

    fn receive(&self, members: &str) -> Option<Message> {
        self.receive_on(Stream::Shared, members)
    }

    fn answer(&self, id: impl std::fmt::Display) {
        self.receive(&format!(r#""id":{id},"result":{{}}"#));
    }

    fn next_unrelated(&mut self) -> Option<Message> {
        self.unrelated.try_recv().ok().map(|delivery| delivery.item.message)
    }
}

impl Opened {
    fn next(&mut self) -> Option<Event> {
        self.events.try_recv().ok().map(|delivery| delivery.item)
    }

    #[track_caller]
    fn answer(&mut self) -> Message {
        let Some(Event::Answer(answer)) = self.next() else { panic!("no answer came") };
        answer
    }

    #[track_caller]
    fn related(&mut self) -> Message {
        let Some(Event::Related(message)) = self.next() else { panic!("no related message came") };
        message
    }

    #[track_caller]
    fn lost(&mut self) -> Lost {
        let Some(Event::Lost(lost)) = self.next() else { panic!("the request was not lost") };
        lost
    }
}

#[test]
fn the_server_never_sees_an_id_twice() {
    let server = Fixture::new();
    let ids = ["1", "1", "7", "3", r#""7""#, "4000000000"].map(|id| {
        let call = server.call(id, "{}");
        assert_eq!(call.sent.id().unwrap().as_u64(), Some(call.id));
        server.answer(call.id);
        call.id
    });
    assert_eq!(ids, [1, 2, 7, 8, 9, 10]);
}

#[test]
fn shared_ids_come_from_the_counter_alone() {
    let server = Fixture::new();
    server.pending.draw_ids_from(Arc::new(AtomicU64::new(100)));
    assert_eq!(["500", "1"].map(|id| server.call(id, "{}").id), [100, 101]);
}

#[test]
fn an_answer_echoes_the_clients_id_exactly() {
    let server = Fixture::new();
    for id in ["1", r#""1""#, "1.0", "-5", "123456789012345678901234567890"] {
        let mut call = server.call(id, "{}");
        server.answer(call.id);
        assert_eq!(call.answer().json().get("id").unwrap().text(), id);
    }
}

#[test]
fn a_server_may_echo_an_id_as_a_string_or_a_float() {
    let server = Fixture::new();
    for (id, echo) in [("7", r#""7""#), ("8", "8.0")] {
        let mut call = server.call(id, "{}");
        server.answer(echo);
        assert_eq!(call.answer().id().unwrap().text(), id);
    }
}

#[test]
fn an_answer_to_no_open_request_goes_nowhere() {
    let mut server = Fixture::new();
    let (mut forgotten, mut answered) = (server.call("1", "{}"), server.call("2", "{}"));
    server.pending.forget(forgotten.id);
    for id in [1, 2, 2, 99] {
        server.answer(id);
    }
    answered.answer();
    assert!(forgotten.next().is_none() && answered.next().is_none() && server.next_unrelated().is_none());
}

#[test]
fn an_invalid_answer_fails_its_request() {
    let server = Fixture::new();
    let mut call = server.call("1", "{}");
    assert!(server.receive(r#""id":1,"result":{},"error":{"code":1}"#).is_none());
    assert!(matches!(call.lost(), Lost { cause: Cause::InvalidAnswer(_), may_have_run: true }));
}

#[test]
fn a_progress_token_in_use_is_renamed_and_restored() {
    let server = Fixture::new();
    let token_of = |call: &Opened| call.sent.at(&["_meta", "progressToken"]).unwrap();
    let (mut first, mut second) = (server.call("1", WITH_PROGRESS), server.call("2", WITH_PROGRESS));
    assert!(token_of(&first).is_str("mine") && !token_of(&second).is_str("mine"));

    let token = token_of(&second);
    server.receive(&format!(r#""method":"notifications/progress","params":{{"progressToken":{token}}}"#));
    assert!(second.related().at(&["progressToken"]).unwrap().is_str("mine"));
    assert!(first.next().is_none());

    server.answer(first.id);
    assert!(token_of(&server.call("3", WITH_PROGRESS)).is_str("mine"));
}

#[test]
fn a_subscriptions_messages_carry_the_clients_id() {
    const KEY: &str = "io.modelcontextprotocol/subscriptionId";
    let mut server = Fixture::new();
    let mut subscription = server.open_as(Asker::Client, r#""sub""#, method::LISTEN, "{}");
    let mut call = server.call("5", "{}");
    for id in [subscription.id, call.id] {
        server.receive(&format!(r#""method":"notifications/any","params":{{"_meta":{{"{KEY}":{id}}}}}"#));
        server.receive(&format!(r#""method":"notifications/cancelled","params":{{"requestId":{id}}}"#));
    }
    assert!(subscription.related().at(&["_meta", KEY]).unwrap().is_str("sub"));
    let Some(Event::Closed(closed)) = subscription.next() else { panic!("it was not closed") };
    assert!(closed.at(&["requestId"]).unwrap().is_str("sub"));
    assert!(call.next().is_none() && server.next_unrelated().is_none());
}

#[test]
fn a_log_on_a_shared_stream_goes_to_the_newest_request_that_may_have_caused_it() {
    let server = Fixture::new();
    let (mut older, mut newer) = (server.call("1", "{}"), server.call("2", "{}"));
    let mut quiet = [
        server.open_as(Asker::Client, "3", method::PING, "{}"),
        server.open_as(Asker::Client, "4", method::LISTEN, "{}"),
        server.open_as(Asker::Callgate, "5", method::LIST_TOOLS, "{}"),
        server.call("6", r#"{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}"#),
    ];
    server.receive(LOG);
    assert_eq!(newer.related().method(), method::LOG);
    assert!(older.next().is_none() && quiet.iter_mut().all(|request| request.next().is_none()));
}

#[test]
fn a_requests_own_stream_decides_unless_the_request_is_callgates() {
    let mut server = Fixture::new();
    let (mut older, mut newer) = (server.call("1", "{}"), server.call("2", "{}"));
    let own = server.open_as(Asker::Callgate, "3", method::LIST_TOOLS, "{}");
    server.receive_on(Stream::Of(older.id), LOG);
    assert_eq!(older.related().method(), method::LOG);
    for stream in [Stream::Of(own.id), Stream::Standalone] {
        server.receive_on(stream, LOG);
        assert_eq!(server.next_unrelated().unwrap().method(), method::LOG);
    }
    assert!(newer.next().is_none());
}

#[test]
fn a_servers_request_can_be_answered_once_unless_it_is_cancelled() {
    let server = Fixture::new();
    server.receive(r#""id":1,"method":"ping""#);
    server.receive(r#""id":2,"method":"ping""#);
    server.receive(r#""method":"notifications/cancelled","params":{"requestId":2}"#);
    let taken = [r#""1""#, "1", "1", "2"].map(|id| server.pending.take_asked(&json(id)));
    assert_eq!(taken, [false, true, false, false]);
}

#[test]
fn a_server_that_asks_too_much_gets_an_error() {
    let server = Fixture::new();
    let ask = |id: usize| server.receive(&format!(r#""id":{id},"method":"ping""#));
    assert!((0..MAX_ASKED).all(|id| ask(id).is_none()));
    assert_eq!(ask(MAX_ASKED).unwrap().error_code(), Some(code::INTERNAL_ERROR));
}

#[test]
fn an_announced_change_or_a_clients_list_outdates_the_cached_tools() {
    let server = Fixture::new();
    let version = || server.pending.tools_version.load(Ordering::Relaxed);
    server.open_as(Asker::Callgate, "1", method::LIST_TOOLS, "{}");
    assert_eq!(version(), 0);
    server.open_as(Asker::Client, "2", method::LIST_TOOLS, "{}");
    server.receive(r#""method":"notifications/tools/list_changed""#);
    assert_eq!(version(), 2);
}

#[test]
fn at_the_end_open_requests_may_have_run_and_later_ones_have_not() {
    let server = Fixture::new();
    let mut call = server.call("1", "{}");
    server.pending.end(Cause::OutputClosed);
    server.pending.end(Cause::Exited);
    assert_eq!(call.lost(), Lost::unanswered(Cause::OutputClosed));
    let later = server.pending.open(Message::request(json("2"), method::PING, json("{}")), Asker::Client);
    assert_eq!(later.err(), Some(Lost::unsent(Cause::OutputClosed)));
    assert!(server.pending.ended.is_cancelled());
}
