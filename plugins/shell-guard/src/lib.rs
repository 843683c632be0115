//! Checks every program that a shell command would run, and the files and variables that it names.
//!
//! `invocation` finds the commands in a call, `parse` reads each, and `walk` lists what it could do. `review` then
//! judges that list, with what `programs` knows of each program's options.
//!
//! Reasons are logged while arguments may be hashed, so a reason names a program but never its arguments.

mod danger;
mod effect;
mod files;
mod invocation;
mod objection;
mod parse;
mod pattern;
mod permission;
mod programs;
mod protect;
mod review;
mod settings;
mod spelling;
mod syntax;
mod variables;
mod walk;
mod word;

use callgate_sdk::{Call, Description, Verdict};
use path_rules::Files;

pub use settings::Settings;

/// The error is a reason that tells the agent what to change.
type Checked<T = ()> = Result<T, String>;

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges the commands in the call's arguments.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    evaluate_on(call, settings, call)
}

/// Like [`evaluate`], but on the given file system.
pub fn evaluate_on(call: &Call, settings: &Settings, files: &impl Files) -> Verdict {
    match invocation::all(call, settings.argument.as_deref()) {
        Ok(invocations) => review::verdict(&invocations, settings, files),
        Err(reason) => settings.otherwise.verdict(reason),
    }
}

fn describe() -> Description {
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .settings_schema(settings::schema())
}

#[cfg(test)]
mod tests;
