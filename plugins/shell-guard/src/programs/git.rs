//! The subcommands of git that only read, and those that change nothing that git cannot bring back.

use super::options::{OPTION, PLAIN, Parsed, Program};
use super::readers::{no_operands, search};
use super::{Effect, Role, Usage, editors};
use crate::variables;
use crate::word::{Shape, Word, lists};
use Role::{Look, Read, Revision, Text};

const USE: &str = "is used in a way that could change or discard work";
const CLOSED: Program = Program { is_closed: true, ..PLAIN };
const EDITOR: Program = Program { effect: Effect::Edits, ..CLOSED };
const HISTORY: Program = Program {
    operands: Revision,
    valued: &[
        (Text, "-n -S -G --grep --author --since --until --after --before"),
        (Revision, "-L"),
        (Read, "-O"),
    ],
    refused: "--output --ext-diff --show-signature --help",
    flags: "-p --oneline --stat --cached --staged --name-only --all --follow",
    ..PLAIN
};

static SUBCOMMANDS: &[Program] = &[
    Program {
        names: "log show diff whatchanged shortlog range-diff diff-tree diff-index diff-files rev-list",
        ..HISTORY
    },
    Program {
        names: "blame annotate",
        operands: Revision,
        valued: &[(Text, "-L"), (Read, "-S --contents --ignore-revs-file")],
        flags: "--ignore-rev",
        refused: "--output",
        ..PLAIN
    },
    Program { names: "cat-file", operands: Revision, flags: "-p -t -s -e", ..CLOSED },
    Program {
        names: "status ls-files check-ignore check-attr",
        operands: Look,
        valued: &[(Read, "-X --exclude-from")],
        flags: "--exclude",
        ..PLAIN
    },
    Program {
        names: "ls-tree rev-parse merge-base describe name-rev show-ref show-branch for-each-ref count-objects cherry version",
        ..PLAIN
    },
    Program {
        names: "grep",
        operands: Revision,
        valued: &[(Text, "-e -A -B -C -m"), (Read, "-f")],
        refused: "-O --open-files-in-pager",
        takes_code: true,
        finish: search,
        ..PLAIN
    },
    Program {
        names: "branch",
        valued: &[(Text, "--sort --format --points-at")],
        flags: "-a -r -v -l --all --remotes --verbose --list --show-current --contains --no-contains --merged --no-merged --no-color",
        finish: list_or_create,
        ..CLOSED
    },
    Program {
        names: "tag",
        valued: &[(Text, "--sort --format --points-at")],
        flags: "-l -n --list --contains --merged",
        finish: list_or_create,
        ..CLOSED
    },
    Program { names: "remote", flags: "-v --verbose", finish: remote, ..CLOSED },
    Program {
        names: "worktree submodule",
        flags: "--porcelain --recursive",
        finish: |parsed, usage| starts_with(parsed, usage, "list status"),
        ..CLOSED
    },
    Program { names: "reflog", finish: |parsed, usage| starts_with(parsed, usage, "show HEAD"), ..HISTORY },
    Program {
        names: "symbolic-ref",
        flags: "--short -q",
        finish: |parsed, usage| usage.require(is_one(&parsed.operands), USE),
        ..CLOSED
    },
    Program {
        names: "config",
        flags: "--get --get-all -l --list --local --global --show-origin",
        finish: config,
        ..CLOSED
    },
    Program {
        names: "stash",
        valued: &[(Text, "-m --message")],
        flags: "-p -q -u --stat --include-untracked",
        finish: stash,
        ..CLOSED
    },
    Program {
        names: "add",
        operands: Revision,
        flags: "-A -u -N -n -v --all --update --intent-to-add --dry-run",
        ..EDITOR
    },
    Program {
        names: "commit",
        operands: Revision,
        valued: &[(Text, "-m --message --author"), (Read, "-F --file")],
        flags: "-a -q -s --all --quiet --signoff --allow-empty --no-edit",
        ..EDITOR
    },
    Program { names: "mv", finish: editors::rename, ..EDITOR },
    Program { names: "switch", valued: &[(Text, "-c --create")], flags: "-q", ..EDITOR },
    Program { names: "checkout", valued: &[(Text, "-b")], flags: "-q", finish: checkout, ..EDITOR },
    Program {
        names: "restore",
        operands: Look,
        flags: "--staged",
        finish: |parsed, usage| usage.require(parsed.has("--staged"), USE),
        ..EDITOR
    },
    Program {
        names: "rm",
        operands: Look,
        flags: "-r -q --cached",
        finish: |parsed, usage| usage.require(parsed.has("--cached"), USE),
        ..EDITOR
    },
    Program {
        names: "reset",
        flags: "-q",
        finish: |parsed, usage| starts_with(parsed, usage, "HEAD"),
        ..EDITOR
    },
    Program { names: "fetch", flags: "-q --all --tags --quiet", finish: fetch, ..EDITOR },
];

