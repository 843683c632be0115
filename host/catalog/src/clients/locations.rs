//! Where each client keeps its servers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use callgate_os::places;

/// The clients whose configs can be found by name.
pub const CLIENTS: [&str; 5] = ["claude-desktop", "claude-code", "cursor", "vscode", "windsurf"];

/// Where an organisation's settings for Claude Code are, on each system.
const MANAGED_SETTINGS: [&str; 3] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    r"C:\Program Files\ClaudeCode\managed-settings.json",
];

/// Whose rules for variables a config follows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// Fills in `${NAME}`, but keeps some credentials from remote servers.
    ClaudeCode,
    /// Fills in nothing.
    ClaudeDesktop,
    /// Cursor, VS Code and Windsurf fill in `${env:NAME}`.
    Editor,
    /// A file in another place. Claude Code can be given any file, so its rules apply.
    Unknown,
}

impl Dialect {
    pub(super) fn of(config: &Path) -> Self {
        let config = std::path::absolute(config).unwrap_or_else(|_| config.into());
        let is_editors = |folder: &Path| {
            [".cursor", ".vscode", ".codeium/windsurf", "Code/User"].iter().any(|it| folder.ends_with(it))
                || folder.parent().is_some_and(|it| it.ends_with("Code/User/profiles"))
        };
        match config.file_name().and_then(|name| name.to_str()) {
            Some(".mcp.json" | ".claude.json") => Self::ClaudeCode,
            Some("claude_desktop_config.json") => Self::ClaudeDesktop,
            _ if config.parent().is_some_and(is_editors) => Self::Editor,
            _ => Self::Unknown,
        }
    }
}

/// The paths to look at. `None` when the client is not known.
pub(super) fn candidates(client: &str) -> Option<Vec<PathBuf>> {
    let (home, config) = (places::home(), places::config());
    let here = env::current_dir().ok();
    let under = |base: &Option<PathBuf>, path: &str| {
        base.as_ref().map(|base| path.split('/').fold(base.clone(), |all, part| all.join(part)))
    };
    let paths = match client.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
        "claudedesktop" => vec![under(&config, "Claude/claude_desktop_config.json")],
        "claudecode" => vec![claude_code_config(), under(&here, ".mcp.json")],
        "cursor" => vec![under(&home, ".cursor/mcp.json"), under(&here, ".cursor/mcp.json")],
        "vscode" => {
            let mut paths =
                vec![under(&config, "Code/User/mcp.json"), under(&config, "Code/User/settings.json")];
            let profiles = under(&config, "Code/User/profiles").and_then(|folder| fs::read_dir(folder).ok());
            paths.extend(profiles.into_iter().flatten().flatten().map(|it| Some(it.path().join("mcp.json"))));
            paths.extend(
                [".vscode/mcp.json", ".vscode/settings.json", ".mcp.json"].map(|path| under(&here, path)),
            );
            paths
        }
        "windsurf" => vec![under(&home, ".codeium/windsurf/mcp_config.json")],
        _ => return None,
    };
    let mut paths: Vec<_> = paths.into_iter().flatten().collect();
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())));
    Some(paths)
}

/// The user's `.claude.json`.
pub(super) fn claude_code_config() -> Option<PathBuf> {
    Some(claude_config_dir().or_else(places::home)?.join(".claude.json"))
}

/// The settings files that Claude Code reads when it runs in one of these folders.
pub(super) fn claude_code_settings(folders: &[PathBuf]) -> Vec<PathBuf> {
    let own = claude_config_dir().or_else(|| Some(places::home()?.join(".claude")));
    let folders = own.into_iter().chain(folders.iter().map(|folder| folder.join(".claude")));
    let files = folders.flat_map(|folder| ["settings.json", "settings.local.json"].map(|it| folder.join(it)));
    files.chain(MANAGED_SETTINGS.iter().map(PathBuf::from).filter(|path| path.is_absolute())).collect()
}

fn claude_config_dir() -> Option<PathBuf> {
    env::var_os("CLAUDE_CONFIG_DIR").filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The project that a config belongs to, if it lies in one.
pub(super) fn workspace(config: &Path) -> Option<PathBuf> {
    let config = std::path::absolute(config).ok()?;
    let folder = config.parent()?;
    if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
        return folder
            .parent()
            .filter(|parent| places::home().as_deref() != Some(*parent))
            .map(PathBuf::from);
    }
    config.ends_with(".mcp.json").then(|| folder.into())
}
