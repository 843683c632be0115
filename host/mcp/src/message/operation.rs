//! What a client asks of a server, whatever the era.

use std::borrow::Cow;

use super::{Bounds, Message, Role, method};
use crate::{Json, Kind, Strictness, fold_key, shorten};

const MAX_NAME_BYTES: usize = 1024;
const MAX_URI_BYTES: usize = 16 << 10;
/// The keys of `params` that a decision rests on.
const PARAMS_KEYS: &[&str] =
    &["name", "arguments", "_meta", "task", "requestState", "requestId", "taskId", "ref", "notifications"];
const FILTER: &str = "notifications";
const SUBSCRIBED_URIS: &str = "resourceSubscriptions";

/// A client's request or notification that every server reads the same way.
///
/// Its kind, name and arguments are derived from its message and cannot be set apart from it, so the gate
/// judges exactly what the server receives.
#[derive(Clone, Debug)]
pub struct Operation {
    kind: OperationKind,
    message: Message,
    name: String,
    arguments: Json,
}

/// What an [`Operation`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    /// `tools/call`.
    CallTool,
    /// `resources/read`.
    ReadResource,
    /// `prompts/get`.
    GetPrompt,
    /// `resources/subscribe`.
    Subscribe,
    /// `completion/complete`, for a prompt or for a resource template.
    Complete(ItemKind),
    /// `subscriptions/listen`, which may name resources.
    Listen,
    /// One of the four lists of what a server offers.
    List(List),
    /// Reads, updates or cancels a task that an earlier request started.
    Task,
    /// The handshake, pings, logging, unsubscribing and MCP's own notifications.
    Housekeeping,
    /// A method that MCP does not define.
    Unknown,
}

/// The kinds of thing that a policy allows or denies by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ItemKind {
    /// A tool.
    #[default]
    Tool,
    /// A resource, whose name is its URI.
    Resource,
    /// A prompt.
    Prompt,
    /// A method that MCP does not define.
    Method,
}

/// The lists of what a server offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are the specification's own")]
pub enum List {
    Tools,
    Prompts,
    Resources,
    ResourceTemplates,
}

impl Operation {
    /// Checks a client's request or notification. The error names what is wrong with it.
    pub(super) fn from_message(message: Message) -> Result<Self, String> {
        let params = message.body().cloned().unwrap_or_else(Json::empty_object);
        refuse_look_alikes(&params, PARAMS_KEYS)?;
        let kind = OperationKind::of(&message)?;
        if message.role() != Role::Request
            && !matches!(kind, OperationKind::Housekeeping | OperationKind::Unknown)
        {
            return Err(format!("{} needs an id", kind.noun()));
        }
        let (name, arguments) = match kind {
            OperationKind::CallTool | OperationKind::GetPrompt => {
                (name_in(&params, kind)?, arguments_in(&params, kind)?)
            }
            OperationKind::ReadResource | OperationKind::Subscribe => {
                (uri_in(&params, kind)?, Json::empty_object())
            }
            OperationKind::Complete(item) => {
                let reference = params.get("ref").unwrap_or_else(Json::null);
                let read = if item == ItemKind::Prompt { name_in } else { uri_in };
                (read(&reference, kind)?, Json::empty_object())
            }
            OperationKind::Unknown if params.kind() == Kind::Object => {
                (message.method().into(), params.without("_meta"))
            }
            OperationKind::Unknown => (message.method().into(), Json::object([("params", params)])),
            _ => (String::new(), Json::empty_object()),
        };
        Ok(Self { kind, message, name, arguments })
    }

    /// Builds the request that uses an item, checked as if a client had sent it.
    pub fn new(item: ItemKind, name: &str, arguments: Json) -> Result<Self, String> {
        let named = |arguments| Json::object([("name", name.into()), ("arguments", arguments)]);
        let (method, params) = match item {
            ItemKind::Tool => (method::CALL_TOOL, named(arguments)),
            ItemKind::Prompt => (method::GET_PROMPT, named(arguments)),
            ItemKind::Resource if arguments != Json::empty_object() => return Err(NO_ARGUMENTS.into()),
            ItemKind::Resource => (method::READ_RESOURCE, Json::object([("uri", name.into())])),
            ItemKind::Method => (name, arguments),
        };
        Self::request(method, params)
    }

    /// Builds any request, checked as if a client had sent it.
    pub fn request(method: &str, params: Json) -> Result<Self, String> {
        Self::from_message(Message::request(0_u64.into(), method, params))
    }

    /// What it does.
    pub fn kind(&self) -> OperationKind {
        self.kind
    }

    /// The kind of item that it names. `None` for lists, tasks, `subscriptions/listen` and housekeeping.
    pub fn item(&self) -> Option<ItemKind> {
        match self.kind {
            OperationKind::CallTool => Some(ItemKind::Tool),
            OperationKind::ReadResource | OperationKind::Subscribe => Some(ItemKind::Resource),
            OperationKind::GetPrompt => Some(ItemKind::Prompt),
            OperationKind::Complete(item) => Some(item),
            OperationKind::Unknown => Some(ItemKind::Method),
            _ => None,
        }
    }

