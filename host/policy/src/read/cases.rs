//! Reads a file of test cases.

use std::sync::Arc;

use callgate_mcp::{ItemKind, Json};

use super::Reader;
use super::values::Fields;
use crate::caller::Caller;
use crate::cases::{Expectation, START_MS, TestCaseSpec, parse_time};
use crate::category::Category;
use crate::keys::Type::{Any, Words};
use crate::keys::{Key, Table, Type};
use crate::policy::Policy;
use crate::problem::{Finding, Problems, Source, Span};
use crate::words::{did_you_mean, one_of, quote};
use crate::yaml::{self, Node};

const FIRST_CASE: &str = "write a case, such as `- {tool: read_file, expect: allow}`";

/// The decisions, then the denial codes.
const OUTCOMES: &[&str] = &[
    "allow",
    "deny",
    "require_approval",
    "denied",
    "unlisted",
    "hidden",
    "rate_limited",
    "plugin_failed",
    "state_unavailable",
    "approval_pending",
    "approval_refused",
    "approval_expired",
    "tool_changed",
    "result_blocked",
];
const DECISIONS: &[&str] = OUTCOMES.split_at(3).0;
const CODES: &[&str] = OUTCOMES.split_at(3).1;

const fn key(name: &'static str, value: Type, doc: &'static str) -> Key {
    Key { name, value, doc }
}

const FILE: Table =
    Table { name: "cases", required: &["cases"], keys: &[key("cases", Any, "It is the list of cases.")] };

const CASE: Table = Table {
    name: "case",
    required: &[],
    keys: &[
        key("name", Any, "What reports call the case."),
        key("tool", Any, "It is the policy's name for the tool to call."),
        key("resource", Any, "The URI to read, in place of `tool`."),
        key("prompt", Any, "The policy's name for the prompt to get, in place of `tool`."),
        key("server", Any, "The alias of a resource's server."),
        key("arguments", Any, "The call's arguments."),
        key("caller", Any, "An id, or `id`, `groups` and `claims`."),
        key("session", Any, "Which of the caller's sessions the call is in."),
        key(
            "category",
            Words(&["read", "write", "execute", "destructive", "financial", "other"]),
            "The tool's category.",
        ),
        key("time", Any, "The date and time of the call, with an offset."),
        key("advance", Any, "The time that passes before the call."),
        key("found", Any, "The answers to plugins' lookups, by name."),
        key("approved", Any, "Whether a person approves the call."),
        key("result", Any, "What the server answers."),
        key("expect", Words(OUTCOMES), "It is `allow`, `deny`, `require_approval` or a denial's code."),
    ],
};

const CALLER: Table = Table {
    name: "caller",
    required: &[],
    keys: &[key("id", Any, "Its id."), key("groups", Any, "Its groups."), key("claims", Any, "Its claims.")],
};

const EXPECT: Table = Table {
    name: "expect",
    required: &[],
    keys: &[
        key("decision", Words(DECISIONS), "What becomes of the call."),
        key("code", Words(CODES), "The denial's code."),
        key("rule", Any, "The rule or plugin that objects."),
        key("reason", Any, "Some part of the reason."),
        key("arguments", Any, "The arguments that the server gets."),
        key("result", Any, "The result that the client gets."),
    ],
};

const SERVICE_ANSWER: Table = Table {
    name: "answer",
    required: &["status"],
    keys: &[
        key("status", Any, "It is the HTTP status, such as 200."),
        key("body", Any, "The service's JSON or text."),
        key("error", Any, "Why the lookup fails, in place of an answer."),
    ],
};

const FAILED_ANSWER: Table =
    Table { name: "answer", required: &["error"], keys: &[key("error", Any, "Why the lookup fails.")] };

pub(crate) fn cases(source: &Arc<Source>, policy: &Policy) -> Result<Vec<TestCaseSpec>, Problems> {
    let mut reader = Reader::default();
    // The YAML reader's own advice on an empty file is for a policy.
    let is_blank =
        source.text.lines().map(str::trim).all(|line| matches!(line, "" | "---") || line.starts_with('#'));
    let cases = match (!is_blank).then(|| yaml::parse(&source.text, &mut reader.errors)) {
        Some(Ok(root)) => reader.cases(&root, source, policy),
        Some(Err(error)) => reader.report(error),
        None => None,
    };
    let cases = cases.unwrap_or_default();
    if cases.is_empty() && reader.errors.is_empty() {
        reader.errors.push(Finding::new(Span::START, "the file has no cases", FIRST_CASE));
    }
    if reader.errors.is_empty() { Ok(cases) } else { Err(Problems::errors(source, reader.errors)) }
}

