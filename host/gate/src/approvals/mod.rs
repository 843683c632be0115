//! Requests for a person's approval.
//!
//! Each is one state in the store, under a hash of everything that it is bound to. So a retry finds it from any
//! process, every change to it is a compare-and-swap, and deleting it together with taking the limits spends it.

mod quota;
mod record;
mod store;
mod transition;
mod validity;

pub(crate) use self::quota::ApprovalQuota;
pub use self::record::{Answer, Approval, Approver, Objection, Status};
pub(crate) use self::store::{ApprovalStore, Approved, StoredApproval};
pub(crate) use self::transition::{Stored, Transition, Waiting, needs_evaluation, next};
pub(crate) use self::validity::{accepts_approver, covers};
