//! Internal to Callgate: decides each call, and reloads the policy.
