//! Lets a call that the server answered with `input_required` come back without paying, or being approved, again.
//!
//! The ticket travels in `requestState`, in front of the server's own state. It works once, for the same
//! caller, tool, arguments, objectors and state. A retry whose ticket does not work simply pays.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use callgate_mcp::{Json, Message, ToolCall};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::judge::Evaluation;

const PREFIX: &str = "callgate-ticket.";
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_TICKETS: usize = 10_000;

type Number = [u8; 16];
type Binding = [u8; 32];

#[derive(Default)]
pub(crate) struct Tickets(Mutex<Issued>);

#[derive(Default)]
struct Issued {
    valid: HashMap<Number, (Binding, Instant)>,
    oldest_first: VecDeque<Number>,
}

/// Whose a ticket is, and what for.
pub(crate) struct TicketOwner {
    caller: String,
    tool: String,
    arguments: Json,
    /// The rules and plugins that wanted an approval.
    objectors: Json,
}

impl TicketOwner {
    pub(crate) fn of(case: &Evaluation<'_>) -> Self {
        let call = &case.subject;
        let objectors = Json::array(
            case.holds
                .iter()
                .filter_map(|hold| hold.rule.as_deref().or(hold.plugin.as_deref()))
                .map(Json::string),
        );
        Self {
            objectors,
            caller: call.caller.id.clone(),
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
        }
    }

    fn binding(&self, state: Option<&Json>) -> Binding {
        let state = state.cloned().unwrap_or_else(Json::null);
        let parts = [
            Json::string(&self.caller),
            Json::string(&self.tool),
            self.arguments.with_sorted_keys(),
            self.objectors.clone(),
            state,
        ];
        Sha256::digest(Json::array(parts)).into()
    }
}

impl Tickets {
    /// Puts a ticket in an answer that asks for input. Any other answer stays as it is.
    pub(crate) fn issue(&self, answer: Message, owner: &TicketOwner) -> Message {
        let mut number = Number::default();
        let asks = answer.at(&["resultType"]).is_some_and(|kind| kind.is_str("input_required"));
        if !asks || getrandom::fill(&mut number).is_err() {
            return answer;
        }
        let state = answer.at(&["requestState"]).filter(|state| !state.is_null());
        let mut ticket = format!("{PREFIX}{}", hex::encode(number));
        if let Some(state) = &state {
            let Some(text) = state.as_str() else { return answer };
            ticket.extend([".", &text]);
        }
        let binding = owner.binding(state.as_ref());

        let mut issued = self.0.lock();
        if issued.oldest_first.len() >= MAX_TICKETS
            && let Some(oldest) = issued.oldest_first.pop_front()
        {
            issued.valid.remove(&oldest);
        }
        issued.oldest_first.push_back(number);
        issued.valid.insert(number, (binding, Instant::now()));
        drop(issued);
        answer.with_at(&["requestState"], ticket.as_str())
    }

    /// Whether the call has a ticket that works.
    pub(crate) fn works(&self, call: &ToolCall, owner: &TicketOwner) -> bool {
        let ticket = call.message().at(&["requestState"]).and_then(|state| read(&state));
        ticket.is_some_and(|(number, state)| self.0.lock().has(&number, owner.binding(state.as_ref())))
    }

    /// Puts the server's own state back in the call, and says whether it had a ticket that works.
    pub(crate) fn redeem(&self, call: &mut ToolCall, owner: &TicketOwner) -> bool {
        let Some((number, state)) = call.message().at(&["requestState"]).and_then(|state| read(&state))
        else {
            return false;
        };
        let binding = owner.binding(state.as_ref());
        let mut issued = self.0.lock();
        let works = issued.has(&number, binding);
        if works {
            issued.valid.remove(&number);
        }
        drop(issued);
        *call = call.clone().with_request_state(state);
        works
    }
}

impl Issued {
    fn has(&self, number: &Number, binding: Binding) -> bool {
        self.valid.get(number).is_some_and(|(own, since)| *own == binding && since.elapsed() < LIFETIME)
    }
}

fn read(state: &Json) -> Option<(Number, Option<Json>)> {
    let text = state.as_str()?;
    let ticket = text.strip_prefix(PREFIX)?;
    let (digits, own) =
        ticket.split_once('.').map_or((ticket, None), |(digits, own)| (digits, Some(own.into())));
    Some((hex::decode(digits).ok()?.try_into().ok()?, own))
}
