//! What a policy takes from outside its own file.

use std::sync::Arc;

/// Looks up a variable. `None` when the environment is not known.
pub(crate) type Variables<'a> = Option<&'a dyn Fn(&str) -> Option<String>>;

/// Reads a data file. `None` when the files are not needed.
pub(crate) type Files<'a> = Option<&'a dyn Fn(&str) -> Result<Arc<[u8]>, String>>;

/// The variables and data files that a policy may name. The caller does all of the I/O.
#[derive(Clone, Copy, Default)]
pub struct Environment<'a> {
    /// Looks up a variable. One that is unset and has no default is an error. With `None`, a `${VAR}` stays as
    /// it is written.
    pub variables: Variables<'a>,
    /// Returns the bytes of a data file, or the reason why it cannot be read. It is called once for each path,
    /// as the policy writes it. With `None`, plugins get no `data` and every `value_from` condition is unknown.
    pub files: Files<'a>,
}
