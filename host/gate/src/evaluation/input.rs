//! The input of an evaluation.

use std::sync::Arc;
use std::time::Instant;

use callgate_mcp::{Bounds, Json, Operation};

use crate::context::ToolInfo;
use crate::request::RequestInfo;
use crate::snapshot::PolicySnapshot;

/// A request, and the one snapshot of the policy that judges it. Rules and plugins only read this.
pub(crate) struct Evaluation {
    pub(crate) snapshot: Arc<PolicySnapshot>,
    /// What the server would receive.
    pub(crate) operation: Operation,
    /// What the client sent, if a plugin has rewritten it since.
    pub(super) original: Option<Box<Operation>>,
    pub(crate) request: RequestInfo,
    /// Set for a tool call under a policy that needs the tool's definition.
    pub(super) tool: Option<ToolInfo>,
    /// When the evaluation began, for the metrics.
    pub(crate) started: Instant,
}

impl Evaluation {
    /// The operation as the client sent it.
    pub(crate) fn sent(&self) -> &Operation {
        self.original.as_deref().unwrap_or(&self.operation)
    }

    /// Puts a plugin's arguments in place of the current ones. On an error, nothing changes.
    pub(super) fn rewrite(&mut self, arguments: Json, bounds: Bounds) -> Result<(), String> {
        let rewritten = self.operation.clone().with_arguments(arguments, bounds)?;
        self.request.arguments = rewritten.arguments().clone();
        let before = std::mem::replace(&mut self.operation, rewritten);
        self.original.get_or_insert_with(|| Box::new(before));
        Ok(())
    }

    /// Goes back to the arguments that the client sent.
    pub(super) fn undo_rewrites(&mut self) {
        if let Some(original) = self.original.take() {
            self.request.arguments = original.arguments().clone();
            self.operation = *original;
        }
    }
}
