//! What a call does to a folder as a whole, and so to the denied files in it.

const DELETING: [&str; 6] = ["delete", "remove", "unlink", "rmdir", "erase", "trash"];
const MOVING: [&str; 3] = ["move", "rename", "copy"];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Move,
    Delete,
}

impl Change {
    /// Judges by the tool's name, and by how many path arguments the call has.
    pub(crate) fn of(tool: &str, path_arguments: usize) -> Option<Self> {
        let tool = tool.to_ascii_lowercase();
        let mentions = |verbs: &[&str]| verbs.iter().any(|verb| tool.contains(verb));
        // Deletion comes first, as `remove` contains `move`. `rm` must be a word, as `format` contains it.
        if mentions(&DELETING) || tool.split(['_', '-', '.']).any(|word| word == "rm") {
            return Some(Self::Delete);
        }
        // Two path arguments are a from and a to, whatever the tool is called.
        (path_arguments > 1 || mentions(&MOVING)).then_some(Self::Move)
    }

    /// Ends the sentence "it cannot be ...".
    pub(crate) fn participle(self) -> &'static str {
        match self {
            Self::Move => "moved, copied or replaced",
            Self::Delete => "deleted",
        }
    }
}
