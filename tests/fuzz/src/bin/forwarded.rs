//! The bytes that a server would get, read by another parser, are the request that was judged.
#![no_main]

use callgate_fuzz::{Tree, assert_one_line_of_json};
use callgate_mcp::{Bounds, ClientMessage, Frame, Incoming, ItemKind, Json, Operation, OperationKind};

const JUDGED: [(&str, OperationKind); 4] = [
    ("tools/call", OperationKind::CallTool),
    ("prompts/get", OperationKind::GetPrompt),
    ("resources/read", OperationKind::ReadResource),
    ("resources/subscribe", OperationKind::Subscribe),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let incoming = Incoming::from_client(Frame::Whole(bytes.to_vec()), Bounds::default());
    let is_alone = matches!(incoming, Incoming::One(_));
    for read in incoming.into_messages().into_iter().flatten() {
        let forwarded = as_server_reads(read.message().json());
        if is_alone {
            assert_eq!(Tree::sent(bytes), forwarded, "not what the client sent");
        }
        let operation = match read {
            ClientMessage::Operation(operation) => Some(operation),
            ClientMessage::Response(_) => None,
        };
        for (method, kind) in JUDGED {
            let judged = operation.as_ref().filter(|operation| operation.kind() == kind);
            assert_eq!(forwarded.at(&["method"]) == Some(&Tree::String(method.into())), judged.is_some());
            if let Some(operation) = judged {
                edits(operation).iter().chain([operation]).for_each(check);
            }
        }
    }
});

/// What the proxy and plugins may make of a request on its way.
fn edits(operation: &Operation) -> Vec<Operation> {
    let wrapped = Json::object([(operation.name(), operation.arguments().clone())]);
    let edited = [
        operation.clone().with_name("bare").ok(),
        operation.clone().with_arguments(wrapped, Bounds::default()).ok(),
        Some(operation.clone().without_input()),
        Some(operation.clone().with_request_state(Some(operation.name().into()))),
    ];
    edited.into_iter().flatten().collect()
}

fn check(operation: &Operation) {
    let forwarded = as_server_reads(operation.message().clone().with_id(&7_u64.into()).json());
    let name = Tree::String(operation.name().into());
    if operation.item() == Some(ItemKind::Resource) {
        assert_eq!(forwarded.at(&["params", "uri"]), Some(&name));
        return;
    }
    assert_eq!(forwarded.at(&["params", "name"]), Some(&name));
    let none = Tree::Object([].into());
    let arguments =
        forwarded.at(&["params", "arguments"]).filter(|sent| **sent != Tree::judged(&Json::null()));
    assert_eq!(arguments.unwrap_or(&none), &Tree::judged(operation.arguments()));
}

fn as_server_reads(message: &Json) -> Tree {
    assert_one_line_of_json(message);
    Tree::independent(message.as_ref()).expect("JSON")
}
