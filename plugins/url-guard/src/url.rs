//! Parses the plain spelling of a URL.
//!
//! This parser is written by hand because it must refuse what a URL library accepts. A library repairs
//! `http:\\host`, `0x7f.1` or a tab in a host and returns one meaning, while the server's parser may find
//! another host in the same text.
//!
//! Each error completes a sentence that starts with the argument's name, or with "the resource".

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::Deserialize;

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// Where a URL leads.
#[derive(Debug)]
pub(crate) struct Url {
    pub(crate) scheme: Scheme,
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        // Parsers strip these, stop at them, or start an extra header with them.
        if text.contains(char::is_control) {
            return Err("has a control character; percent-encode it");
        }
        let (scheme, rest) = text.split_once("://").ok_or("must start with a scheme, such as `https://`")?;
        let scheme = Scheme::parse(scheme).ok_or("has a scheme that is not allowed")?;
        // Some parsers look for `@` past a `?` or `#`, as far as the first slash.
        let before_path = rest.split_once('/').map_or(rest, |(before, _)| before);
        let (authority, tail) =
            before_path.split_at(before_path.find(['?', '#']).unwrap_or(before_path.len()));
        if authority.contains('@') || tail.contains('@') && !has_at_only_in_values(tail) {
            return Err("has `@` before its path; a user name or password is not allowed");
        }
        if authority.contains(char::is_whitespace) {
            return Err("has whitespace in its host");
        }
        let (host, port) = split_port(authority)?;
        Ok(Self { scheme, host: Host::parse(host)?, port: port.unwrap_or(scheme.default_port()) })
    }
}

/// Whether each `@` is in a parameter's value, as in `?email=ann@example.com`, and is not followed by an address.
fn has_at_only_in_values(tail: &str) -> bool {
    let mut parts = tail.split('@');
    let is_address = |part: &str| {
        let host = part.split([':', '&', '#', '?']).next().unwrap_or_default();
        host.starts_with('[') || host.parse::<Ipv4Addr>().is_ok()
    };
    parts.next().is_some_and(|before| before.contains('=')) && !parts.any(is_address)
}

/// Whether the text is a URL without its scheme, such as `example.com/a`, and could not lead out of a folder.
pub(crate) fn is_bare_host(text: &str) -> bool {
    let authority = text.split(['/', '?', '#']).next().unwrap_or_default();
    let is_host = split_port(authority).is_ok_and(|(host, _)| Host::parse(host).is_ok());
    is_host && !text.contains("..")
}

/// The schemes that name a host and do nothing but connect to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scheme {
    Http,
    Https,
    Ws,
    Wss,
}

impl Scheme {
    fn parse(text: &str) -> Option<Self> {
        let all = [Self::Http, Self::Https, Self::Ws, Self::Wss];
        all.into_iter().find(|scheme| scheme.name().eq_ignore_ascii_case(text))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Ws => "ws",
            Self::Wss => "wss",
        }
    }

    fn default_port(self) -> u16 {
        match self {
            Self::Http | Self::Ws => 80,
            Self::Https | Self::Wss => 443,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Host {
    /// In lower case, with no trailing dot.
    Name(String),
    V4(Ipv4Addr),
    V6(Ipv6Addr),
}

impl Host {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        if !text.chars().all(|c| c.is_ascii() || stays_foreign(c)) {
            return Err(
                "has a character in its host that may be read as another; write it in punycode (`xn--`)",
            );
        }
        if let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return inner.parse().map(Self::V6).map_err(|_| "has a malformed IPv6 address, or a zone");
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_label) {
            return Err("has a malformed host; use letters, digits, `-` and `_`, with single dots between");
        }
        // No top-level domain starts with a digit, so this is an address in some base and length.
        if name.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit())) {
            return text.parse().map(Self::V4).map_err(|_| "has an address that is not four plain decimals");
        }
        Ok(Self::Name(name))
    }
}

pub(crate) fn split_port(authority: &str) -> Result<(&str, Option<u16>), &'static str> {
    match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => match port.parse() {
            Ok(number) if !port.starts_with(['+', '0']) => Ok((host, Some(number))),
            _ => Err("has a malformed port"),
        },
        _ => Ok((authority, None)),
    }
}

/// Whether `name` is a subdomain of `domain`, at any depth.
pub(crate) fn is_below(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
}

fn is_label(label: &str) -> bool {
    (1..=MAX_LABEL_BYTES).contains(&label.len())
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | 0x80..))
}

/// Letters that no version of IDNA drops or turns into ASCII, so a label that has one cannot become a local name.
fn stays_foreign(c: char) -> bool {
    let latin = matches!(c, 'à'..='ö' | 'ø'..='į' | 'Ĵ'..='ľ' | 'Ł'..='ň' | 'Ŋ'..='ž');
    let alphabets = matches!(c, 'ά'..='ώ' | 'а'..='џ' | 'א'..='ת' | 'ء'..='غ' | 'ف'..='ي' | 'ก'..='ฮ');
    latin || alphabets || matches!(c, 'ぁ'..='ゖ' | 'ァ'..='ヺ' | 'ー' | '一'..='鿿' | '가'..='힣')
}
