//! Internal to Callgate: talks to MCP clients, and decides nothing.
//!
//! A transport turns bytes into messages and hands them to a session. The session asks the gate about each
//! tool call, and passes the rest on.

mod outlet;
mod session;
mod signals;
mod stdio;

pub use signals::{reload_on_hangup, stop_requested};
pub use stdio::{ServeError, serve_pipes, serve_stdio};
