//! Programs and builtins that run other programs or change what later words mean.

use crate::Checked;
use crate::syntax::Assignment;
use crate::walk::found_by_find;
use crate::word::{Part, Shape, Word, lists};

/// What one program runs in turn.
pub(crate) enum Inner {
    Command {
        environment: Vec<Assignment>,
        words: Vec<Word>,
    },
    /// A command in a folder that is not known.
    Elsewhere(Vec<Word>),
    Script(String),
}

impl From<Vec<Word>> for Inner {
    fn from(words: Vec<Word>) -> Self {
        Self::Command { environment: Vec::new(), words }
    }
}

/// What a program would run in turn, or why that cannot be worked out. `input` is each line that it reads.
pub(crate) fn inner(name: &str, arguments: &[Word], input: Option<&Word>) -> Checked<Vec<Inner>> {
    let wrapper = |flags: &[&str], valued: &[&str], operands: usize| -> Checked<Vec<Inner>> {
        let rest = Options::read(arguments, flags, valued)?.rest;
        let (own, command) = rest.split_at(operands.min(rest.len()));
        own.iter().try_for_each(|word| literal(word).map(drop))?;
        Ok(vec![command.to_vec().into()])
    };
    let runs_nothing = |safe: bool, why: &str| -> Checked<Vec<Inner>> {
        if safe { Ok(Vec::new()) } else { Err(why.into()) }
    };
    match name {
        "command" if arguments.first().is_some_and(|word| word.is("-v") || word.is("-V")) => Ok(Vec::new()),
        "builtin" | "busybox" | "command" | "exec" | "nohup" | "setsid" => wrapper(&[], &[], 0),
        "env" => env(arguments),
        "time" => wrapper(&["-p"], &[], 0),
        "nice" => wrapper(&[], &["-n"], 0),
        "stdbuf" => wrapper(&[], &["-i", "-o", "-e"], 0),
        "sudo" | "doas" => wrapper(&["-n"], &["-u"], 0),
        "timeout" => wrapper(&["--foreground", "--preserve-status"], &["-k", "-s"], 1),
        "xargs" => xargs(arguments, input),
        "find" => find(arguments),
        "sh" | "bash" | "dash" => shell(arguments),
        "printf" => runs_nothing(
            is_plain_printf(arguments),
            "could assign a variable; write its format out, without -v or %n",
        ),
        "test" | "[" => runs_nothing(
            is_plain_test(arguments),
            "could evaluate a variable's name as code; drop -v, and put variables and globs in quotes",
        ),
        "[[" => runs_nothing(
            is_plain_double_test(arguments),
            "is understood only with one test of a file or of text; use [ ], joined by && or ||",
        ),
        "set" => runs_nothing(is_plain_set(arguments), "may only take -e, -u, -x and -o pipefail"),
        "wait" | "jobs" => runs_nothing(
            !arguments.iter().any(|word| word.could_start_with("-")),
            "could assign a variable or run a program; drop its options and variables",
        ),
        "alias" | "bind" | "compgen" | "complete" | "declare" | "enable" | "fc" | "getopts" | "hash"
        | "history" | "let" | "local" | "mapfile" | "readarray" | "readonly" | "shopt" | "typeset"
        | "unset" => Err("changes the shell's variables or what names mean; leave it out".into()),
        "." | "ash" | "chroot" | "chrt" | "cmd" | "csh" | "eval" | "fish" | "flock" | "ionice" | "ksh"
        | "ltrace" | "mksh" | "nsenter" | "parallel" | "pkexec" | "powershell" | "prlimit" | "pwsh"
        | "rbash" | "runuser" | "script" | "setarch" | "setpriv" | "sg" | "source" | "strace" | "su"
        | "systemd-run" | "taskset" | "tcsh" | "trap" | "unshare" | "watch" | "zsh" => {
            Err("runs commands that cannot be checked; run them directly".into())
        }
        _ => Ok(Vec::new()),
    }
}

/// A wrapper's leading options. An unknown one might swallow the next word, so it is refused.
struct Options<'a> {
    values: Vec<(&'a str, &'a str)>,
    rest: &'a [Word],
}

impl<'a> Options<'a> {
    fn read(mut rest: &'a [Word], flags: &[&str], valued: &[&str]) -> Checked<Self> {
        let mut values = Vec::new();
        while let [word, after @ ..] = rest
            && word.could_start_with("-")
        {
            let option = literal(word)?;
            rest = after;
            if option == "--" {
                break;
            }
            if flags.contains(&option) {
                continue;
            }
            match (option.split_at_checked(2).filter(|(name, _)| valued.contains(name)), after) {
                (Some((name, "")), [value, later @ ..]) => {
                    values.push((name, literal(value)?));
                    rest = later;
                }
                (Some(attached), _) => values.push(attached),
                (None, _) => return Err("has an option that is not understood; drop it".into()),
            }
        }
        Ok(Self { values, rest })
    }
}

fn env(arguments: &[Word]) -> Checked<Vec<Inner>> {
    let rest = Options::read(arguments, &[], &[])?.rest;
    let assignments = rest.iter().map_while(Word::as_assignment);
    let environment: Vec<_> =
        assignments.map(|(name, value)| Assignment { name: name.into(), value }).collect();
    match rest.split_at(environment.len()) {
        (_, []) => Err("prints every variable, and some may hold secrets; name the one that you need".into()),
        (_, words) => Ok(vec![Inner::Command { environment, words: words.to_vec() }]),
    }
}

