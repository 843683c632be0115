//! The programs and builtins that only read, unless an option says otherwise.

use super::options::{PLAIN, Parsed, Program};
use super::{Role, Usage, scripts};
use crate::variables;
use crate::word::{Part, Shape, Word};
use Role::{Enter, Filter, Look, Read, Search, Text, Write};

const OPERAND: &str = "has an operand that could make it write, run or reveal something";

pub(super) static PROGRAMS: &[Program] = &[
    Program {
        names: "echo printf pwd true false : exit break continue sleep seq expr basename dirname tr whoami id \
            groups uname arch nproc uptime free locale getconf tty cal which whereis type test [ [[ set wait \
            export read popd",
        ..PLAIN
    },
    // What these run is judged as a command of its own.
    Program { names: "command env time timeout nice stdbuf xargs sh bash dash", ..PLAIN },
    Program { names: "cd pushd", operands: Enter, finish: cd, ..PLAIN },
    Program { names: "ls stat df realpath readlink", operands: Look, ..PLAIN },
    Program {
        names: "du wc",
        operands: Look,
        valued: &[(Read, "--files0-from -X --exclude-from"), (Text, "--exclude")],
        ..PLAIN
    },
    Program {
        names: "tree",
        operands: Look,
        valued: &[(Text, "-I -P")],
        refused: "-o -R -H --fromfile --fromtabfile --infofile --hintro --houtro",
        ..PLAIN
    },
    Program {
        names: "file",
        operands: Look,
        refused: "-C --compile -f --files-from -m --magic-file -M -z -Z --uncompress --uncompress-noreport",
        ..PLAIN
    },
    Program {
        names: "cat tac nl rev od strings fold fmt expand unexpand column comm cmp zcat cksum md5 md5sum sha1sum \
            sha256sum sha512sum shasum",
        operands: Read,
        finish: no_response_file,
        ..PLAIN
    },
    Program { names: "head tail", operands: Read, valued: &[(Text, "-n -c --lines --bytes")], ..PLAIN },
    Program {
        names: "cut paste",
        operands: Read,
        valued: &[(Text, "-d --delimiter --delimiters --output-delimiter")],
        ..PLAIN
    },
    Program { names: "hexdump", operands: Read, refused: "-f --format-file", flags: "--format", ..PLAIN },
    Program {
        names: "base64",
        operands: Read,
        flags: "-d -D --decode",
        valued: &[(Text, "-w --wrap")],
        is_closed: true,
        ..PLAIN
    },
    Program {
        names: "diff",
        operands: Read,
        valued: &[(Text, "-x --exclude -I -U -C -W -L --label")],
        flags: "-u -c -r -q -s -y -w -b -B -i -N -a -p --brief --recursive --color --unified --side-by-side --suppress-common-lines --ignore-all-space --strip-trailing-cr",
        is_closed: true,
        ..PLAIN
    },
    Program {
        names: "sort",
        operands: Read,
        valued: &[(Text, "-k -t --key --field-separator"), (Write, "-o --output")],
        refused: "--compress-program --files0-from --random-source -T --temporary-directory",
        ..PLAIN
    },
    Program { names: "uniq", operands: Read, valued: &[(Text, "-f -s -w")], finish: one_operand, ..PLAIN },
    Program {
        names: "xxd",
        operands: Read,
        valued: &[(Text, "-l -s -c -g")],
        flags: "-p -u -b",
        is_closed: true,
        finish: one_operand,
        ..PLAIN
    },
    Program {
        names: "grep egrep fgrep",
        operands: Search,
        valued: &[
            (
                Text,
                "-e --regexp -A -B -C -m -d -D --after-context --before-context --max-count --exclude \
                --exclude-dir --include-dir --label --group-separator",
            ),
            (Read, "-f --file --exclude-from"),
            (Filter, "--include"),
        ],
        finish: search,
        ..PLAIN
    },
    Program {
        names: "rg",
        operands: Search,
        valued: &[
            (
                Text,
                "-e --regexp -A -B -C -m -M -j -d -E -r -t -T --type --type-not --replace --context \
                --max-count --max-depth --sort --color --context-separator --field-context-separator \
                --field-match-separator --pre-glob --type-clear",
            ),
            (Read, "-f --file --ignore-file"),
            (Filter, "-g --glob --iglob"),
        ],
        refused: "--pre --hostname-bin -z --search-zip --type-add",
        flags: "-n -i -l -w -F -S",
        finish: search,
        ..PLAIN
    },
    Program {
        names: "fd fdfind",
        operands: Look,
        valued: &[
            (Text, "-e --extension -t --type -d --max-depth -E --exclude"),
            (Look, "--search-path --base-directory"),
        ],
        refused: "-x --exec -X --exec-batch",
        finish: |parsed, _| drop(parsed.take_first()),
        ..PLAIN
    },
    Program {
        names: "sed",
        operands: Read,
        valued: &[(Text, "-e --expression")],
        suffixed: "-i",
        flags: "-n -E -r -s -u -z --quiet --silent --regexp-extended --null-data --in-place --version",
        is_closed: true,
        takes_code: true,
        finish: scripts::sed,
        ..PLAIN
    },
    Program {
        names: "awk gawk mawk nawk",
        operands: Read,
        valued: &[(Text, "-F -v")],
        is_closed: true,
        finish: scripts::awk,
        ..PLAIN
    },
    Program {
        names: "jq",
        operands: Read,
        valued: &[(Text, "--indent")],
        paired: "--arg --argjson",
        flags: "-r -c -s -e -n -j -a -R -S -C -M --raw-output --compact-output --slurp --exit-status --null-input \
            --raw-input --sort-keys --tab --version",
        is_closed: true,
        finish: scripts::jq,
        ..PLAIN
    },
    Program {
        names: "date",
        valued: &[(Text, "-d --date"), (Look, "-r --reference")],
        suffixed: "-I",
        flags: "-u -R --utc --iso-8601 --rfc-3339",
        is_closed: true,
        finish: |parsed, usage| {
            usage.require(parsed.operands.iter().all(|it| it.start().starts_with('+')), OPERAND)
        },
        ..PLAIN
    },
    Program { names: "hostname", flags: "-f -s -i -I", is_closed: true, finish: no_operands, ..PLAIN },
    Program { names: "printenv", is_closed: true, finish: printenv, ..PLAIN },
    // `ps e`, `ps -E` and `-o environ` show the environment of each process.
    Program {
        names: "ps",
        valued: &[(Text, "-p")],
        flags: "-A -a -e -f -u -x -w --sort --forest",
        is_closed: true,
        finish: ps,
        ..PLAIN
    },
    Program { names: "pgrep", flags: "-a -f -l -x -n -c -i", is_closed: true, ..PLAIN },
    Program {
        names: "lsof ss netstat",
        suffixed: "-i -s",
        flags: "-n -P -t -l -p -u -a",
        is_closed: true,
        ..PLAIN
    },
    Program {
        names: "unzip",
        operands: Read,
        flags: "-l",
        is_closed: true,
        finish: |parsed, usage| usage.require(parsed.has("-l"), OPERAND),
        ..PLAIN
    },
    Program {
        names: "tar",
        valued: &[(Read, "-f")],
        flags: "-t -v -z -j -J",
        is_closed: true,
        finish: tar,
        ..PLAIN
    },
];

