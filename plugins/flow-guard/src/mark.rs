//! The plugin's state. `callgate marks` reads it too, so the field names are a stored format.

use callgate_sdk::Call;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// The source's name is cut to this length, since the agent chooses it and the size of state is limited.
const MAX_SOURCE_CHARS: usize = 128;
const MAX_CALLER_CHARS: usize = 1024;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Mark {
    /// Zero in a mark that has only a source.
    #[serde(rename = "flow_guard")]
    version: u32,
    /// The first source that was called. It stays, so that a standing approval keeps matching the reason.
    pub(crate) source: String,
    caller: String,
    /// Every call renews a plugin's state, so the mark has an end of its own, which only a source moves.
    expires_ms: Option<u64>,
}

impl Mark {
    /// The mark that is in force when `call` is made.
    pub(crate) fn of(call: &Call) -> Option<Self> {
        // State that cannot be read may have been a mark.
        let mark: Self = call.state().unwrap_or_else(|_| Some(Self::default()))?;
        if mark.version != VERSION {
            return Some(Self::new(&mark.source, call));
        }
        mark.expires_ms.is_none_or(|end| call.time_ms < end).then_some(mark)
    }

    /// A mark whose lifetime starts with `call`.
    pub(crate) fn new(source: &str, call: &Call) -> Self {
        Self {
            version: VERSION,
            source: source.chars().take(MAX_SOURCE_CHARS).collect(),
            caller: call.caller.id.as_deref().unwrap_or_default().chars().take(MAX_CALLER_CHARS).collect(),
            expires_ms: call.state_ttl_ms.map(|ttl| call.time_ms.saturating_add(ttl)),
        }
    }
}
