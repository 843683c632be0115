//! How calls wait for a person.

use std::time::Duration;

use crate::caller::Caller;
use crate::secret::Secret;

/// The value of `approvals`.
#[derive(Clone, Debug)]
pub struct Approvals {
    /// How long a request waits for an answer, and then an approval for its call.
    pub timeout: Duration,
    /// How long a call is held.
    pub hold: Duration,
    /// Caller ids and `group:NAME`s. With none, only those who can reach the store may answer.
    pub approvers: Vec<String>,
    /// Who is told of each request.
    pub notify: Option<Webhook>,
    /// Whether the client's own prompt may answer. Never beside `approvers`.
    pub ask_client: bool,
    /// The longest standing approval that one of `approvers` may give. Without it, they may give none.
    pub remember: Option<Duration>,
    /// Where people reach the console.
    pub console_url: Option<String>,
}

/// The value of `approvals.notify`.
#[derive(Clone, Debug)]
pub struct Webhook {
    /// Where to post.
    pub url: Secret,
    /// The key that signs each post.
    pub secret: Option<Secret>,
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            hold: Duration::from_secs(50),
            approvers: Vec::new(),
            notify: None,
            ask_client: false,
            remember: None,
            console_url: None,
        }
    }
}

impl Caller {
    /// Whether a list of ids and `group:NAME`s has this caller.
    pub fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| {
            name.strip_prefix("group:")
                .map_or(*name == self.id, |group| self.groups.iter().any(|own| own == group))
        })
    }
}
