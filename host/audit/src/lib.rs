//! Internal to Callgate: writes and reads the audit log.
