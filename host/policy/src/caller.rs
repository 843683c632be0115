//! Who calls, and whom a part of the policy is for.

use std::collections::BTreeSet;

use callgate_mcp::Json;

/// The id of everyone unauthenticated.
pub(crate) const ANONYMOUS: &str = "anonymous";

/// The identity behind a call.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Matched exactly by `for` and `except`.
    pub id: String,
    /// Matched by `group:NAME`.
    pub groups: Vec<String>,
    /// An object, read by `caller.claims.*`.
    pub claims: Json,
}

impl Caller {
    /// The one caller that stands for everyone unauthenticated.
    pub fn anonymous() -> Self {
        Self { id: ANONYMOUS.to_owned(), groups: Vec::new(), claims: Json::empty_object() }
    }
}

/// Finds the claim of exactly this name, which is often a URL, or else the one at this dotted path.
pub fn claim(claims: &Json, name: &str) -> Option<Json> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims.clone(), |value, key| value.get(key)))
}

/// `for` and `except` together.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Audience {
    pub(crate) only: Option<Callers>,
    pub(crate) except: Callers,
}

impl Audience {
    pub(crate) fn includes(&self, caller: &Caller) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(caller)) && !self.except.contains(caller)
    }

    pub(crate) fn is_everyone(&self) -> bool {
        *self == Self::default()
    }
}

/// Ids and groups are kept apart, so that an id such as `group:admin` joins no group.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Callers {
    pub(crate) ids: BTreeSet<String>,
    pub(crate) groups: BTreeSet<String>,
}

impl Callers {
    /// As the policy writes them.
    pub(crate) fn names(&self) -> Vec<String> {
        self.ids.iter().cloned().chain(self.groups.iter().map(|group| format!("group:{group}"))).collect()
    }

    fn contains(&self, caller: &Caller) -> bool {
        self.ids.contains(&caller.id) || caller.groups.iter().any(|group| self.groups.contains(group))
    }
}