    /// The tool, URI, prompt or unknown method that it names. Empty if it names no item.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its arguments: an object, empty if none were sent. Those of an unknown method are its parameters.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    /// The message that the server will receive.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Takes the message out.
    pub fn into_message(self) -> Message {
        self.message
    }

    /// Renames the tool or prompt, as when a merged name becomes the server's own.
    pub fn with_name(self, name: &str) -> Result<Self, String> {
        let is_completion = matches!(self.kind, OperationKind::Complete(_));
        self.with_param(if is_completion { &["ref", "name"] } else { &["name"] }, name)
    }

    /// Sets one value in the parameters, and checks the operation again.
    pub fn with_param(self, path: &[&str], value: impl Into<Json>) -> Result<Self, String> {
        Self::from_message(self.message.with_at(path, value))
    }

    /// Replaces the arguments, and checks the operation as if the client had sent it so.
    pub fn with_arguments(self, arguments: Json, bounds: Bounds) -> Result<Self, String> {
        if !matches!(self.kind, OperationKind::CallTool | OperationKind::GetPrompt) {
            return if arguments == self.arguments { Ok(self) } else { Err(NO_ARGUMENTS.into()) };
        }
        let text = self.message.with_at(&["arguments"], arguments).json().text().to_owned();
        if text.len() > bounds.max_bytes {
            return Err(format!("the call would be larger than the limit of {} bytes", bounds.max_bytes));
        }
        let json = Json::parse_with(text.into(), Strictness::Strict, bounds.max_depth)
            .map_err(|(error, _)| error.to_string())?;
        Self::from_message(Message::new(json).map_err(|refusal| refusal.cause)?)
    }

    /// Removes `requestState` and `inputResponses`.
    pub fn without_input(self) -> Self {
        self.edit_params(|params| params.without("requestState").without("inputResponses"))
    }

    /// Sets or removes `requestState`.
    pub fn with_request_state(self, state: Option<Json>) -> Self {
        self.edit_params(|params| match state {
            Some(state) => params.with("requestState", state),
            None => params.without("requestState"),
        })
    }

    /// The URIs that a `subscriptions/listen` subscribes to.
    pub fn subscribed_uris(&self) -> Vec<String> {
        let uris = self.message.at(&[FILTER, SUBSCRIBED_URIS]);
        uris.iter().flat_map(Json::elements).filter_map(|uri| Some(uri.as_str()?.into_owned())).collect()
    }

    /// Makes a `subscriptions/listen` subscribe to these URIs and no others, under any spelling of the key.
    pub fn with_subscribed_uris(self, uris: &[String]) -> Self {
        let Some(filter) = self.message.at(&[FILTER]) else { return self };
        let others = filter.members().filter_map(|(key, value)| {
            let key = key.as_str()?.into_owned();
            (fold_key(&key) != fold_key(SUBSCRIBED_URIS)).then_some((key, value))
        });
        let list = (!uris.is_empty()).then(|| Json::array(uris.iter().map(|uri| Json::string(uri))));
        let filter = Json::object(others.chain(list.map(|list| (SUBSCRIBED_URIS.into(), list))));
        self.edit_params(|params| params.with(FILTER, filter))
    }

    /// For edits that touch neither the name nor the arguments.
    fn edit_params(self, edit: impl FnOnce(Json) -> Json) -> Self {
        let params = edit(self.message.body().cloned().unwrap_or_else(Json::empty_object));
        Self { message: self.message.with_at(&[], params), ..self }
    }
}

const NO_ARGUMENTS: &str = "a resource has no arguments";

impl OperationKind {
    fn of(message: &Message) -> Result<Self, String> {
        Ok(match message.method() {
            method::CALL_TOOL => Self::CallTool,
            method::READ_RESOURCE => Self::ReadResource,
            method::GET_PROMPT => Self::GetPrompt,
            method::SUBSCRIBE => Self::Subscribe,
            method::COMPLETE => Self::Complete(referenced_item(message)?),
            method::LISTEN => Self::Listen,
            method::LIST_TOOLS => Self::List(List::Tools),
            method::LIST_PROMPTS => Self::List(List::Prompts),
            method::LIST_RESOURCES => Self::List(List::Resources),
            method::LIST_TEMPLATES => Self::List(List::ResourceTemplates),
            name if method::TASKS.contains(&name) => Self::Task,
            name if method::HOUSEKEEPING.contains(&name) => Self::Housekeeping,
            _ => Self::Unknown,
        })
    }

