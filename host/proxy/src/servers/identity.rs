//! What tells one server from another: for binding approvals, and for the person who gives them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_gate::{ClientHeaders, ServerIdentity};
use callgate_upstream::{CommandLine, Environment, Remote, Target};
use sha2::{Digest, Sha256};
use url::Url;

/// What shells, terminals, desktops, clients and service managers set anew for each window or run. A first or final
/// `*` stands for any start or ending. Binding to these would make tomorrow's session, or another replica, ask again.
const SET_BY_SESSION: &str = "\
    _ PWD OLDPWD SHLVL SHELL SHELL_SESSION_* PATH MANPATH INFOPATH PS1 PROMPT PROMPT_COMMAND COLUMNS LINES \
    LS_COLORS TERM TERM_PROGRAM* TERM_SESSION_ID TERMINAL_EMULATOR TERMINFO* COLORTERM COLORFGBG TMPDIR TTY \
    TMUX* STY WINDOW WINDOWID ZELLIJ* SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_* DBUS_STARTER_* XDG_SESSION_* XDG_VTNR XDG_DATA_DIRS \
    XDG_CONFIG_DIRS XDG_ACTIVATION_TOKEN DESKTOP_STARTUP_ID SESSION_MANAGER GIO_LAUNCHED_* GNOME_TERMINAL_* \
    KONSOLE_* VTE_VERSION ITERM_* KITTY_* ALACRITTY_* WEZTERM_* GHOSTTY_* TILIX_ID TERMINATOR_* WARP_* WT_* \
    WSL_INTEROP SESSIONNAME SECURITYSESSIONID LaunchInstanceID XPC_* __CF* NVIM VSCODE_* CURSOR_TRACE_ID \
    CLAUDE_CODE_* FNM_MULTISHELL_PATH STARSHIP_SESSION_KEY P9K_* _P9K_* POSH_* MCFLY_* __MISE_* ATUIN_* \
    DIRENV_* npm_lifecycle_* npm_command HOSTNAME INVOCATION_ID JOURNAL_STREAM MANAGERPID* \
    MEMORY_PRESSURE_* *_PID *_PPID *_TTY *_PANE *_PANE_ID *_WINDOW_ID *_TAB_ID *_ASKPASS TRACEPARENT TRACESTATE \
    ICEAUTHORITY I3SOCK SWAYSOCK NIRI_SOCKET HYPRLAND_* GNOME_SETUP_DISPLAY GNOME_KEYRING_CONTROL GPG_AGENT_INFO \
    XDG_SEAT* CHROME_DESKTOP APPDIR OWD ZED_* CLAUDECODE CLAUDE_SESSION_ID CLAUDE_ENV_FILE CODEX_THREAD_ID \
    CODEX_SESSION_ID CURSOR_SESSION_ID GEMINI_CLI_IDE_* GEMINI_SESSION_ID GOOSE_SESSION_ID AGENT_SESSION_ID \
    OPENCODE_RUN_ID OPENCODE_SESSION_ID OTEL_*";

/// The last words of settings that say where a server acts. No other value is shown, since it may be a secret.
const SHOWN: [&str; 20] = [
    "BASE",
    "REGISTRY",
    "ENV",
    "ENVIRONMENT",
    "STAGE",
    "TARGET",
    "HOST",
    "PGHOST",
    "URL",
    "URI",
    "ENDPOINT",
    "REGION",
    "PROFILE",
    "CONTEXT",
    "CLUSTER",
    "NAMESPACE",
    "PROJECT",
    "TENANT",
    "DATABASE",
    "PGDATABASE",
];
/// Values that are shown under any name.
const STAGES: [&str; 9] =
    ["prod", "production", "live", "staging", "stage", "sandbox", "test", "dev", "development"];
const MAX_SHOWN: usize = 6;
const MAX_VALUE_BYTES: usize = 64;
/// Programs whose first argument says more than their own name.
const LAUNCHERS: [&str; 9] = ["python", "node", "npx", "uvx", "bunx", "deno", "ruby", "sh", "bash"];

/// A child's variables, or an HTTP server's headers.
type Settings = BTreeMap<String, Vec<u8>>;

pub(super) fn of(target: &Target, alias: Option<&str>) -> ServerIdentity {
    let server = match target {
        Target::Url(remote) => of_remote(remote),
        Target::Command(command) => of_child(command),
    };
    ServerIdentity { alias: alias.map(Into::into), name: alias.map_or(server.name, Into::into), ..server }
}

fn of_remote(remote: &Remote) -> ServerIdentity {
    let server = ServerIdentity {
        name: remote.url.origin().ascii_serialization(),
        address: remote.url.to_string(),
        forwarded: remote.forward.clone(),
        caller_headers: remote.caller_headers.clone(),
        secrets: remote.secrets(),
        ..ServerIdentity::default()
    };
    let headers = remote.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().into()));
    with_settings(server, &headers.collect())
}

