//! The answers that Callgate edits: lists of tools lose the hidden ones, capabilities gain `listChanged`, and
//! tasks' results are inspected.

use std::sync::atomic::Ordering::Relaxed;

use callgate_mcp::{Json, Message, Role, method, revision};
use parking_lot::Mutex;

use super::Request;
use crate::servers::Route;

/// A server with more tools than this gets no warnings about names that match none of them.
const MAX_OFFERED: usize = 20_000;
const MAX_NAME_BYTES: usize = 256;

/// What an answer needs, which only its request tells.
pub(super) enum Edit {
    None,
    Handshake(Message),
    Discovery,
    Tools {
        first_page: bool,
    },
    /// With the id of the task.
    TaskResult(Json),
    TaskNews(Option<Json>),
}

/// The names on the pages so far of a listing that started at its first page.
#[derive(Default)]
pub(super) struct Offered(Mutex<Option<Vec<String>>>);

impl Edit {
    pub(super) fn of(request: &Message) -> Self {
        match request.method() {
            method::INITIALIZE => Self::Handshake(request.clone()),
            method::DISCOVER => Self::Discovery,
            method::LIST_TOOLS => {
                Self::Tools { first_page: request.at(&["cursor"]).is_none_or(|cursor| cursor.is_null()) }
            }
            "tasks/result" => Self::TaskResult(request.at(&["taskId"]).unwrap_or_else(Json::null)),
            other if other.starts_with("tasks/") => Self::TaskNews(request.at(&["taskId"])),
            _ => Self::None,
        }
    }
}

impl Request {
    pub(super) async fn edit_answer(&self, route: &Route, edit: &Edit, answer: Message) -> Message {
        match edit {
            Edit::TaskResult(task) => {
                self.session.gate.inspect_task_result(&self.session.label, task, answer).await
            }
            Edit::TaskNews(task) => {
                self.session.gate.inspect_task_news(&self.session.label, task.as_ref(), answer).await
            }
            _ if answer.role() != Role::Result => answer,
            Edit::None => answer,
            Edit::Handshake(_) => self.agreed(answer),
            Edit::Discovery => self.session.promise_news(answer, true),
            Edit::Tools { first_page } => {
                self.note_offered(route, &answer, *first_page);
                self.hide_tools(route, answer)
            }
        }
    }

    /// Takes note of the answer to `initialize`.
    pub(super) fn agreed(&self, answer: Message) -> Message {
        let batches =
            answer.at(&["protocolVersion"]).is_some_and(|version| version.is_str(revision::WITH_BATCHES));
        self.session.takes_batches.store(batches, Relaxed);
        let answer = self.session.promise_news(answer, false);
        self.session.settle(&answer);
        answer
    }

    fn hide_tools(&self, route: &Route, answer: Message) -> Message {
        let version = self.session.gate.snapshot();
        let policy = version.policy();
        let Some(tools) = answer.at(&["tools"]).filter(|_| self.session.gate.filters_lists(&version)) else {
            return answer;
        };
        let shown = |tool: &Json| self.session.gate.shows(&version, route.alias(), tool, &self.client.caller);
        let answer = answer.with_at(&["tools"], Json::array(tools.elements().filter(shown)));
        if self.modern && policy.hiding_depends_on_caller() {
            answer.with_at(&["cacheScope"], "private")
        } else {
            answer
        }
    }

    fn note_offered(&self, route: &Route, answer: &Message, first_page: bool) {
        let mut offered = self.session.offered.0.lock();
        let Some(mut names) = offered.take().filter(|_| !first_page).or_else(|| first_page.then(Vec::new))
        else {
            return;
        };
        let page = answer.at(&["tools"]).into_iter().flat_map(|tools| tools.elements());
        names.extend(page.filter_map(|tool| name_of(&tool)).filter(|name| name.len() <= MAX_NAME_BYTES));
        if answer.at(&["nextCursor"]).is_none_or(|cursor| cursor.is_null()) {
            self.session.gate.snapshot().warn_of_unmatched_names(route.alias(), &names);
        } else if names.len() <= MAX_OFFERED {
            *offered = Some(names);
        }
    }
}

pub(super) fn name_of(item: &Json) -> Option<String> {
    Some(item.get("name")?.as_str()?.into_owned())
}
