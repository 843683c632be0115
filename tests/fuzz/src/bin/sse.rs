//! A stream gives the same events however it is cut into pieces.
#![no_main]

use callgate_mcp::{Frame, SseParser};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The stream's own bytes choose the uneven cuts, so that a seed is a plain stream.
    let uneven = || bytes.split_inclusive(|byte| usize::from(*byte) % 5 == bytes.len() % 5);
    for max_bytes in [24, 1 << 20] {
        let whole = read([bytes], max_bytes);
        assert_eq!(read(bytes.chunks(1), max_bytes), whole);
        assert_eq!(read(uneven(), max_bytes), whole);
    }
});

/// All that a reader can see: after each event, and at the end.
fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, max_bytes: usize) -> Vec<String> {
    let (mut parser, mut seen) = (SseParser::new(max_bytes), Vec::new());
    for mut piece in pieces {
        while let Some(event) = parser.next(&mut piece) {
            if let Frame::Whole(data) = &event.data {
                assert!(data.len() <= max_bytes);
            }
            seen.push(format!("{:?}", (event, parser.last_id(), parser.retry_ms())));
        }
        assert!(piece.is_empty());
    }
    seen.push(format!("{:?}", (parser.last_id(), parser.retry_ms())));
    seen
}
