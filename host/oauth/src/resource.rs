//! Asks a server who issues its tokens (RFC 9728).

use serde_json::Value;
use url::Url;

use crate::challenge::Challenge;
use crate::error::{Error, quoted};
use crate::network::{Network, parse_url, require_tls, text, texts};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// A server as OAuth sees it.
pub(crate) struct Resource {
    /// The value of the `resource` parameter, which makes a token useless at other servers.
    pub(crate) id: String,
    /// Empty if the server has no metadata, as in MCP's revision 2025-03-26.
    pub(crate) issuers: Vec<String>,
    pub(crate) scopes: Vec<String>,
}

impl Resource {
    pub(crate) async fn discover(
        network: &Network,
        server: &Url,
        challenge: &Challenge,
    ) -> Result<Self, Error> {
        require_tls(server)?;
        let mut failure = None;
        if let Some(named) = &challenge.resource_metadata {
            let url = server.join(named).or_else(|_| parse_url(named))?;
            if let Some(document) = network.document(&url).await?.filter(is_metadata) {
                return Self::read(&document, server);
            }
        }
        for location in locations(server) {
            match network.document(&parse_url(&location)?).await {
                Ok(Some(document)) if is_metadata(&document) => return Self::read(&document, server),
                Ok(_) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or_else(|| Ok(Self::without_metadata(server)), Err)
    }

    pub(crate) fn without_metadata(server: &Url) -> Self {
        Self { id: canonical(server), issuers: Vec::new(), scopes: Vec::new() }
    }

    fn read(document: &Value, server: &Url) -> Result<Self, Error> {
        let id = text(document, "resource").map_or_else(|| canonical(server), String::from);
        // Otherwise a server could ask for, and be sent, a token that is meant for another.
        if !Url::parse(&id).is_ok_and(|resource| contains(&resource, server)) {
            return Err(Error::Invalid(format!(
                "the server's metadata is for {}, which is not this server: if it has moved there, change its URL",
                quoted(&id)
            )));
        }
        let (issuers, scopes) =
            (texts(document, "authorization_servers"), texts(document, "scopes_supported"));
        Ok(Self { id, issuers, scopes })
    }
}

/// Some servers answer every path with a JSON object.
fn is_metadata(document: &Value) -> bool {
    document.get("resource").is_some() || document.get("authorization_servers").is_some()
}

fn locations(server: &Url) -> Vec<String> {
    let origin = server.origin().ascii_serialization();
    let paths = [server.path(), server.path().trim_end_matches('/'), ""];
    let mut locations: Vec<_> =
        paths.iter().filter(|path| **path != "/").map(|path| format!("{origin}{WELL_KNOWN}{path}")).collect();
    locations.dedup();
    locations
}

/// The query is left out, since it may hold a key.
fn canonical(server: &Url) -> String {
    let path = if server.path() == "/" { "" } else { server.path() };
    format!("{}{path}", server.origin().ascii_serialization())
}

/// Whether the server is the resource or lies below it.
fn contains(resource: &Url, server: &Url) -> bool {
    let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == server.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_is_the_server_or_a_folder_above_it() {
        let server: Url = "https://s.example/team/mcp?key=hush".parse().unwrap();
        assert_eq!(canonical(&server), "https://s.example/team/mcp");
        for (resource, expected) in [
            ("https://s.example/team/mcp", true),
            ("https://S.example:443/team/mcp/", true),
            ("https://s.example", true),
            ("https://s.example/te", false),
            ("https://s.example/team/mcp/other", false),
            ("https://s.example:8443/team/mcp", false),
            ("http://s.example/team/mcp", false),
            ("https://s.example.example/team/mcp", false),
        ] {
            assert_eq!(contains(&resource.parse().unwrap(), &server), expected, "{resource}");
        }
    }
}
