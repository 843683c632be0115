//! Keeps the calls that wait for a client's input, each under the `requestState` that the client was given.
//!
//! A state is random, works once, and only for the same caller, method, name and arguments.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, Message, code};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::call::Call;
use super::messages;

const PREFIX: &str = "callgate-input.";
const LIFETIME: Duration = Duration::from_secs(600);
const MAX_CALLS: usize = 256;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct ParkedCalls(Mutex<HashMap<String, Parked>>);

struct Parked {
    binding: [u8; 32],
    bytes: usize,
    /// Dropping this ends the task, which then gives the call back or else cancels it.
    wake: oneshot::Sender<()>,
    task: JoinHandle<Option<Call>>,
}

impl ParkedCalls {
    /// Keeps a call, and returns the answer that asks the client for input.
    pub(super) fn park(self: &Arc<Self>, call: Call, request: &Message, headers: &ClientHeaders) -> Message {
        let (binding, bytes, inputs) = (binding(request, headers), call.bytes(), call.inputs());
        let (mut calls, mut secret) = (self.0.lock(), [0; 24]);
        let is_full =
            calls.len() >= MAX_CALLS || calls.values().map(|it| it.bytes).sum::<usize>() > MAX_BYTES;
        if is_full || getrandom::fill(&mut secret).is_err() {
            let cause = "Too many calls to this server are waiting for input. The call may have partly run.";
            return Message::error(None, code::INTERNAL_ERROR, cause);
        }
        let (state, (wake, woken)) = (format!("{PREFIX}{}", hex::encode(secret)), oneshot::channel());
        let task = tokio::spawn(wait(call, woken, Arc::downgrade(self), state.clone()));
        calls.insert(state.clone(), Parked { binding, bytes, wake, task });
        messages::input_required(inputs).with_at(&["requestState"], state.as_str())
    }

    /// Takes the call that a retry continues.
    pub(super) async fn take(&self, retry: &Message, headers: &ClientHeaders) -> Option<Call> {
        let (state, binding) = (retry.at(&["requestState"])?.as_str()?.into_owned(), binding(retry, headers));
        let Parked { wake, task, .. } = {
            let mut calls = self.0.lock();
            calls.get(&state).filter(|parked| parked.binding == binding)?;
            calls.remove(&state)?
        };
        drop(wake);
        task.await.ok()?
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

async fn wait(
    mut call: Call,
    woken: oneshot::Receiver<()>,
    all: Weak<ParkedCalls>,
    state: String,
) -> Option<Call> {
    let is_woken = tokio::select! {
        _ = woken => true,
        _ = timeout(LIFETIME, call.wait_for_client()) => false,
    };
    if !is_woken {
        all.upgrade()?.0.lock().remove(&state);
    }
    is_woken.then_some(call)
}

fn binding(request: &Message, headers: &ClientHeaders) -> [u8; 32] {
    let caller = headers.caller.as_ref().map_or_else(Json::null, |caller| Json::string(&caller.id));
    let item = ["name", "uri", "arguments"].map(|key| request.at(&[key]).unwrap_or_else(Json::null));
    let parts = [caller, request.method().into()].into_iter().chain(item);
    Sha256::digest(Json::array(parts).with_sorted_keys()).into()
}
