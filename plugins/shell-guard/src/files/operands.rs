//! Finds the paths in an operand, which may be a revision or a pattern that the program matches itself.

use path_rules::revision_paths;

use crate::programs::Role;
use crate::spelling::{self, Spelling};
use crate::word::{Part, Word};

const MAX_PATH_BYTES: usize = 4096;

/// The paths to judge for a word, from one working folder.
pub(super) fn spellings(word: &Word, role: Role, folder: &Word) -> Option<Vec<Spelling>> {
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
        let enclosed = "[{".contains(c).then(|| chars.as_str().split_once(if c == '[' { ']' } else { '}' }));
        match (c, enclosed.flatten()) {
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
