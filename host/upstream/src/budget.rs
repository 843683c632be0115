//! Bounds the bytes of messages in memory (`--max-buffered-bytes`), and shares them out among parties.
//!
//! A server's message is counted as it is read, and reading pauses while there is no room. Half-read messages
//! could fill all the room and wait for each other, so a few [`Exemption`]s let one at a time be read to its end.
//! Messages of modest size have a reserve beyond the limit, so that large ones cannot keep them out.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::lost::Cause;

/// A message up to this size is not counted, so it never waits. The limit on requests bounds these.
const SMALL_BYTES: usize = 16 << 10;
/// A party is within its share while this many times what it holds is still free. Alone, it gets a quarter.
const SHARE_RATIO: usize = 3;
/// A message up to this size may use the reserve.
const MODEST_BYTES: usize = 256 << 10;
/// The limit is this many times the reserve.
const RESERVE_RATIO: usize = 8;
/// As `SHARE_RATIO`, for the reserve.
const RESERVE_SHARE_RATIO: usize = 15;
/// How long a server may pause within a message whose room others need.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

tokio::task_local! {
    static REQUEST_ACCOUNT: Account;
}

/// The bytes that one process may hold. The limit may be passed by the reserve and by one message.
pub struct Budget {
    limit: usize,
    state: Mutex<BudgetState>,
    callers: Mutex<HashMap<String, Weak<Party>>>,
    released: Notify,
    /// How many messages wait for room.
    waiting: AtomicUsize,
}

/// Counts a message as waiting until it is dropped.
struct Waiting<'a>(&'a Budget);

#[derive(Default)]
struct BudgetState {
    total: usize,
    /// The part of `total` that is in modest messages.
    modest: usize,
    is_exemption_taken: bool,
}

/// A caller, or the session of an anonymous one. Its lock is taken after the budget's.
struct Party {
    budget: Arc<Budget>,
    state: Mutex<PartyState>,
}

#[derive(Default)]
struct PartyState {
    held: usize,
    /// The part of `held` that is in modest messages.
    modest: usize,
    /// The part of `held` that waits only for the client to read it.
    queued: usize,
    /// The numbers of the requests that are open, or whose answers are unread.
    requests: BTreeSet<u64>,
    next_request: u64,
    exemptions_taken: Vec<Exemption>,
}

/// Why a message is read on without room. Each is held by one message at a time, until it is handed on.
#[derive(Clone, Copy, PartialEq)]
enum Exemption {
    /// From the party's share, while its client keeps up with the whole messages.
    Share,
    /// From the party's share, for its oldest request, since a client may read nothing else before that answer.
    OldestRequest,
    /// From the share and the limit, for one message in the process.
    Limit,
}

/// Whom messages are counted against: a party, and perhaps one of its requests. The default counts nothing.
#[derive(Clone, Default)]
pub struct Account(Option<Arc<Holder>>);

struct Holder {
    party: Arc<Party>,
    request: Option<u64>,
}

/// The bytes of one message, which go back when this is dropped.
#[derive(Default)]
pub struct Charge {
    account: Account,
    bytes: usize,
    is_queued: bool,
    exemptions: Vec<Exemption>,
}

impl Budget {
    /// Makes a budget of `limit` bytes.
    pub fn new(limit: usize) -> Arc<Self> {
        let (state, callers, released, waiting) = Default::default();
        Arc::new(Self { limit, state, callers, released, waiting })
    }

    /// Returns the account that a caller's sessions share. Without a caller, the account is a new one.
    pub fn account(self: &Arc<Self>, caller: Option<&str>) -> Account {
        let new = || Arc::new(Party { budget: Arc::clone(self), state: Mutex::default() });
        let party = caller.map_or_else(new, |caller| {
            let mut callers = self.callers.lock();
            callers.get(caller).and_then(Weak::upgrade).unwrap_or_else(|| {
                let party = new();
                callers.retain(|_, party| party.strong_count() > 0);
                callers.insert(caller.into(), Arc::downgrade(&party));
                party
            })
        });
        Account(Some(Arc::new(Holder { party, request: None })))
    }

