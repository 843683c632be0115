//! The marks that flow-guard keeps as its state, which a person can list and clear.

use callgate_audit::WriteError;
use callgate_store::{Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::clock::now_ms;

/// The families of keys that hold plugins' states: those of callers and of all, and those of sessions.
const FAMILIES: [&str; 2] = ["shared/state/", "session/"];
const VERSION: u32 = 1;

/// A caller that has read private data. The field names are those that flow-guard stores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    /// Who last called a source.
    pub caller: String,
    /// The first source that was called.
    pub source: String,
    /// When the mark lapses.
    pub expires_ms: Option<u64>,
    /// The format's version. Its name tells a mark from another plugin's state.
    #[serde(rename = "flow_guard", skip_serializing)]
    version: u32,
    #[serde(skip)]
    key: String,
}

/// What went wrong in clearing a mark.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum ClearMarkError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the mark is cleared, but that is not recorded: {0}")]
    Audit(WriteError),
}

pub(crate) async fn list(store: &dyn Store) -> Result<Vec<Mark>, StoreError> {
    let mut marks = Vec::new();
    for family in FAMILIES {
        for key in store.keys(family, now_ms()).await? {
            let state = store.state(&key, now_ms()).await?.value.unwrap_or_default();
            let mark = serde_json::from_str::<Mark>(&state).ok().filter(Mark::is_in_force);
            marks.extend(mark.map(|mark| Mark { key, ..mark }));
        }
    }
    Ok(marks)
}

/// Each call of the marked caller gives the state a new version, so this deletes by name and not by version.
pub(crate) async fn clear(store: &dyn Store, mark: &Mark) -> Result<(), StoreError> {
    store.forget(&mark.key).await
}

impl Mark {
    fn is_in_force(&self) -> bool {
        self.version == VERSION && self.expires_ms.is_none_or(|end| now_ms() < end)
    }
}
