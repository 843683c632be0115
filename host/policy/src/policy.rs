//! A compiled policy file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use callgate_mcp::ItemKind;

use crate::approvals::Approvals;
use crate::audit::Audit;
use crate::auth::{Auth, Jwt, NamedCaller};
use crate::call::Item;
use crate::caller::{Audience, Caller};
use crate::category::Category;
use crate::condition::Condition;
use crate::environment::Environment;
use crate::limit::{Cost, Limit, LimitSpec, Per};
use crate::names::{Names, Pattern};
use crate::plugin::PluginSpec;
use crate::problem::{Finding, Problems, Source};
use crate::read;
use crate::server::ServerSpec;
use crate::trace::RuleId;
use crate::uri::{Readings, UriGlobs};

/// The size of the largest policy file that loads.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// One version of the policy. It never changes; a reload makes another.
#[derive(Debug)]
pub struct Policy {
    pub(crate) source: Arc<Source>,
    pub(crate) description: Option<String>,
    /// What happens to an item that no entry lists.
    pub(crate) default: Action,
    pub(crate) hide: Names<Audience>,
    pub(crate) hide_denied: bool,
    pub(crate) tools: Names<Entry>,
    pub(crate) resources: UriGlobs<Entry>,
    pub(crate) prompts: Names<Entry>,
    /// Set if `resources` is `allow` or `deny`. It then has no entries, and `default` does not apply.
    pub(crate) all_resources: Option<Action>,
    /// The same for `prompts`.
    pub(crate) all_prompts: Option<Action>,
    pub(crate) methods: Names<()>,
    pub(crate) categories: Vec<(Category, Entry)>,
    pub(crate) plugins: Vec<PluginSpec>,
    pub(crate) servers: Option<Vec<ServerSpec>>,
    /// By alias, for the servers that have a `default` of their own.
    pub(crate) server_defaults: HashMap<String, Action>,
    /// By alias, for the servers that are not for everyone. Kept apart, so that editing one restarts no server.
    pub(crate) server_audiences: BTreeMap<String, Audience>,
    pub(crate) auth: Auth,
    pub(crate) approvals: Approvals,
    pub(crate) audit: Audit,
    pub(crate) secret_variables: Vec<String>,
    pub(crate) reads_time: bool,
    /// The warnings that were found while reading the file.
    pub(crate) doubts: Vec<Finding>,
}

impl Policy {
    /// Compiles a YAML or JSON policy. `file_name` is only used in reports.
    ///
    /// A `${VAR}` stays as it is written, tokens included, and no data file is read. The result is therefore
    /// for commands that reach no server and serve no client.
    pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Self, Problems> {
        Self::parse_with(file_name, bytes, Environment::default())
    }

    /// Compiles a policy with its variables and data files.
    pub fn parse_with(file_name: &str, bytes: &[u8], environment: Environment<'_>) -> Result<Self, Problems> {
        read::policy(&read::source(file_name, bytes, "cover similar tools with one glob")?, environment)
    }

    /// The file's `description`.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// How many entries `tools`, `resources` and `prompts` have.
    pub fn entry_count(&self) -> usize {
        self.tools.iter().len() + self.resources.iter().len() + self.prompts.iter().len()
    }

    /// How many rules there are, counting an entry's own `action` or `rate_limit` as one.
    pub fn rule_count(&self) -> usize {
        self.rules().count()
    }

    /// Every rule's place and name.
    pub fn rules(&self) -> impl Iterator<Item = (RuleId, &str)> {
        self.all_rules().map(|rule| (rule.id, rule.name.as_str()))
    }

