//! Keeps the paths in arguments and in `file:` resources inside roots and off secret files.
//!
//! Servers differ in how they read a path, and the guard does not know which one it is in front of. So it
//! works out each reading, and allows the path only if all of them are allowed.

mod change;
mod location;
mod names;
mod pattern;
mod protect;
mod readings;
mod refusal;
mod resource;
mod secrets;
mod settings;

use callgate_sdk::{Call, Description, Kind, Verdict, json};

use change::Change;
use location::{Location, Volume};
use pattern::Reach;
use refusal::Refusal;
pub use settings::Settings;

callgate_sdk::plugin!(evaluate, describe = describe);

/// Judges a resource that names a file, or every path in the path arguments of a tool or prompt.
pub fn evaluate(call: &Call, settings: &Settings) -> Verdict {
    let keep_off = |path: &str, change| protect::check(path, change, &settings.protect, &settings.origins);
    if let Err(reason) = check_each(call, settings, keep_off) {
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
            "roots": strings, "deny": strings, "not_secret": strings, "arguments": strings, "protect": strings,
            "base": {"type": "string"}, "home": {"type": "string"},
            "otherwise": {"enum": ["deny", "require_approval"]},
        },
    });
    Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .judges([Kind::Tool, Kind::Resource, Kind::Prompt])
        .settings_schema(schema)
}

/// Runs `check` on each path. It skips an argument of the wrong type, which `check_call` refuses.
fn check_each(
    call: &Call,
    settings: &Settings,
    check: impl Fn(&str, Option<Change>) -> Result<(), Refusal>,
) -> Result<(), String> {
    if call.kind == Kind::Resource {
        return resource::paths(&call.name)
            .iter()
            .try_for_each(|path| check(path, None))
            .map_err(|refusal| format!("the resource {refusal}"));
    }
    let given: Vec<_> = settings
        .arguments
        .iter()
        .filter_map(|name| Some((name, call.strings(name).ok().filter(|paths| !paths.is_empty())?)))
        .collect();
    let change = Change::of(&call.server_tool, given.len());
    for (name, paths) in &given {
        for (index, path) in paths.iter().enumerate() {
            // Reasons are logged while arguments may be hashed, so a reason never quotes the path.
            check(path, change).map_err(|refusal| match paths.len() {
                1 => format!("`{name}` {refusal}"),
                _ => format!("`{name}[{index}]` {refusal}"),
            })?;
        }
    }
    Ok(())
}

fn check_call(call: &Call, settings: &Settings) -> Result<(), String> {
    for name in &settings.arguments {
        call.strings(name)?;
    }
    check_each(call, settings, |path, change| check_path(path, change, settings))
}

fn check_path(path: &str, change: Option<Change>, settings: &Settings) -> Result<(), Refusal> {
    for reading in readings::of(path)? {
        let location = Location::resolve(&reading, &settings.origins)?;
        check_place(&location, settings)?;
        for names in names::for_matching(&location.names) {
            check_patterns(&location.volume, &names, change, settings)?;
        }
    }
    Ok(())
}

/// The location must be in a root, by names that stand for nothing else.
fn check_place(location: &Location, settings: &Settings) -> Result<(), Refusal> {
    let below_root = if settings.roots.is_empty() {
        match location.volume {
            // A share can be this machine's own disk under another name.
            Volume::Share(_) => return Err(Refusal::Share),
            Volume::Posix if settings.deny.iter().any(|pattern| pattern.is_on_windows()) => {
                return Err(Refusal::NoDrive);
            }
            _ => location.names.as_slice(),
        }
    } else {
        let inside = settings.roots.iter().filter_map(|root| location.below(root));
        inside.min_by_key(|names| names.len()).ok_or_else(|| Refusal::Outside(settings.roots_text()))?
    };
    let windows = location.volume.is_windows();
    // With no root to say otherwise, `/a/b` may well be on a Windows server's current drive.
    let has_short_names = windows || settings.roots.is_empty() || location.is_on_wsl_drive();
    for name in below_root {
        if windows {
            names::check_on_windows(name)?;
        }
        if has_short_names && names::is_short(name) {
            return Err(Refusal::ShortName);
        }
    }
    Ok(())
}

fn check_patterns(
    volume: &Volume,
    names: &[String],
    change: Option<Change>,
    settings: &Settings,
) -> Result<(), Refusal> {
    let refuse = |reach: Reach, glob: &str, refusal: fn(String) -> Refusal| match (reach, change) {
        (Reach::Inside, _) => Err(refusal(pattern::shown(glob))),
        (Reach::Above, Some(change)) => Err(Refusal::Holds(pattern::shown(glob), change)),
        _ => Ok(()),
    };
    for pattern in &settings.deny {
        refuse(pattern.reach(volume, names), &pattern.glob, Refusal::Denied)?;
    }
    if settings.not_secret.iter().any(|pattern| pattern.reach(volume, names) == Reach::Inside) {
        return Ok(());
    }
    secrets::reaches(names).try_for_each(|(glob, reach)| refuse(reach, glob, Refusal::Secret))
}

#[cfg(test)]
mod tests;