    fn is_within_share(&self, state: &BudgetState, bytes: usize) -> bool {
        bytes.saturating_mul(SHARE_RATIO) <= self.limit.saturating_sub(state.total)
    }

    fn reserve(&self) -> usize {
        self.limit / RESERVE_RATIO
    }

    fn free_reserve(&self, state: &BudgetState) -> usize {
        self.reserve().saturating_sub(state.modest)
    }
}

impl<'a> Waiting<'a> {
    fn on(budget: &'a Budget) -> Self {
        budget.waiting.fetch_add(1, Relaxed);
        Self(budget)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

impl Account {
    /// Returns an account for the party's next request, which counts as open while that account or a charge lives.
    #[must_use]
    pub fn for_request(&self) -> Self {
        Self(self.0.as_ref().map(|holder| {
            let mut own = holder.party.state.lock();
            let request = own.next_request;
            own.next_request += 1;
            own.requests.insert(request);
            Arc::new(Holder { party: Arc::clone(&holder.party), request: Some(request) })
        }))
    }

    /// Counts against this account the HTTP responses that are read while `work` is polled.
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        REQUEST_ACCOUNT.scope(self.clone(), work)
    }

    /// Returns the account of the enclosing [`scope`](Self::scope), or else this one.
    pub(crate) fn or_scoped(&self) -> Self {
        REQUEST_ACCOUNT.try_with(Self::clone).unwrap_or_else(|_| self.clone())
    }

    /// Returns an empty charge.
    pub fn charge(&self) -> Charge {
        Charge { account: self.clone(), bytes: 0, is_queued: false, exemptions: Vec::new() }
    }

    /// Counts a whole message that waits for the client, with or without room, unless it is small.
    pub fn queue(&self, bytes: usize) -> Option<Charge> {
        let party = &self.0.as_ref().filter(|_| bytes > SMALL_BYTES)?.party;
        let (mut all, mut own) = (party.budget.state.lock(), party.state.lock());
        let mut charge = self.charge();
        charge.set_bytes(bytes, &mut all, &mut own);
        charge.is_queued = true;
        own.queued += bytes;
        Some(charge)
    }

    /// Whether the party holds more than its share, so that what it holds makes other messages wait.
    pub fn is_over_share(&self) -> bool {
        self.0.as_ref().is_some_and(|holder| {
            let Party { budget, state } = &*holder.party;
            let all = budget.state.lock();
            !budget.is_within_share(&all, state.lock().held)
        })
    }

    /// Whether the party is over its share while a message waits for room, or most of the room is gone.
    pub(crate) fn holds_up_others(&self) -> bool {
        let is_short = |budget: &Budget| {
            budget.waiting.load(Relaxed) > 0 || budget.state.lock().total > budget.limit / 2
        };
        self.is_over_share() && self.0.as_ref().is_some_and(|holder| is_short(&holder.party.budget))
    }
}

impl Charge {
    /// Adds bytes that cannot wait, whatever the party's share. It fails with the limit if they would pass it.
    pub fn add_now(&mut self, more: usize) -> Result<(), usize> {
        let Some(holder) = self.account.0.clone() else { return Ok(()) };
        let Party { budget, state } = &*holder.party;
        let mut all = budget.state.lock();
        let fits_reserve = self.bytes + more <= MODEST_BYTES && more <= budget.free_reserve(&all);
        if !fits_reserve && all.total.saturating_add(more) > budget.limit {
            return Err(budget.limit);
        }
        self.set_bytes(self.bytes + more, &mut all, &mut state.lock());
        Ok(())
    }

    /// Waits until there is room for a message that has reached `bytes`. Fewer bytes than before start a new one.
    pub(crate) async fn resize(&mut self, bytes: usize) {
        if bytes < self.bytes {
            drop(self.take());
        }
        if bytes <= SMALL_BYTES.max(self.bytes) {
            return;
        }
        let Some(holder) = self.account.0.clone() else { return };
        loop {
            let released = holder.party.budget.released.notified();
            if self.try_grow(&holder, bytes - self.bytes) {
                return;
            }
            let _waiting = Waiting::on(&holder.party.budget);
            released.await;
        }
    }

