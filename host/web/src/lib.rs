//! Internal to Callgate: the HTTP plumbing that clients and listeners share.
