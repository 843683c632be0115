//! Lines for Callgate's log. In native tests they go to standard error.
//!
//! ```
//! let amount = 12;
//! callgate_sdk::log::info(format_args!("a refund of {amount}"));
//! ```

use std::fmt::Display;

use crate::host;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Debug = 0,
    Info = 1,
    Warn = 2,
    Error = 3,
}

/// Logs at debug level.
pub fn debug(message: impl Display) {
    host::log(Level::Debug, &message.to_string());
}

/// Logs at info level.
pub fn info(message: impl Display) {
    host::log(Level::Info, &message.to_string());
}

/// Logs at warning level.
pub fn warn(message: impl Display) {
    host::log(Level::Warn, &message.to_string());
}

/// Logs at error level.
pub fn error(message: impl Display) {
    host::log(Level::Error, &message.to_string());
}