    /// Waits for the next piece of this message. It fails if `server` stalls while the message holds up others.
    pub(crate) async fn next_piece<F: Future>(&self, server: &str, piece: F) -> Result<F::Output, Cause> {
        let mut piece = std::pin::pin!(piece);
        if self.bytes == 0 {
            return Ok(piece.await);
        }
        loop {
            match Box::pin(timeout(STALL_TIMEOUT, &mut piece)).await {
                Ok(piece) => return Ok(piece),
                Err(_) if self.account.holds_up_others() => {
                    tracing::warn!("a message from {server} is dropped: {}", Cause::Stalled);
                    return Err(Cause::Stalled);
                }
                Err(_) => {}
            }
        }
    }

    /// Returns what has been counted, if anything has, and leaves an empty charge.
    pub(crate) fn take(&mut self) -> Option<Arc<Self>> {
        let is_empty = self.bytes == 0 && self.exemptions.is_empty();
        let empty = (!is_empty).then(|| self.account.charge())?;
        Some(Arc::new(std::mem::replace(self, empty)))
    }

    fn try_grow(&mut self, holder: &Holder, more: usize) -> bool {
        let Party { budget, state } = &*holder.party;
        let (mut all, mut own) = (budget.state.lock(), state.lock());
        let bytes = self.bytes + more;
        if bytes <= MODEST_BYTES && more.max(own.modest * RESERVE_SHARE_RATIO) <= budget.free_reserve(&all) {
            self.set_bytes(bytes, &mut all, &mut own);
            return true;
        }
        if self.exemptions.is_empty() && !budget.is_within_share(&all, own.held) {
            let is_oldest = holder.request.is_some_and(|request| own.requests.first() == Some(&request));
            let keeps_up = budget.is_within_share(&all, own.queued);
            let earned = [(Exemption::OldestRequest, is_oldest), (Exemption::Share, keeps_up)]
                .into_iter()
                .find(|(exemption, is_earned)| *is_earned && !own.exemptions_taken.contains(exemption));
            let Some((exemption, _)) = earned else { return false };
            own.exemptions_taken.push(exemption);
            self.exemptions.push(exemption);
        }
        if all.total.saturating_add(more) > budget.limit && !self.exemptions.contains(&Exemption::Limit) {
            if all.is_exemption_taken || all.total > budget.limit.saturating_add(budget.reserve()) {
                return false;
            }
            all.is_exemption_taken = true;
            self.exemptions.push(Exemption::Limit);
        }
        self.set_bytes(bytes, &mut all, &mut own);
        true
    }

    fn set_bytes(&mut self, bytes: usize, all: &mut BudgetState, own: &mut PartyState) {
        let modest = |bytes: usize| if bytes <= MODEST_BYTES { bytes } else { 0 };
        let before = std::mem::replace(&mut self.bytes, bytes);
        all.total = all.total - before + bytes;
        own.held = own.held - before + bytes;
        all.modest = all.modest - modest(before) + modest(bytes);
        own.modest = own.modest - modest(before) + modest(bytes);
    }
}

impl std::fmt::Debug for Charge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Charge({})", self.bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let is_empty = self.bytes == 0 && self.exemptions.is_empty();
        let Some(holder) = self.account.0.take().filter(|_| !is_empty) else { return };
        let Party { budget, state } = &*holder.party;
        {
            let (mut all, mut own) = (budget.state.lock(), state.lock());
            all.is_exemption_taken &= !self.exemptions.contains(&Exemption::Limit);
            own.queued -= if self.is_queued { self.bytes } else { 0 };
            own.exemptions_taken.retain(|taken| !self.exemptions.contains(taken));
            self.set_bytes(0, &mut all, &mut own);
        }
        budget.released.notify_waiters();
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let Some(request) = self.request else { return };
        let mut own = self.party.state.lock();
        let next_may_wait = own.held > 0 && own.requests.first() == Some(&request);
        own.requests.remove(&request);
        drop(own);
        if next_may_wait {
            self.party.budget.released.notify_waiters();
        }
    }
}
