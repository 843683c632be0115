//! Whether the settings let one program run, and let a script set or show a variable.

use crate::objection::{Kind, Objection};
use crate::pattern::Pattern;
use crate::programs::Effect;
use crate::settings::Settings;
use crate::syntax::Assignment;
use crate::walk::Run;
use crate::word::{Word, lists, quoted};
use crate::{Checked, variables};

/// How many entries of `allow` a reason lists.
const MAX_LISTED: usize = 30;
/// For a command that matches `deny` only by what its unknown words might become.
const WRITE_OUT: &str = "; it matches because a variable, glob or other unknown argument could become \
    those words, so write that argument out, or start a glob with ./";
const KEYWORDS: &str =
    "! ]] { } case coproc do done elif else esac fi for function if in select then until while";

pub(crate) fn check_run(run: &Run, effect: &Effect, settings: &Settings) -> Result<(), Objection> {
    let program = program(&run.program).map_err(|reason| Objection::new(Kind::Program, reason))?;
    check_denied(run, settings).map_err(|reason| Objection::new(Kind::Denied, reason))?;
    let entries = settings.allow.iter().flatten();
    let entries: Vec<&Pattern> = entries
        .filter(|entry| {
            entry.allows(program, &run.arguments) && entry.finds_its_assignments(&run.environment)
        })
        .collect();
    for assignment in &run.environment {
        let splits_line = program == "read" && assignment.name == "IFS" && assignment.value.is("");
        if !splits_line && !entries.iter().any(|entry| entry.assigns(assignment)) {
            check_exported(assignment, settings)?;
        }
    }
    let refuse = |reason| Err(Objection::new(Kind::Program, reason));
    if entries.is_empty()
        && let Err(reason) = check_unlisted(program, run, effect, settings)
    {
        return refuse(reason);
    }
    match &run.unchecked {
        // The policy's author vouches for a command by writing all of it, as in `bash test.sh`.
        Some(why) if !entries.iter().any(|entry| entry.spells_out(program, &run.arguments)) => {
            refuse(format!("{} {why}", quoted(program)))
        }
        _ => Ok(()),
    }
}

/// The program that a command's first word names, if it plainly names one.
fn program(first: &Word) -> Checked<&str> {
    if first.start().contains('=') {
        return Err("an assignment is understood only at the start of a command, or after `env`".into());
    }
    match first.literal() {
        None => Err("a program's name comes from an expansion; write it out".into()),
        Some(keyword) if lists(KEYWORDS, keyword) => {
            Err(format!("`{keyword}` is not understood here; use simple commands, `if`, `for` and `while`"))
        }
        // Some file systems take `ſ` for `s`, which would slip past `deny`.
        Some(path) if path.starts_with('-') || !path.rsplit('/').next().is_some_and(str::is_ascii) => {
            Err("a program's name must be ASCII and may not start with -".into())
        }
        Some(path) => Ok(path),
    }
}

fn check_denied(run: &Run, settings: &Settings) -> Checked {
    let name = run.name();
    let Some(entry) = settings.deny.iter().find(|entry| entry.denies(&name, &run.arguments)) else {
        return Ok(());
    };
    let settled: Vec<Word> = run.arguments.iter().map(Word::settled).collect();
    let advice = if entry.denies(&name, &settled) { "" } else { WRITE_OUT };
    Err(format!("the command could run {}, which is denied{advice}", quoted(&entry.to_string())))
}

/// Judges a program that no entry of `allow` matches.
fn check_unlisted(program: &str, run: &Run, effect: &Effect, settings: &Settings) -> Checked {
    let name = run.name();
    // `./ls` is the project's own code, whatever its name.
    let is_installed =
        ["", "/bin/", "/usr/bin/"].iter().any(|folder| program.strip_prefix(folder) == Some(&name));
    let why = match (&settings.allow, &settings.built_in, effect) {
        // Even under `protect: []`, it takes an entry to let an agent approve its own calls.
        (None, ..) if name == "callgate" => {
            return Err("`callgate` may not be run unless the policy allows it".into());
        }
        (None, ..) => return Ok(()),
        (Some(allow), None, _) => {
            format!("is not allowed; a command must start with one of {}", listed(allow))
        }
        (_, Some(_), _) if !is_installed => "is not a known read-only command".into(),
        (_, Some(most), _) if effect <= most => return Ok(()),
        (_, Some(_), Effect::Other(why)) => why.to_string(),
        (_, Some(_), _) => "changes files".into(),
    };
    Err(format!("this use of {} {why}", quoted(program)))
}

fn listed(allow: &[Pattern]) -> String {
    let entries: Vec<_> = allow.iter().take(MAX_LISTED).map(|entry| quoted(&entry.to_string())).collect();
    entries.join(", ") + if allow.len() > MAX_LISTED { " and others" } else { "" }
}

pub(crate) fn check_exported(assignment: &Assignment, settings: &Settings) -> Result<(), Objection> {
    check_set(&assignment.name, variables::is_harmless(assignment), settings)
}

pub(crate) fn check_assigned(name: &str, settings: &Settings) -> Result<(), Objection> {
    check_set(name, variables::is_free(name), settings)
}

fn check_set(name: &str, is_harmless: bool, settings: &Settings) -> Result<(), Objection> {
    if is_harmless || settings.set_variables.iter().any(|listed| listed == name) {
        return Ok(());
    }
    let reason = format!("an assignment to {} could change what runs; leave it out", quoted(name));
    Err(Objection::new(Kind::Variable, reason))
}

/// Under `read_only` nobody has chosen the programs, so a variable must be known to be harmless.
pub(crate) fn check_inherited(name: &str, settings: &Settings) -> Result<(), Objection> {
    let is_public = if settings.built_in.is_some() {
        variables::is_public(name)
    } else {
        !variables::has_secret_name(name)
    };
    if is_public || settings.show_variables.iter().any(|listed| listed == name) {
        return Ok(());
    }
    Err(Objection::new(
        Kind::Variable,
        format!("the command expands {}, which may hold a secret", quoted(name)),
    ))
}
