//! Maps a request's path to its route, and a route to the URL at which clients reach it.

#[cfg(test)]
mod tests;

use std::net::SocketAddr;

use http::HeaderMap;
use http::header::HOST;
use url::Url;

const METADATA: &str = "/.well-known/oauth-protected-resource";

/// What a path asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Route<'a> {
    Health,
    Readiness,
    /// The OAuth metadata of a resource.
    Metadata(Resource<'a>),
    Resource(Resource<'a>),
    SignIn(SignInRoute<'a>),
}

/// A step of a caller's sign-in to a server, which a browser visits with no token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SignInRoute<'a> {
    /// The link with this id.
    Link(&'a str),
    /// Where the gateway's own issuer sends the browser back.
    IssuerCallback,
    /// Where the provider of the server with this name does.
    ServerCallback(&'a str),
}

/// A route that may need a token. The text is a server's alias, or empty for the proxy's own endpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Resource<'a> {
    Metrics,
    Mcp(&'a str),
    /// The stream of the HTTP+SSE transport (revision 2024-11-05).
    Sse(&'a str),
    /// Where a client of that transport posts its messages.
    Messages(&'a str),
}

/// The routes as clients see them. Every URL and path that a client is given comes from here.
pub(super) struct Routes {
    scheme: &'static str,
    /// The origin of `--public-url`. Without one, each request's `Host` is used.
    origin: Option<String>,
    /// The path of `--public-url`, under which all routes lie. It is empty or starts with a slash.
    prefix: String,
}

impl Routes {
    /// `public_url` may be the root of the routes, or the `/mcp` or `/sse` under it.
    pub(super) fn new(scheme: &'static str, public_url: Option<&Url>) -> Self {
        let path = public_url.map_or("", Url::path);
        let mut segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        segments.pop_if(|last| matches!(*last, "mcp" | "sse"));
        Self {
            scheme,
            origin: public_url.map(|url| url.origin().ascii_serialization()),
            prefix: segments.into_iter().flat_map(|segment| ["/", segment]).collect(),
        }
    }

    /// Finds a path's route, whether or not a reverse proxy has removed the prefix.
    pub(super) fn find<'a>(&self, path: &'a str) -> Option<Route<'a>> {
        self.with_optional_prefix(path.trim_end_matches('/'), |path| match path {
            "/healthz" => Some(Route::Health),
            "/readyz" => Some(Route::Readiness),
            METADATA => Some(Route::Metadata(Resource::Mcp(""))),
            _ => match path.strip_prefix(METADATA) {
                // A client that builds this URL by RFC 9728 puts the resource's whole public path here.
                Some(rest) => self.with_optional_prefix(rest, Resource::parse).map(Route::Metadata),
                None => Resource::parse(path)
                    .map(Route::Resource)
                    .or_else(|| SignInRoute::parse(path).map(Route::SignIn)),
            },
        })
    }

    /// Returns the path at which clients reach a resource.
    pub(super) fn path(&self, resource: Resource<'_>) -> String {
        format!("{}{}", self.prefix, resource.path())
    }

    /// Returns the URL at which the client that sent `headers` reaches a resource.
    pub(super) fn url(&self, resource: Resource<'_>, headers: &HeaderMap) -> String {
        format!("{}{}", self.origin(headers), self.path(resource))
    }

    /// Returns the URL of a resource's metadata. It lies under the prefix, since a reverse proxy may forward no more.
    pub(super) fn metadata_url(&self, resource: Resource<'_>, headers: &HeaderMap) -> String {
        format!("{}{}{METADATA}{}", self.origin(headers), self.prefix, resource.connected().path())
    }

    /// Returns the URLs for which a token is good at a resource: its own, which its metadata names, and that of
    /// `/mcp`. They lie under `--public-url`, or beside one of the `listed` audiences. They never come from `Host`,
    /// with which a client could have another service's token accepted.
    pub(super) fn audiences(&self, resource: Resource<'_>, listed: &[String]) -> Vec<String> {
        let urls = listed.iter().filter_map(|audience| Url::parse(audience).ok());
        let urls = urls.filter(|url| matches!(url.scheme(), "http" | "https"));
        let beside: Vec<_> = urls.map(|url| Self::new(self.scheme, Some(&url))).collect();
        let roots = beside.iter().chain([self]).filter_map(|it| Some(it.origin.clone()? + &it.prefix));
        let paths = [resource.connected(), Resource::Mcp("")].map(Resource::path);
        roots.flat_map(|root| paths.each_ref().map(|path| format!("{root}{path}"))).collect()
    }

    /// Returns the root of the routes as far as it is known without a request: `--public-url`, or else `address`.
    pub(super) fn fixed_root(&self, address: SocketAddr) -> String {
        self.origin.clone().unwrap_or_else(|| format!("{}://{address}", self.scheme)) + &self.prefix
    }

    fn origin(&self, headers: &HeaderMap) -> String {
        self.origin.clone().unwrap_or_else(|| {
            let host = headers.get(HOST).and_then(|host| host.to_str().ok());
            format!("{}://{}", self.scheme, host.unwrap_or("localhost"))
        })
    }

    fn with_optional_prefix<'a, T>(&self, path: &'a str, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        parse(path).or_else(|| parse(path.strip_prefix(&self.prefix)?))
    }
}

impl<'a> SignInRoute<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let path = path.strip_prefix("/oauth/")?;
        match path.split_once('/').unwrap_or((path, "")) {
            (_, name) if name.contains('/') => None,
            ("sign-in", id) => Some(Self::Link(id)),
            ("callback", "") => Some(Self::IssuerCallback),
            ("callback", server) => Some(Self::ServerCallback(server)),
            _ => None,
        }
    }

    pub(super) fn path(self) -> String {
        match self {
            Self::Link(id) => format!("/oauth/sign-in/{id}"),
            Self::IssuerCallback => "/oauth/callback".into(),
            Self::ServerCallback(server) => format!("/oauth/callback/{server}"),
        }
    }
}

impl<'a> Resource<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let path = path.strip_prefix('/')?;
        match path.split_once('/').unwrap_or((path, "")) {
            (_, alias) if alias.contains('/') => None,
            ("metrics", "") => Some(Self::Metrics),
            ("mcp", alias) => Some(Self::Mcp(alias)),
            ("sse", alias) => Some(Self::Sse(alias)),
            ("messages", alias) => Some(Self::Messages(alias)),
            _ => None,
        }
    }

    /// What the client connected to. It refuses metadata about any other URL.
    fn connected(self) -> Self {
        match self {
            Self::Messages(alias) => Self::Sse(alias),
            other => other,
        }
    }

    fn path(self) -> String {
        let (root, alias) = match self {
            Self::Metrics => ("/metrics", ""),
            Self::Mcp(alias) => ("/mcp", alias),
            Self::Sse(alias) => ("/sse", alias),
            Self::Messages(alias) => ("/messages", alias),
        };
        if alias.is_empty() { root.into() } else { format!("{root}/{alias}") }
    }
}
