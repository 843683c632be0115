//! Internal to Callgate: decides each call, and reloads the policy.
//!
//! [`Gate::judge`] takes a call through the rules and the plugins of one policy version. [`Judged::commit`]
//! takes its limits and records the decision. Only that makes a [`Permit`], and only a permit gives the
//! request back, so a call cannot be forwarded unjudged.

mod denial;
mod gate;
mod judge;
mod limits;
mod load;
mod permit;
mod plugins;
mod reload;
mod subject;
mod tickets;

pub use callgate_policy::Caller;
pub use denial::{Code, Denial};
pub use gate::{Gate, Origin, SessionLabel, policy_name};
pub use judge::{Explanation, Judged};
pub use load::{BUNDLED, LoadError, Loader, Version, as_source, read_module};
pub use permit::{Forwarded, Permit};
pub use plugins::{Decision, Description, Verdict, accepts_settings};
pub use subject::sample_input;
