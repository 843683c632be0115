//! A path to judge, and what is to be done with it.

/// One use of a path.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The path as the call gives it.
    pub path: &'a str,
    /// How its text is read.
    pub syntax: Syntax,
    /// What is done with it.
    pub access: Access,
    /// The folder that the call says a relative path starts from. It may be relative itself.
    pub from: Option<&'a str>,
}

/// How the text of a path is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// The exact name, as a shell passes it on. Only a leading `~` is expanded.
    Literal,
    /// Like `Literal`, but `*`, `?` and `[...]` are wildcards.
    Glob,
    /// A server's argument, which the server may decode, trim, or resolve against any of its folders.
    Argument,
    /// An argument that may be no path at all. It is refused only for what it would reach.
    Guess,
    /// A path in a hosted repository, a bucket or a web API. Only its names are judged, unless `roots` are listed.
    Remote,
}

/// What is done with a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only names and metadata are seen.
    List,
    /// Its content is read.
    Read,
    /// It is created or changed.
    Write,
    /// It is the source of a copy.
    Copy,
    /// It is either end of a move.
    Move,
    /// It is deleted.
    Delete,
}

impl Syntax {
    pub(crate) fn is_shell(self) -> bool {
        matches!(self, Self::Literal | Self::Glob)
    }
}

impl Access {
    pub(crate) fn changes(self) -> bool {
        matches!(self, Self::Write | Self::Move | Self::Delete)
    }

    /// Whether it takes a folder as a whole, and so the files in it.
    pub fn takes_folder(self) -> bool {
        matches!(self, Self::Copy | Self::Move | Self::Delete)
    }

    /// Ends the sentence "it cannot be ...".
    pub(crate) fn participle(self) -> &'static str {
        if self == Self::Delete { "deleted" } else { "moved, copied or replaced" }
    }
}
