//! What is known at one point of a script.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Folders;
use crate::spelling;
use crate::word::{Part, Shape, Word};

const MAX_FOLDERS: usize = 16;
/// A longer value or folder is taken as unknown.
const MAX_SIZE: usize = 4096;

#[derive(Clone, PartialEq)]
pub(super) struct Scope {
    /// Only those that the script has certainly set. Any other may still have its value from the environment.
    variables: Rc<BTreeMap<String, Rc<Word>>>,
    folders: Folders,
}

impl Scope {
    pub(super) fn new(folder: &Word) -> Self {
        Self { variables: Rc::default(), folders: Rc::new(vec![folder.clone()]) }
    }

    pub(super) fn folders(&self) -> Folders {
        Rc::clone(&self.folders)
    }

    /// The working folder, as `pwd` prints it.
    pub(super) fn working(&self) -> Word {
        match self.folders.as_slice() {
            [only] => spelling::join(&Part::Start.into(), only),
            _ => unknown(),
        }
    }

    /// About how much work it is to copy or compare.
    pub(super) fn size(&self) -> usize {
        self.variables.keys().map(|name| name.len() + 8).chain(self.folders.iter().map(Word::size)).sum()
    }

    pub(super) fn value(&self, name: &str) -> Option<&Word> {
        self.variables.get(name).map(Rc::as_ref)
    }

    pub(super) fn assign(&mut self, name: &str, value: Word) {
        // The shell itself sets `_` after each command.
        let value = if value.size() > MAX_SIZE || name == "_" { unknown() } else { value };
        Rc::make_mut(&mut self.variables).insert(name.to_owned(), Rc::new(value));
    }

    /// Records that a variable may or may not have been given a new value.
    pub(super) fn blur(&mut self, name: &str) {
        if self.variables.contains_key(name) {
            self.assign(name, unknown());
        }
    }

    pub(super) fn without_variables(&self) -> Self {
        Self { variables: Rc::default(), folders: self.folders() }
    }

    pub(super) fn in_unknown_folder(&self) -> Self {
        self.with_folders(vec![unknown()])
    }

    /// `cd` takes `..` after a symlink either from the text or from the link's target, so both are kept.
    pub(super) fn enter(&self, target: &Word) -> Self {
        let joined = self.folders.iter().map(|folder| spelling::join(folder, target));
        self.with_folders(joined.flat_map(|folder| [spelling::without_parents(&folder), folder]).collect())
    }

    /// What holds whichever of the two is true.
    pub(super) fn join(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        let shared = self.variables.iter().filter_map(|(name, value)| {
            let is_same = other.variables.get(name)? == value;
            Some((name.clone(), if is_same { Rc::clone(value) } else { Rc::new(unknown()) }))
        });
        let folders = self.folders.iter().chain(other.folders.iter()).cloned().collect();
        Self { variables: Rc::new(shared.collect()), ..self.with_folders(folders) }
    }

    fn with_folders(&self, all: Vec<Word>) -> Self {
        let mut folders = Vec::new();
        for folder in all {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        if folders.len() > MAX_FOLDERS || folders.iter().any(|it| it.is_unknown() || it.size() > MAX_SIZE) {
            folders = vec![unknown()];
        }
        Self { variables: Rc::clone(&self.variables), folders: Rc::new(folders) }
    }
}

pub(super) fn unknown() -> Word {
    Part::Unknown(Shape::One).into()
}
