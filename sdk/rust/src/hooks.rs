//! What the exports made by [`plugin!`](crate::plugin) run. Not for direct use.

use std::any::Any;
use std::cell::RefCell;

use serde::de::DeserializeOwned;

use crate::{Call, Verdict, cause, host, json, log};

thread_local! {
    /// Untyped, because the macro is given a function and cannot name the type of its settings.
    static SETTINGS: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// The `configure` export. The policy is passed only to fix the type of the settings.
pub fn configure<S: DeserializeOwned + 'static>(input_len: usize, _policy: fn(&Call, &S) -> Verdict) {
    std::panic::set_hook(Box::new(|panic| log::error(panic)));
    match store_settings::<S>(&host::read_input(input_len)) {
        Ok(()) => host::write_output("{}"),
        Err(error) => host::write_output(&json!({ "error": error }).to_string()),
    }
}

/// The `evaluate` export.
pub fn evaluate<S: 'static>(input_len: usize, policy: fn(&Call, &S) -> Verdict) {
    // The instance ends with the call, so its arguments can borrow the input for good.
    match judge(host::read_input(input_len).leak(), policy) {
        Ok(verdict) => host::write_output(&verdict),
        // Giving no verdict fails the call as the plugin's fault, which a denial would hide.
        Err(error) => log::error(error),
    }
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
    let call = Call::parse(input).map_err(|error| format!("cannot read the call: {error}"))?;
    let verdict = SETTINGS
        .with_borrow(|settings| Some(policy(&call, settings.as_deref()?.downcast_ref::<S>()?)))
        .ok_or("`evaluate` ran before `configure` succeeded")?;
    serde_json::to_string(&verdict).map_err(|error| format!("cannot write the verdict: {error}"))
}

#[cfg(test)]
mod tests;
