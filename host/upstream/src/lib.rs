//! Internal to Callgate: talks to an MCP server.
