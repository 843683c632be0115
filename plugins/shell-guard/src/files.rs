//! Applies the path rules to the files that a script names.

use std::collections::BTreeSet;

use path_rules::{Access, Files, Refusal, Request, Syntax, revision_paths};

use crate::objection::{Kind, Objection};
use crate::programs::Role;
use crate::settings::Settings;
use crate::spelling::{self, Spelling};
use crate::walk::File;
use crate::word::{Part, Word, lists};

/// Callgate follows the symlinks of 1,024 paths for one call, and a path can take two of those.
const MAX_PATHS: usize = 500;
const MAX_PATH_BYTES: usize = 4096;
const HARMLESS_DEVICES: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/zero /dev/urandom";
/// With no roots and no known folders, paths are still judged by their names.
const ANY_FOLDER: &str = "/unknown/working/folder/of/the/server";
/// Files of these kinds configure tools and agents in folders that a search would reach.
const SETTINGS_EXTENSIONS: &str =
    "json jsonc yaml yml toml md mdc sh ps1 lock wasm wat conf ini xml pth el lua cjs gradle";
const UNKNOWN: &str = "the command uses a file whose name comes from a variable or another command, so it cannot \
    be judged; write the name out";
const ANY_FILE: &str = "the command reads or changes files that could be any in the folder, secrets too; \
    name them, or pick them by an extension such as *.rs";

/// The paths of one call, gathered so that their symlinks take one lookup round.
pub(crate) struct Paths<'a> {
    settings: &'a Settings,
    paths: BTreeSet<(Spelling, Role)>,
}

impl<'a> Paths<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Self {
        Self { settings, paths: BTreeSet::new() }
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
        if (is_stream(word) && *role != Role::Enter && *role <= Role::Copy) || word.is("") {
            return Ok(());
        }
        for folder in folders.iter() {
            if self.paths.len() >= MAX_PATHS {
                return Err(Objection::new(
                    Kind::Protected,
                    format!("the command names {MAX_PATHS} files or more; split it up"),
                ));
            }
            match spellings(word, *role, folder) {
                Some(paths) => self.paths.extend(paths.into_iter().map(|path| (path, *role))),
                None if *role == Role::Mention => {}
                None if matches!(role, Role::Look | Role::Enter) && !self.settings.has_roots => {}
                None => return Err(Objection::new(Kind::Command, UNKNOWN)),
            }
        }
        if could_be_any_file(word, *role) { Err(Objection::new(Kind::Command, ANY_FILE)) } else { Ok(()) }
    }

    /// Whether a glob is written to, moved or deleted.
    pub(crate) fn changes_by_glob(&self) -> bool {
        self.paths
            .iter()
            .any(|(path, role)| path.is_glob && matches!(role, Role::Write | Role::Move | Role::Delete))
    }

    pub(crate) fn judge(&self, files: &impl Files) -> Vec<Objection> {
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
        results.filter_map(|((_, role), result)| objection(&result.err()?, *role)).collect()
    }
}

