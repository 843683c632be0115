//! Keeps commands off `callgate` and its files, with which an agent could approve its own calls.
//!
//! This reads the text loosely, so it also finds a name in a script for another interpreter, and in syntax
//! that the parser refuses and a person could otherwise be asked to approve.

use crate::Checked;
use crate::walk::{self, Run};
use crate::word::{Word, program_name};

const PROGRAM: &str = "callgate";
/// They run nothing and write nothing, so to them the program's name is only a word.
const READERS: [&str; 8] = ["cat", "echo", "grep", "head", "ls", "tail", "wc", "which"];
/// They can replace a file through its folder.
const MOVERS: [&str; 5] = ["cp", "ln", "mv", "rm", "rsync"];
/// With fewer letters and digits, as in `*`, a glob names nothing in particular.
const MIN_SPELT: usize = 3;
const RUNS: &str = "the command could run `callgate`, which agents may not do; leave that name out";
const NAMES: &str = "the command names one of Callgate's own files, which are protected; leave it out";

/// The protected paths, each as its names in lower case.
#[derive(Debug, Default)]
pub(crate) struct Protected(Vec<Vec<String>>);

impl Protected {
    pub(crate) fn new(paths: &[String]) -> Result<Self, &'static str> {
        let read = |path: &String| {
            let path = path.to_lowercase().replace('\\', "/");
            let is_drive = |name: &&str| *name == "?" || name.ends_with(':');
            let names: Vec<_> = names(&path).into_iter().skip_while(is_drive).map(String::from).collect();
            if names.is_empty() {
                Err("each entry of `protect` must name a file or a folder")
            } else {
                Ok(names)
            }
        };
        paths.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// `*.yaml` counts as naming a policy only in a script that `may_change` the files that a glob matches.
    pub(crate) fn check(&self, script: &str, may_change: bool) -> Checked {
        if self.is_plainly_clear(script) {
            return Ok(());
        }
        let runs = walk::trace(script, &Word::default()).unwrap_or_default().runs;
        let may_change = may_change || runs.is_empty();
        let only_reads =
            !runs.is_empty() && runs.iter().all(|run| READERS.iter().any(|name| run.program.is(name)));
        let check = |word: &str| {
            if (only_reads && word == PROGRAM) || (!may_change && is_broad(word)) {
                Ok(())
            } else {
                self.check_word(word)
            }
        };

        runs.iter().try_for_each(|run| self.check_move(run))?;
        // Only the parser knows which spaces are part of a name.
        runs.iter()
            .flat_map(Run::words)
            .filter_map(Word::literal)
            .try_for_each(|word| check(&word.to_lowercase()))?;
        let text = script.to_lowercase().replace("\\\n", "").replace(['\'', '"'], "");
        for word in text.split(|c: char| c.is_whitespace() || ";&|()<>`=:@!".contains(c)) {
            let as_windows = word.contains('\\').then(|| word.replace('\\', "/"));
            for word in as_windows.into_iter().chain([word.replace('\\', "")]) {
                word.split(['[', ']', '{', '}', ',', '$']).try_for_each(check)?;
                if word.contains(['[', '{', '$', '?', '~']) {
                    check(&as_glob(&word))?;
                }
            }
        }
        Ok(())
    }

