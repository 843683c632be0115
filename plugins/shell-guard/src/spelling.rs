//! Words as paths.

use crate::word::{Part, Shape, Word};

/// How many words one word's braces may make.
const MAX_CHOICES: usize = 64;

/// A path in the form that the path rules read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spelling {
    pub(crate) text: String,
    pub(crate) is_glob: bool,
}

/// The path that `word` names from `folder`.
pub(crate) fn join(folder: &Word, word: &Word) -> Word {
    let is_absolute = word.start().starts_with('/') || word.start().get(1..2) == Some(":");
    match word.parts().first() {
        _ if is_absolute || folder.is("") => word.clone(),
        None => folder.clone(),
        // Only some of the choices may be absolute.
        Some(Part::Choice(choices)) if choices.iter().any(|it| it.is_empty() || it.starts_with('/')) => {
            Part::Unknown(Shape::Many).into()
        }
        _ => folder
            .parts()
            .iter()
            .cloned()
            .chain([Part::Text("/".into())])
            .chain(word.parts().to_vec())
            .collect(),
    }
}

/// The path with each `name/..` taken out of the text at its end.
pub(crate) fn without_parents(path: &Word) -> Word {
    let [before @ .., Part::Text(text)] = path.parts() else { return path.clone() };
    let mut names: Vec<&str> = Vec::new();
    for name in text.split('/') {
        let can_leave = names.last().is_some_and(|last| !matches!(*last, "" | "." | ".."));
        if name == ".." && can_leave && (before.is_empty() || names.len() > 1) {
            names.pop();
        } else {
            names.push(name);
        }
    }
    let text = if names == [""] { "/".to_owned() } else { names.join("/") };
    before.iter().cloned().chain([Part::Text(text)]).collect()
}

/// What follows the last `/`, leaving out any at the very end.
pub(crate) fn last_name(path: &Word) -> Word {
    let mut name = Word::default();
    for (index, part) in path.parts().iter().enumerate() {
        match part {
            Part::Text(text) => {
                let text = if index + 1 == path.parts().len() { text.trim_end_matches('/') } else { text };
                match text.rsplit_once('/') {
                    Some((_, last)) => name = Word::new(last),
                    None => name.push(text),
                }
            }
            Part::Choice(choices) if choices.iter().any(|it| it.contains('/')) => {
                name.add(Part::Unknown(Shape::Many))
            }
            _ => name.add(part.clone()),
        }
    }
    name
}

/// Each path or glob that the word stands for, or `None` if they are unknown or too many.
pub(crate) fn spell(word: &Word) -> Option<Vec<Spelling>> {
    let is_glob = word.is_glob();
    let mut texts = vec![String::new()];
    for (index, part) in word.parts().iter().enumerate() {
        let ends_name =
            || word.parts().get(1).is_none_or(|next| matches!(next, Part::Text(it) if it.starts_with('/')));
        let choices = match part {
            Part::Text(text) if index == 0 && text.starts_with('~') => vec![format!("./{text}")],
            Part::Text(text) if is_glob => vec![text.replace(['*', '[', ']'], "?")],
            Part::Text(text) => vec![text.clone()],
            Part::Choice(choices) | Part::Found(choices) => choices.clone(),
            Part::Star => vec!["*".into()],
            Part::AnyCharacter => vec!["?".into()],
            Part::Token | Part::Revision => vec!["0".into()],
            Part::Home if index == 0 && ends_name() => vec!["~".into()],
            Part::Start if index == 0 && ends_name() => vec![".".into()],
            _ => return None,
        };
        texts = match choices.as_slice() {
            [only] => texts.into_iter().map(|text| text + only).collect(),
            _ if texts.len() * choices.len() > MAX_CHOICES => return None,
            _ => texts.iter().flat_map(|text| choices.iter().map(move |it| format!("{text}{it}"))).collect(),
        };
    }
    Some(texts.into_iter().map(|text| Spelling { text, is_glob }).collect())
}
