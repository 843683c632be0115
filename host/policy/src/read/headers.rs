//! A server's `headers` and `forward_headers`.

use std::collections::HashSet;

use super::Reader;
use super::variables::Expanded;
use crate::environment::Variables;
use crate::header_template::HeaderTemplate;
use crate::problem::Span;
use crate::secret::Secret;
use crate::words::quote;
use crate::yaml::{Member, Node};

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

type Headers<T> = Vec<(String, T)>;

impl Reader {
    /// Headers that are the same for every caller.
    pub(super) fn headers(&mut self, node: &Node, variables: Variables<'_>) -> Headers<Secret> {
        let headers = self.each_header(node, |reader, value| reader.expand(value, variables));
        headers.into_iter().map(|(member, value)| (member.key.to_string(), value.text.into())).collect()
    }

    /// A server's fixed headers, and those that depend on the caller.
    pub(super) fn server_headers(
        &mut self,
        node: &Node,
        variables: Variables<'_>,
    ) -> (Headers<Secret>, Headers<HeaderTemplate>) {
        let (mut fixed, mut templates) = (Vec::new(), Vec::new());
        for (member, value) in self.each_header(node, |reader, it| reader.expand_for_caller(it, variables)) {
            let name = member.key.to_string();
            if value.caller_values.is_empty() {
                fixed.push((name, value.text.into()));
            } else if let Some(template) = HeaderTemplate::new(value.caller_values, value.text) {
                templates.push((name, template));
            } else {
                let message = "nothing separates two of the caller's values, so callers could be confused";
                self.error(member.value.span, message, "put a character such as `/` between them");
            }
        }
        (fixed, templates)
    }

    fn each_header<'a>(
        &mut self,
        node: &'a Node,
        expand: impl Fn(&mut Self, &Node) -> Option<Expanded>,
    ) -> Vec<(&'a Member, Expanded)> {
        let mut seen = HashSet::new();
        let headers = self.mapping(node, "Name: value").iter().filter_map(|member| {
            self.header_name(&member.key, member.key_span, &mut seen)?;
            let value = expand(self, &member.value)?;
            if value
                .texts()
                .any(|text| text.contains(|letter: char| letter.is_ascii_control() && letter != '\t'))
            {
                let message = "this header's value has a control character in it";
                return self.fail(member.value.span, message, "look for a line break at its end");
            }
            Some((member, value))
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
