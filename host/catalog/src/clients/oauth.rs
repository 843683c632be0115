//! Reads the OAuth settings of a remote server's entry, and moves them to the proxy's flags and back.

use callgate_policy::OAuthSpec;
use serde_json::{Map, Value};
use url::Url;

use super::dialect::Dialect;
use super::entry::is_set;
use super::text::{self, ObjectText, quote};
use super::variables;

/// A variable in a wrapped entry that holds its OAuth members as they were, in JSON.
const WRITTEN: &str = "CALLGATE_OAUTH_WRITTEN";
const SECRET: &str = "CALLGATE_OAUTH_CLIENT_SECRET";
/// The members with which the clients set up a sign-in. `oauth` and `auth` hold further ones.
const KEYS: [&str; 8] = [
    "oauth",
    "auth",
    "oauth_resource",
    "oauthClientId",
    "client_id",
    "client_secret_key",
    "scopes",
    "authProviderType",
];

const UNKNOWN: &str = "it has an OAuth setting that the proxy cannot follow";
const NO_ISSUER: &str = "its OAuth client secret may go only to a provider that you name: \
    add `issuer`, with the provider's URL, beside the secret, and wrap again";
const FOREIGN_REDIRECT: &str =
    "its OAuth redirect URI does not lead to this machine, so only the client can sign in";

/// An entry's settings, with its variables not filled in.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) client_id: Option<String>,
    pub(super) secret: Option<String>,
    issuer: Option<String>,
    scopes: Vec<String>,
    redirect_uri: Option<String>,
}

/// Whether the entry has any OAuth setting.
pub(super) fn is_in(entry: &Value) -> bool {
    KEYS.into_iter().any(|key| is_set(entry, key))
}

/// Returns an entry's settings, or else why the proxy could not sign in as its client does.
pub(super) fn read(entry: &Value, dialect: Dialect) -> Result<Settings, &'static str> {
    let mut settings = Settings::default();
    for (key, value) in KEYS.into_iter().filter_map(|key| Some((key, entry.get(key)?))) {
        match value.as_object() {
            Some(members) => {
                members.iter().try_for_each(|(key, value)| settings.take(key, value, dialect))?
            }
            None if key == "oauth_resource" && entry.get("url") == Some(value) => {}
            None => settings.take(key, value, dialect)?,
        }
    }
    if settings.secret.is_some() && (settings.issuer.is_none() || settings.client_id.is_none()) {
        return Err(NO_ISSUER);
    }
    if settings.client_id.is_some() && settings.redirect_uri.is_none() {
        settings.redirect_uri = usual_redirect(entry, dialect).map(String::from);
    }
    Ok(settings)
}

/// Returns the redirect URI that a client uses by default, and which its provider therefore knows.
fn usual_redirect(entry: &Value, dialect: Dialect) -> Option<&'static str> {
    match dialect {
        _ if entry.pointer("/auth/CLIENT_ID").is_some() => Some("http://localhost:8787/callback"),
        Dialect::Editor => Some("http://127.0.0.1:33418/"),
        Dialect::Gemini => Some("http://localhost:7777/oauth/callback"),
        Dialect::Opencode => Some("http://127.0.0.1:19876/mcp/oauth/callback"),
        Dialect::ClaudeCode => Some("http://localhost/callback"),
        _ => None,
    }
}

