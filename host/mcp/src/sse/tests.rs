use super::*;

/// Each event as `name=data`.
fn feed(parser: &mut SseParser, mut input: &[u8]) -> Vec<String> {
    let mut events = Vec::new();
    while let Some(SseEvent { name, data }) = parser.next(&mut input) {
        events.push(match data {
            Frame::Whole(bytes) => format!("{name}={}", String::from_utf8(bytes).unwrap()),
            Frame::Oversized(envelope) => format!("{name} oversized, id {}", envelope.id().unwrap()),
        });
    }
    assert!(input.is_empty());
    events
}

#[test]
fn line_endings_and_chunking_change_nothing() {
    let stream = "\u{feff}data: é\ndata:  b\ndata\ndata:c:d\n\n: note\njunk\n\n\
                  event: endpoint\nid: 7\nretry: 50\ndata: /x\n\nevent: lost\n\n\u{feff}data: no\ndata: z\n\n";
    for ending in ["\n", "\r", "\r\n"] {
        let stream = stream.replace('\n', ending);
        for size in 1..=stream.len() {
            let mut parser = SseParser::new(64);
            let events: Vec<_> = stream.as_bytes().chunks(size).flat_map(|c| feed(&mut parser, c)).collect();
            assert_eq!(events, ["message=é\n b\n\nc:d", "endpoint=/x", "message=z"], "{ending:?} by {size}");
            assert_eq!((parser.last_id(), parser.retry_ms()), (Some("7"), Some(50)));
        }
    }
}

#[test]
fn an_event_without_data_still_sets_the_id() {
    let mut parser = SseParser::new(64);
    assert!(feed(&mut parser, b"id: a\nretry: 5\ndata:\n\nid: b\0\nretry: +9\nretry:\n\n").is_empty());
    assert_eq!((parser.last_id(), parser.retry_ms()), (Some("a"), Some(5)));
    feed(&mut parser, b"id\n\n");
    assert_eq!(parser.last_id(), None);
}

#[test]
fn reconnecting_drops_a_half_read_event_and_its_id() {
    let mut parser = SseParser::new(64);
    feed(&mut parser, b"id: 1\nretry: 5\n\nid: 2\nevent: x\ndata: hal");
    parser.reconnected();
    assert_eq!(feed(&mut parser, b"data: new\n\n"), ["message=new"]);
    assert_eq!((parser.last_id(), parser.retry_ms()), (Some("1"), Some(5)));
}

#[test]
fn what_is_too_long_is_not_kept_and_the_next_event_works() {
    let long = "x".repeat(2 * MAX_VALUE_BYTES);
    let mut parser = SseParser::new(4);
    let stream =
        format!("id: 1\n\n{long}\nid: {long}\ndata: {{\"result\":\"{long}\",\"id\":3}}\n\ndata: four\n\n");
    assert_eq!(feed(&mut parser, stream.as_bytes()), ["message oversized, id 3", "message=four"]);
    assert_eq!(parser.last_id(), None);
}
