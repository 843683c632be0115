//! What a plugin says of itself.

use std::sync::Arc;

use callgate_mcp::{Json, Kind, Strictness};
use callgate_policy::{Grant, plugin_object, plugin_text};
use callgate_sandbox::{Hook, Plugin};

use crate::clock::now_ms;

/// The answer of `describe`. Its text is the plugin's own: escape it before showing it.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the names are the ABI's")]
pub struct Description {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub needs: Vec<Grant>,
    pub settings_schema: Option<Json>,
    /// The hooks that are called: those that it exports, less `inspect` if it disowns that.
    pub hooks: Vec<Hook>,
}

impl Description {
    /// Asks a plugin, if it has `describe`. The error says what is wrong with it.
    pub async fn of(plugin: &Arc<Plugin>) -> Result<Self, String> {
        let mut hooks: Vec<_> = Hook::ALL.into_iter().filter(|hook| plugin.module().exports(*hook)).collect();
        if !hooks.contains(&Hook::Describe) {
            return Ok(Self { hooks, ..Self::default() });
        }
        let output = plugin
            .call(Hook::Describe, "{}", now_ms())
            .await
            .output
            .map_err(|failure| format!("in `describe`, {failure}"))?;
        let answer = plugin_object(output, Strictness::Strict, "the answer of `describe`")?;
        let member = |key| answer.get(key).filter(|value| !value.is_null());
        let words = |key| member(key).as_ref().and_then(plugin_text);
        if let Some(error) = words("error") {
            return Err(format!("`describe` failed: {error}"));
        }
        if ["needs", "hooks"].into_iter().filter_map(member).any(|list| list.kind() != Kind::Array) {
            return Err("`needs` and `hooks` must be lists".into());
        }
        let is_hook = |name: &Json| Hook::ALL.iter().any(|hook| name.is_str(hook.name()));
        if let Some(name) = member("hooks").iter().flat_map(Json::elements).find(|name| !is_hook(name)) {
            return Err(format!("its `hooks` has {:.80}, which is no hook", name.text()));
        }
        if member("hooks").is_some_and(|own| !own.elements().any(|hook| hook.is_str(Hook::Inspect.name()))) {
            hooks.retain(|hook| *hook != Hook::Inspect);
        }
        let grant = |name: Json| {
            name.as_str()
                .and_then(|name| Grant::parse(&name))
                .ok_or(format!("it needs {:.80}, which is no grant", name.text()))
        };
        Ok(Self {
            name: words("name"),
            version: words("version"),
            description: words("description"),
            needs: member("needs").iter().flat_map(Json::elements).map(grant).collect::<Result<_, _>>()?,
            settings_schema: member("settings_schema"),
            hooks,
        })
    }
}
