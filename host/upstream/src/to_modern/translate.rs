//! Rewrites single messages between a legacy client and a modern server. It does no I/O.

use callgate_mcp::{Json, Kind, Message, Role, code, key, method, revision};

use crate::era;
use crate::vocabulary::LOG_LEVELS;

/// A legacy server logs before it is given a level, but a modern one stays silent without it.
const DEFAULT_LOG_LEVEL: &str = "info";

/// What a legacy client said once, and a modern server must be told with every request.
#[derive(Clone)]
pub(super) struct Client {
    capabilities: Json,
    info: Option<Json>,
    log_level: &'static str,
}

impl Client {
    /// Reads the parameters of `initialize`.
    pub(super) fn new(params: Option<&Json>) -> Self {
        let object = |key| params?.get(key).filter(|it| it.kind() == Kind::Object).map(|it| it.detached());
        let capabilities = era::without_tasks(&object("capabilities").unwrap_or_else(Json::empty_object));
        Self { capabilities, info: object("clientInfo"), log_level: DEFAULT_LOG_LEVEL }
    }

    pub(super) fn set_log_level(&mut self, level: Option<Json>) -> Result<(), String> {
        let known = level.and_then(|level| LOG_LEVELS.into_iter().find(|known| level.is_str(known)));
        self.log_level = known.ok_or_else(|| format!("A log level is one of {}.", LOG_LEVELS.join(", ")))?;
        Ok(())
    }

    pub(super) fn offers(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some_and(|it| !it.is_null())
    }

    /// Returns the parameters of a request that Callgate makes for this client.
    pub(super) fn params(&self) -> Json {
        Json::object([("_meta", self.meta(None))])
    }

    /// Returns a request as the server must see it. Only the adapter may supply a retry's state and answers.
    pub(super) fn request(&self, request: Message) -> Message {
        let meta = self.meta(request.at(&["_meta"])).with(key::LOG_LEVEL, self.log_level);
        let params = request.body().cloned().unwrap_or_else(Json::empty_object);
        let params = without(params, &["task", "requestState", "inputResponses"]).with("_meta", meta);
        request.with_at(&[], params)
    }

    /// Marks a notification as modern.
    pub(super) fn stamp(&self, notification: Message) -> Message {
        let meta = self.meta(notification.at(&["_meta"]));
        notification.with_at(&["_meta"], meta)
    }

    fn meta(&self, own: Option<Json>) -> Json {
        let meta = own.unwrap_or_else(Json::empty_object).with(key::PROTOCOL_VERSION, revision::MODERN);
        let meta = meta.with(key::CLIENT_CAPABILITIES, self.capabilities.clone());
        self.info.iter().fold(meta, |meta, info| meta.with(key::CLIENT_INFO, info.clone()))
    }
}

/// Returns the answer to `initialize`, given that to `server/discover`. `name` stands in for the server's own.
pub(super) fn hello(initialize: &Message, discovery: Message, name: &str) -> Message {
    if discovery.role() == Role::Error {
        return discovery;
    }
    let versions = discovery.at(&["supportedVersions"]).unwrap_or_else(Json::null);
    if !versions.elements().any(|version| version.is_str(revision::MODERN)) {
        let cause = format!("The server does not speak {}, so Callgate cannot translate.", revision::MODERN);
        return Message::error(None, code::INVALID_PARAMS, &cause);
    }
    let info = discovery.at(&["_meta", key::SERVER_INFO]).unwrap_or_else(Json::empty_object);
    let info = [("name", name), ("version", "")].into_iter().fold(info, |info, (key, fallback)| {
        if info.get(key).is_some_and(|it| it.kind() == Kind::String) {
            info
        } else {
            info.with(key, fallback)
        }
    });
    let capabilities = discovery.at(&["capabilities"]).unwrap_or_else(Json::empty_object);
    let result = Json::object([
        ("protocolVersion", revision::legacy_for(initialize.at(&["protocolVersion"])).into()),
        ("capabilities", era::without_tasks(&capabilities)),
        ("serverInfo", info),
    ]);
    let instructions = discovery.at(&["instructions"]).filter(|text| text.kind() == Kind::String);
    discovery
        .with_at(&[], instructions.into_iter().fold(result, |result, it| result.with("instructions", it)))
}

/// Returns the server's final answer to a request with this method, as the client must see it.
pub(super) fn answer(asked: &str, answer: Message) -> Message {
    if asked == method::READ_RESOURCE && answer.error_code() == Some(code::INVALID_PARAMS) {
        return answer.with_at(&["code"], code::RESOURCE_NOT_FOUND);
    }
    let is_result = |body: &&Json| answer.role() == Role::Result && body.kind() == Kind::Object;
    let Some(result) = answer.body().filter(is_result) else { return answer };
    let result = without(result.clone(), &["resultType", "ttlMs", "cacheScope"]);
    let result = without_meta(result, key::SERVER_INFO);
    let result = match asked {
        method::CALL_TOOL => with_object_content(result),
        method::LIST_TOOLS => without_task_support(result),
        _ => result,
    };
    answer.with_at(&[], result)
}

/// Returns a subscription's notification as the client must see it.
pub(super) fn notification(message: Message) -> Message {
    match message.body().cloned() {
        Some(params) => message.with_at(&[], without_meta(params, key::SUBSCRIPTION_ID)),
        None => message,
    }
}

/// Legacy clients refuse structured content that is no object. The official SDKs wrap it under the same key.
fn with_object_content(result: Json) -> Json {
    match result.get("structuredContent") {
        Some(content) if content.is_null() => result.without("structuredContent"),
        Some(content) if content.kind() != Kind::Object => {
            result.with("structuredContent", Json::object([("result", content)]))
        }
        _ => result,
    }
}

fn without_task_support(page: Json) -> Json {
    let Some(tools) = page.get("tools").filter(|tools| tools.kind() == Kind::Array) else { return page };
    page.with("tools", Json::array(tools.elements().map(|tool| without(tool, &["execution"]))))
}

fn without_meta(body: Json, key: &str) -> Json {
    match body.get("_meta").filter(|meta| meta.get(key).is_some()).map(|meta| meta.without(key)) {
        Some(rest) if rest.members().next().is_none() => body.without("_meta"),
        Some(rest) => body.with("_meta", rest),
        None => body,
    }
}

/// Copies the object only for the keys that it has.
fn without(object: Json, keys: &[&str]) -> Json {
    keys.iter()
        .fold(object, |object, key| if object.get(key).is_some() { object.without(key) } else { object })
}
