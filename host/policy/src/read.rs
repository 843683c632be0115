//! Compiles the YAML tree into a policy.
//!
//! Reading goes on after a mistake, so that one run reports them all. Whatever stands in for a bad
//! value is never used: a single error refuses the whole file.

mod approvals;
mod auth;
mod cases;
mod conditions;
mod counters;
mod headers;
mod limits;
mod plugins;
mod regexes;
mod servers;
mod tools;
mod values;
mod variables;
mod verdict;

use std::sync::Arc;

pub(crate) use self::cases::cases;
use self::values::Fields;
pub use self::verdict::plugin_charges;
use crate::audit::{Audit, AuditArguments, Selection};
use crate::caller::Audience;
use crate::keys;
use crate::names::{Names, Pattern};
use crate::path::Path;
use crate::policy::Policy;
use crate::problem::{Finding, Problems, Source, Span};
use crate::secret::PrivateLines;
use crate::yaml::{self, Node};

pub(crate) use variables::Variables;

pub(crate) fn policy(source: &Arc<Source>, variables: Variables<'_>) -> Result<Policy, Problems> {
    let mut reader = Reader { private: source.private.clone(), ..Reader::default() };
    let policy = match yaml::parse(&source.text, &mut reader.errors) {
        Ok(root) => reader.policy(&root, source, variables),
        Err(error) => reader.report(error),
    };
    policy.filter(|_| reader.errors.is_empty()).ok_or_else(|| Problems::errors(source, reader.errors))
}

/// Its methods return `None` for a value that is absent or already reported.
#[derive(Default)]
struct Reader {
    errors: Vec<Finding>,
    doubts: Vec<Finding>,
    regexes: regexes::Regexes,
    counters: counters::Counters,
    claims: limits::Claims,
    private: PrivateLines,
    /// Each caller id in a `for` or `except`.
    selected_ids: Vec<(String, Span)>,
}

impl Reader {
    fn policy(&mut self, root: &Node, source: &Arc<Source>, variables: Variables<'_>) -> Option<Policy> {
        let fields = self.fields(root, &keys::POLICY)?;
        self.word(&fields, "version");
        let hide = fields.get("hide").map(|node| self.hide(node)).unwrap_or_default();
        let tools = fields.get("tools").and_then(|node| self.tools(node)).unwrap_or_default();
        let auth = self.auth(&fields, variables);
        let (servers, server_defaults) =
            fields.get("servers").map(|node| self.servers(node, variables, auth.required)).unzip();
        let mut policy = Policy {
            source: Arc::clone(source),
            description: fields.get("description").and_then(|node| self.prose(node)),
            default: self.action(&fields, "default"),
            hide: Names::new(hide, &mut self.errors),
            tools: Names::new(tools, &mut self.errors),
            categories: fields.get("categories").and_then(|node| self.categories(node)).unwrap_or_default(),
            plugins: fields.get("plugins").map(|node| self.plugins(node, source)).unwrap_or_default(),
            resources: fields.has("resources").then(|| self.action(&fields, "resources")),
            prompts: fields.has("prompts").then(|| self.action(&fields, "prompts")),
            servers,
            server_defaults: server_defaults.unwrap_or_default(),
            auth,
            approvals: fields
                .get("approvals")
                .and_then(|node| self.approvals(node, variables))
                .unwrap_or_default(),
            audit: fields.get("audit").and_then(|node| self.audit(node)).unwrap_or_default(),
            doubts: Vec::new(),
        };
        if let Some(servers) = fields.get("servers") {
            self.check_aliases(&policy, servers);
        }
        self.doubt_unknown_ids(&policy.auth);
        policy.doubts = std::mem::take(&mut self.doubts);
        Some(policy)
    }

    fn hide(&mut self, node: &Node) -> Vec<(Pattern, Audience)> {
        self.each(node, |reader, item| {
            if item.members().is_none() {
                return Some((reader.pattern(item)?, Audience::default()));
            }
            let fields = reader.fields(item, &keys::HIDE)?;
            let audience = reader.audience(&fields);
            Some((reader.pattern(fields.get("tool")?)?, audience))
        })
    }

    fn audit(&mut self, node: &Node) -> Option<Audit> {
        let (fields, usual) = (self.fields(node, &keys::AUDIT)?, Audit::default());
        Some(Audit {
            arguments: self.audit_arguments(&fields).unwrap_or(usual.arguments),
            keep: fields.get("keep").and_then(|node| self.span_of_time(node)).unwrap_or(usual.keep),
        })
    }

    fn audit_arguments(&mut self, fields: &Fields<'_>) -> Option<AuditArguments> {
        let arguments = fields.get("arguments")?;
        if arguments.items().is_none() {
            return Some(match self.word(fields, "arguments")? {
                "full" => AuditArguments::Full,
                "none" => AuditArguments::None,
                _ => AuditArguments::Hash,
            });
        }
        let paths = self.each(arguments, |reader, item| match reader.path(item)? {
            path if path.is_argument() => Some(path),
            _ => reader.fail(item.span, "this path is not in the arguments", "start it with `args.`"),
        });
        Some(AuditArguments::Paths(Selection(distinct(paths))))
    }
}

/// In a fixed order, so that reordering a list changes no counter's identity.
fn distinct(mut paths: Vec<Path>) -> Vec<Path> {
    paths.sort_by(|a, b| a.text.cmp(&b.text));
    paths.dedup_by(|a, b| a.text == b.text);
    paths
}
