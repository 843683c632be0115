//! What a plugin says of itself.

use std::sync::Arc;

use callgate_mcp::{ItemKind, Json, Kind, Strictness};
use callgate_policy::{Grant, Scope, plugin_object, plugin_text};
use callgate_sandbox::{Hook, Plugin};

use crate::clock::now_ms;

/// The answer of `describe`. Its text is the plugin's own: escape it before showing it.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names are the ABI's")]
pub struct Description {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub needs: Vec<Grant>,
    pub settings_schema: Option<Json>,
    /// The hooks that are called: those that it exports, less `inspect` if its `hooks` leaves that out.
    pub hooks: Vec<Hook>,
    pub judges: Vec<InputKind>,
    /// Who shares its state, unless its entry in the policy says.
    pub state_per: Option<Scope>,
    /// The items without which it cannot do its job. Its entry must cover each of them.
    pub must_see: Vec<(ItemKind, String)>,
}

/// What a plugin can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// A request for a tool, a resource or a prompt, and the response to it.
    Item(ItemKind),
    /// A server's log message or progress message.
    Notification,
}

impl Description {
    /// Asks a plugin, if it has `describe`. The error says what is wrong with the answer.
    pub async fn of(plugin: &Arc<Plugin>) -> Result<Self, String> {
        let exported: Vec<_> = Hook::ALL.into_iter().filter(|hook| plugin.module().exports(*hook)).collect();
        if !exported.contains(&Hook::Describe) {
            return Self::parse(&Json::empty_object(), exported);
        }
        let run = plugin.call(Hook::Describe, "{}", now_ms()).await;
        let output = run.output.map_err(|failure| format!("in `describe`, {failure}"))?;
        Self::parse(&plugin_object(output, Strictness::Strict, "the answer of `describe`")?, exported)
    }

    fn parse(answer: &Json, mut hooks: Vec<Hook>) -> Result<Self, String> {
        let text = |key| member(answer, key).as_ref().and_then(plugin_text);
        if let Some(error) = text("error") {
            return Err(format!("`describe` failed: {error}"));
        }
        let hook = |name: &str| Hook::ALL.into_iter().find(|hook| hook.name() == name);
        if list(answer, "hooks", "hook", hook)?.is_some_and(|own| !own.contains(&Hook::Inspect)) {
            hooks.retain(|hook| *hook != Hook::Inspect);
        }
        let judges = list(answer, "judges", "kind of input", InputKind::parse)?;
        if judges.as_ref().is_some_and(Vec::is_empty) {
            return Err("its `judges` is empty, so it would judge nothing".into());
        }
        Ok(Self {
            name: text("name"),
            version: text("version"),
            description: text("description"),
            needs: list(answer, "needs", "grant", Grant::parse)?.unwrap_or_default(),
            settings_schema: member(answer, "settings_schema"),
            hooks,
            judges: judges.unwrap_or_else(|| vec![InputKind::Item(ItemKind::Tool)]),
            state_per: member(answer, "state_per").map(|word| state_scope(&word)).transpose()?,
            must_see: member(answer, "must_see").map_or(Ok(Vec::new()), |items| required_items(&items))?,
        })
    }
}

impl InputKind {
    /// Its word in `judges`, and in the input's `kind`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Item(kind) => kind.as_str(),
            Self::Notification => "notification",
        }
    }

    fn parse(word: &str) -> Option<Self> {
        let items = [ItemKind::Tool, ItemKind::Resource, ItemKind::Prompt].map(Self::Item);
        items.into_iter().chain([Self::Notification]).find(|kind| kind.as_str() == word)
    }
}

/// Only the policy can share a state between callers.
fn state_scope(word: &Json) -> Result<Scope, String> {
    let scope = word.as_str().and_then(|word| Scope::parse(&word)).filter(|scope| *scope != Scope::Global);
    scope.ok_or_else(|| r#"its `state_per` must be "session" or "caller""#.into())
}

fn required_items(must_see: &Json) -> Result<Vec<(ItemKind, String)>, String> {
    if must_see.kind() != Kind::Object {
        return Err("its `must_see` must be an object".into());
    }
    let mut items = Vec::new();
    for (key, kind) in [("tools", ItemKind::Tool), ("resources", ItemKind::Resource)] {
        items.extend(list(must_see, key, "name", |name| Some((kind, name.to_owned())))?.unwrap_or_default());
    }
    Ok(items)
}

fn member(object: &Json, key: &str) -> Option<Json> {
    object.get(key).filter(|value| !value.is_null())
}

/// Reads a list of words. `noun` says in an error what each should be.
fn list<T>(
    object: &Json,
    key: &str,
    noun: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<Vec<T>>, String> {
    let Some(words) = member(object, key) else { return Ok(None) };
    if words.kind() != Kind::Array {
        return Err(format!("its `{key}` must be a list"));
    }
    let read = |word: Json| {
        let parsed = word.as_str().and_then(|word| parse(&word));
        parsed.ok_or_else(|| format!("its `{key}` has {:.80}, which is no {noun}", word.text()))
    };
    words.elements().map(read).collect::<Result<_, _>>().map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(answer: &str) -> Result<Description, String> {
        Description::parse(&Json::parse(answer).unwrap(), Vec::new())
    }

    #[test]
    fn a_plugin_that_does_not_say_what_it_judges_sees_only_tool_calls() {
        assert_eq!(parse("{}").unwrap().judges, [InputKind::Item(ItemKind::Tool)]);
        let judges = parse(r#"{"judges": ["prompt", "notification"]}"#).unwrap().judges;
        assert_eq!(judges, [InputKind::Item(ItemKind::Prompt), InputKind::Notification]);
    }

    #[test]
    fn an_unclear_description_is_refused_with_its_cause() {
        for (answer, cause) in [
            (r#"{"judges": []}"#, "would judge nothing"),
            (r#"{"judges": "tool"}"#, "`judges` must be a list"),
            (r#"{"judges": ["method"]}"#, r#""method", which is no kind of input"#),
            (r#"{"state_per": "global"}"#, r#""session" or "caller""#),
            (r#"{"must_see": ["send"]}"#, "`must_see` must be an object"),
        ] {
            let error = parse(answer).unwrap_err();
            assert!(error.contains(cause), "{answer}: {error}");
        }
    }
}
