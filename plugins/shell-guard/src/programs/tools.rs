//! The questions that toolchains and package managers answer without running the project's code.

use super::options::{PLAIN, Parsed, Program};
use super::{Effect, Role, Usage, scripts};
use crate::word::{Word, lists};

/// Not `yarn`, `pnpm`, `mvn`, `gradle` or `pytest`, which load the project's code even for this.
const HAVE_VERSIONS: &str = "node npm npx bun deno python python3 pip pip3 uv ruby gem perl php cargo rustc rustup \
    java javac gcc g++ cc clang make cmake docker gh tsc ruff bash zsh curl psql sqlite3";

const CLOSED: Program = Program { is_closed: true, ..PLAIN };

/// Each entry is the programs, the word after them if there is one, and then the subcommands.
static QUERIES: &[(&str, &str, Program)] = &[
    (
        "npm",
        "",
        Program {
            names: "ls list explain why root prefix",
            flags: "-g -a --all --json --depth --omit --global --long",
            ..CLOSED
        },
    ),
    ("pip pip3", "", Program { names: "list show freeze check", flags: "-f -v --format --files", ..CLOSED }),
    (
        "cargo",
        "",
        Program {
            names: "tree metadata locate-project pkgid",
            valued: &[(Role::Text, "-p -i -e --package --invert --edges --depth --prefix --format-version")],
            flags: "-d -q --duplicates --no-deps --workspace --offline --locked --all-features",
            ..CLOSED
        },
    ),
    ("go", "", Program { names: "version", finish: super::readers::no_operands, ..CLOSED }),
    (
        "docker podman",
        "",
        Program {
            names: "ps images version",
            valued: &[(Role::Text, "--format --filter -f")],
            flags: "-a -q --all",
            ..CLOSED
        },
    ),
    (
        "gh",
        "pr issue run",
        Program {
            names: "list view diff checks status",
            valued: &[(
                Role::Text,
                "--json -q --jq -L --limit -s --state -l --label --author --assignee --branch --base --head",
            )],
            flags: "--comments --name-only --log-failed",
            finish: github,
            ..CLOSED
        },
    ),
];

pub(super) fn usage(name: &str, arguments: &[Word]) -> Option<Usage> {
    if let [only] = arguments
        && lists(HAVE_VERSIONS, name)
        && (only.is("--version")
            || lists(
                "node:-v npm:-v python:-V python3:-V cargo:-V rustc:-V java:-version",
                &format!("{name}:{}", only.literal()?),
            ))
    {
        return Some(Usage::new(Effect::Reads));
    }
    let (_, groups, program) = QUERIES.iter().find(|(names, ..)| lists(names, name))?;
    let (subcommand, rest) = match arguments {
        _ if groups.is_empty() => arguments.split_first()?,
        [group, subcommand, rest @ ..] if lists(groups, group.literal()?) => (subcommand, rest),
        _ => return None,
    };
    lists(program.names, subcommand.literal()?).then(|| program.usage(rest))
}

/// A URL would send a request to any host, and `--jq` can read the environment.
fn github(parsed: &mut Parsed, usage: &mut Usage) {
    let is_local = |word: &Word| word.literal().is_some_and(|text| !text.contains(':'));
    let is_plain = |word: &Word| word.literal().is_some_and(scripts::is_plain_jq);
    let holds = parsed.operands.iter().all(is_local) && parsed.values("-q --jq").iter().all(is_plain);
    usage.require(holds, "could reach another host or read the environment");
}
