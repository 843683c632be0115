//! What a tool does with its paths, judged by its name and its definition.
//!
//! An agent can add any argument to a call, so only those that the schema declares can make the guard more lenient.

use callgate_sdk::{Call, Kind, Value};
use path_rules::Access;

use crate::key::{Name, Role};

const DELETING: [&str; 6] = ["delete", "remove", "unlink", "rmdir", "erase", "trash"];
const WRITING: &str = "write edit create save append insert replace update modify patch apply put set touch chmod \
    chown link symlink truncate extract unzip download export fix format restore overwrite generate";
const LISTING: &str = "list ls tree stat info exist glob";
const READING: &str = "read get show view cat head tail search find grep diff log status blame open load inspect \
    analyze check count describe query preview lint test run execute upload attach parse stage unstage commit";
/// With no clearer verb in its name, such a tool saves what it captures, even if it claims only to read.
const CAPTURING: &str = "screenshot snapshot capture record pdf dump";
const SAVING: [&str; 5] = ["to save", "to write", "saved to", "written to", "output file"];
const WEB_PATHS: [&str; 5] = ["api path", "api endpoint", "endpoint path", "url path", "request path"];
/// Arguments in which one tool offers several operations.
const OPERATIONS: [&str; 4] = ["command", "action", "operation", "method"];

pub(crate) struct Tool {
    name: Name,
    access: Access,
    /// The top-level arguments in its schema. It is null if the definition is not known.
    properties: Value,
    is_hosted: bool,
}

impl Tool {
    pub(crate) fn of(call: &Call) -> Result<Self, String> {
        let definition: Value = call.definition()?.unwrap_or_default();
        let properties = definition["inputSchema"]["properties"].clone();
        let declares = |key: &str| properties.get(key).is_some();
        let text = |key: &str| call.argument::<String>(key).ok().flatten();
        let name = Name::new(&call.server_tool);

        let only_reads = call.kind != Kind::Tool
            || definition["annotations"]["readOnlyHint"] == true && !name.has(CAPTURING)
            || name.has("git") && name.ends_with("add") && !name.has("worktree submodule");
        let by_name =
            access_of(&call.server_tool).unwrap_or(if only_reads { Access::Read } else { Access::Write });
        let by_operation = OPERATIONS.into_iter().find_map(|key| {
            let access = access_of(&text(key).filter(|word| !word.contains(char::is_whitespace))?)?;
            (access.takes_folder() || properties[key]["enum"].is_array()).then_some(access)
        });

        let is_request = declares("method")
            && text("method")
                .is_some_and(|it| ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(&&*it));
        let has_repository = declares("owner") && declares("repo")
            || declares("project_id") && (declares("ref") || declares("branch"));
        let is_hosted = (is_request || has_repository || declares("bucket") || name.has("cookie"))
            && !name.has("upload download import export attach clone sync deploy local save");
        let access = if by_name.takes_folder() { by_name } else { by_operation.unwrap_or(by_name) };
        Ok(Self { name, access, properties, is_hosted })
    }

    /// A call with both ends of a move is one, whatever the tool is called.
    pub(crate) fn with_two_ends(self) -> Self {
        Self { access: if self.access.takes_folder() { self.access } else { Access::Move }, ..self }
    }

    pub(crate) fn access(&self, key: &Name) -> Access {
        match (key.role(), self.access) {
            (Role::Context, Access::Delete) if self.name.shares_a_word_with(key) => Access::Delete,
            (Role::Context, _) | (Role::Input, Access::Write) => Access::Read,
            (Role::Input, access) => access,
            (_, Access::Copy) => Access::Move,
            (Role::Output, Access::List | Access::Read) => Access::Write,
            (_, access) => access,
        }
    }

    /// Whether the schema says that the tool saves its result under this argument.
    pub(crate) fn saves_to(&self, key: &str) -> bool {
        let description = self.description(key);
        SAVING.iter().any(|phrase| description.contains(phrase))
    }

    fn description(&self, key: &str) -> String {
        self.properties[key]["description"].as_str().unwrap_or_default().to_lowercase()
    }

    pub(crate) fn declares(&self, key: &str) -> bool {
        self.properties.get(key).is_some()
    }

    /// Whether the argument is a path in a hosted repository, a bucket or a web API, and so on no local disk.
    pub(crate) fn is_remote(&self, key: &str) -> bool {
        let description = self.description(key);
        let is_of_web = WEB_PATHS.iter().any(|phrase| description.contains(phrase));
        Name::new(key).is("path filepath filename")
            && (self.is_hosted || is_of_web)
            && !description.contains("local")
    }

    pub(crate) fn handles_files(&self) -> bool {
        self.name.has("file dir directory folder path fs cp mv rm cat upload download")
            || self.name.is("read write open load save copy move rename delete remove")
    }

    pub(crate) fn applies_patches(&self) -> bool {
        self.name.has("patch apply")
    }
}

fn access_of(text: &str) -> Option<Access> {
    let (name, lower) = (Name::new(text), text.to_ascii_lowercase());
    // Deletion comes first, as `remove` contains `move`. `rm` must be a word, as `format` contains it.
    if DELETING.iter().any(|verb| lower.contains(verb)) || name.has("rm") {
        Some(Access::Delete)
    } else if lower.contains("move") || lower.contains("rename") || name.has("mv") {
        Some(Access::Move)
    } else if lower.contains("copy") || name.has("cp") {
        Some(Access::Copy)
    } else if name.has(WRITING) {
        Some(Access::Write)
    } else if name.has(LISTING) && !name.has("read content grep") {
        Some(Access::List)
    } else {
        name.has(READING).then_some(Access::Read)
    }
}
