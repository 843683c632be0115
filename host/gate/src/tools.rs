//! What a tool's definition means to the gate: its pin, its category, and whether clients see it.

use std::sync::Arc;

use callgate_mcp::{Json, printable};
use callgate_policy::{Caller, Category, Definition, Effect, PluginSource};

use crate::denial::{Code, Denial};
use crate::gate::{Gate, policy_name};
use crate::judge::Evaluation;
use crate::load::PolicySnapshot;

/// What is known of the tool that a call is for.
#[derive(Clone, Debug)]
pub enum Tool {
    /// Its server lists it so.
    Listed(Arc<Definition>),
    /// Why its definition cannot be had.
    Unknown(String),
    /// There is no server to ask. It is taken to be as it was pinned, and of this category or else of the one
    /// that its pin or its name shows.
    Assumed(Option<Category>),
    /// There is no server to ask, and a scan found it to be of this category.
    Scanned(Category),
}

impl PolicySnapshot {
    /// Whether judging a call to this tool takes its definition. Bundled plugins never read the category.
    pub fn needs_definition(&self, server: Option<&str>, tool: &str) -> bool {
        let mut others =
            self.policy().plugins().iter().filter(|spec| !matches!(spec.source, PluginSource::Builtin(_)));
        self.pins.is_some()
            || self.policy().has_categories()
            || others.any(|spec| spec.covers(&policy_name(server, tool)))
    }

    /// Whether a call that no server is asked about turns on a category that no pin gives.
    pub fn lacks_category(&self, server: Option<&str>, tool: &str) -> bool {
        // Under a lock file, a tool is either pinned or denied.
        self.pins.is_none() && self.needs_definition(server, tool)
    }

    /// Whether a client's list of tools may be another under `other`.
    pub fn lists_differently_from(&self, other: &Self) -> bool {
        let pins = |version: &Self| version.pins.as_ref().map(|pins| pins.to_text());
        !self.policy().hides_same_as(other.policy()) || pins(self) != pins(other)
    }
}

impl Gate {
    /// Whether lists of tools need filtering at all.
    pub fn filters_lists(&self, version: &PolicySnapshot) -> bool {
        !self.options.monitor && (version.pins.is_some() || version.policy().hides_anything())
    }

    /// Whether `caller` gets to see this member of a server's list.
    pub fn shows(
        &self,
        version: &PolicySnapshot,
        server: Option<&str>,
        tool: &Json,
        caller: &Caller,
    ) -> bool {
        if !self.filters_lists(version) {
            return true;
        }
        let Some(name) = tool.get("name").and_then(|name| Some(policy_name(server, &name.as_str()?))) else {
            return false;
        };
        if version.policy().hides(&name, caller) {
            return false;
        }
        let is_accepted =
            version.pins.as_ref().is_none_or(|pins| pins.accept(&name, &Definition::new(tool.clone())));
        if !is_accepted {
            tracing::warn!("{} is new or has changed, and is withheld: see `callgate pin`", printable(&name));
        }
        is_accepted
    }
}

impl Evaluation<'_> {
    pub(crate) fn check_pin(&mut self) -> Result<(), Denial> {
        let Some(pins) = &self.version.pins else { return Ok(()) };
        let why = match &self.tool {
            _ if pins.definitions(&self.subject.tool).is_empty() => {
                "the tool is new since the tools were pinned".into()
            }
            Tool::Listed(listed) if !pins.accept(&self.subject.tool, listed) => {
                "the tool has changed since it was pinned".into()
            }
            Tool::Unknown(cause) => format!("the tool cannot be held against its pin: {cause}"),
            _ => {
                self.trace.record("pins", Effect::Pass, || "it is pinned".into());
                return Ok(());
            }
        };
        self.trace.record("pins", Effect::Deny, || why.clone());
        Err(Denial { rule: Some("pins".into()), ..Denial::new(Code::ToolChanged, why) })
    }

    pub(crate) fn find_category(&mut self) -> Result<(), Denial> {
        let has_rules = self.version.policy().has_categories();
        let (category, how) =
            match (&self.tool, self.version.pins.as_ref().and_then(|pins| pins.category(&self.subject.tool)))
            {
                (Tool::Listed(listed), _) => (listed.category(), "by its definition"),
                (Tool::Assumed(Some(category)), _) => (*category, "as given"),
                (Tool::Assumed(None), Some(pinned)) => (pinned, "by its pinned definition"),
                (Tool::Scanned(category), _) => (*category, "by its scanned record"),
                (Tool::Assumed(None), None) => (
                    Definition::new(Json::object([("name", Json::string(&self.subject.server_tool))]))
                        .category(),
                    "by its name alone; its definition may show more",
                ),
                (Tool::Unknown(cause), _) if has_rules => {
                    return Err(Denial {
                        rule: Some("categories".into()),
                        ..Denial::new(Code::Denied, format!("the tool's category cannot be known: {cause}"))
                    });
                }
                (Tool::Unknown(_), _) => return Ok(()),
            };
        if has_rules {
            self.trace.record("category", Effect::Pass, || format!("{}, {how}", category.as_str()));
        }
        self.subject.category = Some(category);
        Ok(())
    }
}
