//! The replayed calls whose outcome may still come.

use std::collections::{BTreeMap, HashMap};

use callgate_gate::Forwarded;

const MAX_CALLS: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;

/// Whether a call is still open, and its number. The least is forgotten first.
type Rank = (bool, u64);

#[derive(Default)]
pub(super) struct Flights {
    ranks: HashMap<String, Rank>,
    calls: BTreeMap<Rank, Flight>,
    bytes: usize,
    added: u64,
}

struct Flight {
    id: String,
    call: Forwarded,
    is_monitored: bool,
    bytes: usize,
}

impl Flights {
    pub(super) fn add(&mut self, id: &str, call: Forwarded, is_monitored: bool, bytes: usize) {
        self.added += 1;
        self.remove(id);
        self.insert((true, self.added), Flight { id: id.to_owned(), call, is_monitored, bytes });
        while (self.calls.len() > MAX_CALLS || self.bytes > MAX_BYTES)
            && let Some((_, oldest)) = self.calls.pop_first()
        {
            self.ranks.remove(&oldest.id);
            self.bytes -= oldest.bytes;
        }
    }

    /// The call, and whether it was made under `--monitor`.
    pub(super) fn get(&mut self, id: &str) -> Option<(&mut Forwarded, bool)> {
        self.calls.get_mut(self.ranks.get(id)?).map(|flight| (&mut flight.call, flight.is_monitored))
    }

    /// A call that plugins inspect is kept while there is room: if it began a task, it has more outcomes.
    pub(super) fn end(&mut self, id: &str) {
        if let Some(((_, number), flight)) = self.remove(id)
            && flight.call.is_inspected()
        {
            self.insert((false, number), flight);
        }
    }

    fn insert(&mut self, rank: Rank, flight: Flight) {
        self.bytes += flight.bytes;
        self.ranks.insert(flight.id.clone(), rank);
        self.calls.insert(rank, flight);
    }

    fn remove(&mut self, id: &str) -> Option<(Rank, Flight)> {
        let (rank, flight) = self.calls.remove_entry(&self.ranks.remove(id)?)?;
        self.bytes -= flight.bytes;
        Some((rank, flight))
    }
}
