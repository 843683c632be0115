//! Finds the paths in a call for which the policy lists no `arguments`.

use arguments::{Argument, Arguments, Evidence, PATH, REVISION};
use callgate_sdk::Call;
use path_rules::{Access, Syntax, revision_paths};

use crate::key::{Name, Role};
use crate::mentions::{MAX_MENTIONS, Mention, Mentions};
use crate::patch;
use crate::syntax::syntax;
use crate::tool::Tool;

/// Under these keys, anything but a string or a list of strings is refused.
const PLAIN_KEYS: [&str; 3] = ["path", "paths", "filePath"];
/// These hold the path of a tool for files that has no argument with a clearer name.
const VAGUE_KEYS: [&str; 9] =
    ["name", "from", "to", "old_name", "new_name", "oldName", "newName", "input", "document"];
const PATCH_KEYS: [&str; 3] = ["patch", "diff", "input"];
const MAX_FOLDERS: usize = 8;

pub(crate) fn run(call: &Call) -> Result<Mentions, String> {
    let mut mentions = Mentions::default();
    PLAIN_KEYS.into_iter().for_each(|key| _ = mentions.strings(call, key));
    let has_two_ends = call.has_argument("source") && call.has_argument("destination");
    let tool = if has_two_ends { Tool::of(call)?.with_two_ends() } else { Tool::of(call)? };
    let arguments = Arguments::of(call)?;
    let found = arguments.find(&PATH)?;
    let is_file =
        |it: &Argument<'_>| it.evidence == Evidence::Declared && Name::new(it.key).role() == Role::Other;
    let mut search =
        Search { folders: folders(&found)?, names_its_file: found.iter().any(is_file), tool, mentions };

    found.iter().try_for_each(|argument| search.add_path(argument))?;
    arguments.find(&REVISION)?.iter().try_for_each(|revision| search.add_revision(revision))?;
    search.add_vague(call)?;
    search.add_patches(call)?;
    Ok(search.mentions)
}

struct Search<'a> {
    tool: Tool,
    folders: Vec<Folder<'a>>,
    /// Whether an argument is plainly the file that the call is about.
    names_its_file: bool,
    mentions: Mentions,
}

/// An argument that other paths in the call may be relative to.
struct Folder<'a> {
    argument: &'a Argument<'a>,
    key: Name,
    is_top_level: bool,
}

impl Search<'_> {
    fn add_path(&mut self, argument: &Argument<'_>) -> Result<(), String> {
        let key = Name::new(argument.key);
        let Some(syntax) = syntax(argument, &key, &self.tool, self.names_its_file) else { return Ok(()) };
        let access = match (syntax, argument.evidence) {
            // `feature/secrets` may as well be a branch or a label.
            (Syntax::Guess, Evidence::Hinted) if !argument.text.contains('.') => Access::List,
            (Syntax::Guess, Evidence::Shaped) if self.names_its_file => Access::Read,
            _ => match self.tool.access(&key) {
                Access::List | Access::Read if self.tool.saves_to(argument.key) => Access::Write,
                access => access,
            },
        };
        // The git server and shell servers hand these to the system, which starts from the working folder alone.
        let is_for_system = key.role() == Role::Context && key.has("repo repository cwd workdir working");
        if is_for_system && syntax == Syntax::Argument && !argument.text.contains(':') {
            self.mentions.push(Mention::new(&argument.place, argument.text, Syntax::Literal, access))?;
        }
        self.add(Mention::new(&argument.place, argument.text, syntax, access), |folder| {
            let is_beside = std::ptr::eq(folder.argument.object, argument.object);
            (folder.is_top_level || is_beside) && key.may_start_from(&folder.key)
        })
    }

    fn add_revision(&mut self, revision: &Argument<'_>) -> Result<(), String> {
        // A server that passes a revision on unchecked lets it be one of git's options.
        if let Some(path) = revision.text.strip_prefix("--output=") {
            self.add(
                Mention::new(&revision.place, path, Syntax::Argument, Access::Write),
                Folder::is_context,
            )?;
        }
        if revision.evidence != Evidence::Declared && revision.text.contains("://") {
            return Ok(());
        }
        revision_paths(revision.text).into_iter().try_for_each(|path| {
            let mention =
                Mention::new(&revision.place, path.trim_start_matches('/'), Syntax::Guess, Access::Read);
            self.add(mention, Folder::is_context)
        })
    }

    fn add_vague(&mut self, call: &Call) -> Result<(), String> {
        if self.names_its_file || !self.tool.handles_files() {
            return Ok(());
        }
        for key in VAGUE_KEYS {
            for path in call.strings(key).unwrap_or_default() {
                let access = self.tool.access(&Name::new(key));
                self.add(Mention::new(key, &path, Syntax::Guess, access), |folder| folder.is_top_level)?;
            }
        }
        Ok(())
    }

    fn add_patches(&mut self, call: &Call) -> Result<(), String> {
        if !self.tool.applies_patches() {
            return Ok(());
        }
        for key in PATCH_KEYS {
            for path in call.strings(key).unwrap_or_default().iter().flat_map(|text| patch::paths(text)) {
                self.add(Mention::new(key, path, Syntax::Argument, Access::Write), Folder::is_context)?;
            }
        }
        Ok(())
    }

    /// Adds the path as it reads from each folder. The server may ignore a folder that its schema does not declare.
    fn add(&mut self, mention: Mention, is_start: impl Fn(&Folder<'_>) -> bool) -> Result<(), String> {
        let mut alone = Some(mention.syntax);
        for folder in
            self.folders.iter().filter(|folder| mention.syntax != Syntax::Remote && is_start(folder))
        {
            let is_certain = Folder::is_context(folder) && self.tool.declares(folder.argument.key);
            alone = alone.filter(|_| !is_certain).and(Some(Syntax::Guess));
            self.mentions.push(Mention { from: Some(folder.argument.text.to_owned()), ..mention.clone() })?;
        }
        alone.map_or(Ok(()), |syntax| self.mentions.push(Mention { syntax, ..mention }))
    }
}

impl Folder<'_> {
    fn is_context(folder: &Folder<'_>) -> bool {
        folder.is_top_level && folder.key.role() == Role::Context
    }
}

fn folders<'a>(found: &'a [Argument<'a>]) -> Result<Vec<Folder<'a>>, String> {
    let file = Name::new("filename");
    let folders: Vec<_> = (found.iter().filter(|it| it.index.is_none() && it.evidence != Evidence::Shaped))
        .map(|argument| Folder {
            argument,
            key: Name::new(argument.key),
            is_top_level: argument.place == argument.key,
        })
        .filter(|folder| file.may_start_from(&folder.key) && (folder.is_top_level || !folder.key.is("path")))
        .collect();
    // Each path is judged from each top-level folder, and compared with each of the others.
    let top_level = folders.iter().filter(|folder| folder.is_top_level).count();
    if top_level > MAX_FOLDERS || folders.len() * found.len() > MAX_MENTIONS * MAX_FOLDERS {
        return Err("the call has too many folders to judge; send fewer at a time".into());
    }
    Ok(folders)
}
