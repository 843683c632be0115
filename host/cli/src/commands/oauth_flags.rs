//! The OAuth settings of a server that the command line names.

use anyhow::{Context, Result};
use callgate_policy::{OAuthSpec, is_loopback};
use clap::Args;
use url::Url;

#[derive(Args)]
#[group(id = "oauth")]
#[command(next_help_heading = "Signing in to the server")]
pub(crate) struct OAuthArgs {
    /// The id under which Callgate is registered at the server's provider [default: it registers itself]
    #[arg(long = "oauth-client-id", value_name = "ID")]
    client_id: Option<String>,

    /// An environment variable that holds that client's secret
    #[arg(long = "oauth-client-secret-env", value_name = "VARIABLE", requires = "client_id")]
    secret_variable: Option<String>,

    /// The only provider to sign in at; a secret needs it, unless the provider has the server's origin
    #[arg(long = "oauth-issuer", value_name = "URL")]
    issuer: Option<String>,

    /// A scope to ask for; repeat it for more [default: those that the server names]
    #[arg(long = "oauth-scope", value_name = "SCOPE")]
    scopes: Vec<String>,

    /// Where the browser comes back to [default: http://127.0.0.1/callback, on a free port]
    #[arg(long = "oauth-redirect-uri", value_name = "URL", value_parser = loopback_url)]
    redirect_uri: Option<String>,
}

impl OAuthArgs {
    pub(crate) fn spec(&self) -> Result<OAuthSpec> {
        let read = |name: &String| {
            std::env::var(name)
                .ok()
                .with_context(|| format!("--oauth-client-secret-env needs {name} to be set"))
        };
        Ok(OAuthSpec {
            issuer: self.issuer.clone(),
            client_id: self.client_id.clone(),
            client_secret: self.secret_variable.as_ref().map(read).transpose()?.map(Into::into),
            scopes: self
                .scopes
                .iter()
                .flat_map(|scopes| scopes.split_whitespace())
                .map(String::from)
                .collect(),
            redirect_uri: self.redirect_uri.clone(),
            ..OAuthSpec::default()
        })
    }
}

fn loopback_url(text: &str) -> Result<String, &'static str> {
    if Url::parse(text).is_ok_and(|url| url.scheme() == "http" && is_loopback(&url)) {
        Ok(text.into())
    } else {
        Err("give an http:// URL on localhost or 127.0.0.1")
    }
}
