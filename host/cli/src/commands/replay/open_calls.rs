//! The replayed calls whose outcome may still come.

use std::collections::{BTreeMap, HashMap};

use callgate_gate::Forwarded;

const MAX_CALLS: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;

/// Whether a call is still open, and its number. When there is no room, the lowest rank is dropped first.
type Rank = (bool, u64);

#[derive(Default)]
pub(super) struct OpenCalls {
    ranks: HashMap<String, Rank>,
    calls: BTreeMap<Rank, OpenCall>,
    bytes: usize,
    added: u64,
}

struct OpenCall {
    id: String,
    call: Forwarded,
    is_monitored: bool,
    bytes: usize,
}

impl OpenCalls {
    pub(super) fn add(&mut self, id: &str, call: Forwarded, is_monitored: bool, bytes: usize) {
        self.added += 1;
        self.remove(id);
        self.insert((true, self.added), OpenCall { id: id.to_owned(), call, is_monitored, bytes });
        while (self.calls.len() > MAX_CALLS || self.bytes > MAX_BYTES)
            && let Some((_, oldest)) = self.calls.pop_first()
        {
            self.ranks.remove(&oldest.id);
            self.bytes -= oldest.bytes;
        }
    }

    /// The call, and whether it was made under `--monitor`.
    pub(super) fn get(&mut self, id: &str) -> Option<(&mut Forwarded, bool)> {
        self.calls.get_mut(self.ranks.get(id)?).map(|open| (&mut open.call, open.is_monitored))
    }

    /// A call that plugins inspect is kept while there is room: if it began a task, it has more outcomes.
    pub(super) fn end(&mut self, id: &str) {
        if let Some(((_, number), open)) = self.remove(id)
            && open.call.is_inspected()
        {
            self.insert((false, number), open);
        }
    }

    fn insert(&mut self, rank: Rank, open: OpenCall) {
        self.bytes += open.bytes;
        self.ranks.insert(open.id.clone(), rank);
        self.calls.insert(rank, open);
    }

    fn remove(&mut self, id: &str) -> Option<(Rank, OpenCall)> {
        let (rank, open) = self.calls.remove_entry(&self.ranks.remove(id)?)?;
        self.bytes -= open.bytes;
        Some((rank, open))
    }
}
