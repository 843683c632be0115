//! Readers for the shapes that appear all over the file.

use callgate_mcp::{ItemKind, Json};

use super::Reader;
use crate::caller::{Audience, Callers};
use crate::keys::{NESTED, POLICY, Table};
use crate::names::Pattern;
use crate::path::Path;
use crate::policy::{Action, Mode};
use crate::problem::{Finding, Span};
use crate::words::{did_you_mean, one_of, quote};
use crate::yaml::{Member, Node};

/// A mapping whose keys have been checked against its table.
pub(super) struct Fields<'a> {
    pub(super) node: &'a Node,
    table: &'static Table,
    /// Whether an unknown key was reported. A missing key is then most likely the same mistake.
    pub(super) has_unknown: bool,
}

impl<'a> Fields<'a> {
    pub(super) fn get(&self, key: &str) -> Option<&'a Node> {
        self.node.get(key)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Where `key` itself is written.
    pub(super) fn span_of(&self, key: &str) -> Span {
        let members = self.node.members().unwrap_or_default();
        members.iter().find(|member| &*member.key == key).map_or(self.node.span, |member| member.key_span)
    }
}

impl Reader {
    pub(super) fn error(&mut self, span: Span, message: impl Into<String>, fix: impl Into<String>) {
        self.errors.push(Finding::new(span, message, fix));
    }

