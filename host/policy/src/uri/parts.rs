//! Splits a URI at its delimiters.
//!
//! `url::Url` cannot do this job: it resolves the path as it parses, which is only one of the readings, and it
//! refuses globs and the malformed URIs that servers accept.

use super::wildcards::is_placeholder;

/// Each part keeps its delimiter and is empty when absent, so the parts join up to the original text.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub(super) scheme: &'a str,
    /// The `//` before an authority.
    pub(super) slashes: &'a str,
    pub(super) user: &'a str,
    pub(super) host: &'a str,
    pub(super) port: &'a str,
    pub(super) path: &'a str,
    /// The query and the fragment.
    pub(super) suffix: &'a str,
}

impl<'a> Parts<'a> {
    pub(super) fn of(uri: &'a str) -> Self {
        let (name, after) = split_before(uri, &[':', '/', '\\', '?', '#']);
        let (scheme, rest) = uri.split_at(if after.starts_with(':') { name.len() + 1 } else { 0 });
        let (rest, suffix) = split_before(rest, &['?', '#']);
        let (slashes, (authority, path)) = match rest.strip_prefix("//") {
            Some(rest) => ("//", split_before(rest, &['/'])),
            None => ("", ("", rest)),
        };
        let (user, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let before_digits =
            address.trim_end_matches(|letter: char| letter.is_ascii_digit() || is_placeholder(letter));
        let (host, port) = address.split_at(before_digits.strip_suffix(':').unwrap_or(address).len());
        Self { scheme, slashes, user, host, port, path, suffix }
    }

    pub(super) fn join(self) -> String {
        [self.scheme, self.slashes, self.user, self.host, self.port, self.path, self.suffix].concat()
    }

    pub(super) fn is_file(self) -> bool {
        self.scheme.eq_ignore_ascii_case("file:")
    }

    /// Whether the host is a DNS name or an IP address. Other schemes may put any name there.
    pub(super) fn is_web(self) -> bool {
        self.default_port().is_some()
    }

    pub(super) fn default_port(self) -> Option<u16> {
        let ports = [("http:", 80), ("https:", 443), ("ws:", 80), ("wss:", 443), ("ftp:", 21)];
        ports.into_iter().find(|(scheme, _)| self.scheme.eq_ignore_ascii_case(scheme)).map(|(_, port)| port)
    }
}

fn split_before<'a>(text: &'a str, delimiters: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(delimiters).unwrap_or(text.len()))
}
