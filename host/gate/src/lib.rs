//! Internal to Callgate: decides each call, and reloads the policy.
//!
//! [`Gate::judge`] takes a call through the rules and the plugins of one policy version. [`Judged::commit`]
//! takes its limits and records the decision. Only that makes a [`Permit`], and only a permit gives the
//! request back, so a call cannot be forwarded unjudged.

mod admin;
mod approvals;
mod clock;
mod denial;
mod gate;
mod judge;
mod limits;
mod load;
mod metrics;
mod permit;
mod plugins;
mod presence;
mod record;
mod reload;
mod simulator;
mod subject;
mod tickets;
mod tools;

pub use admin::{Admin, AnswerError, Fill, Under};
pub use approvals::{Answer, Approval, Approver, Held, Objection, Status};
pub use callgate_policy::Caller;
pub use clock::now_ms;
pub use denial::{Code, Denial};
pub use gate::{Gate, Options, Origin, Place, SessionLabel, policy_name};
pub use judge::{Explanation, Judged, Ruling};
pub use load::{BUNDLED, LoadError, Loader, PolicySnapshot, as_source, read_module};
pub use permit::{Forwarded, Permit};
pub use plugins::Description;
pub use presence::Presence;
pub use simulator::{Simulation, Simulator, TestCase};
pub use subject::sample_input;
pub use tools::Tool;
