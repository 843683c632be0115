//! Applies the path rules to the files that a script names.

mod broad;
mod operands;

use std::collections::BTreeSet;

use path_rules::{Access, Files, Refusal, Request, Syntax};

use crate::objection::{Kind, Objection};
use crate::programs::Role;
use crate::settings::Settings;
use crate::spelling::Spelling;
use crate::walk::File;
use crate::word::{Part, Word, lists};

/// Callgate follows the symlinks of 1,024 paths for one call, and a path can take two of those.
const MAX_PATHS: usize = 500;
/// Counts repeated paths too.
const MAX_ADDED: usize = 50_000;
const HARMLESS_DEVICES: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/zero /dev/urandom";
/// With no roots and no known folders, paths are still judged by their names.
const ANY_FOLDER: &str = "/unknown/working/folder/of/the/server";
const UNKNOWN: &str = "the command uses a file whose name comes from a variable or another command, so it cannot \
    be judged; write the name out";
const ANY_FILE: &str = "the command reads or changes files that could be any in the folder, secrets too; \
    name them, or pick them by an extension such as *.rs";

/// The paths of one call, gathered so that their symlinks take one lookup round.
pub(crate) struct Paths<'a> {
    settings: &'a Settings,
    paths: BTreeSet<(Spelling, Role)>,
    added: usize,
}

impl<'a> Paths<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Self {
        Self { settings, paths: BTreeSet::new(), added: 0 }
    }

    pub(crate) fn add_redirect(&mut self, file: &File) -> Result<(), Objection> {
        let could_be_socket =
            ["/dev/tcp/", "/dev/udp/"].iter().any(|start| file.word.could_start_with(start));
        // The path rules refuse the rest of /dev, and no glob can match a socket.
        if could_be_socket && (file.word.is_unknown() || file.word.literal().is_some()) {
            return Err(Objection::new(
                Kind::File,
                "a redirection could open a network connection; write out a file's path",
            ));
        }
        self.add(file)?;
        if file.role == Role::Write && file.word.is_glob() {
            return Err(Objection::new(
                Kind::Command,
                "a redirection would overwrite whichever files a glob matches; name them",
            ));
        }
        if file.role == Role::Write && !self.settings.has_roots && !is_stream(&file.word) {
            return Err(Objection::new(
                Kind::Command,
                "a redirection may write a file only inside `roots`, and none are set; \
                send output to /dev/null, &1 or &2",
            ));
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, file: &File) -> Result<(), Objection> {
        let File { word, role, folders } = file;
        // The working folder matters only for the roots, since entering it has been judged.
        let is_moot = *role == Role::Look && word.is(".") && !self.settings.has_roots;
        if is_moot || word.is("") || (is_stream(word) && *role != Role::Enter && *role <= Role::Copy) {
            return Ok(());
        }
        for folder in folders.iter() {
            if self.paths.len() >= MAX_PATHS || self.added >= MAX_ADDED {
                return Err(Objection::new(
                    Kind::Protected,
                    format!("the command names {MAX_PATHS} files or more; split it up"),
                ));
            }
            match operands::spellings(word, *role, folder) {
                Some(paths) => {
                    self.added += paths.len();
                    self.paths.extend(paths.into_iter().map(|path| (path, *role)));
                }
                None if *role == Role::Mention => {}
                None if matches!(role, Role::Look | Role::Enter) && !self.settings.has_roots => {}
                None => return Err(Objection::new(Kind::Command, UNKNOWN)),
            }
        }
        if broad::could_be_any_file(word, *role) {
            Err(Objection::new(Kind::Command, ANY_FILE))
        } else {
            Ok(())
        }
    }

    /// Whether a glob is written to, moved or deleted.
    pub(crate) fn changes_by_glob(&self) -> bool {
        self.paths
            .iter()
            .any(|(path, role)| path.is_glob && matches!(role, Role::Write | Role::Move | Role::Delete))
    }

    pub(crate) fn judge(&self, files: &impl Files) -> Vec<Objection> {
        if self.paths.is_empty() {
            return Vec::new();
        }
        let from = (!self.settings.has_roots && !self.settings.knows_folder(files)).then_some(ANY_FOLDER);
        let knows_home = self.settings.has_home || files.folders().is_some_and(|it| it.home.is_some());
        let request = |(path, role): &'_ (Spelling, Role)| {
            let syntax = if path.is_glob { Syntax::Glob } else { Syntax::Literal };
            let is_in_unknown_home = path.text.starts_with('~') && !knows_home && !self.settings.has_roots;
            (
                if is_in_unknown_home { path.text.replacen('~', ANY_FOLDER, 1) } else { path.text.clone() },
                syntax,
                access(*role),
            )
        };
        let paths: Vec<_> = self.paths.iter().map(request).collect();
        let requests: Vec<_> = paths
            .iter()
            .map(|(path, syntax, access)| Request { path, syntax: *syntax, access: *access, from })
            .collect();
        let results = self.paths.iter().zip(self.settings.rules.judge(&requests, files));
        results.filter_map(|((path, role), result)| objection(&result.err()?, path, *role)).collect()
    }
}

fn objection(refusal: &Refusal, path: &Spelling, role: Role) -> Option<Objection> {
    let kind = match refusal {
        Refusal::HoldsProtected(_) => Kind::HoldsProtected,
        _ if refusal.is_protected() => Kind::Protected,
        // From a working folder outside the roots any word is, so an objection to the program says more.
        _ if refusal.is_outside() && role == Role::Mention => Kind::Command,
        _ if refusal.is_outside() => Kind::Outside,
        _ if refusal.rank() == Refusal::Secret(String::new()).rank() => Kind::File,
        // A word that cannot be read as a path is then no path.
        _ if role == Role::Mention => return None,
        _ => Kind::Outside,
    };
    let subject = if role == Role::Enter || path.text == "." { "works in a folder" } else { "names a path" };
    Some(Objection::new(kind, format!("the command {subject} that {refusal}")))
}

fn access(role: Role) -> Access {
    match role {
        Role::Look | Role::Enter => Access::List,
        Role::Write => Access::Write,
        Role::Copy => Access::Copy,
        Role::Move => Access::Move,
        Role::Delete => Access::Delete,
        Role::Text | Role::Mention | Role::Search | Role::Read | Role::Filter | Role::Revision => {
            Access::Read
        }
    }
}

fn is_stream(word: &Word) -> bool {
    matches!(word.parts(), [Part::Pipe(_)])
        || word.literal().is_some_and(|text| lists(HARMLESS_DEVICES, text))
}
