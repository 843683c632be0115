//! The lock file: the tool definitions that the user has accepted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use callgate_mcp::{Json, Kind, Strictness, decode_text};

use crate::category::Category;
use crate::definition::Definition;

const FORMAT_VERSION: u64 = 1;

type Tools = BTreeMap<String, Definition>;

/// Definitions, by the server that they are from and then by the policy's name for each tool.
#[derive(Debug, Default)]
pub struct Pins(pub BTreeMap<String, Tools>);

impl Pins {
    /// Stands for all of a policy's own `servers`, whose aliases keep their tools apart.
    pub const ALIASED: &str = "";

    /// The size of the largest lock file.
    pub const MAX_FILE_BYTES: usize = 64 << 20;

    /// Where a policy's lock file is.
    pub fn path_for(policy: &Path) -> PathBuf {
        policy.with_extension("lock")
    }

    /// Reads `{"version": 1, "tools": TOOLS, "servers": {ID: TOOLS}}`. The error says what is wrong with it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > Self::MAX_FILE_BYTES {
            return Err(format!("it is larger than {} MiB", Self::MAX_FILE_BYTES >> 20));
        }
        let text = decode_text(bytes).map_err(|error| error.to_string())?;
        let file = Json::parse_with(text.into(), Strictness::Lenient, Json::MAX_DEPTH)
            .map_err(|(error, _)| format!("it is not JSON: {error}"))?;
        match (file.get("version").and_then(|version| version.as_u64()), file.get("tools")) {
            (Some(FORMAT_VERSION), Some(tools)) if tools.kind() == Kind::Object => {
                let mut all = BTreeMap::from([(Self::ALIASED.to_owned(), read_tools(&tools))]);
                let servers = file.get("servers").unwrap_or_else(Json::empty_object);
                let is_object = |json: &Json| json.kind() == Kind::Object;
                if !is_object(&servers) || !servers.members().all(|(_, tools)| is_object(&tools)) {
                    return Err("its `servers` is not an object of objects".into());
                }
                all.extend(servers.members().map(|(id, tools)| (key_text(&id), read_tools(&tools))));
                all.retain(|id, tools| id != Self::ALIASED || !tools.is_empty());
                Ok(Self(all))
            }
            (Some(version), _) if version > FORMAT_VERSION => {
                Err(format!("it has format version {version}, and this Callgate reads {FORMAT_VERSION}"))
            }
            _ => Err("it lacks `version` or `tools`".into()),
        }
    }

    /// The file's text, with a line for each member of each tool, so that it diffs well.
    pub fn to_text(&self) -> String {
        let tools = self.0.get(Self::ALIASED).map_or_else(|| "{}".into(), |tools| write_tools(tools, 1));
        let mut members = vec![format!("\"version\": {FORMAT_VERSION}"), format!("\"tools\": {tools}")];
        let servers: Vec<_> = self
            .0
            .iter()
            .filter(|(id, _)| id.as_str() != Self::ALIASED)
            .map(|(id, tools)| format!("{}: {}", Json::string(id), write_tools(tools, 2)))
            .collect();
        if !servers.is_empty() {
            members.push(format!("\"servers\": {}", block(&servers, 1)));
        }
        format!("{}\n", block(&members, 0))
    }

    /// What each server that has `tool` was pinned with.
    pub fn definitions(&self, tool: &str) -> Vec<&Definition> {
        self.0.values().filter_map(|tools| tools.get(tool)).collect()
    }

    /// Whether `tool` was accepted with this definition, from any server.
    pub fn accept(&self, tool: &str, definition: &Definition) -> bool {
        self.definitions(tool).iter().any(|pinned| pinned.accepts(definition))
    }

    /// The worst category that `tool` is pinned with. `None` if it is not pinned.
    pub fn category(&self, tool: &str) -> Option<Category> {
        self.definitions(tool).into_iter().map(Definition::category).max_by_key(|it| crate::risk::rank(*it))
    }
}

fn read_tools(tools: &Json) -> Tools {
    tools.members().map(|(name, tool)| (key_text(&name), Definition::new(tool))).collect()
}

fn key_text(key: &Json) -> String {
    key.as_str().unwrap_or_default().into_owned()
}

fn write_tools(tools: &Tools, depth: usize) -> String {
    let tool = |(name, definition): (&String, &Definition)| {
        let members: Vec<_> =
            definition.pinned_part().members().map(|(key, value)| format!("{key}: {value}")).collect();
        format!("{}: {}", Json::string(name), block(&members, depth + 1))
    };
    block(&tools.iter().map(tool).collect::<Vec<_>>(), depth)
}

/// An object with a line for each member.
fn block(members: &[String], depth: usize) -> String {
    if members.is_empty() {
        return "{}".into();
    }
    let indent = "  ".repeat(depth);
    format!("{{\n{indent}  {}\n{indent}}}", members.join(&format!(",\n{indent}  ")))
}
