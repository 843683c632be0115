//! A compiled policy file.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use callgate_mcp::decode_text;

use crate::approvals::Approvals;
use crate::audit::Audit;
use crate::auth::{Auth, Jwt, NamedCaller};
use crate::caller::{Audience, Caller};
use crate::category::Category;
use crate::condition::Condition;
use crate::limit::{Cost, Limit, Per};
use crate::names::Names;
use crate::plugin::PluginSpec;
use crate::problem::{Finding, Problems, Source, Span};
use crate::read::{self, Variables};
use crate::server::ServerSpec;
use crate::trace::RuleId;

/// The size of the largest policy file that loads.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// One version of the policy. It never changes; a reload makes another.
#[derive(Debug)]
pub struct Policy {
    pub(crate) source: Arc<Source>,
    pub(crate) description: Option<String>,
    /// What happens to a tool that no entry lists.
    pub(crate) default: Action,
    pub(crate) hide: Names<Audience>,
    pub(crate) tools: Names<Entry>,
    pub(crate) categories: Vec<(Category, Entry)>,
    pub(crate) plugins: Vec<PluginSpec>,
    pub(crate) resources: Option<Action>,
    pub(crate) prompts: Option<Action>,
    pub(crate) servers: Option<Vec<ServerSpec>>,
    /// By alias, for the servers that have a `default` of their own.
    pub(crate) server_defaults: HashMap<String, Action>,
    pub(crate) auth: Auth,
    pub(crate) approvals: Approvals,
    pub(crate) audit: Audit,
    /// What reading the file found suspect, short of an error.
    pub(crate) doubts: Vec<Finding>,
}

impl Policy {
    /// Compiles a YAML or JSON policy. `file_name` is only used in reports.
    ///
    /// A `${VAR}` stays as it is written, tokens included, so the result is for commands that reach no
    /// server and serve no client.
    pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Self, Problems> {
        Self::compile(file_name, bytes, None)
    }

