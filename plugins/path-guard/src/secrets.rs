//! The guard's own deny list. Globs are written folded, so that no call pays to prepare them.

const ENV_VARIANTS: &str = "**/.env.*";
const ENV_TEMPLATES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

const GLOBS: &[&str] = &[
    // Keys
    "**/.ssh",
    "**/.gnupg",
    "**/id_rsa",
    "**/id_dsa",
    "**/id_ecdsa",
    "**/id_ed25519",
    "**/ssh_host_*_key",
    "**/*.pem",
    "**/*.key",
    "**/*.p12",
    "**/*.pfx",
    "**/*.ppk",
    "**/*.jks",
    // Environment files
    "**/.env",
    ENV_VARIANTS,
    "**/.envrc",
    // Clouds and clusters
    "**/.aws",
    "**/.azure",
    "**/.kube",
    "**/.config/gcloud",
    "**/.docker/config.json",
    "**/.terraform.d",
    "**/*.tfstate",
    "**/*.tfstate.backup",
    "**/.vault-token",
    // Tokens and passwords
    "**/.netrc",
    "**/_netrc",
    "**/.git-credentials",
    "**/.config/gh",
    "**/.npmrc",
    "**/.pypirc",
    "**/.cargo/credentials*",
    "**/.pgpass",
    "**/.my.cnf",
    "**/.htpasswd",
    "**/.*_history",
    // Password stores
    "**/.password-store",
    "**/.local/share/keyrings",
    "**/*.kdbx",
    "**/*.keychain",
    "**/*.keychain-db",
    "**/login data",
    "**/key4.db",
    // Callgate's state on Linux, macOS and Windows
    "**/.local/share/callgate",
    "**/application support/callgate",
    "**/appdata/*/callgate",
    // The system's own secrets
    "/etc/shadow*",
    "/etc/gshadow*",
    "/etc/sudoers*",
    "/etc/ssl/private",
    "/run/secrets",
    "/var/run/secrets",
    "**/master.passwd",
    "**/system32/config",
    // Ways to other processes' memory, and to any file under another name
    "/proc",
    "/sys",
    "/dev",
    "/.vol",
];

/// The globs that apply to a path with these folded names.
pub(crate) fn globs_for(names: &[String]) -> impl Iterator<Item = &'static str> {
    let is_template = names.last().is_some_and(|name| ENV_TEMPLATES.contains(&name.as_str()));
    GLOBS.iter().copied().filter(move |glob| !(is_template && *glob == ENV_VARIANTS))
}
