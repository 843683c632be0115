use super::*;
use crate::{Frame, FrameBuffer};

fn from_client(text: &str) -> Result<ClientMessage, Refusal> {
    Incoming::from_client(Frame::Whole(text.into()), Bounds::default()).into_messages().remove(0)
}

fn call(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":7}}"#)
}

#[test]
fn a_call_is_told_by_its_unescaped_method() {
    let text = r#"{"jsonrpc":"2.0","id":"a","m\u0065thod":"tools\/c\u0061ll","params":{"name":"x"}}"#;
    let Ok(ClientMessage::Operation(call)) = from_client(text) else { panic!("not a call") };
    assert_eq!((call.name(), call.arguments().text()), ("x", "{}"));
}

#[test]
fn doubtful_messages_are_refused_under_their_id() {
    for (text, code, cause) in [
        (call(r#"{"name":"a","Name":"b"}"#), -32602, r#"key "Name" as "name""#),
        (call(r#"{"name":"a","arguments":{"p":1,"P":2}}"#), -32602, r#"arguments as "p""#),
        (call(r#"{"name":"a\u0000"}"#), -32602, "no control characters"),
        (call(r#"{"name":1}"#), -32602, "a string"),
        (call(r#"{"name":"a","arguments":[]}"#), -32602, "an object"),
        (call(r#"{"name":"a","name":"b"}"#), -32600, "duplicate key"),
        (call(r#"{"name":"a","arguments":{"id":3,"n":NaN}}"#), -32700, "not JSON"),
        (call("{}").replace("tools/call", "Tools/Call"), -32600, r#"as "tools/call""#),
        (call(r#"{},"result":{}"#), -32600, "also a result"),
        (call(r#"{},"METHOD":"x""#), -32600, r#"as "method""#),
    ] {
        let refusal = from_client(&text).unwrap_err();
        assert_eq!(
            (refusal.code, refusal.id, refusal.role),
            (code, Some(7_u64.into()), Role::Request),
            "{text}"
        );
        assert!(refusal.cause.contains(cause), "{}", refusal.cause);
    }
}

#[test]
fn a_call_with_no_id_is_refused_and_owed_nothing() {
    let refusal = from_client(&call(r#"{"name":"a"}"#).replace(r#","id":7"#, "")).unwrap_err();
    assert_eq!(refusal.role, Role::Notification);
}

#[test]
fn an_oversized_answer_still_gives_its_id() {
    let mut buffer = FrameBuffer::new(16);
    br#"{"result":{"id":1,"text":"\"}\\"},"id":"late"}"#.chunks(3).for_each(|piece| buffer.push(piece));
    let refusal =
        Incoming::from_server(buffer.finish().unwrap(), Bounds::default()).into_messages().remove(0);
    let refusal = refusal.unwrap_err();
    assert_eq!((refusal.id, refusal.role), (Some("late".into()), Role::Result));
}

#[test]
fn edits_keep_unknown_fields_in_place() {
    let message = Message::new(Json::parse(r#"{"x":1.0,"id":1,"jsonrpc":"2.0","result":{"a":1}}"#).unwrap());
    let edited = message.unwrap().with_id(&"1".into()).with_at(&["b"], true);
    assert_eq!(edited.json().text(), r#"{"x":1.0,"id":"1","jsonrpc":"2.0","result":{"a":1,"b":true}}"#);
}

#[test]
fn a_logged_uri_keeps_only_its_address() {
    for (uri, logged) in [
        ("db://ann:hunter2@host/a@b?key=secret#more", "db://…@host/a@b?…"),
        ("note:a#secret", "note:a#…"),
        ("file:///home/a@b/notes.md", "file:///home/a@b/notes.md"),
    ] {
        assert_eq!(super::ItemKind::Resource.loggable(uri), logged);
    }
}
