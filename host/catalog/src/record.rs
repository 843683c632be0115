//! What a scan keeps of a server. It holds no secret, but it holds the server's words: escape them.

use callgate_policy::{Category, Policy, Risk};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::advice::Advice;
use crate::changes::Changes;

/// One server and its tools, as `scan --json` prints them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// [`Record::FORMAT`], when it was written.
    pub format: u32,
    /// The server.
    pub server: ServerRecord,
    /// Its tools, in its own order.
    pub tools: Vec<ToolRecord>,
}

/// A server, apart from its tools.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerRecord {
    /// Its name in the client's config, or else what it calls itself.
    pub name: String,
    /// The overall grade.
    pub risk: Risk,
    /// The reason for the grade.
    pub why: String,
    /// When it was scanned, in RFC 3339.
    pub scanned_at: String,
    /// Its command line, URL or file, with secrets masked.
    pub source: String,
    /// What Callgate saw for itself.
    pub verified: Verified,
    /// What the server says of itself.
    pub claimed: Claimed,
    /// How it is protected.
    pub auth: Auth,
    /// What it says that it offers.
    pub capabilities: Vec<String>,
    /// The folders on its command line.
    pub folders: Vec<String>,
    /// What is wrong with it, each a short sentence.
    pub concerns: Vec<String>,
    /// Whether it ran confined, if Callgate installed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confined: Option<bool>,
    /// The hash of the package that was installed, if there was none to compare it with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchecked_hash: Option<String>,
    /// How it differs from the record that this one replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
}

/// The part of a server's identity that does not rest on its word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verified {
    /// The script or program that was run.
    pub file: Option<String>,
    /// That file's hash.
    pub sha256: Option<String>,
    /// The package and exact version that was installed, or that the command line asks for.
    pub package: Option<String>,
    /// The hash of the package that was installed, if its index or its registry entry gives the same one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub integrity: Option<String>,
    /// Its name in an MCP Registry, if the registry lists this package and the package claims that name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry_name: Option<String>,
    /// The name that its TLS certificate was checked against.
    pub tls_name: Option<String>,
}

/// The part of a server's identity that rests on its word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claimed {
    /// Its name.
    pub name: Option<String>,
    /// Its version.
    pub version: Option<String>,
    /// The revision of MCP in which it answered.
    pub revision: Option<String>,
    /// Who published it, according to its index or its package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
    /// Where its source is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// Its name in an MCP Registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry_name: Option<String>,
    /// The names of the secrets that its registry entry or its README asks for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
}

/// How a server is protected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Auth {
    /// How a client proves who it is.
    pub kind: AuthKind,
    /// Whether it is reached over HTTP with no TLS.
    pub plain_http: bool,
    /// The names of the variables, headers and arguments whose secret is written out in the config.
    pub written_secrets: Vec<String>,
}

/// How a client proves who it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthKind {
    /// A saved list does not tell.
    #[default]
    Unknown,
    /// It does not.
    None,
    /// With a bearer token.
    Bearer,
    /// With a bearer token, from an OAuth server that the server names.
    Oauth,
    /// With a user and password.
    Basic,
    /// With a key in another header, or in the URL.
    Key,
}

/// One tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolRecord {
    /// The server's name for it.
    pub name: String,
    /// What it does.
    pub category: Category,
    /// How much harm it can do.
    pub risk: Risk,
    /// The evidence.
    pub why: String,
    /// Hidden characters and instructions to the agent, each a short sentence.
    pub concerns: Vec<String>,
    /// The start of its description.
    pub description: String,
    /// The argument that holds a command, unless the tool requires another that can change what runs.
    pub command_argument: Option<String>,
    /// The arguments that hold paths of files.
    pub path_arguments: Vec<String>,
    /// How the recommended policy handles it. A record of an earlier release has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<Advice>,
    /// The hash of its whole definition, by which the next scan tells a change. An earlier release kept none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

impl Record {
    /// The version of this shape.
    pub const FORMAT: u32 = 1;

    /// The record as JSON, where each tool also has its [`treatment`], which is null without a policy.
    pub fn with_treatments(&self, policy: Option<&Policy>) -> serde_json::Result<Value> {
        let mut shown = serde_json::to_value(self)?;
        let tools = shown.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
        for (members, tool) in tools.filter_map(Value::as_object_mut).zip(&self.tools) {
            let words = policy.map(|policy| treatment(policy, &self.server.name, tool));
            members.insert("treatment".into(), words.into());
        }
        Ok(shown)
    }
}

impl AuthKind {
    /// Its name in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::None => "none",
            Self::Bearer => "bearer",
            Self::Oauth => "OAuth",
            Self::Basic => "basic",
            Self::Key => "key",
        }
    }
}

/// What `policy` does to a tool of the server named `server`, in a few words.
pub fn treatment(policy: &Policy, server: &str, tool: &ToolRecord) -> String {
    policy.treatment(server, &tool.name, tool.category)
}
