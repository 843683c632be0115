//! What is wrong with a call.

/// One reason to refuse a call.
#[derive(Debug)]
pub(crate) struct Objection {
    pub(crate) kind: Kind,
    pub(crate) reason: String,
}

/// A verdict gives one reason, so these are in the order in which a person needs to know them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// One of Callgate's own files, or more files than can be told from those. No person is asked.
    Protected,
    /// A folder that holds one of them.
    HoldsProtected,
    /// An entry of `deny`.
    Denied,
    /// A secret, or a file that must not change.
    File,
    Variable,
    Outside,
    Program,
    /// Anything else that cannot be judged.
    Command,
}

impl Objection {
    pub(crate) fn new(kind: Kind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }
}
