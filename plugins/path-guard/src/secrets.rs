//! The guard's own deny list. Globs are written folded, so that no call pays to prepare them.

use crate::pattern::{self, Reach};

/// With their copies, such as `id_rsa.bak`. A `.pub` file is exempt.
const SSH_KEYS: &[&str] = &["**/id_rsa*", "**/id_dsa*", "**/id_ecdsa*", "**/id_ed25519*"];
/// A template is exempt.
const ENV_FILES: &[&str] =
    &["**/.env", "**/.env.*", "**/.env-*", "**/.env_*", "**/*.env", "**/*.env~*", "**/*.env.bak"];
const TEMPLATE_WORDS: [&str; 4] = ["example", "sample", "template", "dist"];

const GLOBS: &[&str] = &[
    // Keys
    "**/.ssh",
    "**/.gnupg",
    "**/ssh_host_*_key",
    "**/*.pem",
    "**/*.key",
    "**/*.p12",
    "**/*.pfx",
    "**/*.ppk",
    "**/*.jks",
    // Environment scripts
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

/// Each glob, and how a path with these folded names stands to it.
pub(crate) fn reaches(names: &[String]) -> impl Iterator<Item = (&'static str, Reach)> {
    // A harmless name exempts itself, but not the folders that it is in.
    let without = |is_harmless: fn(&str) -> bool| match names.split_last() {
        Some((last, folders)) if is_harmless(last) => folders,
        _ => names,
    };
    [(GLOBS, names), (SSH_KEYS, without(is_public_key)), (ENV_FILES, without(is_template))]
        .into_iter()
        .flat_map(|(globs, names)| globs.iter().map(move |glob| (*glob, pattern::reach(glob, names))))
}

fn is_public_key(name: &str) -> bool {
    name.ends_with(".pub")
}

/// `.env.example`, `.env-example`, `example.env` and the like.
fn is_template(name: &str) -> bool {
    let after = name.strip_prefix(".env").and_then(|rest| rest.strip_prefix(['.', '-', '_']));
    after.or_else(|| name.strip_suffix(".env")).is_some_and(|word| TEMPLATE_WORDS.contains(&word))
}
