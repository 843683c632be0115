//! Gets a server's list of tools, from the server or from a file. No tool is called.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use callgate_mcp::{Json, Kind, Message, Role, code, decode_text, key, method, revision};
use callgate_upstream::{Child, Connector, Delivery, Extras, Inbox, Link, Target, Unrelated};
use serde_json::json;
use tokio::sync::{mpsc, watch};

use crate::files::read_bounded;

type Unasked = mpsc::UnboundedReceiver<Box<Delivery<Unrelated>>>;

/// What a server says of itself and its tools.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Each tool, as it is listed.
    pub tools: Vec<Json>,
    /// The result of `initialize` or `server/discover`, or what a file has of it.
    pub hello: Json,
}

/// Why a server has no record. It may quote the server.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScanError(pub(crate) String);

/// Asks a server of either era for every page of its tools, and then stops it.
pub async fn list_tools(
    connector: &Arc<Connector>,
    target: Target,
    time_limit: Duration,
) -> Result<Listing, ScanError> {
    let (messages, unasked) = mpsc::unbounded_channel();
    let inbox = Inbox { server: "server".into(), messages };
    match target {
        Target::Command(command) => {
            let mut child = Child::spawn(&command, connector.bounds, inbox)
                .map_err(|error| ScanError(format!("cannot start {:?}: {error}", command.program)))?;
            let listing = converse(child.link(), unasked, time_limit).await;
            let status = child.stop(std::future::pending()).await;
            listing.map_err(|cause| match status.ok().and_then(|status| status.code()) {
                Some(code @ 1..) => ScanError(format!("{cause} (exit status {code})")),
                _ => ScanError(cause),
            })
        }
        Target::Url(_) => {
            let (changed, mut changes) = watch::channel(());
            let connection = connector.connect(target, inbox, Arc::default(), changed);
            let listing = match connection.link().await {
                Ok(link) => converse(&link, unasked, time_limit).await,
                Err(lost) => Err(lost.cause),
            };
            drop(connection);
            // The sender goes once the session has been ended.
            while changes.changed().await.is_ok() {}
            listing.map_err(ScanError)
        }
    }
}

async fn converse(link: &Link, mut unasked: Unasked, time_limit: Duration) -> Result<Listing, String> {
    // Nothing more is read from a server until its last message has been taken.
    let attend = async {
        while let Some(delivery) = unasked.recv().await {
            let message = &delivery.item.message;
            let Some(id) = message.id().filter(|_| !message.is_response()) else { continue };
            let answer = match message.method() {
                method::PING => Message::result(id, Json::empty_object()),
                _ => Message::error(Some(id), code::METHOD_NOT_FOUND, "This client only lists tools."),
            };
            link.send(&answer, &Extras::default()).await;
        }
        tokio::time::sleep(time_limit).await;
    };
    let late = || format!("it gave no list of tools within {} s (--timeout)", time_limit.as_secs_f64());
    tokio::select! {
        listing = tokio::time::timeout(time_limit, read(link)) => listing.unwrap_or_else(|_| Err(late())),
        () = attend => Err(late()),
    }
}

async fn read(link: &Link) -> Result<Listing, String> {
    let (hello, params) = greet(link).await?;
    let like = Message::request(0_u64.into(), method::LIST_TOOLS, params);
    let has_no_tools = hello.get("capabilities").is_some_and(|all| all.get("tools").is_none());
    match link.list(method::LIST_TOOLS, "tools", &like, &Extras::default()).await {
        Ok(tools) => Ok(Listing { tools, hello }),
        Err(lost) if has_no_tools && lost.cause.starts_with("it refused") => {
            Ok(Listing { tools: Vec::new(), hello })
        }
        Err(lost) => Err(lost.cause),
    }
}

/// Gives the server's greeting, and the parameters that later requests need.
/// `initialize` goes first, since some older servers never answer anything else before it.
async fn greet(link: &Link) -> Result<(Json, Json), String> {
    let client = json!({"name": "callgate", "version": env!("CARGO_PKG_VERSION")});
    let legacy = json!({"protocolVersion": revision::LAST_LEGACY, "capabilities": {}, "clientInfo": client});
    let refusal = match ask(link, method::INITIALIZE, legacy.into()).await {
        Ok(hello) => {
            link.send(&Message::notification(method::INITIALIZED, None), &Extras::default()).await;
            return Ok((hello, Json::empty_object()));
        }
        Err(refusal) => refusal,
    };
    let meta = Json::object([
        (key::PROTOCOL_VERSION, Json::string(revision::MODERN)),
        (key::CLIENT_CAPABILITIES, Json::empty_object()),
        (key::CLIENT_INFO, Json::from(client)),
    ]);
    let params = Json::object([("_meta", meta)]);
    let hello = ask(link, method::DISCOVER, params.clone()).await.map_err(|_| refusal)?;
    Ok((hello.with("protocolVersion", revision::MODERN), params))
}

async fn ask(link: &Link, method: &str, params: Json) -> Result<Json, String> {
    let answer = link.ask(method, params, &Extras::default()).await.map_err(|lost| lost.cause)?;
    match answer.body() {
        Some(result) if answer.role() == Role::Result => Ok(result.clone()),
        _ => Err(format!("it refused {method}: {}", answer.at(&["message"]).unwrap_or_else(Json::null))),
    }
}

impl Listing {
    /// Reads a saved list: an array of tools, an object with `tools`, or a JSON-RPC response.
    pub fn open(path: &Path) -> Result<Self, ScanError> {
        let bytes = read_bounded(path).map_err(|error| ScanError(format!("cannot read it: {error}")))?;
        let text = decode_text(&bytes).map_err(|error| ScanError(format!("it is not text: {error}")))?;
        let json = Json::parse(text).map_err(|error| ScanError(format!("it is not JSON: {error}")))?;
        let hello = json.get("result").unwrap_or(json);
        let tools = hello.get("tools").unwrap_or_else(|| hello.clone());
        if tools.kind() != Kind::Array {
            return Err(ScanError("it has no list of tools: save the result of tools/list".into()));
        }
        Ok(Self { tools: tools.elements().collect(), hello })
    }
}
