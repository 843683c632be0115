//! Internal to Callgate: talks to an MCP server.
//!
//! A [`Link`] carries one session's messages to one server, over pipes or HTTP. Each request opens an
//! [`Exchange`], on which its notifications and its answer come back. A [`Connection`] keeps a link up.

mod begin;
mod child;
mod connection;
mod event;
mod exchange;
mod http;
mod inline_task;
mod lines;
mod link;
mod lists;
mod pending;
mod pipes;
mod shared_session;
mod web;

pub use begin::begin;
pub use child::{Child, CommandLine, Environment};
pub use connection::{Connection, Connector, Handshake, Target};
pub use event::{Delivery, Event, Inbox, Lost, Unrelated};
pub use exchange::Exchange;
pub use http::Remote;
pub use inline_task::InlineTask;
pub use lines::{LineReader, LineWriter};
pub use link::{Extras, Link};
pub use shared_session::{ServerSession, SharedSession};
pub use web::{Web, crypto, take_credentials};
