//! What the exports made by [`plugin!`](crate::plugin) run. Not for direct use.

use std::any::Any;
use std::cell::RefCell;
use std::hint::black_box;
use std::mem::ManuallyDrop;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Call, Description, Outcome, Value, Verdict, cause, host, log};

/// Room for an ordinary call, which then needs no `memory.grow`.
const SPARE_HEAP: usize = 64 * 1024;

thread_local! {
    /// Untyped, because the macro is given a function and cannot name the type of its settings.
    static SETTINGS: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// The `configure` export. The policy is passed only to fix the type of the settings.
pub fn configure<S: DeserializeOwned + 'static>(input_len: usize, _policy: fn(&Call, &S) -> Verdict) {
    std::panic::set_hook(Box::new(|panic| log::error(panic)));
    answer(store_settings::<S>(&host::read_input(input_len)).map(|()| "{}".to_owned()));
    // Freed memory stays in the heap, and so in the snapshot that every call starts from.
    drop(black_box(Vec::<u8>::with_capacity(SPARE_HEAP)));
}

/// The `evaluate` export.
pub fn evaluate<S: 'static>(input_len: usize, policy: fn(&Call, &S) -> Verdict) {
    answer(judge(input(input_len), policy));
}

/// The `inspect` export. `evaluate` is passed only so that both hooks must take the same settings.
pub fn inspect<S: 'static>(
    input_len: usize,
    _evaluate: fn(&Call, &S) -> Verdict,
    policy: fn(&Call, &Outcome, &S) -> Verdict,
) {
    answer(judge_outcome(input(input_len), policy));
}

/// The `describe` export.
pub fn describe(description: fn() -> Description) {
    answer(written(&description()));
}

/// The `describe` export of a plugin whose description depends on its settings. `evaluate` is passed only so
/// that both hooks must take the same settings.
pub fn describe_with_settings<S: 'static>(
    _evaluate: fn(&Call, &S) -> Verdict,
    description: fn(Option<&S>) -> Description,
) {
    answer(written(&read_settings(description)));
}

/// Leaks the input, so that everything can borrow it. The instance ends with the call.
fn input(len: usize) -> &'static [u8] {
    host::read_input(len).leak()
}

/// An error fails the call as the plugin's fault, which a denial would hide.
fn answer(output: Result<String, String>) {
    host::write_output(&output.unwrap_or_else(|error| format!(r#"{{"error":{}}}"#, Value::String(error))));
}

fn store_settings<S: DeserializeOwned + 'static>(input: &[u8]) -> Result<(), String> {
    let mut reader = serde_json::Deserializer::from_slice(input);
    let settings: S =
        serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.path().iter().next() {
            Some(_) => format!("`{}`: {}", error.path(), cause(error.inner())),
            None => cause(error.inner()),
        })?;
    SETTINGS.set(Some(Box::new(settings)));
    Ok(())
}

fn judge<S: 'static>(input: &'static [u8], policy: fn(&Call, &S) -> Verdict) -> Result<String, String> {
    // Freeing it would take time, and the instance ends with the call.
    let call = ManuallyDrop::new(read_call(input)?.0);
    with_settings(|settings: &S| policy(&call, settings))
}

fn judge_outcome<S: 'static>(
    input: &'static [u8],
    policy: fn(&Call, &Outcome, &S) -> Verdict,
) -> Result<String, String> {
    let (call, outcome) = read_call(input)?;
    let outcome = outcome.ok_or("`inspect` got neither a result nor an error")?;
    with_settings(|settings: &S| policy(&call, &outcome, settings))
}

fn read_call(input: &'static [u8]) -> Result<(Call, Option<Outcome>), String> {
    Call::parse(input).map_err(|error| format!("cannot read the call: {error}"))
}

fn with_settings<S: 'static>(policy: impl FnOnce(&S) -> Verdict) -> Result<String, String> {
    let verdict = read_settings(|settings: Option<&S>| settings.map(policy));
    written(&verdict.ok_or("a hook ran before `configure` succeeded")?)
}

/// Passes the settings to `read`, or `None` if `configure` has not succeeded.
fn read_settings<S: 'static, T>(read: impl FnOnce(Option<&S>) -> T) -> T {
    SETTINGS.with_borrow(|stored| read(stored.as_deref().and_then(|settings| settings.downcast_ref::<S>())))
}

fn written(output: &impl Serialize) -> Result<String, String> {
    serde_json::to_string(output).map_err(|error| format!("cannot write the answer: {error}"))
}

#[cfg(test)]
mod tests;
