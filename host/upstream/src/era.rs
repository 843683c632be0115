//! Everything that differs between MCP's two eras on the way to a server.
//!
//! The transports ask these functions and never look at an [`Era`] themselves. For a server of the other era,
//! `eras` puts an adapter in front of the transport.

use callgate_mcp::{Era, Json, Message, headers, key, method};
use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// What a legacy handshake over HTTP settled, as the headers of later requests.
#[derive(Clone, Default)]
pub(crate) struct SessionHeaders {
    pub(crate) id: Option<HeaderValue>,
    pub(crate) version: Option<HeaderValue>,
}

/// Whether a message belongs to a session, which a handshake opens for one client. Only such a message can
/// use the HTTP+SSE transport.
pub(crate) fn has_session(era: Era) -> bool {
    era == Era::Legacy
}

/// Whether closing a request's HTTP stream cancels it, so that no notification is sent.
pub(crate) fn cancels_by_disconnecting(era: Era) -> bool {
    era == Era::Modern
}

/// Whether a request's broken event stream can be resumed with `Last-Event-ID`.
pub(crate) fn resumes_streams(era: Era) -> bool {
    era == Era::Legacy
}

/// Whether a tool call over HTTP repeats some of its arguments in `Mcp-Param-*` headers.
pub(crate) fn mirrors_arguments(era: Era) -> bool {
    era == Era::Modern
}

/// Whether a log message or a server's request on a shared stream may be about this request.
pub(crate) fn may_cause_messages(request: &Message) -> bool {
    match request.era() {
        Era::Legacy => request.method() != method::PING,
        Era::Modern => request.at(&["_meta", key::LOG_LEVEL]).is_some(),
    }
}

/// Returns the parameters that one of Callgate's own requests needs to be in the same revision, and from the
/// same client, as the request `like`. Nothing else of that request is copied.
pub(crate) fn params_like(like: &Message) -> Json {
    let keys = [key::PROTOCOL_VERSION, key::CLIENT_CAPABILITIES, key::CLIENT_INFO];
    keys.into_iter().fold(Json::empty_object(), |params, key| match like.at(&["_meta", key]) {
        Some(value) => params.with_at(&["_meta", key], value),
        None => params,
    })
}

/// Returns a client's or a server's capabilities without tasks, which differ too much between the eras to be
/// translated.
pub(crate) fn without_tasks(capabilities: &Json) -> Json {
    let capabilities = capabilities.without("tasks");
    match capabilities.get("extensions") {
        Some(all) => capabilities.with("extensions", all.without("io.modelcontextprotocol/tasks")),
        None => capabilities,
    }
}

/// Adds MCP's own headers for a message, or for a GET or DELETE if there is none.
pub(crate) fn add_headers(
    map: &mut HeaderMap,
    message: Option<&Message>,
    session: impl FnOnce() -> SessionHeaders,
) {
    match message.map(|message| (message.era(), message)) {
        Some((Era::Modern, message)) => {
            let mut set = |name, value: &str| value.parse().map(|value| map.insert(name, value)).ok();
            let version = message.at(&["_meta", key::PROTOCOL_VERSION]);
            version.as_ref().and_then(Json::as_str).and_then(|version| set(VERSION, &version));
            set(METHOD, message.method());
            headers::name_of(message).and_then(|name| set(NAME, &headers::encode(&name)));
        }
        Some((Era::Legacy, message)) if message.method() == method::INITIALIZE => {}
        Some((Era::Legacy, _)) | None => {
            let SessionHeaders { id, version } = session();
            map.extend(id.map(|id| (SESSION_ID, id)));
            map.extend(version.map(|version| (VERSION, version)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(method: &str, params: &str) -> Message {
        Message::request(1_u64.into(), method, Json::parse(params).unwrap())
    }

    fn headers_of(message: Option<&Message>) -> Vec<String> {
        let value = |text| Some(HeaderValue::from_static(text));
        let mut map = HeaderMap::new();
        add_headers(&mut map, message, || SessionHeaders { id: value("s1"), version: value("2025-11-25") });
        map.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect()
    }

    const MODERN: &str = r#"{"name":"read","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","progressToken":1}}"#;

    #[test]
    fn only_a_legacy_message_after_the_handshake_names_the_session() {
        let in_session = ["mcp-session-id: s1", "mcp-protocol-version: 2025-11-25"];
        assert_eq!(headers_of(None), in_session);
        assert_eq!(headers_of(Some(&request(method::PING, "{}"))), in_session);
        assert!(headers_of(Some(&request(method::INITIALIZE, "{}"))).is_empty());
        assert_eq!(
            headers_of(Some(&request(method::CALL_TOOL, MODERN))),
            ["mcp-protocol-version: 2026-07-28", "mcp-method: tools/call", "mcp-name: read"]
        );
    }

    #[test]
    fn a_look_up_copies_only_the_revision_and_the_client() {
        assert_eq!(
            params_like(&request(method::CALL_TOOL, MODERN)).text(),
            r#"{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}"#
        );
        assert_eq!(params_like(&request(method::CALL_TOOL, r#"{"name":"read"}"#)).text(), "{}");
    }
}
