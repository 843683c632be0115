//! What loads, but probably does not do what its author meant.

use std::collections::HashSet;

use crate::names::{Names, Pattern};
use crate::policy::{Action, Entry, Mode, Policy};
use crate::problem::{Finding, Problems};
use crate::server::SEPARATOR;
use crate::words::{did_you_mean, quote};

/// Bounds the work of looking for slips.
const MAX_GUESSES: usize = 256;

impl Policy {
    /// Allows that can never take effect, and ids that name no caller.
    pub fn warnings(&self) -> Problems {
        let allows =
            self.tools.iter().filter(|(pattern, entry)| !pattern.is_wildcard() && !denies_all(entry));
        let shadowed = allows.filter_map(|(pattern, _)| self.shadow_over(pattern));
        Problems::warnings(&self.source, shadowed.chain(self.doubts.iter().cloned()))
    }

    /// Warnings for the names in `tools`, `hide` and plugins' `tools` that match none of a server's tools.
    /// `offered` are the server's own names. With an alias, only names that start with it are reported.
    /// Without `servers`, those that are close to no offered name share one warning.
    pub fn unmatched_names<'a>(
        &self,
        server: Option<&str>,
        offered: impl IntoIterator<Item = &'a str>,
    ) -> Problems {
        let prefix = server.map(|alias| format!("{alias}{SEPARATOR}")).unwrap_or_default();
        let offered: Vec<String> = offered.into_iter().map(|tool| format!("{prefix}{tool}")).collect();
        let offered: Vec<&str> = offered.iter().map(String::as_str).collect();
        let mut patterns = unmatched(&self.tools, &offered);
        patterns.extend(unmatched(&self.hide, &offered));
        for tools in self.plugins.iter().filter_map(|plugin| plugin.tools.as_deref()) {
            patterns.extend(unmatched(tools, &offered));
        }
        patterns.retain(|pattern| pattern.text.starts_with(&prefix));
        patterns.sort_by_key(|pattern| pattern.span);
        let (mut findings, mut rest) = (Vec::new(), Vec::new());
        for (index, pattern) in patterns.into_iter().enumerate() {
            let guess =
                if index < MAX_GUESSES { did_you_mean(&pattern.text, offered.iter().copied()) } else { None };
            match guess {
                Some(guess) => findings.push(not_offered(pattern, guess)),
                None => rest.push(pattern),
            }
        }
        match rest.as_slice() {
            // Several servers may share this policy, each with tools of its own.
            [first, more @ ..] if !more.is_empty() && !self.has_servers() => findings.push(Finding::new(
                first.span,
                format!(
                    "{} and {} more match no tool that the server offers",
                    quote(&first.text),
                    more.len()
                ),
                "that is fine if other servers share this policy",
            )),
            _ => findings.extend(
                rest.iter().map(|pattern| not_offered(pattern, "check its spelling, or remove it".into())),
            ),
        }
        Problems::warnings(&self.source, findings)
    }

    fn shadow_over(&self, allowed: &Pattern) -> Option<Finding> {
        // Matching one glob's text against another shows that it is covered only where `*` is the
        // other's sole special character.
        let covers = |other: &Pattern| allowed.is_exact() || !other.text.contains(['?', '[', '{']);
        let hidden =
            self.hide.matching(&allowed.text).find(|(by, audience)| covers(by) && audience.is_everyone());
        let denied = self.tools.matching(&allowed.text).find(|(by, entry)| covers(by) && denies_all(entry));
        let (by, verb) = match (hidden, denied) {
            (Some((by, _)), _) => (by, "hides"),
            (None, Some((by, _))) => (by, "denies"),
            (None, None) => return None,
        };
        let (name, other) = (quote(&allowed.text), quote(&by.text));
        Some(Finding::new(
            allowed.span,
            format!("{name} is never allowed: {other} on line {} {verb} it", by.span.line),
            "every entry that matches applies, so narrow that one; `default: deny` denies only unlisted tools",
        ))
    }
}

fn not_offered(pattern: &Pattern, fix: String) -> Finding {
    Finding::new(
        pattern.span,
        format!("{} matches no tool that the server offers", quote(&pattern.text)),
        fix,
    )
}

fn denies_all(entry: &Entry) -> bool {
    entry.audience.is_everyone()
        && entry.rules.iter().any(|rule| {
            rule.action == Action::Deny
                && rule.mode == Mode::Enforce
                && rule.when.is_none()
                && rule.audience.is_everyone()
        })
}

fn unmatched<'a, T>(names: &'a Names<T>, offered: &[&str]) -> Vec<&'a Pattern> {
    let matched: HashSet<&str> = offered
        .iter()
        .flat_map(|tool| names.matching(tool))
        .map(|(pattern, _)| pattern.text.as_str())
        .collect();
    names
        .patterns()
        .filter(|pattern| !pattern.is_wildcard() && !matched.contains(pattern.text.as_str()))
        .collect()
}