fn of_child(
    command @ CommandLine { program, args, folder, environment, .. }: &CommandLine,
) -> ServerIdentity {
    let file = on_path(command).unwrap_or_else(|| program.into());
    let working_folder = folder.clone().or_else(|| std::env::current_dir().ok());
    let server = ServerIdentity {
        name: program.to_string_lossy().into_owned(),
        details: script_of(command).unwrap_or_default(),
        address: format!("{file:?} {args:?} in {working_folder:?}"),
        folder: Some(folder.clone().unwrap_or_else(|| ".".into())),
        folders: command.folders(),
        secrets: command.secrets(),
        ..ServerIdentity::default()
    };
    with_settings(server, &variables(environment))
}

/// The server as one request reaches it. Forwarded headers and the caller's claims can select where it acts.
pub(crate) fn for_request(server: &Arc<ServerIdentity>, headers: &ClientHeaders) -> Arc<ServerIdentity> {
    let mut settings = Settings::new();
    for name in &server.forwarded {
        for value in headers.http.iter().flat_map(|headers| headers.get_all(name)) {
            settings
                .entry(name.to_string())
                .and_modify(|earlier| earlier.push(b','))
                .or_default()
                .extend(value.as_bytes());
        }
    }
    for (name, template) in &server.caller_headers {
        settings.insert(name.to_string(), headers.render(template).unwrap_or_default().into_bytes());
    }
    if settings.is_empty() {
        return Arc::clone(server);
    }
    let (without_fingerprint, _) = server.details.rsplit_once('#').unwrap_or_default();
    let details = without_fingerprint.trim_end().to_owned();
    let secrets = server.secrets.clone().with(&settings);
    Arc::new(with_settings(ServerIdentity { details, secrets, ..ServerIdentity::clone(server) }, &settings))
}

/// Binds a server's address to these settings, and adds those that may be shown to its details.
fn with_settings(mut server: ServerIdentity, settings: &Settings) -> ServerIdentity {
    if !settings.is_empty() {
        server.address += &format!(" with {}", hex::encode(Sha256::digest(format!("{settings:?}"))));
    }
    let fingerprint = format!("#{:.6}", hex::encode(Sha256::digest(&server.address)));
    let shown = settings.iter().filter_map(|(name, value)| {
        let shown = shown_value(name, str::from_utf8(value).ok()?)?;
        (!server.secrets.are_in(shown.as_bytes())).then(|| format!("{name}={shown}"))
    });
    let earlier = Some(server.details).filter(|details| !details.is_empty());
    let details: Vec<_> = earlier.into_iter().chain(shown.take(MAX_SHOWN)).chain([fingerprint]).collect();
    ServerIdentity { details: details.join(" "), ..server }
}

/// The file that a bare program name stands for. `PATH` itself differs between terminals, so it is not bound.
fn on_path(command: &CommandLine) -> Option<PathBuf> {
    let program = Some(&command.program).filter(|name| Path::new(name).file_name() == Some(name))?;
    Some(command.program_file()?.parent()?.canonicalize().ok()?.join(program))
}

/// A variable that the policy gives a server always counts, whatever its name.
fn variables(environment: &Environment) -> Settings {
    let is_given = |name: &str| matches!(environment, Environment::Only(own) if own.iter().any(|(given, _)| given == name));
    let all = environment
        .variables()
        .into_iter()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.into_encoded_bytes()));
    all.filter(|(name, _)| is_given(name) || !is_set_by_session(name)).collect()
}

fn is_set_by_session(name: &str) -> bool {
    SET_BY_SESSION.split_whitespace().any(|known| match known.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == known,
    })
}

fn script_of(CommandLine { program, args, .. }: &CommandLine) -> Option<String> {
    let program =
        Path::new(program).file_stem()?.to_str()?.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let first =
        args.iter().filter_map(|arg| arg.to_str()).find(|arg| !["-y", "--yes", "-m", "-u"].contains(arg))?;
    (LAUNCHERS.contains(&program) && !first.starts_with('-') && !first.contains("://"))
        .then(|| callgate_mcp::shorten(first, 200).into())
}

/// Of a URL, only the host is shown.
fn shown_value(name: &str, value: &str) -> Option<String> {
    let last_word = name.rsplit(['_', '-']).next()?.to_ascii_uppercase();
    let is_plain = value.len() <= MAX_VALUE_BYTES
        && value.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    match last_word.as_str() {
        _ if STAGES.contains(&value)
            && !["PASSWORD", "PASS", "PWD", "PW", "SECRET", "KEY", "TOKEN"]
                .iter()
                .any(|word| last_word.ends_with(word)) =>
        {
            Some(value.into())
        }
        word if !SHOWN.contains(&word) => None,
        _ if value.contains("://") => Some(Url::parse(value).ok()?.host_str()?.into()),
        _ => (is_plain && !value.is_empty()).then(|| value.into()),
    }
}

#[cfg(test)]
mod tests;
