//! The call that a plugin judges.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::arguments::{Arguments, ReadError};
use crate::folders::Folders;
use crate::kind::Kind;
use crate::lookup::Found;
use crate::outcome::Outcome;
use crate::raw::Raw;

/// One request for a tool, resource or prompt, and who made it. In `inspect` it can also be a notification.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Identifies the call in the audit log.
    pub call_id: String,
    /// What the call is about.
    pub kind: Kind,
    /// The policy's name for the tool or prompt, the resource's URI, or the notification's method.
    pub name: String,
    /// The policy's name for the tool. It is empty for the other kinds.
    pub tool: String,
    /// The server's alias, when the policy names its servers.
    pub server: Option<String>,
    /// The server's own name for the tool. It is empty for the other kinds.
    pub server_tool: String,
    /// The tool's risk category, when it is known.
    pub category: Option<String>,
    /// A label for the session, never the session id itself.
    pub session: String,
    /// Who made the call.
    pub caller: Caller,
    /// When the call was made, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// How long an unused state is kept, in milliseconds. It needs the grant `state`.
    pub state_ttl_ms: Option<u64>,
    folders: Option<Folders>,
    definition: Option<Raw>,
    state: Option<Raw>,
    arguments: Arguments,
    pub(crate) found: Found,
}

/// Who made a call.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Caller {
    /// The caller's id, if there is one.
    pub id: Option<String>,
    /// The groups that the caller belongs to.
    pub groups: Vec<String>,
    /// The claims of the caller's token.
    pub claims: Value,
}

impl Call {
    /// A tool call for a test. Set other fields on the result as the test needs them.
    ///
    /// # Panics
    /// If `arguments` is not an object. Callgate never passes such a call to a plugin.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        let tool = tool.into();
        Self { server_tool: tool.clone(), tool: tool.clone(), ..Self::named(Kind::Tool, tool, &arguments) }
    }

    /// A read of a resource, for a test.
    pub fn resource(uri: impl Into<String>) -> Self {
        Self { kind: Kind::Resource, name: uri.into(), ..Self::default() }
    }

    /// A request for a prompt, for a test.
    ///
    /// # Panics
    /// If `arguments` is not an object.
    pub fn prompt(name: impl Into<String>, arguments: Value) -> Self {
        Self::named(Kind::Prompt, name.into(), &arguments)
    }

    /// A server's notification, for a test of `inspect`. Give its params as [`Outcome::result`].
    pub fn notification(method: impl Into<String>) -> Self {
        Self { kind: Kind::Notification, name: method.into(), ..Self::default() }
    }

    /// The same call with a tool definition, for a test.
    #[must_use]
    pub fn with_definition(self, definition: impl Serialize) -> Self {
        Self { definition: Some(Raw::of(&definition)), ..self }
    }

    /// The same call to a server that works in these folders, for a test.
    #[must_use]
    pub fn with_folders(self, folders: Folders) -> Self {
        Self { folders: Some(folders), ..self }
    }

    /// The same call with stored state, for a test.
    #[must_use]
    pub fn with_state(self, state: impl Serialize) -> Self {
        Self { state: Some(Raw::of(&state)), ..self }
    }

    /// One top-level argument, or `None` when it is absent or null. No other argument is parsed.
    ///
    /// It is found as a lenient server would find it: also in another case, with `ſ` for `s` or the
    /// Kelvin sign for `k`, or with trailing NULs. Two such spellings in one call are an error.
    pub fn argument<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ReadError> {
        self.arguments.one(name)
    }

    /// An argument that is a string or a list of strings, found as by [`argument`](Self::argument).
    /// Absent or null gives an empty list.
    pub fn strings(&self, name: &str) -> Result<Vec<String>, ReadError> {
        self.arguments.strings(name)
    }

    /// All arguments as one value. A struct's fields are found as by [`argument`](Self::argument).
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        self.arguments.all()
    }

    /// Whether the argument is there, even as null. It is found as by [`argument`](Self::argument).
    pub fn has_argument(&self, name: &str) -> bool {
        self.arguments.has(name)
    }

    /// All arguments as the JSON text of an object, sorted by name. Each value is exactly as it came.
    pub fn arguments_json(&self) -> String {
        self.arguments.json()
    }

    /// The tool's definition as its server lists it. It is `None` for the other kinds, and when Callgate does
    /// not know it.
    pub fn definition<T: DeserializeOwned>(&self) -> Result<Option<T>, ReadError> {
        self.definition.as_ref().map_or(Ok(None), |definition| definition.parse("definition"))
    }

    /// Where the server works. It needs the grant `real_paths`.
    pub fn folders(&self) -> Option<&Folders> {
        self.folders.as_ref()
    }

    /// What this plugin last stored with [`Verdict::with_state`](crate::Verdict::with_state), if anything.
    pub fn state<T: DeserializeOwned>(&self) -> Result<Option<T>, ReadError> {
        self.state.as_ref().map_or(Ok(None), |state| state.parse("state"))
    }

    /// Reads a hook's input. Only that of `inspect` has an outcome.
    pub(crate) fn parse(input: &'static [u8]) -> serde_json::Result<(Self, Option<Outcome>)> {
        let input: Input<'static> = serde_json::from_slice(input)?;
        let is_error = input.result.is_none();
        let outcome =
            input.result.or(input.error).map(|json| Outcome { json: Raw::borrowed(json), is_error });
        let name = input.name.or_else(|| input.tool.clone());
        let tool = input.tool.unwrap_or_default();
        let call = Self {
            call_id: label(input.call_id),
            kind: input.kind.unwrap_or_default(),
            name: name.ok_or_else(|| serde_json::Error::missing_field("name"))?,
            server: input.server,
            server_tool: input.server_tool.unwrap_or_else(|| tool.clone()),
            tool,
            category: input.category,
            session: label(input.session),
            caller: input.caller.unwrap_or_default(),
            time_ms: input.time_ms.unwrap_or_default(),
            state_ttl_ms: input.state_ttl_ms,
            folders: input.folders,
            definition: input.definition.map(Raw::borrowed),
            state: input.state.map(Raw::borrowed),
            arguments: Arguments::borrowed(input.arguments.unwrap_or_default()),
            found: Found::new(input.found.unwrap_or_default()),
        };
        Ok((call, outcome))
    }

    fn named(kind: Kind, name: String, arguments: &Value) -> Self {
        let members = serde_json::from_str(&arguments.to_string()).expect("arguments must be an object");
        Self { kind, name, arguments: Arguments::owned(members), ..Self::default() }
    }
}

/// The input of `evaluate` and `inspect`. Raw values are skipped without recursion, so their depth does not matter.
#[derive(Deserialize)]
struct Input<'a> {
    call_id: Option<Value>,
    kind: Option<Kind>,
    name: Option<String>,
    tool: Option<String>,
    server: Option<String>,
    server_tool: Option<String>,
    category: Option<String>,
    session: Option<Value>,
    caller: Option<Caller>,
    time_ms: Option<u64>,
    state_ttl_ms: Option<u64>,
    folders: Option<Folders>,
    #[serde(borrow)]
    definition: Option<&'a RawValue>,
    #[serde(borrow)]
    state: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    arguments: Option<BTreeMap<String, &'a RawValue>>,
    #[serde(borrow)]
    found: Option<BTreeMap<String, &'a RawValue>>,
}

/// Labels are opaque, so one of any type is taken as text.
fn label(value: Option<Value>) -> String {
    match value {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests;
