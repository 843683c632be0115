//! Calls that wait for a person.
//!
//! A request is one state in the store, under a key made of all that it is bound to. So a retry finds it from
//! any process, every change to it is a compare-and-swap, and deleting it with the call's limits spends it.

mod held;
mod quota;
mod record;
mod validity;

pub use self::held::Held;
pub(crate) use self::quota::ApprovalQuota;
pub use self::record::{Answer, Approval, Approver, Objection, Status};
pub(crate) use self::record::{FAMILY, Filed};
