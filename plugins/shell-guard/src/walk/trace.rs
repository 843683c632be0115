//! What the walk finds.

use std::rc::Rc;

use crate::programs::Role;
use crate::syntax::Assignment;
use crate::word::{Word, program_name};

/// The folders that a command may run in. The empty word is the one that the server starts it in.
pub(crate) type Folders = Rc<Vec<Word>>;

/// All that a script could do.
#[derive(Debug, Default)]
pub(crate) struct Trace {
    pub(crate) runs: Vec<Run>,
    pub(crate) redirects: Vec<File>,
    /// The variables that it sets for itself, and those that it exports.
    pub(crate) assigned: Vec<String>,
    pub(crate) exported: Vec<Assignment>,
    /// The variables that it expands and may not have set.
    pub(crate) inherited: Vec<String>,
}

/// One use of a program or builtin.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) program: Word,
    pub(crate) arguments: Vec<Word>,
    /// The assignments in front of it.
    pub(crate) environment: Vec<Assignment>,
    pub(crate) folders: Folders,
    /// Whether its input or an argument was downloaded or decoded.
    pub(crate) takes_download: bool,
    /// Why the walk cannot tell what it runs or assigns.
    pub(crate) unchecked: Option<String>,
}

impl Run {
    pub(crate) fn words(&self) -> impl Iterator<Item = &Word> {
        [&self.program].into_iter().chain(&self.arguments)
    }

    /// The program's name as a lenient file system sees it, or nothing if it comes from an expansion.
    pub(crate) fn name(&self) -> String {
        program_name(self.program.literal().unwrap_or_default())
    }
}

/// A word that names a file.
#[derive(Debug)]
pub(crate) struct File {
    pub(crate) word: Word,
    pub(crate) role: Role,
    pub(crate) folders: Folders,
}
