//! The lock file: the tool definitions that the user has accepted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use callgate_mcp::{Json, Kind, Strictness, decode_text};

use crate::definition::Definition;

const FORMAT_VERSION: u64 = 1;

/// Definitions, by the policy's name for each tool.
#[derive(Debug, Default)]
pub struct Pins(pub BTreeMap<String, Definition>);

impl Pins {
    /// The size of the largest lock file.
    pub const MAX_FILE_BYTES: usize = 64 << 20;

    /// Where a policy's lock file is.
    pub fn path_for(policy: &Path) -> PathBuf {
        policy.with_extension("lock")
    }

    /// Reads `{"version": 1, "tools": {NAME: DEFINITION}}`. The error says what is wrong with it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > Self::MAX_FILE_BYTES {
            return Err(format!("it is larger than {} MiB", Self::MAX_FILE_BYTES >> 20));
        }
        let text = decode_text(bytes).map_err(|error| error.to_string())?;
        let file = Json::parse_with(text.into(), Strictness::Lenient, Json::MAX_DEPTH)
            .map_err(|(error, _)| format!("it is not JSON: {error}"))?;
        match (file.get("version").and_then(|version| version.as_u64()), file.get("tools")) {
            (Some(FORMAT_VERSION), Some(tools)) if tools.kind() == Kind::Object => Ok(Self(
                tools
                    .members()
                    .map(|(name, tool)| {
                        (name.as_str().unwrap_or_default().into_owned(), Definition::new(tool))
                    })
                    .collect(),
            )),
            (Some(version), _) if version > FORMAT_VERSION => {
                Err(format!("it has format version {version}, and this Callgate reads {FORMAT_VERSION}"))
            }
            _ => Err("it lacks `version` or `tools`".into()),
        }
    }

    /// The file's text, with a line for each member of each tool, so that it diffs well.
    pub fn to_text(&self) -> String {
        let tool = |(name, definition): (&String, &Definition)| {
            let members: Vec<_> = definition
                .pinned_part()
                .members()
                .map(|(key, value)| format!("      {key}: {value}"))
                .collect();
            format!("    {}: {{\n{}\n    }}", Json::string(name), members.join(",\n"))
        };
        let tools: Vec<_> = self.0.iter().map(tool).collect();
        format!("{{\n  \"version\": {FORMAT_VERSION},\n  \"tools\": {{\n{}\n  }}\n}}\n", tools.join(",\n"))
    }

    /// Whether `tool` was accepted with this definition.
    pub fn accept(&self, tool: &str, definition: &Definition) -> bool {
        self.0.get(tool).is_some_and(|pinned| pinned.is_same_as(definition))
    }
}
