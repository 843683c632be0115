//! The arguments beside a command: its working folder, environment, shell and further words.

use serde_json::Value;

use super::Object;
use crate::syntax::Assignment;
use crate::word::{Part, Shape, Word, is_variable_name, lists, quoted};

const FOLDER_KEYS: &str = "cwd pwd dir directory folder path workdir workingdir workingdirectory workingfolder workdirectory \
    currentdir currentdirectory chdir projectdir projectpath projectroot workspacedir basedir";
const ENVIRONMENT_KEYS: &str =
    "env envs envvars envvariables environ environment environmentvariables environmentvars extraenv";
const ARGUMENT_KEYS: &str = "args arguments argv commandargs commandarguments params parameters flags";
const SHELLS: &str = "sh bash dash zsh";

pub(super) struct Context<'a> {
    /// Never empty.
    pub(super) folders: Vec<Word>,
    pub(super) environment: Vec<Assignment>,
    pub(super) arguments: Option<&'a Value>,
    pub(super) doubt: Option<String>,
}

impl<'a> Context<'a> {
    /// Looks in the command's own object, at the top of the call, and in objects such as `options` inside either.
    pub(super) fn of(
        object: &'a Object,
        top: &'a Object,
        command_key: &str,
        schema: Option<&Object>,
    ) -> Self {
        let mut context = Self { folders: Vec::new(), environment: Vec::new(), arguments: None, doubt: None };
        let near = || object.iter().chain(top.iter().filter(|_| object != top));
        let inner =
            near().filter_map(|(_, value)| value.as_object()).filter(|inner| *inner != object).flatten();
        for (key, value) in near()
            .chain(inner)
            .filter(|(key, value)| !key.eq_ignore_ascii_case(command_key) && !value.is_null())
        {
            let name = arguments::words(key).concat();
            let is_understood = if lists(FOLDER_KEYS, &name) {
                // A server ignores an argument that it does not have.
                if top.contains_key(key) && schema.is_some_and(|schema| !schema.contains_key(key)) {
                    context.folders.push(Word::default());
                }
                context.add_folder(value)
            } else if lists(ENVIRONMENT_KEYS, &name) {
                context.add_environment(value)
            } else if lists(ARGUMENT_KEYS, &name) && !value.is_object() {
                context.arguments.replace(value).is_none()
            } else {
                !lists("shell executable interpreter", &name)
                    || value.is_boolean()
                    || value.as_str().is_some_and(is_shell)
            };
            if !is_understood {
                context.doubt =
                    Some(format!("the argument {} could change what runs; leave it out", quoted(&name)));
            }
        }
        context.folders.dedup();
        if context.folders.is_empty() {
            context.folders.push(Word::default());
        }
        context
    }

    /// Some servers paste the folder into the command, after `cd`.
    fn add_folder(&mut self, value: &Value) -> bool {
        let Some(text) = value.as_str() else { return false };
        self.folders.push(path(text));
        !text.contains(|c: char| c.is_control() || "$`;&|<>\"'*?".contains(c))
    }

    /// Takes a map, or a list of `NAME=value` or of `{name, value}`.
    fn add_environment(&mut self, value: &Value) -> bool {
        let item = |item: &Value| match item {
            Value::String(text) => {
                text.split_once('=').and_then(|(name, value)| assignment(name, &value.into()))
            }
            _ => assignment(item.get("name").or(item.get("key"))?.as_str()?, &item["value"]),
        };
        let assignments: Option<Vec<_>> = match value {
            Value::Object(members) => members.iter().map(|(name, value)| assignment(name, value)).collect(),
            Value::Array(items) => items.iter().map(item).collect(),
            Value::String(text) => text.split_whitespace().map(|text| item(&text.into())).collect(),
            _ => None,
        };
        assignments.map(|assignments| self.environment.extend(assignments)).is_some()
    }
}

/// Some servers paste the variables in front of the command, so a value must be one plain word.
fn assignment(name: &str, value: &Value) -> Option<Assignment> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let is_plain =
        !text.contains(|c: char| c.is_whitespace() || c.is_control() || "$`;&|<>()\"'\\".contains(c));
    (is_variable_name(name) && is_plain)
        .then(|| Assignment { name: name.to_owned(), value: Word::new(&text) })
}

fn is_shell(path: &str) -> bool {
    path.is_empty()
        || ["", "/bin/", "/usr/bin/"]
            .iter()
            .any(|folder| path.strip_prefix(folder).is_some_and(|name| lists(SHELLS, name)))
}

/// A path as a server takes it from an argument.
pub(super) fn path(text: &str) -> Word {
    match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            Word::from_iter([Part::Home, Part::Text(rest.into())])
        }
        Some(_) => Part::Unknown(Shape::One).into(),
        None => Word::new(text),
    }
}
