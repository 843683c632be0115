//! Internal to Callgate: the policy file, compiled, with no I/O and no clock.