    /// What error messages call it.
    fn noun(self) -> &'static str {
        match self {
            Self::CallTool => "a tool call",
            Self::ReadResource | Self::Subscribe => "a request for a resource",
            Self::GetPrompt => "a request for a prompt",
            Self::Complete(_) => "a completion",
            _ => "this request",
        }
    }
}

impl ItemKind {
    /// The kind's word in plugins' input, in the audit log and in JSON output.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
            Self::Method => "method",
        }
    }

    /// Returns an item's name as logs may show it. A URI loses its credentials, query and fragment, which are the
    /// places where URIs carry secrets.
    pub fn loggable(self, name: &str) -> Cow<'_, str> {
        if self != Self::Resource || !name.contains(['@', '?', '#']) {
            return name.into();
        }
        let (address, suffix) = name.find(['?', '#']).map_or((name, String::new()), |at| {
            (name.split_at(at).0, format!("{:.1}…", name.split_at(at).1))
        });
        let without_user = address.split_once("//").and_then(|(scheme, rest)| {
            let user = rest.split('/').next()?.rfind('@')?;
            Some(format!("{scheme}//…{}", rest.split_at(user).1))
        });
        format!("{}{suffix}", without_user.as_deref().unwrap_or(address)).into()
    }

    /// The kind that `word` names.
    pub fn parse(word: &str) -> Option<Self> {
        [Self::Tool, Self::Resource, Self::Prompt, Self::Method].into_iter().find(|it| it.as_str() == word)
    }
}

impl List {
    /// The method that asks for it.
    pub const fn method(self) -> &'static str {
        match self {
            Self::Tools => method::LIST_TOOLS,
            Self::Prompts => method::LIST_PROMPTS,
            Self::Resources => method::LIST_RESOURCES,
            Self::ResourceTemplates => method::LIST_TEMPLATES,
        }
    }

    /// The member of the result that holds its items.
    pub const fn field(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::ResourceTemplates => "resourceTemplates",
        }
    }

    /// The member that names an item.
    pub const fn key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::ResourceTemplates => "uriTemplate",
        }
    }

    /// The kind of its items.
    pub const fn item(self) -> ItemKind {
        match self {
            Self::Tools => ItemKind::Tool,
            Self::Prompts => ItemKind::Prompt,
            Self::Resources | Self::ResourceTemplates => ItemKind::Resource,
        }
    }

    /// The name, URI or URI template of one of its items.
    pub fn name_of(self, item: &Json) -> Option<String> {
        text_in(item, self.key())
    }
}

pub(super) fn refuse_look_alikes(object: &Json, reserved: &[&'static str]) -> Result<(), String> {
    match object.look_alike(reserved) {
        Some((key, real)) => {
            Err(format!("some servers would read the key {:?} as {real:?}", shorten(&key, 80)))
        }
        None => Ok(()),
    }
}

fn referenced_item(completion: &Message) -> Result<ItemKind, String> {
    let reference = completion.at(&["ref"]).unwrap_or_else(Json::null);
    refuse_look_alikes(&reference, &["type", "name"])?;
    match text_in(&reference, "type").as_deref() {
        Some("ref/prompt") => Ok(ItemKind::Prompt),
        Some("ref/resource") => Ok(ItemKind::Resource),
        _ => Err(r#"a completion needs a ref whose type is "ref/prompt" or "ref/resource""#.into()),
    }
}

fn name_in(object: &Json, kind: OperationKind) -> Result<String, String> {
    let name =
        text_in(object, "name").ok_or_else(|| format!("{} needs a name that is a string", kind.noun()))?;
    if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) || name.trim() != name {
        let item = if kind == OperationKind::CallTool { "tool" } else { "prompt" };
        return Err(format!(
            "a {item}'s name has at most {MAX_NAME_BYTES} bytes, no control characters and no space at its ends"
        ));
    }
    Ok(name)
}

fn uri_in(object: &Json, kind: OperationKind) -> Result<String, String> {
    refuse_look_alikes(object, &["uri"])?;
    let uri =
        text_in(object, "uri").ok_or_else(|| format!("{} needs a uri that is a string", kind.noun()))?;
    if uri.len() > MAX_URI_BYTES || uri.contains(char::is_control) {
        return Err(format!("a URI has at most {MAX_URI_BYTES} bytes, and no control characters"));
    }
    Ok(uri)
}

/// Some clients write out absent arguments as null.
fn arguments_in(params: &Json, kind: OperationKind) -> Result<Json, String> {
    let arguments = params.get("arguments").filter(|it| !it.is_null()).unwrap_or_else(Json::empty_object);
    if arguments.kind() != Kind::Object {
        return Err(format!("the arguments of {} must be an object", kind.noun()));
    }
    match arguments.twin_keys() {
        Some(key) => Err(format!("some servers would read two of the arguments as {:?}", shorten(&key, 80))),
        None => Ok(arguments),
    }
}

fn text_in(object: &Json, key: &str) -> Option<String> {
    Some(object.get(key)?.as_str()?.into_owned())
}
