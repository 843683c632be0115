//! Limits how much work the process accepts at once, and how much of it one caller may hold.

mod pool;
mod requests;
mod sessions;

pub(super) use self::pool::Claim;
pub(super) use self::requests::{Admitted, RequestAdmission};
pub(super) use self::sessions::SessionAdmission;