    /// Every rule's limits.
    pub fn limits(&self) -> impl Iterator<Item = LimitSpec<'_>> {
        self.all_rules().flat_map(|rule| {
            rule.limits.iter().map(|limit| LimitSpec {
                identity: &limit.identity,
                rule: &rule.name,
                max: limit.max,
            })
        })
    }

    fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        let named = self.tools.iter().chain(self.resources.iter()).chain(self.prompts.iter());
        let entries = named.map(|(_, entry)| entry).chain(self.categories.iter().map(|(_, entry)| entry));
        entries.flat_map(|entry| &entry.rules)
    }

    /// Whether the file has rules by category.
    pub fn has_categories(&self) -> bool {
        !self.categories.is_empty()
    }

    /// Whether a rule's verdict on this item may depend on the arguments.
    pub fn reads_arguments(&self, item: Item<'_>, category: Option<Category>) -> bool {
        let reads = |rule: &Rule| {
            rule.when.iter().chain(&rule.conditions).any(Condition::reads_request)
                || rule
                    .limits
                    .iter()
                    .any(|limit| matches!(limit.cost, Cost::From(_)) || matches!(limit.per, Per::Paths(_)))
        };
        // A resource has no arguments, so its entries are not looked up.
        self.entries_for(item, None, category).any(|(_, entry)| entry.rules.iter().any(reads))
    }

    /// Whether any rule has a condition on the time.
    pub fn reads_time(&self) -> bool {
        self.reads_time
    }

    /// Every entry for items of this kind, in file order.
    pub(crate) fn entries(&self, kind: ItemKind) -> std::slice::Iter<'_, (Pattern, Entry)> {
        match kind {
            ItemKind::Tool => self.tools.iter(),
            ItemKind::Resource => self.resources.iter(),
            ItemKind::Prompt => self.prompts.iter(),
            ItemKind::Method => std::slice::Iter::default(),
        }
    }

    /// The item's own entry, matching globs, `"*"`, then a tool's category. A resource is found by `uri`.
    pub(crate) fn entries_for<'a>(
        &'a self,
        item: Item<'_>,
        uri: Option<&Readings>,
        category: Option<Category>,
    ) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let (by_name, category) = match item.kind {
            ItemKind::Tool => (Some(self.tools.matching(item.name)), category),
            ItemKind::Prompt => (Some(self.prompts.matching(item.name)), None),
            ItemKind::Resource | ItemKind::Method => (None, None),
        };
        let by_uri = uri.map(|uri| self.resources.matching(uri)).unwrap_or_default();
        let by_category = self.categories.iter().filter(move |(own, _)| Some(*own) == category);
        let named = by_name.into_iter().flatten().chain(by_uri);
        named
            .map(|(pattern, entry)| (pattern.text.as_str(), entry))
            .chain(by_category.map(|(category, entry)| (category.as_str(), entry)))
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

    /// The variables that hold Callgate's own secrets, such as tokens and the webhook. No child may inherit them.
    pub fn secret_variables(&self) -> &[String] {
        &self.secret_variables
    }

    /// The variables that callers' tokens use.
    pub fn token_variables(&self) -> &[String] {
        &self.auth.token_variables
    }

    /// The entries of `auth.jwt`, in file order.
    pub fn issuers(&self) -> &[Jwt] {
        &self.auth.issuers
    }

    /// The entry of `auth.jwt` for the issuer of the caller's token, if the caller has a JWT.
    pub fn issuer_of(&self, caller: &Caller) -> Option<&Jwt> {
        let issuer = caller.claims.get("iss")?;
        self.issuers().iter().find(|jwt| issuer.is_str(&jwt.issuer))
    }

    /// What happens to an item that no entry lists: what `resources` or `prompts` says of all of them, or else
    /// the server's own `default`, or else the file's.
    pub(crate) fn default_for(&self, kind: ItemKind, server: Option<&str>) -> Action {
        let of_server = || server.and_then(|alias| self.server_defaults.get(alias)).copied();
        self.action_for_all(kind).or_else(of_server).unwrap_or(self.default)
    }

    /// The value of `resources` or `prompts`, if it is `allow` or `deny`.
    pub(crate) fn action_for_all(&self, kind: ItemKind) -> Option<Action> {
        match kind {
            ItemKind::Resource => self.all_resources,
            ItemKind::Prompt => self.all_prompts,
            ItemKind::Tool | ItemKind::Method => None,
        }
    }

    /// How calls wait for a person.
    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// What the audit log keeps.
    pub fn audit(&self) -> &Audit {
        &self.audit
    }

    /// Whether `hide` covers `tool` for this caller.
    pub fn hides(&self, tool: &str, caller: &Caller) -> bool {
        self.hide.matching(tool).any(|(_, audience)| audience.includes(caller))
    }

    /// Whether `hide` has any entry.
    pub fn hides_anything(&self) -> bool {
        self.hide.iter().next().is_some()
    }

    /// Whether lists leave out what their caller can never use.
    pub fn hides_denied(&self) -> bool {
        self.hide_denied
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

/// What stands under one name in `tools`, `resources`, `prompts` or `categories`.
#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub(crate) audience: Audience,
    /// The entry's own `action` and `rate_limit` come first, as an unnamed rule.
    pub(crate) rules: Vec<Rule>,
}

impl Entry {
    /// Whether the entry admits what `pattern` matches. A `"*"` with rules only adds them to every item, so
    /// that a shared limit never undoes `default: deny`. Among tools, no `"*"` admits anything.
    pub(crate) fn lists(&self, kind: ItemKind, pattern: &Pattern) -> bool {
        !pattern.is_wildcard() || (kind != ItemKind::Tool && self.rules.is_empty())
    }

    /// The enforced rules whose `action` applies to every request of their callers.
    pub(crate) fn unconditional_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules
            .iter()
            .filter(|rule| rule.mode == Mode::Enforce && rule.when.is_none() && rule.conditions.is_none())
    }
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
