//! The protocol's fixed names.
#![expect(missing_docs, reason = "the names are the specification's own")]

/// JSON-RPC error codes.
pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    /// Callgate's own: a denial where a tool result would not be understood.
    pub const POLICY_VIOLATION: i64 = -32010;
}

/// The methods that Callgate looks into.
pub mod method {
    pub const INITIALIZE: &str = "initialize";
    pub const DISCOVER: &str = "server/discover";
    pub const CALL_TOOL: &str = "tools/call";
    pub const LIST_TOOLS: &str = "tools/list";
    pub const LIST_PROMPTS: &str = "prompts/list";
    pub const LIST_RESOURCES: &str = "resources/list";
    pub const LIST_TEMPLATES: &str = "resources/templates/list";
    pub const COMPLETE: &str = "completion/complete";
    pub const LISTEN: &str = "subscriptions/listen";
    pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
    pub const CANCELLED: &str = "notifications/cancelled";
    pub const PROGRESS: &str = "notifications/progress";
    pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
}

/// Keys of `_meta`.
pub mod key {
    pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub const PROGRESS_TOKEN: &str = "progressToken";
    pub const DENIAL: &str = "callgate/denial";
}
