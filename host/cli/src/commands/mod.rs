//! One module for each thing that the command does.

pub(crate) mod approvals;
pub(crate) mod check;
pub(crate) mod console;
pub(crate) mod demo;
pub(crate) mod log;
pub(crate) mod plugin;
pub(crate) mod serve;
pub(crate) mod status;
pub(crate) mod validate;
