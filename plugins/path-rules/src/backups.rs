//! The names that people, editors and archivers give to a copy of a file.

use crate::names::{TEMPLATE_WORDS, is_source};

/// Whatever follows one of these, as in `server.key.rotated`, marks a copy, unless it is in `OTHER_KINDS`.
const FINAL_EXTENSIONS: [&str; 9] =
    [".key", ".pem", ".p12", ".pfx", ".json", ".yaml", ".yml", ".tfvars", ".tfstate"];
const OTHER_KINDS: &[&str] = &[
    "pub", "crt", "csr", "sig", "sha256", "enc", "gpg", "age", "json", "yaml", "yml", "erb", "in", "png",
    "svg", "snap",
];
/// Each may follow a name or its stem, as in `key.pem.bak` and `key-old.pem`.
const COPY_WORDS: &[&str] = &[
    "bak", "bk", "bkp", "bck", "back", "backup", "old", "orig", "original", "save", "saved", "sav", "copy",
    "prev", "previous", "new", "tmp", "temp", "disabled", "rej",
];
/// Each may only end a name.
const WRAPPERS: &[&str] = &[
    "swp", "swo", "swn", "un", "txt", "b64", "base64", "gz", "tgz", "tar", "zip", "bz2", "xz", "zst", "7z",
    "rpmsave", "rpmnew", "dpkg",
];
const SEPARATORS: [char; 4] = ['.', '-', '_', ' '];
const MAX_LAYERS: usize = 8;

/// The names that a folded name may be a copy of, nearest first.
pub(crate) fn originals(name: &str) -> Vec<String> {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Vec::new();
    }
    let mut found: Vec<String> =
        std::iter::successors(peel(name), |name| peel(name)).take(MAX_LAYERS).collect();
    // Vim and Emacs hide their copy of `server.key` as `.server.key.swp` and `.#server.key`.
    if [".swp", ".swo", ".swn", ".un~"].iter().any(|suffix| name.ends_with(suffix)) {
        let shown: Vec<_> =
            found.iter().filter_map(|name| name.strip_prefix('.')).map(String::from).collect();
        found.splice(..0, shown);
    }
    found
}

/// The name less one mark of a copy.
fn peel(name: &str) -> Option<String> {
    let unwrapped = (name.strip_suffix('~'))
        .or_else(|| name.strip_prefix('#')?.strip_suffix('#'))
        .or_else(|| name.strip_prefix(".#"))
        .or_else(|| name.strip_prefix("copy of "))
        .or_else(|| without_last_word(name, |word| is_mark(word) || WRAPPERS.contains(&word)))
        .or_else(|| without_extra_extension(name));
    let in_stem = || {
        let (stem, extension) = name.rsplit_once('.')?;
        Some(format!("{}.{extension}", without_last_word(stem, is_mark)?))
    };
    unwrapped.map(String::from).or_else(in_stem).filter(|name| !name.is_empty())
}

fn without_extra_extension(name: &str) -> Option<&str> {
    let (rest, word) = name.rsplit_once('.')?;
    let is_other_kind = is_source(name) || OTHER_KINDS.contains(&word) || TEMPLATE_WORDS.contains(&word);
    (!is_other_kind && FINAL_EXTENSIONS.iter().any(|extension| rest.ends_with(extension))).then_some(rest)
}

fn without_last_word(name: &str, is_wanted: fn(&str) -> bool) -> Option<&str> {
    let (rest, word) = name.rsplit_once(SEPARATORS)?;
    Some(rest.trim_end_matches(SEPARATORS)).filter(|rest| !rest.is_empty() && is_wanted(word))
}

/// A word such as `bak` or `old2`, a number such as `1`, `(1)` or `~1`, or a time such as `20240101t1200z`.
fn is_mark(word: &str) -> bool {
    let word = word.trim_matches(['(', ')', '~']);
    let is_number = word.starts_with(|c: char| c.is_ascii_digit())
        && word.chars().all(|c| c.is_ascii_digit() || matches!(c, 't' | 'z' | ':'));
    is_number || COPY_WORDS.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit()))
}
