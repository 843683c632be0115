//! The kinds of tool, and how much harm each can do.

use serde::{Deserialize, Serialize};

/// What a tool does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    /// It changes nothing.
    Read,
    /// It makes or changes something.
    Write,
    /// It runs code, commands or jobs.
    Execute,
    /// It removes something, or cannot be undone.
    Destructive,
    /// It moves money.
    Financial,
    /// Nothing tells.
    Other,
}

/// How much harm a tool can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Risk {
    Low,
    Medium,
    High,
    Critical,
}

/// What a tool's definition shows of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Class {
    /// What it does.
    pub category: Category,
    /// How much harm it can do.
    pub risk: Risk,
    /// The evidence, in a sentence or two. It quotes the server's words: escape it before showing it.
    pub why: String,
}

impl Class {
    pub(crate) const UNEXPLAINED: &str = "Nothing in its definition says what it does.";

    /// Whether the definition gives no evidence at all.
    pub fn is_unexplained(&self) -> bool {
        self.why == Self::UNEXPLAINED
    }
}

impl Category {
    /// Every category.
    pub const ALL: [Self; 6] =
        [Self::Read, Self::Write, Self::Execute, Self::Destructive, Self::Financial, Self::Other];

    /// Its name in policies, logs and plugins' input.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Execute => "execute",
            Self::Destructive => "destructive",
            Self::Financial => "financial",
            Self::Other => "other",
        }
    }

    /// The category of this name.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|category| category.as_str() == name)
    }
}

impl Risk {
    /// Its name in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}