    /// Most commands have no quote, escape or expansion, and so can only mean the names that they spell out.
    fn is_plainly_clear(&self, script: &str) -> bool {
        if !script.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" ./_-,=:+|&;".contains(&byte)) {
            return false;
        }
        let text = script.to_ascii_lowercase();
        let spells =
            |name: &str| text.as_bytes().windows(name.len()).any(|part| part.iter().eq(name.as_bytes()));
        let files = self.0.iter().filter_map(|path| path.last()).map(String::as_str);
        !files.chain(MOVERS).chain([PROGRAM]).any(spells)
    }

    /// A folder that holds a protected file may be copied into, but not with that file's name, nor as a whole.
    fn check_move(&self, run: &Run) -> Checked {
        let words: Vec<_> = run.words().filter_map(Word::literal).map(|word| word.to_lowercase()).collect();
        let Some(at) = words.iter().position(|word| MOVERS.contains(&program_name(word).as_str())) else {
            return Ok(());
        };
        let (flags, operands): (Vec<_>, Vec<_>) =
            words.iter().skip(at + 1).partition(|word| word.starts_with('-'));
        let is_whole = operands.len() < 2 || flags.iter().any(|flag| flag.contains(['r', 'a', 't']));
        for (index, operand) in operands.iter().enumerate() {
            let (names, takes_folder) = (names(operand), is_whole || index + 1 < operands.len());
            let reaches = |path: &Vec<String>| {
                let path: Vec<_> = path.iter().map(String::as_str).collect();
                path.split_last().is_some_and(|(file, folder)| {
                    names.last() == Some(file) || (takes_folder && folder.ends_with(&names))
                })
            };
            if !names.is_empty() && self.0.iter().any(reaches) {
                return Err(NAMES.into());
            }
        }
        Ok(())
    }

    fn check_word(&self, word: &str) -> Checked {
        // An option's value may be attached, as in `-fpolicy.yaml`.
        let values =
            word.strip_prefix('-').into_iter().flat_map(|rest| [rest, rest.get(1..).unwrap_or(rest)]);
        for word in values.chain([word]).filter(|word| !word.is_empty()) {
            if spells(&[program_name(word).as_str()], &[PROGRAM]) {
                return Err(RUNS.into());
            }
            // The working folder is unknown, so a path may start at any of a protected one's names.
            let names = names(word);
            let is_inside = |tail: &[String]| names.get(..tail.len()).is_some_and(|head| spells(head, tail));
            if self.0.iter().any(|path| (0..path.len()).filter_map(|at| path.get(at..)).any(is_inside)) {
                return Err(NAMES.into());
            }
        }
        Ok(())
    }
}

/// Whether a word only picks files by their extension, as `*.yaml` and `**/*.yaml` do.
fn is_broad(word: &str) -> bool {
    word.split_once("*.").is_some_and(|(folders, _)| folders.chars().all(|c| "*/.".contains(c)))
}

/// A path's names, after `.` and `..`.
fn names(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            "cwd" | "root" if names.first() == Some(&"proc") => names.clear(),
            _ => names.push(name),
        }
    }
    names
}

/// The word with `*` for each part that the shell would fill in.
fn as_glob(word: &str) -> String {
    let (mut glob, mut chars) = (String::new(), word.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '[' => _ = chars.find(|c| *c == ']'),
            '{' => _ = chars.find(|c| *c == '}'),
            '$' | '~' => while chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '_').is_some() {},
            '?' => {}
            _ => {
                glob.push(c);
                continue;
            }
        }
        glob.push('*');
    }
    glob
}

/// Whether the globs match these names, and say enough to mean them.
fn spells(globs: &[&str], names: &[impl AsRef<str>]) -> bool {
    let chars = || globs.iter().flat_map(|glob| glob.chars());
    globs.iter().zip(names).all(|(glob, name)| matches(glob, name.as_ref()))
        && (chars().all(|c| c != '*') || chars().filter(|c| c.is_alphanumeric()).count() >= MIN_SPELT)
}

fn matches(glob: &str, name: &str) -> bool {
    // Nearly every pair differs in its first byte.
    if !glob.starts_with('*') && glob.as_bytes().first() != name.as_bytes().first() {
        return false;
    }
    let Some((head, rest)) = glob.split_once('*') else { return glob == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    name.strip_prefix(head)
        .and_then(|name| name.strip_suffix(tail))
        .and_then(|name| middle.split('*').try_fold(name, |name, piece| Some(name.split_once(piece)?.1)))
        .is_some()
}
