//! Where each client keeps its servers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use callgate_os::places;

/// The clients whose configs can be found by name.
pub const CLIENTS: [&str; 11] = [
    "claude-desktop",
    "claude-code",
    "cline",
    "codex",
    "cursor",
    "gemini-cli",
    "goose",
    "opencode",
    "vscode",
    "windsurf",
    "zed",
];

/// Where an organisation's settings for Claude Code are, on each system.
const MANAGED_SETTINGS: [&str; 3] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    r"C:\Program Files\ClaudeCode\managed-settings.json",
];

/// The folders in which clients keep a project's config.
const PROJECT_FOLDERS: [&str; 7] = [".codex", ".cursor", ".devin", ".gemini", ".opencode", ".vscode", ".zed"];
/// The editors in which Cline runs as an extension.
const CLINE_HOSTS: [&str; 6] = ["Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf", "Devin"];
const CLINE_SETTINGS: &str = "settings/cline_mcp_settings.json";

/// The paths to look at. `None` when the client is not known.
pub(super) fn candidates(client: &str) -> Option<Vec<PathBuf>> {
    let client = match client.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
        "devin" => "windsurf",
        "gemini" => "gemini-cli",
        letters => CLIENTS.into_iter().find(|name| name.replace('-', "") == letters)?,
    };
    let mut paths = [user_configs(client), under(env::current_dir().ok(), project_configs(client))].concat();
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())));
    Some(paths)
}

/// Returns the user's own configs of one of [`CLIENTS`]. The places of all systems are tried on each.
pub(super) fn user_configs(client: &str) -> Vec<PathBuf> {
    let (home, config) = (places::home, places::config);
    let dot_config = || Some(home()?.join(".config"));
    let xdg = || variable("XDG_CONFIG_HOME").or_else(dot_config);
    match client {
        "claude-desktop" => {
            // Installed from an MSIX package, it reads a private copy of the config folder.
            let mut packages = children(places::data(), "Packages");
            packages.retain(|it| it.file_name().unwrap_or_default().to_string_lossy().contains("Claude_"));
            let folders = config().into_iter().chain(under(packages, &["LocalCache/Roaming"]));
            under(folders, &["Claude/claude_desktop_config.json"])
        }
        "claude-code" => Vec::from_iter(claude_code_config()),
        "cline" => {
            let root = variable("CLINE_DIR").or_else(|| Some(home()?.join(".cline")));
            let data = variable("CLINE_DATA_DIR").or_else(|| Some(root?.join("data")));
            let mut hosts = under(config(), &CLINE_HOSTS);
            hosts.retain(|host| host.is_dir());
            let folders =
                data.into_iter().chain(under(hosts, &["User/globalStorage/saoudrizwan.claude-dev"]));
            variable("CLINE_MCP_SETTINGS_PATH").into_iter().chain(under(folders, &[CLINE_SETTINGS])).collect()
        }
        "codex" => under(variable("CODEX_HOME").or_else(|| Some(home()?.join(".codex"))), &["config.toml"]),
        "cursor" => under(home(), &[".cursor/mcp.json"]),
        "gemini-cli" => under(gemini_folder(), &["settings.json"]),
        "goose" => match variable("GOOSE_PATH_ROOT") {
            Some(root) => under([root], &["config/config.yaml"]),
            None => {
                [under(xdg(), &["goose/config.yaml"]), under(config(), &["Block/goose/config/config.yaml"])]
                    .concat()
            }
        },
        "opencode" => {
            let own = under(xdg(), &["opencode"]);
            let others = under(home(), &[".opencode"]).into_iter().chain(variable("OPENCODE_CONFIG_DIR"));
            let named = under(own.iter().cloned().chain(others), &["opencode.json", "opencode.jsonc"]);
            [named, under(own, &["config.json"]), Vec::from_iter(variable("OPENCODE_CONFIG"))].concat()
        }
        "vscode" => {
            let own = under(config(), &["Code/User/mcp.json", "Code/User/settings.json"]);
            [own, under(children(config(), "Code/User/profiles"), &["mcp.json"])].concat()
        }
        "windsurf" => {
            let devin =
                under(xdg().into_iter().chain(config()), &["devin/mcp_config.json", "devin/config.json"]);
            [devin, under(home(), &[".codeium/windsurf/mcp_config.json"])].concat()
        }
        "zed" => {
            let unix = under(xdg().into_iter().chain(dot_config()), &["zed/settings.json"]);
            [unix, under(config(), &["Zed/settings.json"])].concat()
        }
        _ => Vec::new(),
    }
}

