//! Replaces variables and substitutions with what is known of their values.

use super::{Input, Scope, Walk};
use crate::Checked;
use crate::word::{Form, Part, Shape, Word, lists};

impl Walk {
    pub(super) fn expand(&mut self, word: &Word, scope: &Scope) -> Checked<Word> {
        let mut expanded = Word::default();
        for part in word.parts() {
            let value = match part {
                Part::Variable { name, form, shape } => {
                    placed(self.variable(name, scope).filter(|_| *form == Form::Value), *shape)
                }
                Part::Output { script, shape } => {
                    let lines = self.list(script, scope.clone(), &Input::default())?.lines;
                    // Text beside a list of files would stand alone if the list were empty.
                    placed(lines.filter(|lines| !lines.is_glob() || word.parts().len() == 1), *shape)
                }
                Part::Pipe(script) => {
                    self.list(script, scope.clone(), &Input::default())?;
                    part.clone().into()
                }
                _ => part.clone().into(),
            };
            self.spend(value.size() + 8)?;
            expanded.extend(value.parts().iter().cloned());
        }
        if expanded.parts().contains(&Part::Revision) && !is_revision_range(expanded.parts()) {
            expanded.add(Part::Unknown(word.shape()));
        }
        Ok(if word.shape() == Shape::Many { expanded } else { expanded.single() })
    }

    fn variable(&mut self, name: &str, scope: &Scope) -> Option<Word> {
        match (scope.value(name), name) {
            (Some(value), _) => Some(value.clone()),
            (None, "HOME") => Some(Part::Home.into()),
            (None, "PWD") => Some(scope.working()),
            (None, "RANDOM" | "UID" | "PPID") => Some(Part::Token.into()),
            (None, _) => {
                self.trace.inherited.push(name.to_owned());
                None
            }
        }
    }
}

/// `REVISION`, `origin/REVISION` or `REVISION..HEAD`, which name no secret and no option even without it.
fn is_revision_range(parts: &[Part]) -> bool {
    parts.iter().all(|part| match part {
        Part::Text(text) => lists("origin/ ..HEAD ...HEAD main.. main... HEAD..origin/", text),
        part => *part == Part::Revision,
    })
}

/// Outside quotes the shell splits a value at spaces, expands its globs, and drops it if it is empty.
fn placed(value: Option<Word>, shape: Shape) -> Word {
    let changes = |part: &Part| match part {
        Part::Text(text) => text.contains([' ', '\t', '\n', '*', '?', '[', '\\', '(']),
        _ => false,
    };
    let is_kept = |value: &Word| shape == Shape::One || !(value.is("") || value.parts().iter().any(changes));
    value.filter(|value| !value.is_unknown() && is_kept(value)).unwrap_or_else(|| Part::Unknown(shape).into())
}
