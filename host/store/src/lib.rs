//! Internal to Callgate: exact, shared counters for limits.
