//! A denial, in the form that its client understands.

use callgate_gate::Denial;
use callgate_mcp::{Json, Message, code, method};

/// How a call's denial is sent.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// A tool result, which the model gets to read.
    Result { modern: bool },
    /// A client that asked for a task accepts only a task or an error.
    Error,
}

impl Form {
    pub(super) fn of(call: &Message) -> Self {
        let modern = call.is_modern();
        if !modern && call.at(&["task"]).is_some_and(|task| !task.is_null()) {
            Self::Error
        } else {
            Self::Result { modern }
        }
    }

    pub(super) fn answer(self, id: &Json, denial: &Denial) -> Message {
        let Self::Result { modern } = self else {
            return Message::error(Some(id), code::POLICY_VIOLATION, &denial.to_string())
                .with_at(&["data"], denial.to_meta());
        };
        let result = denial.to_result();
        Message::result(id, if modern { result.with("resultType", "complete") } else { result })
    }
}

/// The answer to a request for resources or prompts that the policy denies. Clients list them unasked and
/// take an error for a broken server, so a list is empty instead.
pub(super) fn of_method(request: &Message, id: &Json, denial: &Denial) -> Message {
    let list = match request.method() {
        method::LIST_PROMPTS => "prompts",
        method::LIST_RESOURCES => "resources",
        method::LIST_TEMPLATES => "resourceTemplates",
        _ => return Form::Error.answer(id, denial),
    };
    let mut result = Json::object([(list, Json::array([]))]);
    if request.is_modern() {
        result = result.with("resultType", "complete").with("ttlMs", 0_u64).with("cacheScope", "private");
    }
    Message::result(id, result)
}
