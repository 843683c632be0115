//! Reads the records of all files as one series, from the newest back.

use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::ReadError;
use crate::files::{Backwards, LogFile, unreadable};
use crate::raw::{self, Stamp};

/// A record's time, its file's name and its offset. Sorting by these puts all records in one order.
pub(crate) type Position<'a> = (Stamp, &'a str, u64);

/// The offset of a file that has not been read yet.
const UNREAD: u64 = u64::MAX;

/// Visits each record while `visit` says true. A file is read only once the series reaches its last change.
pub(crate) fn newest_first<'f>(
    files: &'f [LogFile],
    mut visit: impl FnMut(Position<'f>, &[u8]) -> bool,
) -> Result<(), ReadError> {
    let mut readers: Vec<_> = files.iter().map(|file| Some(Backwards::new(file))).collect();
    let unread = |file: &'f LogFile| (raw::stamp(file.latest), file.name.as_str(), UNREAD);
    let mut heads: BinaryHeap<(Position<'f>, usize)> = files.iter().map(unread).zip(0..).collect();
    while let Some(mut head) = heads.peek_mut()
        && let Some(slot) = readers.get_mut(head.1)
        && let Some(reader) = slot
    {
        let position @ (stamp, name, offset) = head.0;
        if offset != UNREAD && !visit(position, reader.line()) {
            break;
        }
        match previous_record(reader)? {
            // Where a clock was set back, the file's own order counts, so that pages neither overlap nor skip.
            Some(earlier) => head.0 = (earlier.min(stamp), name, reader.offset()),
            None => {
                *slot = None;
                PeekMut::pop(head);
            }
        }
    }
    Ok(())
}

fn previous_record(reader: &mut Backwards<'_>) -> Result<Option<Stamp>, ReadError> {
    let file = reader.file;
    while reader.step().map_err(unreadable(&file.path))? {
        if let Some((stamp, _)) = raw::stamp_of(reader.line()) {
            return Ok(Some(*stamp));
        }
    }
    Ok(None)
}