impl Reader {
    fn cases(&mut self, root: &Node, source: &Arc<Source>, policy: &Policy) -> Option<Vec<TestCaseSpec>> {
        let list = if root.members().is_some() { self.fields(root, &FILE)?.get("cases")? } else { root };
        let mut time_ms = START_MS;
        Some(self.each(list, |reader, node| {
            let fields = reader.fields(node, &CASE)?;
            time_ms = reader.case_time(&fields, time_ms);
            let sets_clock =
                |key: &Key| matches!(key.name, "name" | "advance" | "time") || !fields.has(key.name);
            if (fields.has("advance") || fields.has("time")) && CASE.keys.iter().all(sets_clock) {
                return None;
            }
            reader.case(&fields, time_ms, source, policy)
        }))
    }

    /// The time of a case, given that of the one before it.
    fn case_time(&mut self, fields: &Fields<'_>, last_ms: u64) -> u64 {
        self.exclude(fields, "advance", "time", "keep one of the two");
        if let Some(node) = fields.get("time") {
            let time = parse_time(node.text().unwrap_or_default());
            return time.map_or_else(|fix| self.expected(node, "a time", fix), Some).unwrap_or(last_ms);
        }
        let advance = fields.get("advance").filter(|node| node.text() != Some("0"));
        last_ms + advance.and_then(|node| self.duration(node, "a time")).map_or(0, |(ms, _)| ms)
    }

    fn case(
        &mut self,
        fields: &Fields<'_>,
        time_ms: u64,
        source: &Arc<Source>,
        policy: &Policy,
    ) -> Option<TestCaseSpec> {
        self.require(fields, &["expect"]);
        let item = self.case_item(fields);
        let (expect, (kind, item)) = (self.case_expectation(fields, item), item?);
        let server = if kind == ItemKind::Resource { self.case_server(fields, policy) } else { None };
        let caller = fields.get("caller").and_then(|node| self.case_caller(node, policy));
        Some(TestCaseSpec {
            location: source.at(item.span),
            name: fields.get("name").and_then(|node| self.prose(node)),
            arguments: self.case_object(fields, "arguments"),
            caller: caller.unwrap_or_else(Caller::anonymous),
            session: fields.get("session").and_then(|node| self.name(node)).map(str::to_owned),
            category: self.word(fields, "category").and_then(Category::parse),
            time_ms,
            found: self.case_found(fields),
            approved: fields.get("approved").and_then(|node| self.boolean(node)).unwrap_or(false),
            result: fields.get("result").and_then(|node| self.case_result(node, kind, item)),
            kind,
            item: self.name(item)?.to_owned(),
            server,
            expect: expect?,
        })
    }

