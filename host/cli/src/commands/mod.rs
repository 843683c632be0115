//! One module for each thing that the command does.

pub(crate) mod check;
pub(crate) mod demo;
pub(crate) mod log;
pub(crate) mod plugin;
pub(crate) mod serve;
pub(crate) mod validate;
