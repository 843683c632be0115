//! Internal to Callgate: talks to an MCP server.
//!
//! A [`Link`] carries one session's messages to one server. Each request opens an [`Exchange`], on which its
//! notifications and its answer come back.

mod begin;
mod board;
mod child;
mod lines;
mod link;

pub use begin::begin;
pub use board::{Delivery, Event, Exchange, Lost};
pub use child::{Child, CommandLine};
pub use lines::{LineReader, LineWriter};
pub use link::Link;
