//! JSON kept as text, so that it costs nothing until it is read and its numbers stay exact.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::arguments::{ReadError, short_cause};

#[derive(Clone, Debug)]
pub(crate) struct Raw(Cow<'static, RawValue>);

impl Raw {
    pub(crate) fn borrowed(json: &'static RawValue) -> Self {
        Self(Cow::Borrowed(json))
    }

    /// Panics on a value that JSON cannot hold. That is a bug in the plugin, and fails the call.
    #[track_caller]
    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self(Cow::Owned(to_raw_value(value).expect("the value cannot be written as JSON")))
    }

    #[track_caller]
    pub(crate) fn from_text(json: String) -> Self {
        Self(Cow::Owned(RawValue::from_string(json).expect("the text is not JSON")))
    }

    pub(crate) fn text(&self) -> &str {
        self.0.get()
    }

    /// `what` names the value in an error.
    pub(crate) fn parse<T: DeserializeOwned>(&self, what: &str) -> Result<T, ReadError> {
        serde_json::from_str(self.text())
            .map_err(|error| ReadError(format!("{what}: {}", short_cause(&error))))
    }
}

impl PartialEq for Raw {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::serialize(&self.0, serializer)
    }
}
