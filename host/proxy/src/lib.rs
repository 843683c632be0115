//! Internal to Callgate: talks to MCP clients, and decides nothing.
