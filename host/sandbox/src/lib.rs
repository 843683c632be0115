//! Internal to Callgate: loads, limits and calls WebAssembly plugins.
