//! Where each client keeps its servers.

use std::path::{Path, PathBuf};
use std::{env, fs};

use callgate_os::places;

/// The clients whose configs can be found by name.
pub const CLIENTS: [&str; 5] = ["claude-desktop", "claude-code", "cursor", "vscode", "windsurf"];

/// The paths to look at. `None` when the client is not known.
pub(super) fn candidates(client: &str) -> Option<Vec<PathBuf>> {
    let from_env = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let (home, config) = (places::home(), places::config());
    let here = env::current_dir().ok();
    let under = |base: &Option<PathBuf>, path: &str| {
        base.as_ref().map(|base| path.split('/').fold(base.clone(), |all, part| all.join(part)))
    };
    let paths = match client.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
        "claudedesktop" => vec![under(&config, "Claude/claude_desktop_config.json")],
        "claudecode" => {
            vec![under(&from_env("CLAUDE_CONFIG_DIR").or(home), ".claude.json"), under(&here, ".mcp.json")]
        }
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
    paths.dedup();
    Some(paths)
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
