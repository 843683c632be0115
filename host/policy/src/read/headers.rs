//! A server's `headers` and `forward_headers`.

use std::collections::HashSet;

use super::Reader;
use crate::environment::Variables;
use crate::problem::Span;
use crate::secret::Secret;
use crate::words::quote;
use crate::yaml::Node;

/// Headers that belong to the connection or to the protocol.
const RESERVED: &[&str] = &[
    "connection",
    "host",
    "keep-alive",
    "last-event-id",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const RESERVED_PREFIXES: &[&str] = &["accept", "content-", "mcp-"];

impl Reader {
    pub(super) fn headers(&mut self, node: &Node, variables: Variables<'_>) -> Vec<(String, Secret)> {
        let mut seen = HashSet::new();
        let headers = self.mapping(node, "Name: value").iter().filter_map(|member| {
            self.header_name(&member.key, member.key_span, &mut seen)?;
            let value = self.expand(&member.value, variables)?.text;
            if value.contains(|letter: char| letter.is_ascii_control() && letter != '\t') {
                let message = "this header's value has a control character in it";
                return self.fail(member.value.span, message, "look for a line break at its end");
            }
            Some((member.key.to_string(), Secret::from(value)))
        });
        headers.collect()
    }

    pub(super) fn forwarded(
        &mut self,
        node: &Node,
        variables: Variables<'_>,
        has_callers: bool,
    ) -> Vec<String> {
        let mut seen = HashSet::new();
        self.each(node, |reader, item| {
            let name = reader.expand(item, variables)?;
            if !name.provisional {
                reader.header_name(&name.text, item.span, &mut seen)?;
            }
            if has_callers && name.text.eq_ignore_ascii_case("authorization") {
                let message = "forwarding `Authorization` would hand callers' tokens to the server";
                return reader.fail(
                    item.span,
                    message,
                    "have clients send its credentials in another header",
                );
            }
            Some(name.text)
        })
    }

    fn header_name(&mut self, name: &str, span: Span, seen: &mut HashSet<String>) -> Option<()> {
        let allowed = |letter: char| letter.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(letter);
        if name.is_empty() || !name.chars().all(allowed) {
            // Not quoted: it may well be a whole header, value and all.
            return self.fail(span, "this is not a header's name", "use letters, digits and `-`");
        }
        let lower = name.to_ascii_lowercase();
        if RESERVED.contains(&lower.as_str())
            || RESERVED_PREFIXES.iter().any(|prefix| lower.starts_with(prefix))
        {
            return self.fail(
                span,
                format!("the header {} is reserved for Callgate", quote(name)),
                "remove it",
            );
        }
        if !seen.insert(lower) {
            return self.fail(span, format!("duplicate header {}", quote(name)), "remove one");
        }
        Some(())
    }
}