fn xargs(arguments: &[Word], input: Option<&Word>) -> Checked<Vec<Inner>> {
    let flags = ["-0", "-r", "-t", "--null", "--no-run-if-empty"];
    let options = Options::read(arguments, &flags, &["-d", "-I", "-L", "-n", "-P"])?;
    let mut command = options.rest.to_vec();
    if command.is_empty() {
        command.push(Word::new("echo"));
    }
    // Another delimiter would cut the lines into other words.
    let is_cut = options.values.iter().any(|(name, value)| *name == "-d" && *value != "\\n");
    let line = input.filter(|line| !is_cut && line.shape() == Shape::Many);
    match options.values.iter().rfind(|(name, _)| *name == "-I") {
        // A later -L or -n can cancel -I, and the lines are then added at the end.
        Some(last @ (_, marker)) => {
            fill_in(&mut command, marker, line.unwrap_or(&Part::Unknown(Shape::One).into()))?;
            if options.values.last() != Some(last) {
                command.push(Part::Unknown(Shape::Many).into());
            }
        }
        None => command.push(line.cloned().unwrap_or_else(|| Part::Unknown(Shape::Many).into())),
    }
    Ok(vec![command.into()])
}

fn find(arguments: &[Word]) -> Checked<Vec<Inner>> {
    const ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
    const MAX_ACTIONS: usize = 8;
    let is_action = |word: &Word| !word.has_extension() && ACTIONS.iter().any(|action| word.could_be(action));
    let found = found_by_find(arguments);
    let mut commands = Vec::new();
    let mut words = arguments.iter();
    while let Some(action) = words.find(|word| is_action(word)) {
        if literal(action)?.starts_with("-ok") || commands.len() == MAX_ACTIONS {
            return Err(format!(
                "may use -exec up to {MAX_ACTIONS} times, and cannot ask questions with -ok"
            ));
        }
        let mut command: Vec<Word> = Vec::new();
        let shape = loop {
            match words.next() {
                Some(word) if word.is(";") => break Shape::One,
                Some(word) if word.is("+") && command.last().is_some_and(|last| last.is("{}")) => {
                    break Shape::Many;
                }
                // A second action may be the real one, and the first only a value, as in `-name -exec`.
                Some(word) if !is_action(word) => command.push(word.clone()),
                _ => return Err("needs each -exec written out and ended with \\; or {} +".into()),
            }
        };
        fill_in(&mut command, "{}", found.as_ref().unwrap_or(&Part::Unknown(shape).into()))?;
        commands.push(if action.is("-exec") { command.into() } else { Inner::Elsewhere(command) });
    }
    Ok(commands)
}

/// Puts `value` where `find` or `xargs` would replace `marker`. A word that has more than the marker, or
/// that would grow past a bound, becomes unknown from there.
fn fill_in(command: &mut [Word], marker: &str, value: &Word) -> Checked {
    const MAX_SIZE: usize = 256;
    for word in command {
        *word = match literal(word)?.split_once(marker) {
            None => continue,
            Some(("", "")) if value.size() <= MAX_SIZE => value.clone(),
            Some((known, _)) => Word::from_iter([Part::Text(known.into()), Part::Unknown(value.shape())]),
        };
    }
    Ok(())
}

fn shell(arguments: &[Word]) -> Checked<Vec<Inner>> {
    match arguments {
        [option, script, ..]
            if ["-c", "-ec", "-lc"].iter().any(|known| option.is(known))
                && !literal(script)?.starts_with(['-', '+']) =>
        {
            Ok(vec![Inner::Script(script.start().to_owned())])
        }
        _ => Err("runs a script that cannot be checked; run the commands directly, or with -c".into()),
    }
}

fn is_plain_printf(arguments: &[Word]) -> bool {
    let format = match arguments {
        [dashes, format, ..] if dashes.is("--") => format.literal(),
        [format, ..] => format.literal().filter(|format| !format.starts_with("-v")),
        [] => return true,
    };
    let is_modifier = |c: char| c.is_ascii_digit() || "#'-+ .*$hjlLtz".contains(c);
    format.is_some_and(|format| {
        !format
            .split('%')
            .skip(1)
            .any(|conversion| conversion.trim_start_matches(is_modifier).starts_with('n'))
    })
}

/// `test -v 'a[$(b)]'` runs `b`, and either of its words could come from an expansion.
fn is_plain_test(arguments: &[Word]) -> bool {
    let could_subscript = |word: &Word| word.literal().is_none_or(|text| text.contains('['));
    arguments.iter().all(|word| word.shape() != Shape::Many && !word.is("-v"))
        && !arguments.windows(2).any(|pair| matches!(pair, [a, b] if a.could_be("-v") && could_subscript(b)))
}

/// Inside `[[ ]]`, `-v` and the comparisons of numbers evaluate their words as code.
fn is_plain_double_test(arguments: &[Word]) -> bool {
    let is_one_of = |word: &Word, names: &str| word.literal().is_some_and(|text| lists(names, text));
    let test = if arguments.first().is_some_and(|word| word.is("!")) { &arguments[1..] } else { arguments };
    match test {
        [operator, _, end] => is_one_of(operator, "-e -f -d -r -w -x -s -L -h -n -z") && end.is("]]"),
        [_, operator, _, end] => is_one_of(operator, "= == != -nt -ot") && end.is("]]"),
        _ => false,
    }
}

/// With no arguments, `set` prints every variable.
fn is_plain_set(arguments: &[Word]) -> bool {
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        let letters = word.literal().and_then(|text| text.strip_prefix(['-', '+']));
        match letters.map(|letters| letters.trim_start_matches(['e', 'u', 'x'])) {
            Some("") => {}
            Some("o") if words.next().is_some_and(|name| name.is("pipefail")) => {}
            _ => return false,
        }
    }
    !arguments.is_empty()
}

fn literal(word: &Word) -> Checked<&str> {
    word.literal().ok_or_else(|| "has a variable or glob that could change what it runs; write it out".into())
}
