//! The masking that the host does itself: of a server's own secrets in what it sends, and of secrets in the audit log.

mod entries;
mod exact_values;
mod record_mask;
mod server_secrets;

pub(crate) use self::entries::{is_redact_secrets, masks_server_secrets, patterns_of};
pub(crate) use self::exact_values::ExactValues;
pub(crate) use self::record_mask::RecordMask;
pub use self::record_mask::with_made_up_secrets;
pub use self::server_secrets::ServerSecrets;
