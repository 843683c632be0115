//! The paths that a call mentions.

use callgate_sdk::{Call, Kind};
use path_rules::{Access, Request, Syntax};

use crate::key::{Name, Role};
use crate::tool::Tool;
use crate::{Settings, resource, search};

pub(crate) const MAX_MENTIONS: usize = 4096;

#[derive(Default)]
pub(crate) struct Mentions {
    pub(crate) paths: Vec<Mention>,
    /// Why a path argument could not be read, if one could not.
    pub(crate) malformed: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Mention {
    /// Starts a reason.
    pub(crate) subject: String,
    pub(crate) path: String,
    pub(crate) syntax: Syntax,
    pub(crate) access: Access,
    pub(crate) from: Option<String>,
}

impl Mention {
    pub(crate) fn new(place: &str, path: &str, syntax: Syntax, access: Access) -> Self {
        Self { subject: format!("`{place}`"), path: path.to_owned(), syntax, access, from: None }
    }

    pub(crate) fn request(&self) -> Request<'_> {
        Request { path: &self.path, syntax: self.syntax, access: self.access, from: self.from.as_deref() }
    }
}

impl Mentions {
    pub(crate) fn of(call: &Call, settings: &Settings) -> Result<Self, String> {
        let mut mentions = Self::default();
        if call.kind == Kind::Resource {
            let read = |path: &String| Mention::new("", path, Syntax::Argument, Access::Read);
            let paths = resource::paths(&call.name);
            mentions
                .paths
                .extend(paths.iter().map(|path| Mention { subject: "the resource".into(), ..read(path) }));
        } else if let Some(keys) = &settings.arguments {
            mentions.add_listed(call, keys)?;
        } else {
            mentions = search::run(call)?;
        }
        Ok(mentions)
    }

    fn add_listed(&mut self, call: &Call, keys: &[String]) -> Result<(), String> {
        let given: Vec<_> = keys.iter().map(|key| (key, Name::new(key), self.strings(call, key))).collect();
        let ends = given.iter().filter(|(_, name, paths)| name.role() != Role::Context && !paths.is_empty());
        let tool = if ends.count() > 1 { Tool::of(call)?.with_two_ends() } else { Tool::of(call)? };
        for (key, name, paths) in &given {
            for (index, path) in paths.iter().enumerate() {
                let place = if paths.len() == 1 { (*key).clone() } else { format!("{key}[{index}]") };
                self.push(Mention::new(&place, path, Syntax::Argument, tool.access(name)))?;
            }
        }
        Ok(())
    }

    /// A top-level string or list of strings. Any other value is noted as malformed.
    pub(crate) fn strings(&mut self, call: &Call, key: &str) -> Vec<String> {
        call.strings(key).unwrap_or_else(|error| {
            self.malformed.get_or_insert(error.into());
            Vec::new()
        })
    }

    pub(crate) fn push(&mut self, mention: Mention) -> Result<(), String> {
        if self.paths.len() == MAX_MENTIONS {
            return Err("the call has too many paths to judge; send fewer at a time".into());
        }
        self.paths.push(mention);
        Ok(())
    }
}
