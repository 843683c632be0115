//! Programs and builtins that run other programs or change what later words mean.

use crate::word::{Shape, Word};
use crate::{Checked, parse};

/// The commands that a program would run in turn, or why they cannot be worked out.
pub(crate) fn inner_commands(name: &str, arguments: &[Word]) -> Checked<Vec<Vec<Word>>> {
    let wrapper = |flags: &[&str], valued: &[&str], operands: usize| -> Checked<Vec<Vec<Word>>> {
        let rest = Options::read(arguments, flags, valued)?.rest;
        let (own, command) = rest.split_at(operands.min(rest.len()));
        own.iter().try_for_each(|word| literal(word).map(drop))?;
        Ok(vec![command.to_vec()])
    };
    let runs_nothing = |safe: bool, why: &str| -> Checked<Vec<Vec<Word>>> {
        if safe { Ok(Vec::new()) } else { Err(why.into()) }
    };
    match name {
        "command" if arguments.first().is_some_and(|word| word.is("-v") || word.is("-V")) => Ok(Vec::new()),
        "builtin" | "busybox" | "command" | "env" | "exec" | "nohup" | "setsid" => wrapper(&[], &[], 0),
        "time" => wrapper(&["-p"], &[], 0),
        "nice" => wrapper(&[], &["-n"], 0),
        "stdbuf" => wrapper(&[], &["-i", "-o", "-e"], 0),
        "sudo" | "doas" => wrapper(&["-n"], &["-u"], 0),
        "timeout" => wrapper(&["--foreground", "--preserve-status"], &["-k", "-s"], 1),
        "xargs" => xargs(arguments),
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
        "set" => runs_nothing(is_plain_set(arguments), "may only take -e, -u, -x and -o pipefail"),
        "wait" | "jobs" => runs_nothing(
            !arguments.iter().any(|word| word.could_start_with("-")),
            "could assign a variable or run a program; drop its options and variables",
        ),
        "alias" | "bind" | "compgen" | "complete" | "declare" | "enable" | "export" | "fc" | "getopts"
        | "hash" | "history" | "let" | "local" | "mapfile" | "read" | "readarray" | "readonly" | "shopt"
        | "typeset" | "unset" => Err("changes the shell's variables or what names mean; leave it out".into()),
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

fn xargs(arguments: &[Word]) -> Checked<Vec<Vec<Word>>> {
    let flags = ["-0", "-r", "-t", "--null", "--no-run-if-empty"];
    let options = Options::read(arguments, &flags, &["-d", "-I", "-L", "-n", "-P"])?;
    let mut command = options.rest.to_vec();
    if command.is_empty() {
        command.push(Word::new("echo", Shape::Literal));
    }
    if let Some((_, marker)) = options.values.iter().rfind(|(name, _)| *name == "-I") {
        fill_in(&mut command, marker, Shape::One)?;
    }
    // Even with -I: a later option can cancel it.
    command.push(Word::new("", Shape::Many));
    Ok(vec![command])
}

fn find(arguments: &[Word]) -> Checked<Vec<Vec<Word>>> {
    const ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
    let is_action = |word: &Word| ACTIONS.iter().any(|action| word.could_be(action));
    let mut commands = Vec::new();
    let mut words = arguments.iter();
    while let Some(action) = words.find(|word| is_action(word)) {
        if literal(action)?.starts_with("-ok") {
            return Err("cannot ask questions here; use -exec".into());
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
        fill_in(&mut command, "{}", shape)?;
        commands.push(command);
    }
    Ok(commands)
}

/// Marks as unknown the words in which `find` or `xargs` would replace `marker`.
fn fill_in(command: &mut [Word], marker: &str, shape: Shape) -> Checked {
    for word in command {
        if let Some(known) = literal(word)?.find(marker) {
            word.blur_from(known, shape);
        }
    }
    Ok(())
}

fn shell(arguments: &[Word]) -> Checked<Vec<Vec<Word>>> {
    match arguments {
        [option, script, ..]
            if ["-c", "-ec", "-lc"].iter().any(|known| option.is(known))
                && !literal(script)?.starts_with(['-', '+']) =>
        {
            parse::commands(script.start()).map_err(|why| format!("has a script in which {why}"))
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
    true
}

fn literal(word: &Word) -> Checked<&str> {
    word.literal().ok_or_else(|| "has a variable or glob that could change what it runs; write it out".into())
}
