//! Lets a request that the server answered with `input_required` come back without paying again.
//!
//! The ticket travels in `requestState`, in front of the server's own state. It works once, for the same caller,
//! server, item, arguments, objectors and state, and spares the retry both its limits and its approval. The
//! retry is still evaluated, and one whose ticket does not work simply pays.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use callgate_mcp::{Json, Message, Operation};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::evaluation::Assessment;

const PREFIX: &str = "callgate-ticket.";
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_TICKETS: usize = 10_000;

type TicketId = [u8; 16];
/// A hash of everything that a ticket is good for.
type Binding = [u8; 32];

#[derive(Default)]
pub(crate) struct Tickets(Mutex<Issued>);

#[derive(Default)]
struct Issued {
    valid: HashMap<TicketId, (Binding, Instant)>,
    oldest_first: VecDeque<TicketId>,
}

/// The request that a ticket is for.
pub(crate) struct TicketOwner {
    /// The caller, server, method and item, then the rules and plugins that wanted an approval.
    names: Json,
    arguments: Json,
}

impl TicketOwner {
    pub(crate) fn of(Assessment { evaluation, findings, .. }: &Assessment) -> Self {
        let (request, method) = (&evaluation.request, evaluation.operation.message().method());
        let requester = &request.requester;
        let names = [&requester.caller.id, requester.alias().unwrap_or_default(), method, &request.name];
        let objectors =
            findings.holds.iter().filter_map(|hold| hold.rule.as_deref().or(hold.plugin.as_deref()));
        Self {
            names: Json::array(names.into_iter().chain(objectors).map(Json::string)),
            arguments: request.arguments.clone(),
        }
    }

    fn binding(&self, state: Option<&Json>) -> Binding {
        let state = state.cloned().unwrap_or_else(Json::null);
        Sha256::digest(Json::array([self.names.clone(), self.arguments.with_sorted_keys(), state])).into()
    }
}

impl Tickets {
    /// Puts a ticket in an answer that asks for input. Any other answer stays as it is.
    pub(crate) fn issue(&self, answer: Message, owner: &TicketOwner) -> Message {
        let mut id = TicketId::default();
        let asks = answer.at(&["resultType"]).is_some_and(|kind| kind.is_str("input_required"));
        if !asks || getrandom::fill(&mut id).is_err() {
            return answer;
        }
        let state = answer.at(&["requestState"]).filter(|state| !state.is_null());
        let mut ticket = format!("{PREFIX}{}", hex::encode(id));
        if let Some(state) = &state {
            let Some(text) = state.as_str() else { return answer };
            ticket.extend([".", &text]);
        }
        let binding = owner.binding(state.as_ref());
        self.0.lock().insert(id, binding);
        answer.with_at(&["requestState"], ticket.as_str())
    }

    /// Whether the operation has a ticket that would work. The ticket is not used up.
    pub(crate) fn is_valid(&self, operation: &Operation, owner: &TicketOwner) -> bool {
        ticket_in(operation).is_some_and(|(id, state)| {
            let binding = owner.binding(state.as_ref());
            self.0.lock().contains(&id, binding)
        })
    }

    /// Puts the server's own state back in the operation. Returns whether it had a ticket that works.
    pub(crate) fn redeem(&self, operation: &mut Operation, owner: &TicketOwner) -> bool {
        let Some((id, state)) = ticket_in(operation) else { return false };
        let binding = owner.binding(state.as_ref());
        *operation = operation.clone().with_request_state(state);
        let mut issued = self.0.lock();
        issued.contains(&id, binding) && issued.valid.remove(&id).is_some()
    }
}

impl Issued {
    fn insert(&mut self, id: TicketId, binding: Binding) {
        if self.oldest_first.len() >= MAX_TICKETS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.valid.remove(&oldest);
        }
        self.oldest_first.push_back(id);
        self.valid.insert(id, (binding, Instant::now()));
    }

    fn contains(&self, id: &TicketId, binding: Binding) -> bool {
        self.valid.get(id).is_some_and(|(own, since)| *own == binding && since.elapsed() < LIFETIME)
    }
}

/// Splits `requestState` into the ticket's id and the server's own state.
fn ticket_in(operation: &Operation) -> Option<(TicketId, Option<Json>)> {
    let state = operation.message().at(&["requestState"])?;
    let text = state.as_str()?;
    let ticket = text.strip_prefix(PREFIX)?;
    let (digits, own) =
        ticket.split_once('.').map_or((ticket, None), |(digits, own)| (digits, Some(own.into())));
    Some((hex::decode(digits).ok()?.try_into().ok()?, own))
}
