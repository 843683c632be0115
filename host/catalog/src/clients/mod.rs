//! Clients' configs: where they are, which servers they name, and putting the proxy in or taking it out.

mod entry;
mod file;
mod locations;
mod secrets;
mod server;
mod settings;
mod text;
mod variables;

#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use jsonc_parser::ast::{Object, Value as Node};
use jsonc_parser::common::Ranged;

use self::entry::Edit;
pub use self::entry::Wrapper;
pub use self::file::Backups;
use self::file::Encoding;
pub use self::locations::CLIENTS;
use self::locations::Dialect;
pub use self::server::{ConfiguredServer, Reason, Withheld};
use self::settings::Settings;
use self::text::ObjectText;
use self::variables::Scope;

/// A client's config file, as it was when read.
pub struct ClientConfig {
    path: PathBuf,
    bytes: Vec<u8>,
    encoding: Encoding,
    text: String,
    dialect: Dialect,
    entries: Vec<Entry>,
}

/// One server's place in the text.
struct Entry {
    name: String,
    /// The folder, for a server in one of Claude Code's per-project sections.
    project: Option<PathBuf>,
    start: usize,
    end: usize,
    text: ObjectText,
}

/// A new version of a config, not yet written.
pub struct Plan {
    /// What happens to each server, in the file's order.
    pub servers: Vec<(String, Outcome)>,
    bytes: Vec<u8>,
}

/// What a [`Plan`] does to one server.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// It is as it should be already.
    Same,
    /// Its entry changes.
    Changed {
        /// The entry's lines, each led by `+`, `-` or a space, with secrets masked.
        diff: Vec<String>,
        /// It is a remote server with no headers, so the client may have been signing in to it.
        may_use_oauth: bool,
        /// The variables that the wrapped entry reads as empty, as its client did.
        emptied: Vec<String>,
    },
    /// It cannot be wrapped, for this reason.
    Left(&'static str),
}

/// Why a config cannot be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The name is not one of [`CLIENTS`].
    #[error("there is no client called {0:?}; choose one of {all}", all = CLIENTS.join(", "))]
    Unknown(String),
    /// The client has no config at any of these paths.
    #[error("found no config of {0} at {paths}, so name its file", paths = either(.1))]
    Missing(String, Vec<PathBuf>),
    /// The system refused.
    #[error("cannot {0} {path}: {2}", path = .1.display())]
    Io(&'static str, PathBuf, io::Error),
    /// The content is not a config.
    #[error("{path} cannot be used: {1}", path = .0.display())]
    Invalid(PathBuf, String),
    /// Another program wrote the file after it was read.
    #[error("{path} has just been changed by another program, so it was left alone; try again", path = .0.display())]
    Raced(PathBuf),
}

fn either(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" or ")
}

impl ClientConfig {
    /// The client's configs, for this user and for the current folder. There is at least one.
    pub fn find(client_name: &str) -> Result<Vec<Self>, ClientError> {
        Self::locate(client_name)?.iter().map(|path| Self::open(path)).collect()
    }