pub(super) fn search(parsed: &mut Parsed, usage: &mut Usage) {
    if !parsed.has("-e --regexp -f --file --files") {
        // A pattern that could be `-f...` or `-e...` would make a file of itself or of the next word.
        let is_known = parsed.take_first().is_none_or(|it| !it.is_unknown() || !it.could_start_with("-"));
        usage.require(is_known, "has a pattern that could become an option; put -e before it");
    }
    if parsed.operands.is_empty() && parsed.has("-r -R -d --recursive --dereference-recursive") {
        usage.add(Word::new("."), Look);
    }
}

fn cd(parsed: &mut Parsed, _: &mut Usage) {
    if parsed.operands.is_empty() {
        parsed.operands.push(Part::Home.into());
    }
}

pub(super) fn no_operands(parsed: &mut Parsed, usage: &mut Usage) {
    usage.require(parsed.operands.is_empty(), OPERAND);
}

/// A second operand is a file to write.
fn one_operand(parsed: &mut Parsed, usage: &mut Usage) {
    let is_one = parsed.operands.len() < 2 && parsed.operands.iter().all(|word| word.shape() != Shape::Many);
    usage.require(is_one, OPERAND);
}

/// `strings @FILE` takes its arguments from the file, and shows them in its errors.
fn no_response_file(parsed: &mut Parsed, usage: &mut Usage) {
    for word in parsed.operands.iter().filter(|word| word.start().starts_with('@')) {
        usage.add(word.after(1), Read);
    }
}

fn printenv(parsed: &mut Parsed, usage: &mut Usage) {
    let is_public = |word: &Word| word.literal().is_some_and(variables::is_public);
    usage.require(
        !parsed.operands.is_empty() && parsed.operands.iter().all(is_public),
        "could print a secret variable",
    );
}

fn ps(parsed: &mut Parsed, usage: &mut Usage) {
    let is_plain = |word: &Word| word.literal().is_some_and(|text| text.chars().all(|c| "auxfw".contains(c)));
    usage.require(parsed.operands.iter().all(is_plain), OPERAND);
}

/// An archive named `host:path` is fetched with a remote shell.
fn tar(parsed: &mut Parsed, usage: &mut Usage) {
    let is_local = |word: &Word| word.literal().is_some_and(|path| !path.contains(':'));
    usage.require(
        parsed.has("-t") && parsed.operands.is_empty() && parsed.values("-f").iter().all(is_local),
        OPERAND,
    );
}
