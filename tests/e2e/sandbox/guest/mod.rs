//! Builds a core module or a component from the same code. The WAT files beside this one hold the functions
//! that the code can call. In code, `«text»` stands for the address and the length of that text.

use std::fmt::Display;

use serde_json::Value;

use crate::harness::text;

pub(crate) const ALLOW: &str = r#"(call $put «{"decision":"allow"}»)"#;
/// Denies with the input as the reason, for [`shown`] to read.
pub(crate) const SHOW: &str =
    r#"(call $put «{"decision":"deny","reason":"») (call $put_input) (call $put «"}»)"#;
/// Allows, and adds one to the state.
pub(crate) const COUNT: &str = r#"(call $put «{"decision":"allow","state":»)
    (call $put_number (i64.add (call $number (call $find «"state":»)) (i64.const 1)))
    (call $put «}»)"#;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Core,
    Component,
}

impl Kind {
    pub(crate) fn evaluating(self, code: &str) -> String {
        self.with(&[("evaluate", code)])
    }

    pub(crate) fn inspecting(self, code: &str) -> String {
        self.with(&[("evaluate", ALLOW), ("inspect", code)])
    }

    /// Counts calls, and shows its input to the tool `peek`.
    pub(crate) fn counter(self) -> String {
        self.evaluating(&when("peek", SHOW, COUNT))
    }

    /// A guest with these hooks, each a name and its code.
    pub(crate) fn with(self, hooks: &[(&str, &str)]) -> String {
        let (template, signature, input) = match self {
            Self::Core => (include_str!("core.wat"), "(param i32)", "(local.get 0)"),
            Self::Component => {
                (include_str!("component.wat"), "(param i32 i32) (result i32)", "(local.get 0) (local.get 1)")
            }
        };
        let (mut items, mut exports) = (vec![include_str!("common.wat").to_owned()], Vec::new());
        for (name, code) in hooks {
            items.push(format!(
                r#"(func (export "{name}") {signature} (call $begin {input}) {code} (call $finish))"#
            ));
            exports.push(format!(
                r#"(func (export "{name}") (param "input" string) (result string)
                  (canon lift (core func $main "{name}") (memory $memory) (realloc $realloc)))"#
            ));
        }
        items.push(";; DATA".to_owned());
        place_texts(
            &template.replace(";; ITEMS", &items.join("\n")).replace(";; EXPORTS", &exports.join("\n")),
        )
    }
}

fn place_texts(source: &str) -> String {
    let (mut code, mut bytes) = (Vec::new(), Vec::new());
    for (index, part) in source.split(['«', '»']).enumerate() {
        if index % 2 == 0 {
            code.push(part.to_owned());
        } else {
            code.push(format!("(i32.const {}) (i32.const {})", 1024 + bytes.len(), part.len()));
            bytes.extend(part.bytes().map(|byte| format!("\\{byte:02x}")));
        }
    }
    code.concat().replace(";; DATA", &format!(r#"(data (i32.const 1024) "{}")"#, bytes.concat()))
}

/// Code that answers with `output`.
pub(crate) fn say(output: impl Display) -> String {
    format!("(call $put «{output}»)")
}

/// Code that chooses by whether the input holds `word`.
pub(crate) fn when(word: &str, then: &str, otherwise: &str) -> String {
    format!("(if (call $find «{word}») (then {then}) (else {otherwise}))")
}

/// The input of a guest that ran [`SHOW`].
#[track_caller]
pub(crate) fn shown(reply: &Value) -> Value {
    let reason = text(reply).replace('\'', "\"");
    let Some((start, end)) = reason.find('{').zip(reason.rfind('}')) else { panic!("no input in {reply}") };
    serde_json::from_str(&reason[start..=end]).unwrap()
}