impl Settings {
    fn take(&mut self, key: &str, value: &Value, dialect: Dialect) -> Result<(), &'static str> {
        let text = || value.as_str().map(String::from).ok_or(UNKNOWN);
        match key.to_ascii_lowercase().replace('_', "").as_str() {
            _ if value.is_null() || *value == "" => {}
            "oauth" | "auth" | "enabled" if value.is_boolean() || *value == "oauth" => {}
            "authprovidertype" if *value == "dynamic_discovery" => {}
            "clientid" | "oauthclientid" => self.client_id = Some(text()?),
            "clientsecret" => self.secret = Some(text()?),
            "issuer" => self.issuer = Some(text()?),
            "authservermetadataurl" => self.issuer = Some(issuer_of(&text()?).ok_or(UNKNOWN)?),
            "scope" | "scopes" => self.scopes = words(value).ok_or(UNKNOWN)?,
            "redirecturi" | "callbackurl" => {
                self.redirect_uri = Some(Some(text()?).filter(|uri| is_local(uri)).ok_or(FOREIGN_REDIRECT)?);
            }
            "callbackport" => {
                let port = value.as_u64().and_then(|port| u16::try_from(port).ok()).ok_or(UNKNOWN)?;
                self.redirect_uri.get_or_insert(match dialect {
                    Dialect::Codex => format!("http://127.0.0.1:{port}/callback"),
                    Dialect::Opencode => format!("http://127.0.0.1:{port}/mcp/oauth/callback"),
                    _ => format!("http://localhost:{port}/callback"),
                });
            }
            _ => return Err(UNKNOWN),
        }
        Ok(())
    }

    /// Returns the settings with each text filled in.
    pub(super) fn into_spec(self, mut fill: impl FnMut(&str) -> String) -> OAuthSpec {
        OAuthSpec {
            issuer: self.issuer.map(|it| fill(&it)),
            client_id: self.client_id.map(|it| fill(&it)),
            client_secret: self.secret.map(|it| fill(&it).into()),
            scopes: self.scopes.iter().map(|it| fill(it)).collect(),
            redirect_uri: self.redirect_uri.map(|it| fill(&it)),
            ..OAuthSpec::default()
        }
    }
}

/// Takes the settings out of an entry, since clients refuse them beside a command. Adds them to the proxy's `args`,
/// and their secret to its `env`.
pub(super) fn wrap(
    entry: &mut ObjectText,
    args: &mut Vec<String>,
    env: &mut ObjectText,
    dialect: Dialect,
) -> Option<()> {
    let value = entry.value();
    if !is_in(&value) {
        return Some(());
    }
    let safe = |text: &str| variables::empty_credentials(text, dialect);
    let spec = read(&value, dialect).ok()?.into_spec(safe);
    args.extend(flags(&spec, SECRET).into_iter().map(quote));
    if let Some(secret) = &spec.client_secret {
        env.set(SECRET, &quote(secret.expose()))?;
    }
    let mut written = Map::new();
    for (key, member) in KEYS.into_iter().filter_map(|key| Some((key, value.get(key)?))) {
        written.insert(key.into(), member.clone());
        entry.remove(key)?;
    }
    env.set(WRITTEN, &quote(&safe(&Value::Object(written).to_string())))
}

/// Undoes [`wrap`], but for the `args`.
pub(super) fn unwrap(entry: &mut ObjectText, env: &mut ObjectText) -> Option<()> {
    let Some(raw) = env.raw(WRITTEN) else { return Some(()) };
    let written = text::value(&variables::restore_credentials(text::value(&raw).as_str()?));
    for (key, member) in written.as_object()? {
        entry.set(key, &member.to_string())?;
    }
    _ = env.remove(SECRET);
    env.remove(WRITTEN)
}

/// Returns the flags that give these settings to the proxy or to `login`, with any secret in `secret_variable`.
pub fn flags<'a>(spec: &'a OAuthSpec, secret_variable: &'a str) -> Vec<&'a str> {
    let single = [
        ("--oauth-client-id", spec.client_id.as_deref()),
        ("--oauth-client-secret-env", spec.client_secret.as_ref().map(|_| secret_variable)),
        ("--oauth-issuer", spec.issuer.as_deref()),
        ("--oauth-redirect-uri", spec.redirect_uri.as_deref()),
    ];
    let scopes = spec.scopes.iter().map(|scope| ["--oauth-scope", scope.as_str()]);
    single.into_iter().filter_map(|(flag, value)| Some([flag, value?])).chain(scopes).flatten().collect()
}

/// An issuer's metadata is at its URL with a well-known name put before or after the path.
fn issuer_of(metadata_url: &str) -> Option<String> {
    let names = ["/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"];
    names
        .into_iter()
        .find_map(|name| metadata_url.split_once(name))
        .map(|(before, after)| [before, after].concat())
}

fn words(value: &Value) -> Option<Vec<String>> {
    let texts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let texts: Vec<_> = texts.iter().map(Value::as_str).collect::<Option<_>>()?;
    Some(texts.into_iter().flat_map(str::split_whitespace).map(String::from).collect())
}

fn is_local(uri: &str) -> bool {
    Url::parse(uri).is_ok_and(|url| {
        url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
    })
}
