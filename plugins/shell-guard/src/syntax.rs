//! A script as the parser understands it.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::word::Word;

/// Chains that run one after another.
pub(crate) type List = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
#[derive(Debug, PartialEq)]
pub(crate) struct Chain {
    pub(crate) first: Pipeline,
    pub(crate) rest: Vec<(Joint, Pipeline)>,
    pub(crate) in_background: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Joint {
    And,
    Or,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Pipeline {
    pub(crate) is_negated: bool,
    pub(crate) commands: Vec<Command>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Command {
    pub(crate) body: Body,
    pub(crate) redirects: Vec<Redirect>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Body {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    Subshell(List),
    Group(List),
    /// Each branch is a condition and what it guards.
    If {
        branches: Vec<(List, List)>,
        otherwise: List,
    },
    For {
        name: String,
        words: Vec<Word>,
        body: List,
    },
    While {
        condition: List,
        body: List,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assignment {
    pub(crate) name: String,
    pub(crate) value: Word,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Redirect {
    Read(Word),
    Write(Word),
    /// A here-string or here-document. The parser reaches the text of the latter only after the command.
    Text(Rc<OnceCell<Word>>),
    /// Such as `2>&1`.
    Duplicate,
}
