//! Finds the commands in a call, with the folder and the environment that the call gives them.

mod context;
mod lists;

use std::collections::BTreeSet;

use arguments::{Argument, Arguments, COMMAND, Evidence, PATH};
use callgate_sdk::Call;
use serde_json::{Map, Value};

use crate::Checked;
use crate::syntax::Assignment;
use crate::word::{Word, lists as is_listed, quoted};
use context::Context;

/// Bounds the work for one call, as each script has a bound of its own.
const MAX_SCRIPTS: usize = 256;
const MAX_BYTES: usize = 1024 * 1024;

type Object = Map<String, Value>;

/// One script that the server may run.
pub(crate) struct Invocation {
    pub(crate) script: String,
    pub(crate) folder: Word,
    pub(crate) environment: Vec<Assignment>,
    /// The call's other paths.
    pub(crate) paths: Vec<Word>,
    /// Why the call cannot be allowed even if the script can.
    pub(crate) doubt: Option<String>,
}

/// `written` is the `argument` setting.
pub(crate) fn all(call: &Call, written: Option<&str>) -> Checked<Vec<Invocation>> {
    let arguments = Arguments::of(call)?;
    let (top, schema) = (arguments.members(), arguments.properties());
    let (found, written_value);
    let (members, doubt) = if let Some(key) = written {
        written_value = call.argument::<Value>(key)?.unwrap_or_default();
        (vec![(top, key, &written_value)], None)
    } else {
        found = arguments.find(&COMMAND)?;
        command_members(&found, top, schema)
    };
    let other_paths = arguments.find(&PATH)?.into_iter().filter(|it| it.evidence == Evidence::Declared);
    let mut paths: Vec<_> = other_paths.map(|path| context::path(path.text)).collect();
    let (mut invocations, mut bytes) = (Vec::new(), 0);
    for (object, key, value) in members {
        let context = Context::of(object, top, key, schema);
        let hint = lists::Hint {
            key,
            description: arguments.description_of(key),
            is_written: written.is_some(),
            has_schema: schema.is_some(),
        };
        for script in lists::scripts(value, context.arguments, &hint)? {
            for folder in &context.folders {
                bytes += script.len() + context.environment.len() * 64;
                if invocations.len() == MAX_SCRIPTS || bytes > MAX_BYTES {
                    return Err(format!(
                        "the call has over {MAX_SCRIPTS} commands, or they are longer than {MAX_BYTES} bytes; split it up"
                    ));
                }
                invocations.push(Invocation {
                    script: script.clone(),
                    folder: folder.clone(),
                    environment: context.environment.clone(),
                    paths: std::mem::take(&mut paths),
                    doubt: doubt.clone().or_else(|| context.doubt.clone()),
                });
            }
        }
    }
    if invocations.is_empty() { Err(missing(written.unwrap_or("command"))) } else { Ok(invocations) }
}

fn missing(key: &str) -> String {
    format!("{} is missing; give the command as a string", quoted(key))
}

/// The members that hold commands, and a doubt if the server may take its command from another.
fn command_members<'a>(
    found: &[Argument<'a>],
    top: &Object,
    schema: Option<&Object>,
) -> (Vec<(&'a Object, &'a str, &'a Value)>, Option<String>) {
    let is_named = |it: &&Argument<'_>| it.evidence > Evidence::Shaped;
    // Beside a command, these say which shell runs it and with which words.
    let is_setting =
        |it: &&Argument<'_>| is_listed("shell executable argv", &arguments::words(it.key).concat());
    let is_whole = |it: &&Argument<'_>| !is_setting(it) && it.index.is_none();
    let has_whole = found.iter().filter(is_named).any(|it| is_whole(&it));
    let beside_whole = |it: &&Argument<'_>| {
        has_whole
            && is_setting(it)
            && ["command", "cmd", "program"].iter().any(|key| it.object.contains_key(*key))
    };
    let named: Vec<_> = found.iter().filter(is_named).filter(|it| !beside_whole(it)).collect();
    let is_in_schema = |it: &&Argument<'_>| {
        schema.is_none_or(|schema| {
            schema.is_empty() || it.place.split(['.', '[']).next().is_some_and(|key| schema.contains_key(key))
        })
    };
    let (chosen, is_certain) = if named.is_empty() {
        (found.iter().collect(), top.len() == 1)
    } else {
        let is_certain = named.iter().any(is_in_schema);
        (named, is_certain)
    };
    let mut seen = BTreeSet::new();
    let distinct = chosen.into_iter().filter(|it| seen.insert((std::ptr::from_ref(it.object), it.key)));
    let members = distinct.filter_map(|it| Some((it.object, it.key, it.object.get(it.key)?))).collect();
    (
        members,
        (!is_certain)
            .then(|| "it is not certain which argument holds the command; set `argument`".to_owned()),
    )
}
