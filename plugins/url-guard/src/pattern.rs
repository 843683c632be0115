//! One entry of `allow`.

use serde::Deserialize;

use crate::url::{Host, Url, is_below, split_port};

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    pub(crate) text: String,
    hosts: Hosts,
    /// `None` matches every port.
    port: Option<u16>,
}

#[derive(Debug)]
enum Hosts {
    Any,
    Below(String),
    One(Host),
}

impl Pattern {
    pub(crate) fn anywhere() -> Self {
        Self { text: "*".into(), hosts: Hosts::Any, port: None }
    }

    pub(crate) fn matches(&self, url: &Url) -> bool {
        let on_host = match &self.hosts {
            Hosts::Any => true,
            Hosts::Below(domain) => matches!(&url.host, Host::Name(name) if is_below(name, domain)),
            Hosts::One(host) => *host == url.host,
        };
        on_host && self.port.is_none_or(|port| port == url.port)
    }

    /// Such a pattern names no host, so it does not open a private one.
    pub(crate) fn is_any_host(&self) -> bool {
        matches!(self.hosts, Hosts::Any)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('/') {
            return Err("must be a host, with no scheme, path or prefix length");
        }
        let (host, port) = split_port(text)?;
        let hosts = match host.strip_prefix("*.") {
            None if host == "*" => Hosts::Any,
            None if !host.contains('*') => Hosts::One(Host::parse(host)?),
            Some(domain) if !domain.contains('*') => match Host::parse(domain)? {
                Host::Name(name) => Hosts::Below(name),
                _ => return Err("has a wildcard before an address"),
            },
            _ => return Err("may have `*` only as its whole first label, as in `*.example.com`"),
        };
        Ok(Self { text: text.into(), hosts, port })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).map_err(|cause| format!("{text:?} {cause}"))
    }
}
