//! Any frame, from either side, gives messages or refusals that can be sent on.
#![no_main]

use callgate_fuzz::assert_one_line_of_json;
use callgate_mcp::{Bounds, FrameBuffer, Incoming, Json, Message, Refusal};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for bounds in [Bounds::default(), Bounds { max_bytes: 96, max_depth: 3 }] {
        let frame = || {
            let mut buffer = FrameBuffer::new(bounds.max_bytes);
            bytes.chunks(37).for_each(|piece| buffer.push(piece));
            buffer.finish()
        };
        let (Some(from_client), Some(from_server)) = (frame(), frame()) else { return };
        for read in Incoming::from_client(from_client, bounds).into_messages() {
            check(read.map(|read| read.message().clone()));
        }
        Incoming::from_server(from_server, bounds).into_messages().into_iter().for_each(check);
    }
    if let Ok(json) = Json::parse(bytes) {
        assert_eq!(Json::parse(json.text()).expect("its own text"), json);
        assert!(json.same_value(&json.with_sorted_keys()));
    }
});

fn check(read: Result<Message, Refusal>) {
    let message = read.unwrap_or_else(|refusal| refusal.to_error());
    assert_one_line_of_json(message.json());
    if message.id().is_some() {
        let id = Json::string("another");
        let renumbered = message.with_id(&id);
        assert_one_line_of_json(renumbered.json());
        assert_eq!(renumbered.json().get("id"), Some(id));
    }
}