    /// The paths that [`find`](Self::find) reads.
    pub fn locate(client_name: &str) -> Result<Vec<PathBuf>, ClientError> {
        let all =
            locations::candidates(client_name).ok_or_else(|| ClientError::Unknown(client_name.into()))?;
        // A config that may not be read is not missing, and opening it gives the cause.
        let is_refused = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        let (found, absent): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|path| path.metadata().map_or_else(is_refused, |it| it.is_file()));
        if found.is_empty() { Err(ClientError::Missing(client_name.into(), absent)) } else { Ok(found) }
    }

    /// Reads a config in any client's format.
    pub fn open(path: &Path) -> Result<Self, ClientError> {
        Self::parse(path, file::read(path)?)
    }

    fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self, ClientError> {
        let invalid = |cause: String| ClientError::Invalid(path.into(), cause);
        let (encoding, text) =
            Encoding::decode(&bytes).ok_or_else(|| invalid("it is neither UTF-8 nor UTF-16".into()))?;
        let entries = match text::parse(&text).map_err(invalid)? {
            Some(Node::Object(root)) => entries(&root, &text),
            Some(_) => return Err(invalid("it is not a JSON object".into())),
            None => Vec::new(),
        };
        Ok(Self { path: path.into(), bytes, encoding, text, dialect: Dialect::of(path), entries })
    }

    /// Where it was read from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file lies in a project, where someone other than the user may have written it.
    pub fn is_in_project(&self) -> bool {
        locations::workspace(&self.path).is_some()
    }

    /// Returns each server as its client would start it, or why it must not be started.
    /// A wrapped entry is reported as the server behind the proxy. The `hidden` variables count as unset.
    pub fn servers(&self, hidden: &[String]) -> Vec<Result<ConfiguredServer, Withheld>> {
        let settings = Settings::of(self);
        self.entries.iter().filter_map(|entry| self.server(entry, &settings, hidden)).collect()
    }

    fn server(
        &self,
        entry: &Entry,
        settings: &Result<Settings, ClientError>,
        hidden: &[String],
    ) -> Option<Result<ConfiguredServer, Withheld>> {
        let project = entry.project.clone().or_else(|| locations::workspace(&self.path));
        let value = entry::unwrap(&entry.text).as_ref().unwrap_or(&entry.text).value();
        let scope = Scope { dialect: self.dialect, workspace: project.as_deref(), hidden };
        let server = server::read(&entry.name, &value, scope)?;
        let unknown = |error: &ClientError| Some(Reason::UnknownSettings(error.to_string()));
        let objection = settings.as_ref().map_or_else(unknown, |settings| {
            settings.objection(&server, project.as_deref()).unwrap_or_else(|error| unknown(&error))
        });
        Some(match objection.or_else(|| server::objection(&value)) {
            Some(reason) => Err(Withheld { name: server.name, reason }),
            None => Ok(server),
        })
    }

    /// Plans to put the proxy in front of every server but those named in `skip`.
    pub fn wrap(&self, wrapper: &Wrapper, skip: &[String]) -> Plan {
        let settings = Settings::of(self);
        // The client's rules for commands and URLs would not recognise the server behind the proxy.
        let is_blocked = |entry: &Entry| {
            let server = self.server(entry, &settings, &[]);
            matches!(server, Some(Err(Withheld { reason: Reason::Blocked(_), .. })))
        };
        self.plan(|entry| {
            if skip.contains(&entry.name) {
                Edit::Left("--skip names it")
            } else if !entry::is_proxy(&entry.text.value()) && is_blocked(entry) {
                Edit::Left("the client's settings block it, and might not block it behind the proxy")
            } else {
                entry::wrap(&entry.text, wrapper, self.dialect)
            }
        })
    }

    /// Plans to take the proxy out, starting from the backup if nothing has changed since it was made.
    pub fn unwrap(&self, backups: &Backups) -> Plan {
        let undo = |entry: &Entry| entry::unwrap(&entry.text).map_or(Edit::Same, Edit::To);
        let mut plan = self.plan(undo);
        let original = backups.original(&self.path, &self.bytes);
        if let Some(original) = original.and_then(|bytes| Self::parse(&self.path, bytes).ok()) {
            plan.bytes = original.plan(undo).bytes;
        }
        plan
    }

    /// Keeps what `unwrap` needs to undo this plan exactly, and says where.
    pub fn back_up(&self, plan: &Plan, backups: &Backups) -> Result<PathBuf, ClientError> {
        let earlier = backups.original(&self.path, &self.bytes);
        backups.keep(&self.path, &plan.bytes, earlier.as_deref().unwrap_or(&self.bytes))
    }

    /// Replaces the file in one step, unless it has changed since it was read.
    pub fn apply(&self, plan: &Plan) -> Result<(), ClientError> {
        // A mistake in an edit must not cost the user their config.
        Self::parse(&self.path, plan.bytes.clone())?;
        file::replace(&self.path, &self.bytes, &plan.bytes)
    }

    fn plan(&self, edit: impl Fn(&Entry) -> Edit) -> Plan {
        let mut text = self.text.clone();
        let mut servers = Vec::new();
        // From the end, so that earlier spans stay true.
        for entry in self.entries.iter().rev() {
            let outcome = match edit(entry) {
                Edit::Same => Outcome::Same,
                Edit::Left(why) => Outcome::Left(why),
                Edit::To(new) => {
                    text.replace_range(entry.start..entry.end, new.as_str());
                    let old = entry.text.value();
                    let may_use_oauth =
                        entry::url_key(&old).is_some() && server::pairs(&old, "headers").is_empty();
                    let emptied = entry::unwrap(&new).map(|it| server::emptied(&it.value(), self.dialect));
                    let diff = secrets::diff(old, new.value());
                    Outcome::Changed { diff, may_use_oauth, emptied: emptied.unwrap_or_default() }
                }
            };
            let project = entry.project.as_ref().map(|folder| format!(" (in {})", folder.display()));
            servers.push((format!("{}{}", entry.name, project.unwrap_or_default()), outcome));
        }
        servers.reverse();
        Plan { servers, bytes: self.encoding.encode(&text) }
    }
}

impl Plan {
    /// How many entries it changes.
    pub fn changes(&self) -> usize {
        self.servers.iter().filter(|(_, outcome)| matches!(outcome, Outcome::Changed { .. })).count()
    }
}

fn entries(root: &Object<'_>, text: &str) -> Vec<Entry> {
    let mut sections = Vec::new();
    for (key, object) in objects(root) {
        match key {
            "mcpServers" | "servers" | "mcp.servers" => sections.push((None, object)),
            "mcp" => sections
                .extend(objects(object).filter(|(key, _)| *key == "servers").map(|(_, it)| (None, it))),
            "projects" => {
                for (folder, project) in objects(object) {
                    let own = objects(project).filter(|(key, _)| *key == "mcpServers");
                    sections.extend(own.map(|(_, it)| (Some(folder), it)));
                }
            }
            _ => {}
        }
    }
    let mut entries = Vec::new();
    for (project, section) in sections {
        entries.extend(objects(section).map(|(name, object)| Entry {
            name: name.into(),
            project: project.map(PathBuf::from),
            start: object.start(),
            end: object.end(),
            text: ObjectText::new(object.text(text)),
        }));
    }
    entries
}

/// The members that are objects themselves.
fn objects<'a, 'b>(object: &'b Object<'a>) -> impl Iterator<Item = (&'b str, &'b Object<'a>)> {
    object.properties.iter().filter_map(|member| Some((member.name.as_str(), member.value.as_object()?)))
}
