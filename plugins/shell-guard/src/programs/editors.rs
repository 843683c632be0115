//! The programs that change the files that they name.

use super::options::{PLAIN, Parsed, Program};
use super::{Effect, Role, Usage};
use crate::spelling;
use crate::word::{Part, Shape, Word};

const MAX_JOINED_BYTES: usize = 256 * 1024;
const EDITOR: Program = Program { effect: Effect::Edits, operands: Role::Write, is_closed: true, ..PLAIN };

pub(super) static PROGRAMS: &[Program] = &[
    Program { names: "mkdir", flags: "-p -v --parents", ..EDITOR },
    Program { names: "rmdir", flags: "-v", ..EDITOR },
    Program { names: "touch", flags: "-a -c -m", ..EDITOR },
    Program { names: "tee", flags: "-a --append", ..EDITOR },
    Program { names: "cp", flags: "-r -R -a -p -f -i -n -u -v --recursive", finish: copy, ..EDITOR },
    Program { names: "mv", flags: "-f -i -n -v", finish: rename, ..EDITOR },
    Program { names: "chmod", finish: make_executable, ..EDITOR },
    // `edits` does not allow these, but an entry of `allow` can, and the path rules then apply.
    Program {
        names: "rm unlink shred",
        effect: Effect::Other("deletes files"),
        operands: Role::Delete,
        ..PLAIN
    },
    Program {
        names: "truncate chown chgrp",
        effect: Effect::Other(super::UNKNOWN),
        operands: Role::Write,
        ..PLAIN
    },
];

fn copy(parsed: &mut Parsed, usage: &mut Usage) {
    let is_recursive = parsed.has("-r -R -a --recursive");
    // `cp -r new/. .` puts files in place that the command does not name.
    let merges =
        |word: &Word| matches!(word.parts().last(), Some(Part::Text(end)) if end.ends_with(['.', '/']));
    let sources = parsed.operands.split_last().map(|(_, sources)| sources).unwrap_or_default();
    usage.require(
        !(is_recursive && sources.iter().any(merges)),
        "copies all that is in a folder over other files",
    );
    transfer(parsed, usage, Role::Copy, if is_recursive { Role::Move } else { Role::Write });
}

pub(super) fn rename(parsed: &mut Parsed, usage: &mut Usage) {
    transfer(parsed, usage, Role::Move, Role::Move);
}

/// The last operand is either the new name, or a folder in which each source keeps its own.
fn transfer(parsed: &mut Parsed, usage: &mut Usage, from: Role, to: Role) {
    let Some(target) = parsed.operands.pop() else { return };
    // The target is copied for each source, which must not take more than linear space.
    let is_small = target.size() * parsed.operands.len() <= MAX_JOINED_BYTES;
    let target = if is_small { target } else { Part::Unknown(Shape::One).into() };
    let is_folder = parsed.operands.len() > 1
        || target.literal().is_some_and(|it| matches!(it, "." | "..") || it.ends_with('/'));
    if target.shape() == Shape::Many {
        usage.require(
            parsed.operands.is_empty() && is_two_names(&target),
            "has a target that could be any of its operands",
        );
        usage.add(target.clone(), from);
    }
    usage.add(target.clone(), if is_folder { Role::Look } else { to });
    for source in parsed.operands.drain(..) {
        usage.add(spelling::join(&target, &spelling::last_name(&source)), to);
        usage.add(source, from);
    }
}

/// `a.txt{,.bak}` and `src/{a,b}.rs`, where neither name is a folder for the other.
fn is_two_names(word: &Word) -> bool {
    let is_plain = |choices: &[String]| choices.len() == 2 && !choices.iter().any(|it| it.contains('/'));
    match word.parts() {
        [Part::Text(start), Part::Choice(choices)] => !start.ends_with('/') && is_plain(choices),
        [Part::Text(_), Part::Choice(choices), Part::Text(_)] => word.has_extension() && is_plain(choices),
        _ => false,
    }
}

fn make_executable(parsed: &mut Parsed, usage: &mut Usage) {
    let mode = parsed.take_first();
    let is_plain =
        mode.is_some_and(|mode| ["+x", "u+x", "a+x", "755", "644"].iter().any(|known| mode.is(known)));
    usage.require(is_plain, "changes who may use a file");
}
