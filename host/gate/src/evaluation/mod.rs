//! Evaluates one request against one snapshot of the policy. Nothing here takes a limit or writes a record.

mod assessment;
mod evaluator;
mod findings;
mod input;
mod plugin;
mod rules;
mod tool;

pub(crate) use self::assessment::Assessment;
pub(crate) use self::evaluator::Evaluator;
pub(crate) use self::input::Evaluation;
