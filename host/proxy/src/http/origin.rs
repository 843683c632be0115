//! Keeps web pages out: `Origin` shows a request from another site, and `Host` a rebound DNS name.

#[cfg(test)]
mod tests;

use std::net::IpAddr;

use callgate_mcp::{printable, shorten};
use callgate_web::inbound::{is_allowed_host, parse_host, single_header};
use http::header::{HOST, ORIGIN};
use http::{HeaderMap, HeaderName};
use url::{Host, Url};

const MAX_SHOWN: usize = 200;

/// The hosts and origins that requests may name.
pub(super) struct AllowList {
    /// True if the listener is reachable beyond loopback and no hosts are listed, so clients may use any name.
    names_are_unknown: bool,
    hosts: Vec<Host>,
    origins: Vec<Origin>,
}

/// A web origin. Unlike `url::Origin`, it can have any scheme, such as a browser extension's.
#[derive(PartialEq)]
struct Origin {
    scheme: String,
    host: Host,
    port: Option<u16>,
}

impl AllowList {
    /// A listed host is allowed on any port. An entry that cannot be read allows nothing.
    pub(super) fn new(
        bind: IpAddr,
        hosts: Vec<String>,
        origins: Vec<String>,
        public_url: Option<&Url>,
    ) -> Self {
        let public = public_url.map(Url::as_str).and_then(Origin::parse);
        let public_host = public.as_ref().map(|origin| origin.host.clone());
        Self {
            names_are_unknown: !bind.to_canonical().is_loopback() && hosts.is_empty(),
            hosts: listed("--allow-host", &hosts, parse_host).chain(public_host).collect(),
            origins: listed("--allow-origin", &origins, Origin::parse).chain(public).collect(),
        }
    }

    /// `authenticated_only` says that every request needs a token, which a page behind a rebound name lacks.
    pub(super) fn check(&self, headers: &HeaderMap, authenticated_only: bool) -> Result<(), String> {
        let host = single(headers, &HOST)?.ok_or("the request has no host header")?;
        let any_name = self.names_are_unknown && authenticated_only;
        if !parse_host(host).is_some_and(|host| any_name || self.allows_host(&host)) {
            return Err(refusal("host", host));
        }
        match single(headers, &ORIGIN)? {
            Some("null") => {
                Err("the Origin `null` could be any page, so --allow-origin cannot allow it".into())
            }
            Some(origin) if !self.allows_origin(origin) => Err(refusal("origin", origin)),
            _ => Ok(()),
        }
    }

    fn allows_host(&self, host: &Host) -> bool {
        is_allowed_host(host, &self.hosts) || is_loopback(host)
    }

    fn allows_origin(&self, origin: &str) -> bool {
        Origin::parse(origin)
            .is_some_and(|origin| is_loopback(&origin.host) || self.origins.contains(&origin))
    }
}

impl Origin {
    fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let host = parse_host(url.host_str()?)?;
        Some(Self { scheme: url.scheme().to_owned(), host, port: url.port_or_known_default() })
    }
}

fn listed<T>(flag: &str, entries: &[String], parse: fn(&str) -> Option<T>) -> impl Iterator<Item = T> {
    entries.iter().filter_map(move |entry| {
        let parsed = parse(entry);
        if parsed.is_none() {
            tracing::warn!("`{}` is no value for {flag}, and allows nothing", printable(entry));
        }
        parsed
    })
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.to_canonical().is_loopback(),
    }
}

fn single<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, String> {
    single_header(headers, name).map_err(|error| error.to_string())
}

fn refusal(kind: &str, value: &str) -> String {
    format!("the {kind} `{}` is not allowed; --allow-{kind} allows it", printable(&shorten(value, MAX_SHOWN)))
}