pub(super) fn usage(mut arguments: &[Word]) -> Option<Usage> {
    let (all, mut folders) = (arguments, Vec::new());
    let (name, rest) = loop {
        match arguments {
            [option, folder, rest @ ..]
                if option.is("-C") && folder.shape() != Shape::Many && folders.len() < 4 =>
            {
                folders.push(folder.clone());
                arguments = rest;
            }
            [option, rest @ ..] if lists("--no-pager -P --no-optional-locks", option.literal()?) => {
                arguments = rest
            }
            [only] if only.is("--version") => break ("version", &[][..]),
            [option, ..] if option.start().starts_with('-') => return Some(Usage::mentions(all, OPTION)),
            [name, rest @ ..] => break (name.literal()?, rest),
            [] => return None,
        }
    };
    let mut usage = SUBCOMMANDS.iter().find(|program| lists(program.names, name))?.usage(rest);
    // git answers `--help` by starting a manual viewer or a browser.
    usage.require(!rest.iter().any(|word| word.is("--help")), OPTION);
    Some(Usage { folders, ..usage })
}

fn is_one(operands: &[Word]) -> bool {
    matches!(operands, [only] if only.shape() != Shape::Many)
}

fn starts_with(parsed: &Parsed, usage: &mut Usage, verbs: &str) {
    let is_listed = |word: &Word| word.literal().is_some_and(|verb| lists(verbs, verb));
    usage.require(parsed.operands.first().is_none_or(is_listed), USE);
}

fn list_or_create(parsed: &mut Parsed, usage: &mut Usage) {
    if !parsed.operands.is_empty() && !parsed.has("-l --list --contains --no-contains --merged --no-merged") {
        usage.raise(Effect::Edits);
    }
}

/// `show` contacts the remote, and would also take a URL.
fn remote(parsed: &mut Parsed, usage: &mut Usage) {
    if !matches!(parsed.operands.as_slice(), [verb, name] if verb.is("show") && name.is("origin")) {
        starts_with(parsed, usage, "get-url");
    }
}

/// One operand reads a setting, and two set it.
fn config(parsed: &mut Parsed, usage: &mut Usage) {
    if parsed.has("-l --list") {
        usage.require(
            parsed.has("--local") && !parsed.has("--global"),
            "lists the user's settings, which may hold credentials; name one, or add --local",
        );
        return no_operands(parsed, usage);
    }
    let operands = parsed.operands.as_slice();
    let keys = if operands.first().is_some_and(|word| word.is("get")) { &operands[1..] } else { operands };
    let is_public = |key: &str| key.contains('.') && !variables::has_secret_name(&key.replace("url", ""));
    usage.require(
        is_one(keys) && keys[0].literal().is_some_and(is_public),
        "could change a setting or show a secret one",
    );
}

fn stash(parsed: &mut Parsed, usage: &mut Usage) {
    match parsed.operands.first().and_then(Word::literal) {
        // With -u it shows untracked files, such as `.env`.
        Some("list" | "show") => usage.require(!parsed.has("-u --include-untracked"), OPTION),
        _ => {
            starts_with(parsed, usage, "push pop apply");
            usage.raise(Effect::Edits);
        }
    }
}

/// Without -b, any other operand may be a file whose changes would be discarded.
fn checkout(parsed: &mut Parsed, usage: &mut Usage) {
    let is_branch = |word: &Word| ["main", "master", "develop", "-"].iter().any(|name| word.is(name));
    usage.require(parsed.has("-b") || matches!(parsed.operands.as_slice(), [only] if is_branch(only)), USE);
}

/// Only a remote that is already set up, and no refspec that would move a local branch.
fn fetch(parsed: &mut Parsed, usage: &mut Usage) {
    let is_branch = |word: &Word| word.literal().is_some_and(|text| !text.contains([':', '+']));
    starts_with(parsed, usage, "origin upstream");
    usage.require(parsed.operands.iter().all(is_branch), USE);
}