fn objection(refusal: &Refusal, role: Role) -> Option<Objection> {
    let kind = match refusal {
        Refusal::HoldsProtected(_) => Kind::HoldsProtected,
        _ if refusal.is_protected() => Kind::Protected,
        _ if refusal.is_outside() => Kind::Outside,
        _ if refusal.rank() == Refusal::Secret(String::new()).rank() => Kind::File,
        // A word that cannot be read as a path is then no path.
        _ if role == Role::Mention => return None,
        _ => Kind::Outside,
    };
    Some(Objection::new(kind, format!("the command names a path that {refusal}")))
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

/// The paths to judge for a word, from one working folder.
fn spellings(word: &Word, role: Role, folder: &Word) -> Option<Vec<Spelling>> {
    let words = match (role, word.literal()) {
        _ if word.size() > MAX_PATH_BYTES => return None,
        (Role::Filter, Some(text)) if text.starts_with('!') => Vec::new(),
        (Role::Filter, Some(text)) => vec![pattern(text.trim_start_matches('/'))],
        (Role::Revision, Some(text)) => pathspecs(text).into_iter().map(pattern).collect(),
        (Role::Revision | Role::Filter, None) => {
            let texts = spelling::spell(word)?;
            let inner = texts.iter().flat_map(|it| revision_paths(&it.text)).map(pattern);
            inner.chain([word.clone()]).collect()
        }
        _ => vec![word.clone()],
    };
    let mut paths = Vec::new();
    for word in &words {
        paths.extend(spelling::spell(&spelling::join(folder, word))?);
    }
    match role {
        Role::Look => paths.iter_mut().for_each(leave_out_env_file),
        // Unlike a shell's wildcard, these also match a hidden file.
        _ if role == Role::Filter
            || role == Role::Revision
            || matches!(word.parts().last(), Some(Part::Found(_))) =>
        {
            paths.extend(paths.iter().filter_map(as_hidden).collect::<Vec<_>>());
        }
        _ => {}
    }
    Some(paths)
}

/// The paths in a git operand, after any revision or magic such as `:(glob)`.
fn pathspecs(text: &str) -> Vec<&str> {
    match text.strip_prefix(':') {
        Some(rest) if rest.starts_with(['!', '^']) || rest.starts_with("(exclude)") => Vec::new(),
        Some(rest) if rest.starts_with('(') => {
            rest.split_once(')').map(|(_, path)| path).into_iter().collect()
        }
        Some(rest) if rest.starts_with('/') => vec![rest.trim_start_matches('/')],
        _ => revision_paths(text).into_iter().chain([text]).collect(),
    }
}

/// Reads a pattern that the program, not the shell, will match.
fn pattern(text: &str) -> Word {
    let mut word = Word::default();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match (c, rest.split_once(if c == '[' { ']' } else { '}' }).filter(|_| "[{".contains(c))) {
            ('*', _) => word.add(Part::Star),
            ('?', _) => word.add(Part::AnyCharacter),
            ('\\', _) => {}
            ('[', Some((_, after))) => {
                word.add(Part::AnyCharacter);
                chars = after.chars();
            }
            ('{', Some((inside, after))) if inside.contains(',') => {
                word.add(Part::Choice(inside.split(',').map(String::from).collect()));
                chars = after.chars();
            }
            _ => word.push(c.encode_utf8(&mut [0; 4])),
        }
    }
    word
}

/// Agents often ask whether `.env` exists or is ignored, which shows nothing of what it holds.
fn leave_out_env_file(path: &mut Spelling) {
    let name = path.text.rsplit('/').next().unwrap_or_default();
    if name.starts_with(".env") {
        path.text = format!("{}.", &path.text[..path.text.len() - name.len()]);
    }
}

/// `*env*` as `.env*`, and `?env` as `.env`.
fn as_hidden(path: &Spelling) -> Option<Spelling> {
    let name = path.text.rsplit('/').next()?;
    let rest = name.strip_prefix(['*', '?'])?.trim_start_matches('*');
    let folder = path.text.strip_suffix(name)?;
    let is_spelt =
        rest.starts_with(|c: char| c.is_alphanumeric()) || (rest.starts_with('.') && rest.ends_with('*'));
    is_spelt.then(|| Spelling { text: format!("{folder}.{}", rest.trim_start_matches('.')), is_glob: true })
}

/// The path rules pass a broad glob. That suits a search, but not showing or rewriting every file in full.
fn could_be_any_file(word: &Word, role: Role) -> bool {
    let is_bare = |pattern: &String| !pattern.contains(char::is_alphanumeric);
    let is_settings = |pattern: &String| {
        pattern.rsplit_once('.').is_none_or(|(_, end)| lists(SETTINGS_EXTENSIONS, &end.to_lowercase()))
    };
    match (role, word.parts()) {
        (Role::Read | Role::Copy, [Part::Star]) => true,
        (Role::Read, [Part::Text(here), Part::Star]) => here == "./",
        (Role::Read | Role::Copy, [.., Part::Found(patterns)]) => patterns.iter().any(is_bare),
        (Role::Write | Role::Move, [.., Part::Found(patterns)]) => {
            !word.has_extension() || patterns.iter().any(is_settings)
        }
        _ => false,
    }
}