    pub(super) fn fail<T>(
        &mut self,
        span: Span,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Option<T> {
        self.report(Finding::new(span, message, fix))
    }

    pub(super) fn report<T>(&mut self, error: Finding) -> Option<T> {
        self.errors.push(error);
        None
    }

    pub(super) fn expected<T>(&mut self, node: &Node, what: &str, fix: impl Into<String>) -> Option<T> {
        self.fail(node.span, format!("expected {what}, found {}", self.describe(node)), fix)
    }

    /// Names a value in a message, without quoting what may be a secret.
    fn describe(&self, node: &Node) -> String {
        match node.text() {
            Some(_) if self.private.contains(node.span.line) => "this text".to_owned(),
            _ => node.describe(),
        }
    }

    /// The same for a key. A missing space or a stray comma can turn a secret into one.
    pub(super) fn describe_key(&self, member: &Member) -> String {
        let is_word = member.key.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
        if self.private.contains(member.key_span.line) && (member.value.is_null() || !is_word) {
            return "(not shown)".to_owned();
        }
        quote(&member.key)
    }

    /// A mapping whose keys are the user's. `entry` shows what one looks like.
    pub(super) fn mapping<'a>(&mut self, node: &'a Node, entry: &str) -> &'a [Member] {
        let fix = format!("indent `{entry}` under it, or write `{{}}`");
        node.members().or_else(|| self.expected(node, "a mapping", fix)).unwrap_or_default()
    }

    pub(super) fn fields<'a>(&mut self, node: &'a Node, table: &'static Table) -> Option<Fields<'a>> {
        let Some(members) = node.members() else {
            return self.expected(node, "a mapping", format!("its keys can be {}", one_of(names(table))));
        };
        let mut fields = Fields { node, table, has_unknown: false };
        for member in members.iter().filter(|member| !knows(table, &member.key)) {
            fields.has_unknown = true;
            self.unknown_key(member, table);
        }
        self.require(&fields, table.required);
        Some(fields)
    }

    fn unknown_key(&mut self, member: &Member, table: &Table) {
        let key = &*member.key;
        let fix = did_you_mean(key, names(table)).unwrap_or_else(|| {
            let elsewhere = knows(&POLICY, key) || NESTED.iter().any(|other| knows(other, key));
            let hint = if elsewhere { "check its indentation: " } else { "" };
            format!("{hint}a key here can be {}", one_of(names(table)))
        });
        self.error(member.key_span, format!("unknown key {}", self.describe_key(member)), fix);
    }

    pub(super) fn require(&mut self, fields: &Fields<'_>, required: &[&str]) {
        for key in fields.table.keys.iter().filter(|key| required.contains(&key.name)) {
            if !fields.has(key.name) && !fields.has_unknown {
                let fix = match key.value.words() {
                    [only] => format!("add `{}: \"{only}\"`", key.name),
                    _ => format!("add it. {}", key.doc),
                };
                self.error(fields.node.span, format!("`{}` is missing", key.name), fix);
            }
        }
    }

    /// Reports `key` if it stands beside `other`.
    pub(super) fn exclude(&mut self, fields: &Fields<'_>, key: &str, other: &str, fix: &str) {
        if fields.has(key) && fields.has(other) {
            self.error(fields.span_of(key), format!("`{key}` cannot stand beside `{other}`"), fix);
        }
    }

    /// One of the words that the table gives for `key`.
    pub(super) fn word(&mut self, fields: &Fields<'_>, key: &str) -> Option<&'static str> {
        let node = fields.get(key)?;
        let declared = fields.table.keys.iter().filter(|declared| declared.name == key);
        let words: Vec<&'static str> =
            declared.flat_map(|declared| declared.value.words()).copied().collect();
        let text = node.text().unwrap_or_default();
        if let Some(word) = words.iter().find(|word| **word == text) {
            return Some(*word);
        }

        let fix = match did_you_mean(text, words.iter().copied()) {
            _ if Path::parse(text).is_ok() && matches!(key, "per" | "arguments") => {
                format!("paths go in a list: {}", quote(&format!("[{text}]")))
            }
            Some(guess) => guess,
            None => format!("use {}", one_of(words)),
        };
        self.fail(node.span, format!("`{key}` cannot be {}", self.describe(node)), fix)
    }

    /// `Allow` when absent.
    pub(super) fn action(&mut self, fields: &Fields<'_>, key: &str) -> Action {
        match self.word(fields, key) {
            Some("deny") => Action::Deny,
            Some("require_approval") => Action::RequireApproval,
            _ => Action::Allow,
        }
    }

    pub(super) fn mode(&mut self, fields: &Fields<'_>) -> Mode {
        match self.word(fields, "mode") {
            Some("monitor") => Mode::Monitor,
            _ => Mode::Enforce,
        }
    }

    pub(super) fn list<'a>(&mut self, node: &'a Node) -> &'a [Node] {
        let fix = "put `- ` before each item, or write them as `[a, b]`";
        node.items().or_else(|| self.expected(node, "a list", fix)).unwrap_or_default()
    }

    pub(super) fn each<T>(
        &mut self,
        node: &Node,
        mut read: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> Vec<T> {
        self.list(node).iter().filter_map(|item| read(self, item)).collect()
    }

    /// For lists that, when empty, would silently switch something off.
    pub(super) fn at_least_one<T>(
        &mut self,
        node: &Node,
        read: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> Vec<T> {
        if node.items().is_some_and(|items| items.is_empty()) {
            self.error(node.span, "this list is empty", "add an item, or remove the key");
        }
        self.each(node, read)
    }

    /// For a value that may also be a list of such values.
    pub(super) fn one_or_more<T>(
        &mut self,
        node: &Node,
        mut read: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> Vec<T> {
        match node.items() {
            Some(_) => self.at_least_one(node, read),
            None => read(self, node).into_iter().collect(),
        }
    }

    /// A scalar that is not blank.
    pub(super) fn name<'a>(&mut self, node: &'a Node) -> Option<&'a str> {
        match node.text() {
            Some(text) if !text.trim().is_empty() => Some(text),
            _ => self.expected(node, "a name", "write one, in quotes if it has `:`, `*`, `[` or `{` in it"),
        }
    }

    /// Text for people, where blank is the same as absent.
    pub(super) fn prose(&mut self, node: &Node) -> Option<String> {
        match node.text() {
            Some(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            None if node.is_null() => None,
            None => self.expected(node, "text", "put it in quotes"),
        }
    }

    pub(super) fn json(&mut self, node: &Node) -> Option<Json> {
        match node.to_json() {
            Ok(json) => Some(json),
            Err(error) => self.report(error),
        }
    }

    pub(super) fn boolean(&mut self, node: &Node) -> Option<bool> {
        self.json(node)?
            .as_bool()
            .or_else(|| self.expected(node, "a boolean", "write `true` or `false`, without quotes"))
    }

    pub(super) fn pattern(&mut self, node: &Node) -> Option<Pattern> {
        Some(Pattern { text: self.name(node)?.to_owned(), span: node.span })
    }

    pub(super) fn path(&mut self, node: &Node) -> Option<Path> {
        let Some(text) = node.text() else {
            return self.expected(node, "a path", "write one such as `args.amount`");
        };
        match Path::parse(text) {
            Ok(path) => {
                if self.kind == ItemKind::Resource && path.is_argument() {
                    let message = "a resource has no arguments, so this value is always missing";
                    self.doubts.push(Finding::new(node.span, message, "use `name`, which is its URI"));
                }
                Some(path)
            }
            Err(fix) => self.fail(node.span, format!("{} is not a valid path here", quote(text)), fix),
        }
    }

    pub(super) fn audience(&mut self, fields: &Fields<'_>) -> Audience {
        let only = fields.get("for").map(|node| self.at_least_one(node, Self::caller));
        let except = fields.get("except").map(|node| self.each(node, Self::caller));
        Audience { only: only.map(callers), except: except.map(callers).unwrap_or_default() }
    }

    pub(super) fn caller(&mut self, node: &Node) -> Option<String> {
        let fix = "write a caller's id, or `group:NAME` with no space";
        let text = node.text().unwrap_or_default();
        let well_formed = match text.split_once(':') {
            Some(("group", name)) => !name.is_empty() && name.trim() == name,
            // Ids may have colons, but `groups:x` would quietly match nobody.
            Some((prefix, _)) => did_you_mean(prefix, ["group"]).is_none(),
            None => !text.trim().is_empty() && text != "*",
        };
        if !well_formed {
            return self.expected(node, "a caller or a group", fix);
        }
        if !text.starts_with("group:") {
            self.selected_ids.push((text.to_owned(), node.span));
        }
        Some(text.to_owned())
    }
}

fn callers(names: Vec<String>) -> Callers {
    let mut callers = Callers::default();
    for name in names {
        match name.strip_prefix("group:") {
            Some(group) => callers.groups.insert(group.to_owned()),
            None => callers.ids.insert(name),
        };
    }
    callers
}

fn names(table: &Table) -> Vec<&'static str> {
    table.keys.iter().map(|key| key.name).collect()
}

fn knows(table: &Table, key: &str) -> bool {
    table.keys.iter().any(|known| known.name == key)
}
