//! `callers` and `auth`.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Reader;
use super::values::Fields;
use super::variables::Expanded;
use crate::auth::{Auth, NamedCaller};
use crate::caller::ANONYMOUS;
use crate::environment::Variables;
use crate::keys;
use crate::problem::{Finding, MAX_SHOWN};
use crate::words::{did_you_mean, quote};
use crate::yaml::{Member, Node};

/// What the callers read so far have used.
#[derive(Default)]
struct Tokens {
    lines: HashMap<String, usize>,
    variables: BTreeSet<String>,
}

impl Reader {
    pub(super) fn auth(&mut self, policy: &Fields<'_>, variables: Variables<'_>) -> Auth {
        let mut tokens = Tokens::default();
        let members =
            policy.get("callers").map(|node| self.mapping(node, "ID: {token: TOKEN}")).unwrap_or_default();
        let callers =
            members.iter().filter_map(|member| self.named_caller(member, variables, &mut tokens)).collect();
        Auth {
            required: policy.has("callers") || policy.has("auth"),
            callers,
            token_variables: tokens.variables.into_iter().collect(),
            issuers: policy.get("auth").map(|node| self.issuers(node, variables)).unwrap_or_default(),
        }
    }

    fn named_caller(
        &mut self,
        member: &Member,
        variables: Variables<'_>,
        tokens: &mut Tokens,
    ) -> Option<NamedCaller> {
        let id = &*member.key;
        if id == ANONYMOUS {
            self.error(
                member.key_span,
                "`anonymous` stands for everyone unauthenticated",
                "choose another id",
            );
        } else if id.trim().is_empty() || id == "*" || id.starts_with("group:") {
            self.error(member.key_span, "`for` and `except` could not name this caller", "choose another id");
        }
        let fields = self.fields(&member.value, &keys::CALLER)?;
        let groups =
            fields.get("groups").map(|node| self.each(node, |reader, item| reader.group(item, variables)));
        let token = self.token(fields.get("token")?, variables, tokens)?;
        Some(NamedCaller { id: id.to_owned(), token: token.into(), groups: groups.unwrap_or_default() })
    }

    fn group(&mut self, node: &Node, variables: Variables<'_>) -> Option<String> {
        let group = self.filled(node, variables)?.text;
        if group.starts_with("group:") {
            return self.fail(
                node.span,
                "a group's own name has no `group:`",
                "keep that for `for` and `except`",
            );
        }
        Some(group)
    }

    fn token(&mut self, node: &Node, variables: Variables<'_>, tokens: &mut Tokens) -> Option<String> {
        let Expanded { text, names, provisional, .. } = self.filled(node, variables)?;
        self.secret_variables.extend(names.iter().cloned());
        tokens.variables.extend(names);
        if !provisional && !text.chars().all(|letter| letter.is_ascii_graphic()) {
            let fix = "use visible ASCII characters, with no `Bearer`, space or line break";
            return self.fail(node.span, "no client could send this token", fix);
        }
        let identity = node.text().filter(|_| provisional).unwrap_or(&text).to_owned();
        if let Some(line) = tokens.lines.insert(identity, node.span.line) {
            let message = format!("another caller has the same token, on line {line}");
            return self.fail(node.span, message, "give each caller its own");
        }
        Some(text)
    }

    /// Without JWTs every caller is in the file, so any other id is most likely a slip.
    pub(super) fn doubt_unknown_ids(&mut self, auth: &Auth) {
        if !auth.issuers.is_empty() {
            return;
        }
        let ids = auth.callers.iter().map(|caller| caller.id.as_str()).chain([ANONYMOUS]);
        let known: HashSet<&str> = ids.clone().collect();
        let unknown = self.selected_ids.iter().filter(|(id, _)| !known.contains(id.as_str()));
        for (index, (id, span)) in unknown.enumerate() {
            let guess = if index < MAX_SHOWN { did_you_mean(id, ids.clone()) } else { None };
            let fix =
                guess.unwrap_or_else(|| "add it to `callers`, or write a group as `group:NAME`".to_owned());
            self.doubts.push(Finding::new(*span, format!("{} names no caller", quote(id)), fix));
        }
    }
}
