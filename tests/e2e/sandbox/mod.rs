//! The whole plugin ABI, and the walls around it.

/// Makes two tests of each function that takes a kind of guest.
macro_rules! for_both_kinds {
    ($($name:ident),+ $(,)?) => {
        mod core_module {
            $(#[test] fn $name() { super::$name(super::Kind::Core) })+
        }
        mod component {
            $(#[test] fn $name() { super::$name(super::Kind::Component) })+
        }
    };
}

mod cache;
mod commands;
mod escapes;
mod grants;
pub(crate) mod guest;
mod inspect;
mod state;

use serde_json::{Value, json};

use crate::harness::{Echo, Session, Site};

const ANN: &str = "token-of-ann-0123456789";
const BOB: &str = "token-of-bob-0123456789";

/// A site with one plugin, `judge`, whose entry also has `keys`.
fn site(keys: &str, module: &str) -> Site {
    site_with("", keys, module)
}

/// A [`site`] whose policy also has `rest`.
fn site_with(rest: &str, keys: &str, module: &str) -> Site {
    Site::new(&format!("{rest}\nplugins: [{{name: judge, path: judge.wat, {keys}}}]"))
        .with("judge.wat", module)
}

fn callers() -> String {
    format!("callers: {{ann: {{token: {ANN}}}, bob: {{token: {BOB}}}}}")
}

/// The state of a plugin that shows its input to the tool `peek`.
#[track_caller]
fn peek(session: &Session<Echo>) -> Value {
    guest::shown(&session.call("peek", json!({})))["state"].clone()
}