    /// The one key that says what the case uses, and its value.
    fn case_item<'a>(&mut self, fields: &Fields<'a>) -> Option<(ItemKind, &'a Node)> {
        let kinds = [ItemKind::Tool, ItemKind::Resource, ItemKind::Prompt];
        let mut given = kinds.into_iter().filter_map(|kind| Some((kind, fields.get(kind.as_str())?)));
        let Some((kind, node)) = given.next() else {
            if !fields.has_unknown {
                self.error(fields.node.span, "`tool` is missing", "add it, or `resource` or `prompt`");
            }
            return None;
        };
        for (other, _) in given {
            self.exclude(fields, other.as_str(), kind.as_str(), "start each case with its own `- `");
        }
        self.exclude(fields, "arguments", "resource", "a resource has no arguments, so remove them");
        for key in ["resource", "prompt"] {
            self.exclude(fields, "category", key, "only a tool has a category, so remove it");
        }
        for key in ["tool", "prompt"] {
            self.exclude(fields, "server", key, "put the alias in the name, as in `ALIAS__NAME`");
        }
        Some((kind, node))
    }

    fn case_server(&mut self, fields: &Fields<'_>, policy: &Policy) -> Option<String> {
        let aliases: Vec<&str> = policy.servers().iter().map(|spec| spec.alias.as_str()).collect();
        let Some(node) = fields.get("server") else {
            return aliases.first().filter(|_| aliases.len() == 1).map(|only| (*only).to_owned());
        };
        let alias = self.name(node)?;
        if aliases.contains(&alias) {
            return Some(alias.to_owned());
        }
        let fix = match did_you_mean(alias, aliases.iter().copied()) {
            Some(guess) => guess,
            None if aliases.is_empty() => "remove it, because the policy has no `servers`".to_owned(),
            None => format!("use {}", one_of(aliases)),
        };
        self.fail(node.span, format!("the policy has no server {}", quote(alias)), fix)
    }

    /// `{}` when absent or empty.
    fn case_object(&mut self, fields: &Fields<'_>, key: &str) -> Json {
        let object = fields.get(key).filter(|node| !node.is_null()).and_then(|node| match node.members() {
            Some(_) => self.json(node),
            None => self.expected(node, "a mapping", "write it as `{name: value}`"),
        });
        object.unwrap_or_else(Json::empty_object)
    }

    /// A plugin may ask under any key, so only the lookup itself shows whether an answer fits it. The mistakes
    /// that show without it are reported here, with their place in the file.
    fn case_found(&mut self, fields: &Fields<'_>) -> Json {
        for member in fields.get("found").and_then(Node::members).unwrap_or_default() {
            let has = |key: &str| member.value.get(key).is_some();
            let is_local = ["real_path:", "local_time:"].iter().any(|start| member.key.starts_with(start));
            if has("error") {
                self.fields(&member.value, &FAILED_ANSWER);
            } else if !(is_local || has("path") || has("hour")) {
                self.fields(&member.value, &SERVICE_ANSWER);
            }
        }
        self.case_object(fields, "found")
    }

    /// Plain text stands for a result of this kind of item that holds only that text.
    fn case_result(&mut self, node: &Node, kind: ItemKind, item: &Node) -> Option<Json> {
        if node.members().is_some() {
            return self.json(node);
        }
        let text = Json::string(node.text().unwrap_or_default());
        let block = Json::object([("type", Json::string("text")), ("text", text.clone())]);
        let (key, element) = match kind {
            ItemKind::Resource => {
                let uri = Json::string(item.text().unwrap_or_default());
                ("contents", Json::object([("uri", uri), ("text", text)]))
            }
            ItemKind::Prompt => {
                ("messages", Json::object([("role", Json::string("user")), ("content", block)]))
            }
            _ => ("content", block),
        };
        if node.text().is_none() {
            return self.expected(
                node,
                "a result",
                format!("write its text, or all of it as `{{{key}: [...]}}`"),
            );
        }
        Some(Json::object([(key, Json::array([element]))]))
    }

    fn case_caller(&mut self, node: &Node, policy: &Policy) -> Option<Caller> {
        let (mut caller, mut groups) = (Caller::anonymous(), None);
        if node.members().is_some() {
            let fields = self.fields(node, &CALLER)?;
            caller.id = fields.get("id").and_then(|id| self.name(id)).map_or(caller.id, str::to_owned);
            caller.claims = self.case_object(&fields, "claims");
            groups = fields
                .get("groups")
                .map(|list| self.each(list, |reader, group| reader.name(group).map(str::to_owned)));
        } else {
            caller.id = self.name(node)?.to_owned();
        }
        let named = policy.callers().iter().find(|named| named.id == caller.id);
        caller.groups = groups.or_else(|| named.map(|named| named.groups.clone())).unwrap_or_default();
        Some(caller)
    }

    fn case_expectation(
        &mut self,
        case: &Fields<'_>,
        item: Option<(ItemKind, &Node)>,
    ) -> Option<Expectation> {
        let node = case.get("expect")?;
        let Some(members) = node.members() else {
            let word = self.word(case, "expect")?;
            let (decision, code) =
                if DECISIONS.contains(&word) { (Some(word), None) } else { (None, Some(word)) };
            return Some(Expectation { decision, code, ..Expectation::default() });
        };
        if members.is_empty() {
            return self.fail(
                node.span,
                "this expects nothing",
                "add `decision`, `code`, `rule`, `reason`, `arguments` or `result`",
            );
        }
        let fields = self.fields(node, &EXPECT)?;
        if fields.has("result") && !case.has("result") {
            let fix = "add `result` beside `expect`, with what the server answers";
            self.error(fields.span_of("result"), "this expects a result, but the case has none", fix);
        }
        // Arguments that no server gets prove nothing, so a case that names no objection expects `allow`.
        let objects = ["code", "rule", "reason"].iter().any(|key| fields.has(key));
        Some(Expectation {
            decision: self.word(&fields, "decision").or((!objects).then_some("allow")),
            arguments: fields.has("arguments").then(|| self.case_object(&fields, "arguments")),
            result: fields
                .get("result")
                .zip(item)
                .and_then(|(node, (kind, item))| self.case_result(node, kind, item)),
            code: self.word(&fields, "code"),
            rule: fields.get("rule").and_then(|node| self.name(node)).map(str::to_owned),
            reason: fields.get("reason").and_then(|node| self.name(node)).map(str::to_owned),
        })
    }
}
