//! The bytes that a server would get, read by another parser, are the call that was judged.
#![no_main]

use callgate_fuzz::{Tree, assert_one_line_of_json};
use callgate_mcp::{Bounds, ClientMessage, Frame, Incoming, Json, ToolCall};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let incoming = Incoming::from_client(Frame::Whole(bytes.to_vec()), Bounds::default());
    let is_alone = matches!(incoming, Incoming::One(_));
    for read in incoming.into_messages().into_iter().flatten() {
        let forwarded = as_server_reads(read.message().json());
        if is_alone {
            assert_eq!(Tree::sent(bytes), forwarded, "not what the client sent");
        }
        let is_call = forwarded.at(&["method"]) == Some(&Tree::String("tools/call".into()));
        assert_eq!(is_call, matches!(read, ClientMessage::Call(_)));
        if let ClientMessage::Call(call) = read {
            edits(&call).iter().chain([&call]).for_each(check);
        }
    }
});

/// What the proxy and plugins may make of a call on its way.
fn edits(call: &ToolCall) -> Vec<ToolCall> {
    let wrapped = Json::object([(call.name(), call.arguments().clone())]);
    let edited = [
        call.clone().with_name("bare").ok(),
        call.clone().with_arguments(wrapped, Bounds::default()).ok(),
        Some(call.clone().without_input()),
        Some(call.clone().with_request_state(Some(call.name().into()))),
    ];
    edited.into_iter().flatten().collect()
}

fn check(call: &ToolCall) {
    let forwarded = as_server_reads(call.message().clone().with_id(&7_u64.into()).json());
    assert_eq!(forwarded.at(&["params", "name"]), Some(&Tree::String(call.name().into())));
    let none = Tree::Object([].into());
    assert_eq!(forwarded.at(&["params", "arguments"]).unwrap_or(&none), &Tree::judged(call.arguments()));
}

fn as_server_reads(message: &Json) -> Tree {
    assert_one_line_of_json(message);
    Tree::independent(message.as_ref()).expect("JSON")
}
