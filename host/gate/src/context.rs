//! Who makes a request, in which session, and of which server.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use callgate_mcp::{Era, Json, Operation};
use callgate_policy::{Caller, Category, Definition, HeaderError, HeaderTemplate};
use http::{HeaderMap, HeaderName};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::clock::unique_id;
use crate::folders::{ClientRoots, Folders};
use crate::secrets::ServerSecrets;

const CALLER_LABEL_PREFIX: &str = "caller-";

/// Everything about a request that is not in its message.
#[derive(Clone)]
pub struct RequestContext {
    /// Who makes it.
    pub caller: Arc<Caller>,
    /// In which session.
    pub session: SessionLabel,
    /// The server that it is for.
    pub server: Arc<ServerIdentity>,
    /// Where the gate finds that server's tool definitions, if the policy needs one.
    pub tools: Arc<dyn ToolDefinitions>,
    /// The client's MCP roots. Only a stdio client has any.
    pub roots: Option<ClientRoots>,
    /// The era that the client speaks.
    pub era: Era,
    /// The client's HTTP headers, which carry its trace context.
    pub headers: ClientHeaders,
    /// Cancelled when the client gives the request up.
    pub cancelled: CancellationToken,
}

/// The part of a [`RequestContext`] that still matters when the server responds.
#[derive(Clone)]
pub struct Requester {
    /// Who receives the response.
    pub caller: Arc<Caller>,
    /// In which session.
    pub session: SessionLabel,
    /// The server that responds.
    pub server: Arc<ServerIdentity>,
}

/// Tells one server from another.
#[derive(Clone, Default)]
pub struct ServerIdentity {
    /// Its name in the policy's `servers`, if it has one.
    pub alias: Option<String>,
    /// What people are shown: its alias, origin or program.
    pub name: String,
    /// What tells a person which server of that name it is. It holds no secret.
    pub details: String,
    /// Its URL and headers, or its command, folder and variables. This may hold secrets, so it is only ever hashed.
    pub address: String,
    /// The names of the client's headers that are forwarded to it.
    pub forwarded: Vec<HeaderName>,
    /// Its headers that have the caller's id or claims in them.
    pub caller_headers: Vec<(HeaderName, HeaderTemplate)>,
    /// The folder that it runs in, if it is Callgate's child.
    pub folder: Option<PathBuf>,
    /// Where its command line has it work.
    pub folders: Folders,
    /// The secrets in its environment or headers.
    pub secrets: ServerSecrets,
}

/// What a server may be given of a client's request, besides its message.
#[derive(Clone, Default)]
pub struct ClientHeaders {
    /// The headers of the HTTP request. A client on stdio has none.
    pub http: Option<Arc<HeaderMap>>,
    /// Whose token the request had. `None` stands for the anonymous caller.
    pub caller: Option<Arc<Caller>>,
    /// A modern client's result for `roots/list`, if Callgate has asked for it before this request.
    pub roots: Option<Json>,
}

/// Names a session to limits, plugins and the log. It is no secret, and never the session's id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionLabel(pub(crate) Arc<str>);

/// Looks up the definitions of a server's tools.
///
/// The gate asks each time that it evaluates a call, so a call that waited for an approval is checked against
/// the tool as it is now, under the policy as it is now.
pub trait ToolDefinitions: Send + Sync {
    /// Finds the definition of the tool that an operation calls.
    fn look_up<'a>(&'a self, query: ToolQuery<'a>) -> Pin<Box<dyn Future<Output = ToolInfo> + Send + 'a>>;
}

/// A question for [`ToolDefinitions`].
#[derive(Clone, Copy)]
pub struct ToolQuery<'a> {
    /// The tool call.
    pub operation: &'a Operation,
    /// The headers that came with it.
    pub headers: &'a ClientHeaders,
    /// Whether to ask the server again, even if its list is cached.
    pub fresh: bool,
}

/// What is known of the tool that a call is for.
#[derive(Clone, Debug)]
pub enum ToolInfo {
    /// The definition that its server lists.
    Listed(Arc<Definition>),
    /// The reason why its definition is not available.
    Unknown(String),
    /// There is no server to ask. The tool is assumed to match its pin, and to have this category, or else
    /// the one that its pin or its name shows.
    Assumed(Option<Category>),
    /// There is no server to ask, and a scan found the tool to have this category.
    Scanned(Category),
}

impl RequestContext {
    /// A context for judging a request with no client and no server, in a session of its own.
    pub fn offline(caller: Arc<Caller>, alias: Option<&str>, tool: ToolInfo) -> Self {
        Self {
            caller,
            session: SessionLabel::unique(),
            server: Arc::new(ServerIdentity { alias: alias.map(Into::into), ..ServerIdentity::default() }),
            tools: Arc::new(tool),
            roots: None,
            era: Era::default(),
            headers: ClientHeaders::default(),
            cancelled: CancellationToken::new(),
        }
    }

    /// Says where the server runs, if it is Callgate's child.
    pub fn with_server_folder(mut self, folder: Option<PathBuf>) -> Self {
        Arc::make_mut(&mut self.server).folder = folder;
        self
    }

    /// Says where the server works.
    pub fn with_folders(mut self, folders: Folders) -> Self {
        Arc::make_mut(&mut self.server).folders = folders;
        self
    }

    /// Who receives the responses to this request.
    pub fn requester(&self) -> Requester {
        Requester {
            caller: Arc::clone(&self.caller),
            session: self.session.clone(),
            server: Arc::clone(&self.server),
        }
    }
}

impl ClientHeaders {
    /// For an HTTP request of this caller.
    pub fn new(http: HeaderMap, caller: &Arc<Caller>) -> Self {
        Self { http: Some(Arc::new(http)), caller: Some(Arc::clone(caller)), roots: None }
    }

    /// Returns the value of one of a server's headers for this request's caller.
    pub fn render(&self, template: &HeaderTemplate) -> Result<String, HeaderError> {
        match &self.caller {
            Some(caller) => template.render(caller),
            None => template.render(&Caller::anonymous()),
        }
    }
}

impl Requester {
    pub(crate) fn alias(&self) -> Option<&str> {
        self.server.alias.as_deref()
    }
}

/// Gives the same answer for every tool.
impl ToolDefinitions for ToolInfo {
    fn look_up<'a>(&'a self, _: ToolQuery<'a>) -> Pin<Box<dyn Future<Output = ToolInfo> + Send + 'a>> {
        Box::pin(std::future::ready(self.clone()))
    }
}

impl SessionLabel {
    /// A label that no other session has had.
    pub fn unique() -> Self {
        Self(unique_id().into())
    }

    /// The label for all of a caller's requests that have no session. It is the same in every process.
    pub fn of_caller(id: &str) -> Self {
        Self(format!("{CALLER_LABEL_PREFIX}{:.32}", hex::encode(Sha256::digest(id))).into())
    }

    /// The label as text, for another replica to [`parse`](Self::parse).
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads a label that [`unique`](Self::unique) made in any process. Returns `None` for other text.
    pub fn parse(text: &str) -> Option<Self> {
        let (process, count) = text.split_once('-')?;
        let is_unique = u64::from_str_radix(process, 16).is_ok() && count.parse::<u64>().is_ok();
        is_unique.then(|| Self(text.into()))
    }

    pub(crate) fn is_of_caller(&self) -> bool {
        self.0.starts_with(CALLER_LABEL_PREFIX)
    }

    /// The start of the store keys of this session's own counters and states.
    pub(crate) fn store_prefix(&self) -> String {
        format!("session/{}/", self.0)
    }
}
