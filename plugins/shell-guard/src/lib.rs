//! Checks every program that a shell command would run against `allow` and `deny`.
//!
//! Reasons are logged while arguments may be hashed, so a reason names a program but never its arguments.

mod effect;
mod parse;
mod pattern;
mod protect;
mod settings;
mod word;

use callgate_sdk::{Call, Description, Verdict, json};

pub use settings::Settings;
use word::{Word, program_name, quoted};

/// The error is a reason that tells the agent what to change.
type Checked<T = ()> = Result<T, String>;

/// How many programs such as `env` or `sh -c` may stand in front of another.
const MAX_WRAPPERS: usize = 8;
/// How many entries of `allow` a reason lists.
const MAX_LISTED: usize = 30;
/// For a command that matches `deny` only by what its unknown words might become.
const WRITE_OUT: &str = "; it matches because a variable, glob or other unknown argument could become \
    those words, so write that argument out, or start a glob with ./";
const KEYWORDS: [&str; 21] = [
    "!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "select", "then", "until", "while",
];

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges the command, or each of the commands, in the call's command argument.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    if let Some(protected) = &settings.protect
        && let Ok(scripts) = call.strings(&settings.argument)
        && let Err(reason) = scripts.iter().try_for_each(|script| protected.check(script))
    {
        return Verdict::deny(reason);
    }
    match check_call(call, settings) {
        Ok(()) => Verdict::allow(),
        Err(reason) => settings.otherwise.verdict(reason),
    }
}

fn describe() -> Description {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "allow": strings, "deny": strings, "protect": strings, "argument": {"type": "string"},
            "otherwise": {"enum": ["deny", "require_approval"]},
        },
    });
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .settings_schema(schema)
}

fn check_call(call: &Call, settings: &Settings) -> Checked {
    let scripts = call.strings(&settings.argument)?;
    if scripts.is_empty() {
        return Err(format!("{} is missing; give the command as a string", quoted(&settings.argument)));
    }
    for script in &scripts {
        for command in parse::commands(script)? {
            check_command(&command, settings, 0)?;
        }
    }
    Ok(())
}

fn check_command(command: &[Word], settings: &Settings, wrappers: usize) -> Checked {
    let Some((first, arguments)) = command.split_first() else { return Ok(()) };
    if wrappers > MAX_WRAPPERS {
        return Err(format!("more than {MAX_WRAPPERS} programs run one another; run the last directly"));
    }
    let program = program(first)?;
    let name = program_name(program);
    if let Some(entry) = settings.deny.iter().find(|entry| entry.denies(&name, arguments)) {
        let settled: Vec<Word> = arguments.iter().map(Word::settled).collect();
        let advice = if entry.denies(&name, &settled) { "" } else { WRITE_OUT };
        return Err(format!("the command could run {}, which is denied{advice}", quoted(&entry.to_string())));
    }
    check_allowed(program, &name, arguments, settings)?;
    match effect::inner_commands(&name, arguments) {
        Ok(inner) => inner.iter().try_for_each(|command| check_command(command, settings, wrappers + 1)),
        // The policy's author vouches for a command by writing all of it, as in `bash test.sh`.
        Err(_) if settings.allow.iter().flatten().any(|entry| entry.spells_out(program, arguments)) => Ok(()),
        Err(why) => Err(format!("{} {why}", quoted(program))),
    }
}

/// The program that a command's first word names, if it plainly names one.
fn program(first: &Word) -> Checked<&str> {
    if first.start().contains('=') {
        return Err("an assignment can change what runs; leave it out".into());
    }
    match first.literal() {
        None => {
            Err("a program's name comes from an expansion or follows an assignment; start with the name"
                .into())
        }
        Some(keyword) if KEYWORDS.contains(&keyword) => {
            Err(format!("`{keyword}` is not understood; use simple commands joined by |, &&, || or ;"))
        }
        // Some file systems take `ſ` for `s`, which would slip past `deny`.
        Some(path) if path.starts_with('-') || !path.rsplit('/').next().is_some_and(str::is_ascii) => {
            Err("a program's name must be ASCII and may not start with -".into())
        }
        Some(path) => Ok(path),
    }
}

fn check_allowed(program: &str, name: &str, arguments: &[Word], settings: &Settings) -> Checked {
    match &settings.allow {
        // Even under `protect: []`, it takes an entry to let an agent approve its own calls.
        None if name == "callgate" => Err("`callgate` may not be run unless the policy allows it".into()),
        None => Ok(()),
        Some(allow) if allow.iter().any(|entry| entry.allows(program, arguments)) => Ok(()),
        Some(allow) => {
            let listed: Vec<_> =
                allow.iter().take(MAX_LISTED).map(|entry| quoted(&entry.to_string())).collect();
            let more = if allow.len() > MAX_LISTED { " and others" } else { "" };
            Err(format!(
                "this use of {} is not allowed; a command must start with one of {}{more}",
                quoted(program),
                listed.join(", ")
            ))
        }
    }
}

#[cfg(test)]
mod tests;
