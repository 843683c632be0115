//! What an argument's name says about its value.

use arguments::words;

/// A name, as its lower-case words.
pub(crate) struct Name(Vec<String>);

/// The part that a path plays in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The folder that the tool works in, such as `cwd` or `repo_path`.
    Context,
    Input,
    Output,
    Other,
}

impl Name {
    pub(crate) fn new(text: &str) -> Self {
        Self(words(text))
    }

    /// Whether any word is in a list that is separated by spaces, or is the plural of one.
    pub(crate) fn has(&self, list: &str) -> bool {
        self.0.iter().any(|word| is_in(word, list))
    }

    pub(crate) fn ends_with(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| is_in(word, list))
    }

    /// Whether the words, run together, are in the list.
    pub(crate) fn is(&self, list: &str) -> bool {
        is_in(&self.0.concat(), list)
    }

    pub(crate) fn shares_a_word_with(&self, other: &Self) -> bool {
        self.0.iter().any(|word| other.0.contains(word))
    }

    pub(crate) fn role(&self) -> Role {
        const CONTEXTS: &str =
            "cwd workdir workingdir working repo repository project workspace worktree root base";
        const FOLDERS: &str = "path dir directory folder root";
        let names_folder = |word: &String| is_in(word, CONTEXTS) || is_in(word, FOLDERS);
        if self.has(CONTEXTS) && self.0.iter().all(|word| names_folder(word) || word == "current") {
            Role::Context
        } else if self.has("output out outfile outdir destination dest dst save export logfile") {
            Role::Output
        } else if self.has("source src input infile template attachment") {
            Role::Input
        } else {
            Role::Other
        }
    }

    /// Whether a server may join this argument to the path in `folder`.
    pub(crate) fn may_start_from(&self, folder: &Self) -> bool {
        let is_file = self.is("file filename name relativepath");
        self.role() != Role::Context
            && (folder.role() == Role::Context
                || folder.ends_with("dir directory folder") && (is_file || self.is("path filepath"))
                || folder.is("path dirpath folderpath directorypath") && is_file)
    }
}

fn is_in(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|item| matches!(word.strip_prefix(item), Some("" | "s")))
}
