//! Internal to Callgate: strict JSON and MCP messages, with no I/O.
