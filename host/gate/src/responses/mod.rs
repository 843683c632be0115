//! Decides what a client sees of the messages that servers send.

mod filter;
mod inspector;
mod lists;
mod notifications;
mod task_table;
mod tasks;

pub(crate) use self::filter::Expected;
pub use self::filter::ResponseFilter;
