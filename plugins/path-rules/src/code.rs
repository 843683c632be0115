//! The files that run code without anyone asking for it, or that tell an agent what it may do.
//!
//! A project's build files are not here: they run only when a command starts them, and shell-guard judges that.

use std::sync::LazyLock;

use crate::location::Location;
use crate::pattern::{GlobSet, Reach};
use crate::request::Access;

/// Globs are written folded. One that does not start with `/` matches at any depth.
#[rustfmt::skip]
const GLOBS: &[&str] = &[
    // Version control, whose settings can name programs, and its hook managers
    ".git", "*.git/hooks", "*.git/config", ".gitconfig", ".config/git", ".githooks", ".husky", ".hg/hgrc", ".hgrc",
    ".pre-commit-config.yaml", "lefthook.yml", "lefthook.yaml", ".lefthook.yml", "lefthook-local.yml",
    // Pipelines, which run with the project's secrets
    ".github/workflows", ".github/actions", ".gitlab-ci.yml", ".circleci/config.yml", ".buildkite", ".travis.yml",
    "azure-pipelines.yml", "bitbucket-pipelines.yml", "jenkinsfile",
    // Agents' servers, permissions and hooks
    ".mcp.json", "mcp.json", "mcp_config.json", "mcp-config.json", "*mcp_settings.json", "claude_desktop_config.json",
    ".claude.json", ".claude/settings*.json", ".claude/hooks", ".claude/commands", ".claude/agents", ".claude/skills",
    ".claude/rules", ".claude/plugins", ".claude/*.sh", "managed-settings.json", ".codex/*.toml", ".codex/*.json",
    ".codex/rules", ".codex/prompts", ".codex/skills", ".agents/skills", ".gemini/*.json", ".gemini/commands",
    ".gemini/extensions", ".qwen/settings.json", ".cursor/*.json", ".cursor/rules", ".cursor/hooks",
    ".cursor/commands", ".windsurf", ".codeium", ".continue", ".roo", ".roomodes", ".kiro/settings", ".kiro/hooks",
    ".kiro/steering", ".amazonq", ".opencode", "opencode.json", "opencode.jsonc", ".config/opencode", ".config/goose",
    ".aider.conf.yml", ".copilot", ".github/hooks", ".github/agents",
    // Agents' standing instructions
    "claude.md", "claude.local.md", "agents.md", "agents.override.md", "gemini.md", ".cursorrules", ".windsurfrules",
    ".clinerules", ".goosehints", ".github/copilot-instructions.md", ".github/instructions",
    // Editors
    ".vscode/settings.json", ".vscode/tasks.json", ".vscode/launch.json", ".vscode/extensions", "*.code-workspace",
    "code/user/*.json", "cursor/user/*.json", ".zed", ".config/zed", ".idea/workspace.xml", ".idea/runconfigurations",
    ".devcontainer/**/devcontainer.json", ".devcontainer.json", ".vimrc", ".exrc", ".nvim.lua", ".vim",
    ".config/nvim", ".emacs", ".emacs.d", ".dir-locals.el",
    // Shells
    ".profile", ".bashrc", ".bashrc.d", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".zshrc",
    ".zshrc.local", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".oh-my-zsh", ".cshrc", ".tcshrc", ".kshrc", ".login",
    ".config/fish", ".config/nushell", "*_profile.ps1", "profile.ps1", ".envrc", ".config/direnv", ".inputrc",
    ".tmux.conf", ".xinitrc", ".xprofile", ".xsession", ".pam_environment", ".config/environment.d",
    // Logging in and timers
    "authorized_keys", ".config/autostart", ".config/systemd", ".local/share/systemd", "library/launchagents",
    "library/launchdaemons", "programs/startup", "/var/spool/cron",
    // Tools that load these on every start
    ".cargo/config", ".cargo/config.toml", ".cargo/env", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "pip.conf",
    "pip.ini", ".gradle/init.d", ".gradle/init.gradle", "sitecustomize.py", "usercustomize.py", "site-packages/*.pth",
    ".ipython", ".gdbinit", ".lldbinit", ".rprofile", ".psqlrc", ".curlrc", ".wgetrc",
    // Folders on the PATH, and the system's settings
    ".local/bin", ".cargo/bin", "node_modules/.bin", ".venv/bin", "venv/bin", "/bin", "/sbin", "/usr/bin", "/usr/sbin",
    "/usr/local/bin", "/usr/local/sbin", "/opt/homebrew/bin", "/etc/cron*", "/etc/profile*", "/etc/bash*", "/etc/zsh*",
    "/etc/environment", "/etc/ld.so*", "/etc/systemd", "/etc/init.d", "/etc/rc*", "/etc/pam.d", "/etc/ssh",
    "/etc/passwd", "/etc/hosts",
];

static SET: LazyLock<GlobSet> = LazyLock::new(|| GlobSet::new(GLOBS));

/// The glob that a change to this folded path would touch.
pub(crate) fn find(path: &Location, access: Access) -> Option<&'static str> {
    let (glob, reach) = SET.find(&path.names)?;
    // Matching ignores case, and `docs/agents.md` is a page of a manual.
    if glob.ends_with(".md")
        && path.names.iter().rev().skip(1).take(2).any(|name| name == "docs")
        && !glob.contains('/')
    {
        return SET
            .find(path.names.split_last()?.1)
            .filter(|(_, reach)| *reach == Reach::Inside)
            .map(|(glob, _)| glob);
    }
    // A folder that is moved into place brings its files. Only a hidden one is telling: `code` and `venv` are not.
    let brings_files = access == Access::Move && path.names.last().is_some_and(|name| name.starts_with('.'));
    (reach == Reach::Inside || brings_files).then_some(glob)
}

pub(crate) fn prepare() {
    LazyLock::force(&SET);
}

pub(crate) fn globs() -> impl Iterator<Item = &'static str> {
    GLOBS.iter().copied()
}
