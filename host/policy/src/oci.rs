//! What the file says about a plugin or an include that comes from an OCI registry.

use std::path::PathBuf;
use std::time::Duration;

/// The keys `oci`, `signed_by` and `follow` of one entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OciSpec {
    /// As written. Its form is checked when the policy is loaded.
    pub reference: String,
    /// The file with the signer's public key. It is absolute, or relative to the main file's folder.
    pub signed_by: Option<PathBuf>,
    /// How often to look for a newer version. It is set only together with `signed_by`.
    pub follow: Option<Duration>,
}

impl OciSpec {
    /// The last part of the repository's name: `pii` for `registry.example.com/acme/pii:1.4`.
    pub(crate) fn short_name(&self) -> &str {
        let last = self.reference.rsplit('/').next().unwrap_or_default();
        last.split([':', '@']).next().unwrap_or_default()
    }
}
