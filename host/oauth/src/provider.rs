//! Finds an authorization server's endpoints (RFC 8414 and OpenID Connect Discovery).

use callgate_web::Client;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::error::{Error, quoted};
use crate::network::{Network, parse_url, text, texts};

/// An authorization server, and what its metadata says that it supports.
pub(crate) struct Provider {
    pub(crate) endpoints: Endpoints,
    pub(crate) authorization: Option<Url>,
    pub(crate) registration: Option<Url>,
    /// `Null` if it publishes none, and its endpoints are at the default paths.
    metadata: Value,
}

/// The part of a provider that is stored with its tokens, so that they go back to no other.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoints {
    pub(crate) issuer: String,
    pub(crate) token: Url,
    pub(crate) revocation: Option<Url>,
}

/// Returns where an issuer that the operator named publishes its signing keys.
pub async fn jwks_uri(web: &Client, issuer: &str) -> Result<Url, Error> {
    let network = Network::for_issuer(web, issuer)?;
    let metadata = metadata(&network, issuer, "jwks_uri").await?.unwrap_or_default();
    endpoint(&network, &metadata, "jwks_uri")?.ok_or_else(|| {
        Error::Invalid(format!("{} publishes no metadata with a `jwks_uri`: set `jwks`", quoted(issuer)))
    })
}

impl Provider {
    pub(crate) async fn discover(network: &Network, issuer: &str) -> Result<Self, Error> {
        let Some(metadata) = metadata(network, issuer, "token_endpoint").await? else {
            return Self::at_default_paths(issuer);
        };
        let endpoint = |name: &str| endpoint(network, &metadata, name);
        let endpoints = Endpoints {
            issuer: text(&metadata, "issuer").unwrap_or(issuer).to_owned(),
            token: endpoint("token_endpoint")?.ok_or(Error::NotOffered)?,
            revocation: endpoint("revocation_endpoint")?,
        };
        let authorization = endpoint("authorization_endpoint")?;
        let registration = endpoint("registration_endpoint")?;
        Ok(Self { endpoints, authorization, registration, metadata })
    }

    /// MCP's revision 2025-03-26 gives these paths to a provider with no metadata.
    fn at_default_paths(issuer: &str) -> Result<Self, Error> {
        let at = |path: &str| parse_url(&format!("{}/{path}", issuer.trim_end_matches('/')));
        Ok(Self {
            endpoints: Endpoints { issuer: issuer.to_owned(), token: at("token")?, revocation: None },
            authorization: Some(at("authorize")?),
            registration: Some(at("register")?),
            metadata: Value::Null,
        })
    }

    pub(crate) fn has_metadata(&self) -> bool {
        !self.metadata.is_null()
    }

    /// Returns one of the metadata's lists.
    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        texts(&self.metadata, name)
    }

    pub(crate) fn lists(&self, name: &str, item: &str) -> bool {
        self.list(name).iter().any(|listed| listed == item)
    }

    /// Returns one of the metadata's flags.
    pub(crate) fn supports(&self, name: &str) -> bool {
        self.metadata.get(name) == Some(&Value::Bool(true))
    }
}

/// Whether `named`, from a server or the settings, stands for the issuer that calls itself `own`.
///
/// The comparison is exact, except that URL libraries add a slash to a bare origin. Both spellings have the same
/// metadata, so they cannot be two issuers.
pub(crate) fn names_issuer(named: &str, own: &str) -> bool {
    let is_bare_origin = || Url::parse(own).is_ok_and(|url| url.origin().ascii_serialization() == own);
    named == own || (named.strip_suffix('/') == Some(own) && is_bare_origin())
}

/// Returns the issuer's first document that has the member `needed`. It is `None` only if every location said that
/// it has no such document.
async fn metadata(network: &Network, issuer: &str, needed: &str) -> Result<Option<Value>, Error> {
    let mut failure = None;
    for location in locations(&parse_url(issuer)?) {
        match network.document(&parse_url(&location)?).await {
            Ok(Some(document)) if text(&document, needed).is_some() => {
                let own = text(&document, "issuer").unwrap_or_default();
                if names_issuer(issuer, own) {
                    return Ok(Some(document));
                }
                let (issuer, own) = (quoted(issuer), quoted(own));
                let mismatch = format!("the metadata of the issuer `{issuer}` names another issuer, `{own}`");
                failure = Some(Error::Invalid(format!("{mismatch}: the two must be identical")));
            }
            Ok(_) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), Err)
}

fn locations(issuer: &Url) -> Vec<String> {
    let (origin, path) = (&issuer[..url::Position::BeforePath], issuer.path().trim_end_matches('/'));
    let mut locations = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    locations.dedup();
    locations
}

fn endpoint(network: &Network, metadata: &Value, name: &str) -> Result<Option<Url>, Error> {
    let Some(url) = text(metadata, name).map(parse_url).transpose()? else { return Ok(None) };
    network.check(&url)?;
    Ok(Some(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn issuers_are_compared_exactly_but_for_the_slash_after_a_bare_origin() {
        for (named, own, expected) in [
            ("https://id.example/a", "https://id.example/a", true),
            ("https://id.example/", "https://id.example", true),
            ("https://id.example", "https://id.example/", false),
            ("https://id.example/a/", "https://id.example/a", false),
            ("https://id.example", "https://ID.example", false),
            ("https://id.example", "https://id.example:443", false),
            ("/", "", false),
        ] {
            assert_eq!(names_issuer(named, own), expected, "{named} {own}");
        }
    }
}
