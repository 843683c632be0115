//! Tells from a config's path whose it is.

use std::path::Path;

use super::locations;

/// Whose rules for variables a config follows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// Fills in `${NAME}`, but keeps some credentials from remote servers.
    ClaudeCode,
    /// Fills in nothing.
    ClaudeDesktop,
    /// Passes on the variables that `env_vars` names.
    Codex,
    /// Cline, Cursor, VS Code and Windsurf fill in `${env:NAME}`.
    Editor,
    /// Fills in `$NAME` and `${NAME}`.
    Gemini,
    /// Fills the entry's own variables into a remote server's URL and headers.
    Goose,
    /// Fills in `{env:NAME}` and `{file:PATH}`.
    Opencode,
    /// Fills in nothing.
    Zed,
    /// A file in another place. Claude Code can be given any file, so its rules apply.
    Unknown,
}

impl Dialect {
    pub(super) fn of(config: &Path) -> Self {
        let config = std::path::absolute(config).unwrap_or_else(|_| config.into());
        let folder = config.parent().unwrap_or(&config);
        let is_in = |names: &[&str]| names.iter().any(|name| folder.ends_with(name));
        let is_users = |client: &str| locations::user_configs(client).contains(&config);
        match config.file_name().and_then(|name| name.to_str()) {
            Some(".mcp.json" | ".claude.json") => Self::ClaudeCode,
            Some("claude_desktop_config.json") => Self::ClaudeDesktop,
            Some("cline_mcp_settings.json") => Self::Editor,
            Some("opencode.json" | "opencode.jsonc") => Self::Opencode,
            _ if is_in(&[".cursor", ".vscode", ".codeium/windsurf", "Code/User", "devin", ".devin"]) => {
                Self::Editor
            }
            _ if folder.parent().is_some_and(|it| it.ends_with("Code/User/profiles")) => Self::Editor,
            _ if is_users("cline") => Self::Editor,
            _ if is_in(&[".codex"]) || is_users("codex") => Self::Codex,
            _ if is_in(&[".gemini"]) => Self::Gemini,
            _ if is_in(&["goose"]) || is_users("goose") => Self::Goose,
            _ if is_users("opencode") => Self::Opencode,
            _ if is_in(&[".zed", "zed", "Zed"]) => Self::Zed,
            _ => Self::Unknown,
        }
    }
}

/// Whether the file is a client's general settings, which need not mention servers.
pub(super) fn holds_other_settings(config: &Path) -> bool {
    let is_for_servers = config.file_name().unwrap_or_default().to_string_lossy().contains("mcp");
    !is_for_servers && Dialect::of(config) != Dialect::Unknown
}