fn project_configs(client: &str) -> &'static [&'static str] {
    match client {
        "claude-code" => &[".mcp.json"],
        "codex" => &[".codex/config.toml"],
        "cursor" => &[".cursor/mcp.json"],
        "gemini-cli" => &[".gemini/settings.json"],
        "opencode" => {
            &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"]
        }
        "vscode" => &[".vscode/mcp.json", ".vscode/settings.json", ".mcp.json"],
        "windsurf" => &[
            ".devin/mcp_config.json",
            ".devin/mcp_config.local.json",
            ".devin/config.json",
            ".devin/config.local.json",
        ],
        "zed" => &[".zed/settings.json"],
        _ => &[],
    }
}

/// The project that a config belongs to, if it lies in one.
pub(super) fn workspace(config: &Path) -> Option<PathBuf> {
    let config = std::path::absolute(config).ok()?;
    let folder = config.parent()?;
    if ["codex", "gemini-cli", "opencode"].iter().any(|client| user_configs(client).contains(&config)) {
        return None;
    }
    if PROJECT_FOLDERS.iter().any(|name| folder.ends_with(name)) {
        return folder
            .parent()
            .filter(|parent| places::home().as_deref() != Some(*parent))
            .map(PathBuf::from);
    }
    [".mcp.json", "opencode.json", "opencode.jsonc"]
        .iter()
        .any(|name| config.ends_with(name))
        .then(|| folder.into())
}

/// The user's `.claude.json`.
pub(super) fn claude_code_config() -> Option<PathBuf> {
    Some(variable("CLAUDE_CONFIG_DIR").or_else(places::home)?.join(".claude.json"))
}

/// The folder of the user's settings and plugins for Claude Code.
pub(super) fn claude_code_folder() -> Option<PathBuf> {
    variable("CLAUDE_CONFIG_DIR").or_else(|| Some(places::home()?.join(".claude")))
}

/// The settings files that Claude Code reads when it runs in one of these folders.
pub(super) fn claude_code_settings(folders: &[PathBuf]) -> Vec<PathBuf> {
    let folders = claude_code_folder().into_iter().chain(folders.iter().map(|folder| folder.join(".claude")));
    let managed = MANAGED_SETTINGS.iter().map(PathBuf::from).filter(|path| path.is_absolute());
    under(folders, &["settings.json", "settings.local.json"]).into_iter().chain(managed).collect()
}

/// The folder of the user's settings for Gemini CLI.
pub(super) fn gemini_folder() -> Option<PathBuf> {
    Some(variable("GEMINI_CLI_HOME").or_else(places::home)?.join(".gemini"))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

/// Returns each of the paths under each of the folders, with the system's separators.
fn under(folders: impl IntoIterator<Item = PathBuf>, paths: &[&str]) -> Vec<PathBuf> {
    let join = |folder: PathBuf| {
        paths.iter().map(move |path| path.split('/').fold(folder.clone(), |all, it| all.join(it)))
    };
    folders.into_iter().flat_map(join).collect()
}

fn children(base: Option<PathBuf>, path: &str) -> Vec<PathBuf> {
    under(base, &[path]).iter().flat_map(fs::read_dir).flatten().flatten().map(|child| child.path()).collect()
}
