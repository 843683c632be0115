//! The built-in list of secrets. Globs are written folded. One that does not start with `/` matches at any depth.

/// Everything in these is secret.
#[rustfmt::skip]
pub(super) const STORES: &[&str] = &[
    // Keys
    ".ssh", ".gnupg", "ssh_host_*_key", ".config/sops", "sops/age/keys.txt", ".config/age",
    // Clouds and clusters
    ".aws", ".azure", ".kube", ".oci", ".aliyun", ".config/gcloud", "roaming/gcloud", ".config/doctl",
    ".config/hcloud", ".config/scw", ".config/rclone", ".config/argocd", ".config/stripe", ".config/netlify",
    ".config/configstore", ".docker/config.json", ".dockercfg", "containers/auth.json", "helm/registry/config.json",
    ".terraform.d", ".terraformrc", "terraform.rc", ".pulumi/credentials*", ".vault-token", ".s3cfg", ".boto",
    ".passwd-s3fs", ".databrickscfg", ".snowflake", ".snowsql", ".dbt/profiles.yml", ".fly/config.yml",
    ".wrangler/config", ".cloudflared", "com.vercel.cli", ".railway/config.json", ".doppler", ".talos/config",
    ".supabase/access-token", "rclone.conf", "ngrok.yml",
    // Agents, whose settings also hold the keys of their MCP servers
    ".credentials.json", ".claude.json", "claude_desktop_config.json", ".codex/auth.json", ".gemini/oauth_creds.json",
    ".gemini/mcp-oauth-tokens*", ".qwen/oauth_creds.json", "opencode/auth.json", "opencode/mcp-auth.json",
    "github-copilot/hosts.json", "github-copilot/apps.json", ".copilot/config.json", "cursor/auth.json",
    "windsurf/mcp_config.json", "cline_mcp_settings.json", ".mcp-auth", "state.vscdb", "huggingface/token",
    "huggingface/stored_tokens", ".huggingface/token", "kaggle.json", "io.datasette.llm/keys.json",
    // Version control and package registries
    ".netrc", "_netrc", ".authinfo", ".git-credentials", ".gitcookies", ".config/git/credentials", ".config/gh",
    "github cli/hosts.yml", ".config/hub", ".config/glab-cli", ".subversion/auth", ".npmrc", ".pypirc",
    ".cargo/credentials*", ".gem/credentials", "gem/credentials", ".m2/settings.xml", ".m2/settings-security.xml",
    ".gradle/gradle.properties", ".composer/auth.json", "composer/auth.json", "pypoetry/auth.toml",
    ".nuget/nuget/nuget.config", ".hex/hex.config", ".sentryclirc",
    // Databases and other logins
    ".pgpass", "pgpass.conf", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".htpasswd", ".htdigest", ".msmtprc",
    ".smbcredentials", "microsoft/usersecrets", ".secrets",
    // Histories
    ".*_history", ".zhistory", ".histfile", ".dbshell", "fish_history", "consolehost_history.txt",
    // Password stores, browsers and wallets
    ".password-store", ".local/share/keyrings", ".local/share/kwalletd", ".config/op", "bitwarden cli", "*.kdbx",
    "*.keychain", "*.keychain-db", "library/keychains", "microsoft/credentials", "microsoft/protect", "login data",
    "key3.db", "key4.db", "logins.json", "cookies.sqlite", "default/cookies", "default/network/cookies",
    "profile */cookies", "profile */network/cookies", "*.binarycookies",
    "wallet.dat", ".ethereum/keystore", ".config/solana",
    // Callgate's state on Linux, macOS and Windows
    ".local/share/callgate", "application support/callgate", "appdata/*/callgate",
    // The system's own
    "master.passwd", "system32/config",
];

/// A public key or source code with such a name is exempt.
#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*_rsa", "*_ed25519", "*_ecdsa", "deploy_key",
    "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.pkcs12", "*.ppk", "*.jks", "*.keystore", "*.keytab", "*.ovpn",
    "secring.gpg", "private*.asc", "private_key.txt", "private-key.txt", "private_key.json", "private*.der",
];

/// A template with such a name is exempt.
#[rustfmt::skip]
pub(super) const SETTINGS: &[&str] = &[
    // Environment files
    ".env", ".env.*", ".env-*", ".env_*", "*.env", "*.env.local", ".envrc", ".envrc.*", ".flaskenv", ".dev.vars",
    ".dev.vars.*", ".renviron",
    // Infrastructure
    "*.tfstate", "*.tfvars", "*.tfvars.json", "*.tfrc.json", "*.pkrvars.hcl", "kubeconfig", "*.kubeconfig",
    "kubeconfig.yaml", "kubeconfig.yml", ".vault_pass*", ".vault-pass*", "*.publishsettings",
    // Files that say what they hold
    "*credentials.json", "*credentials.yaml", "*credentials.yml", "*credentials.toml", "*credentials.ini",
    "*credentials.xml", "*credentials.csv", "*credentials.txt", "credentials.*.json", "credentials.db", ".credentials",
    "creds.json", "*accesskeys.csv", "client_secret*.json", "*service-account.json", "*service_account.json",
    "service-account*.json", "service_account*.json", "serviceaccount*.json", "*-adminsdk-*.json", "*sa-key.json",
    "gcp-key.json", "token.json", ".token", "token.pickle", "*secrets.json", "*secrets.yaml", "*secrets.yml",
    "*secrets.toml", "secrets.ini", "secrets.properties", "secrets.txt", "secrets.*.json", "secrets.*.yaml",
    "secrets.*.yml", "secret.json", "secret.yaml", "secret.yml", "secret.txt", "*.secret", "*.secrets",
    "passwords.txt", "passwords.csv", "password.txt", "api_key.txt", "api-key.txt", "apikey.txt",
    // Frameworks
    "wp-config.php", "local.settings.json", "keystore.properties",
];

/// These count only below a root, and not for source code or in a tree of it.
pub(super) const FOLDERS: &[&str] = &["secrets", "credentials"];

#[rustfmt::skip]
pub(super) const SYSTEM: &[&str] = &[
    "/etc/shadow*", "/etc/gshadow*", "/etc/sudoers*", "/etc/ssl/private", "/etc/wireguard", "/etc/kubernetes",
    "/etc/rancher", "/etc/networkmanager/system-connections", "/etc/mysql/debian.cnf", "/var/backups/*shadow*",
    "/run/secrets", "/var/run/secrets", "/run/credentials",
    // Ways to other processes' memory, and to any file under another name
    "/proc", "/sys", "/dev", "/.vol",
];
