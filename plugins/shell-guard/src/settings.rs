//! The plugin's settings.

use callgate_sdk::{Otherwise, Value, json};
use path_rules::{Files, Roots, Rules, some};
use serde::Deserialize;

use crate::pattern::Pattern;
use crate::programs::Effect;
use crate::protect::Protected;
use crate::word::{is_variable_name, quoted};

/// Which commands may run. Made by deserialising the policy's `settings`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    /// Without it, whatever is not denied is allowed.
    pub(crate) allow: Option<Vec<Pattern>>,
    pub(crate) deny: Vec<Pattern>,
    /// The most that a command may do and still be allowed without an entry.
    pub(crate) built_in: Option<Effect>,
    pub(crate) set_variables: Vec<String>,
    pub(crate) show_variables: Vec<String>,
    pub(crate) rules: Rules,
    pub(crate) has_roots: bool,
    pub(crate) has_home: bool,
    has_base: bool,
    /// `None` under `protect: []`.
    pub(crate) protect: Option<Protected>,
    /// Whether `protect` has an entry that `rules` does not.
    pub(crate) protects_by_name: bool,
    pub(crate) argument: Option<String>,
    pub(crate) otherwise: Otherwise,
}

impl Settings {
    /// Whether it is known where relative paths start.
    pub(crate) fn knows_folder(&self, files: &impl Files) -> bool {
        self.has_base || files.folders().is_some_and(|it| it.working.is_some() || !it.roots.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(deserialize_with = "some")]
    allow: Option<Vec<Pattern>>,
    deny: Vec<Pattern>,
    read_only: bool,
    edits: bool,
    set_variables: Vec<String>,
    show_variables: Vec<String>,
    #[serde(deserialize_with = "some")]
    roots: Option<Roots>,
    base: Option<String>,
    home: Option<String>,
    deny_paths: Vec<String>,
    not_secret: Vec<String>,
    writable: Vec<String>,
    #[serde(deserialize_with = "some")]
    protect: Option<Vec<String>>,
    argument: Option<String>,
    otherwise: Otherwise,
}

pub(crate) fn schema() -> Value {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let mut properties = path_rules::settings_schema();
    for name in ["allow", "deny", "deny_paths", "set_variables", "show_variables"] {
        properties[name] = strings.clone();
    }
    properties["read_only"] = json!({"type": "boolean"});
    properties["edits"] = json!({"type": "boolean"});
    properties["argument"] = json!({"type": "string"});
    properties["otherwise"] = json!({"enum": ["deny", "require_approval"]});
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

impl Written {
    fn check(&self) -> Result<(), String> {
        if let Some(name) =
            self.set_variables.iter().chain(&self.show_variables).find(|it| !is_variable_name(it))
        {
            return Err(format!("{} is not the name of a variable", quoted(name)));
        }
        let problem = match &self.allow {
            _ if self.edits && !(self.read_only && self.roots.is_some()) => {
                "`edits` needs `read_only: true` and `roots`, such as `roots: auto`"
            }
            _ if self.read_only => return Ok(()),
            None if self.deny.is_empty() => {
                "give `allow` or `deny`, such as `allow: [ls, \"git status\"]`, or `read_only: true`"
            }
            Some(allow) if allow.is_empty() => "`allow` is empty; list a command, or deny the tool",
            _ => return Ok(()),
        };
        Err(problem.into())
    }
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        written.check()?;
        let protect = match &written.protect {
            Some(paths) if paths.is_empty() => None,
            paths => Some(Protected::new(paths.as_deref().unwrap_or_default())?),
        };
        // A relative entry has no fixed place, so only the check of the command's text can apply it.
        let is_placed = |path: &String| path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
        let (placed, relative): (Vec<_>, Vec<_>) = written.protect.into_iter().flatten().partition(is_placed);
        Ok(Self {
            allow: written.allow.or(written.read_only.then(Vec::new)),
            deny: written.deny,
            built_in: written.read_only.then_some(if written.edits { Effect::Edits } else { Effect::Reads }),
            set_variables: written.set_variables,
            show_variables: written.show_variables,
            has_roots: written.roots.is_some(),
            has_home: written.home.is_some(),
            has_base: written.base.is_some(),
            protects_by_name: !relative.is_empty(),
            rules: Rules::try_from(path_rules::Written {
                roots: written.roots,
                base: written.base,
                home: written.home,
                deny: written.deny_paths,
                not_secret: written.not_secret,
                writable: written.writable,
                protect: placed,
            })?,
            protect,
            argument: written.argument,
            otherwise: written.otherwise,
        })
    }
}