    /// Compiles a policy with its variables expanded. One that is unset and has no default is an error.
    pub fn parse_with(
        file_name: &str,
        bytes: &[u8],
        variables: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Problems> {
        Self::compile(file_name, bytes, Some(variables))
    }

    fn compile(file_name: &str, bytes: &[u8], variables: Variables<'_>) -> Result<Self, Problems> {
        let unreadable = |message: String, fix: &str| {
            let error = Finding::new(Span::START, message, fix);
            Problems::errors(&Source::new(file_name, String::new()), [error])
        };
        if bytes.len() > MAX_FILE_BYTES {
            let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(unreadable(message, "cover similar tools with one glob"));
        }
        match decode_text(bytes) {
            Ok(text) => read::policy(&Source::new(file_name, text), variables),
            Err(error) => Err(unreadable(format!("the file is not text: {error}"), "save it as UTF-8")),
        }
    }

    /// The file's `description`.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// How many entries `tools` has.
    pub fn entry_count(&self) -> usize {
        self.tools.iter().count()
    }

    /// How many rules there are, counting an entry's own `action` or `rate_limit` as one.
    pub fn rule_count(&self) -> usize {
        self.rules().count()
    }

    /// Every rule's place and name.
    pub fn rules(&self) -> impl Iterator<Item = (RuleId, &str)> {
        let entries =
            self.tools.iter().map(|(_, entry)| entry).chain(self.categories.iter().map(|(_, entry)| entry));
        entries.flat_map(|entry| &entry.rules).map(|rule| (rule.id, rule.name.as_str()))
    }

    /// Whether the file has rules by category.
    pub fn has_categories(&self) -> bool {
        !self.categories.is_empty()
    }

    /// Whether a rule's verdict on this tool may depend on the arguments.
    pub fn reads_arguments(&self, tool: &str, category: Option<Category>) -> bool {
        let reads = |rule: &Rule| {
            rule.when.is_some()
                || rule.conditions.is_some()
                || rule
                    .limits
                    .iter()
                    .any(|limit| matches!(limit.cost, Cost::From(_)) || matches!(limit.per, Per::Paths(_)))
        };
        self.entries_for(tool, category).any(|(_, entry)| entry.rules.iter().any(reads))
    }

    /// The tool's own, globs, `"*"`, then its category's.
    pub(crate) fn entries_for<'a>(
        &'a self,
        tool: &str,
        category: Option<Category>,
    ) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let by_category = self.categories.iter().filter(move |(own, _)| Some(*own) == category);
        let by_name = self.tools.matching(tool).map(|(pattern, entry)| (pattern.text.as_str(), entry));
        by_name.chain(by_category.map(|(category, entry)| (category.as_str(), entry)))
    }

    /// The `plugins` entries, in file order.
    pub fn plugins(&self) -> &[PluginSpec] {
        &self.plugins
    }

    /// Whether the file has `servers`, even with none in it.
    pub fn has_servers(&self) -> bool {
        self.servers.is_some()
    }

    /// The `servers` entries, in file order.
    pub fn servers(&self) -> &[ServerSpec] {
        self.servers.as_deref().unwrap_or_default()
    }

    /// Whether the file has `callers` or `auth`, even if they admit nobody.
    pub fn requires_callers(&self) -> bool {
        self.auth.required
    }

    /// The `callers` entries, in file order.
    pub fn callers(&self) -> &[NamedCaller] {
        &self.auth.callers
    }

    /// The variables that callers' tokens use, which no child may inherit.
    pub fn token_variables(&self) -> &[String] {
        &self.auth.token_variables
    }

    /// The value of `auth.jwt`.
    pub fn jwt(&self) -> Option<&Jwt> {
        self.auth.jwt.as_ref()
    }

    /// Whether clients may use a server's resources. `server` is its alias, if it has one.
    pub fn allows_resources(&self, server: Option<&str>) -> bool {
        self.allows(self.resources, server)
    }

    /// Whether clients may use a server's prompts. `server` is its alias, if it has one.
    pub fn allows_prompts(&self, server: Option<&str>) -> bool {
        self.allows(self.prompts, server)
    }

    fn allows(&self, written: Option<Action>, server: Option<&str>) -> bool {
        written
            .or_else(|| self.has_servers().then(|| self.default_for(server)))
            .is_none_or(|action| action == Action::Allow)
    }

    /// The server's own `default`, or else the file's.
    pub(crate) fn default_for(&self, server: Option<&str>) -> Action {
        server.and_then(|alias| self.server_defaults.get(alias)).copied().unwrap_or(self.default)
    }

    /// How calls wait for a person.
    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// What the audit log keeps.
    pub fn audit(&self) -> &Audit {
        &self.audit
    }

    /// Whether `tool` is left out of the lists that `caller` sees.
    pub fn hides(&self, tool: &str, caller: &Caller) -> bool {
        self.hide.matching(tool).any(|(_, audience)| audience.includes(caller))
    }

    /// Whether tool lists need filtering at all.
    pub fn hides_anything(&self) -> bool {
        self.hide.iter().next().is_some()
    }

    /// Whether two callers may see different tool lists.
    pub fn hiding_depends_on_caller(&self) -> bool {
        self.hide.iter().any(|(_, audience)| !audience.is_everyone())
    }

    /// Whether both policies have the same `hide` entries, in any order.
    pub fn hides_same_as(&self, other: &Self) -> bool {
        self.hidden() == other.hidden()
    }

    fn hidden(&self) -> BTreeSet<(&str, &Audience)> {
        self.hide.iter().map(|(pattern, audience)| (pattern.text.as_str(), audience)).collect()
    }
}

/// Whether an objection stops the call or is only recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It stops the call.
    Enforce,
    /// It is recorded, and the call goes on.
    Monitor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Allow,
    Deny,
    RequireApproval,
}

/// What stands under one name in `tools`.
#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub(crate) audience: Audience,
    /// The entry's own `action` and `rate_limit` come first, as an unnamed rule.
    pub(crate) rules: Vec<Rule>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    /// The rule's `name`, or else its entry's.
    pub(crate) name: String,
    pub(crate) id: RuleId,
    pub(crate) audience: Audience,
    pub(crate) mode: Mode,
    pub(crate) when: Option<Condition>,
    pub(crate) conditions: Option<Condition>,
    /// What happens once the rule applies and its conditions hold.
    pub(crate) action: Action,
    /// What happens when they do not hold.
    pub(crate) otherwise: Action,
    pub(crate) limits: Vec<Limit>,
    pub(crate) reason: Option<String>,
}
