//! The answers that Callgate edits: lists of tools lose the hidden ones, and capabilities gain `listChanged`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use callgate_mcp::{Json, Kind, Message, Role, method};
use parking_lot::Mutex;

use super::Session;

/// A server with more tools than this gets no warnings about names that match none of them.
const MAX_OFFERED: usize = 20_000;
const MAX_NAME_BYTES: usize = 256;

/// What an answer needs, which only its request tells.
#[derive(Clone, Copy)]
pub(super) enum Edit {
    None,
    Handshake,
    Discovery,
    Tools { first_page: bool, modern: bool },
}

/// The names on the pages so far of a listing that started at its first page.
#[derive(Default)]
pub(super) struct Offered(Mutex<Option<Vec<String>>>);

impl Session {
    pub(super) fn edit_for(&self, request: &Message) -> Edit {
        match request.method() {
            method::INITIALIZE => Edit::Handshake,
            method::DISCOVER => Edit::Discovery,
            method::LIST_TOOLS => Edit::Tools {
                first_page: request.at(&["cursor"]).is_none_or(|cursor| cursor.is_null()),
                modern: request.is_modern(),
            },
            _ => Edit::None,
        }
    }

    pub(super) fn edit_answer(&self, edit: Edit, answer: Message) -> Message {
        match edit {
            _ if answer.role() != Role::Result => answer,
            Edit::None => answer,
            Edit::Handshake => {
                let version = answer.at(&["protocolVersion"]);
                self.takes_batches
                    .store(version.is_some_and(|version| version.is_str("2025-03-26")), Relaxed);
                promise_list_changes(answer, &self.promised_by_handshake)
            }
            Edit::Discovery => promise_list_changes(answer, &self.promised_by_discovery),
            Edit::Tools { first_page, modern } => {
                self.note_offered(&answer, first_page);
                self.hide_tools(answer, modern)
            }
        }
    }

    fn hide_tools(&self, answer: Message, modern: bool) -> Message {
        let version = self.gate.version();
        let policy = version.policy();
        let Some(tools) = answer.at(&["tools"]).filter(|_| policy.hides_anything()) else { return answer };
        let shown = tools
            .elements()
            .filter(|tool| name_of(tool).is_some_and(|name| !policy.hides(&name, &self.caller)));
        let answer = answer.with_at(&["tools"], Json::array(shown));
        if modern && policy.hiding_depends_on_caller() {
            answer.with_at(&["cacheScope"], "private")
        } else {
            answer
        }
    }

    fn note_offered(&self, answer: &Message, first_page: bool) {
        let mut offered = self.offered.0.lock();
        let Some(mut names) = offered.take().filter(|_| !first_page).or_else(|| first_page.then(Vec::new))
        else {
            return;
        };
        let page = answer.at(&["tools"]).into_iter().flat_map(|tools| tools.elements());
        names.extend(page.filter_map(|tool| name_of(&tool)).filter(|name| name.len() <= MAX_NAME_BYTES));
        if answer.at(&["nextCursor"]).is_none_or(|cursor| cursor.is_null()) {
            self.gate.version().warn_of_unmatched_names(&names);
        } else if names.len() <= MAX_OFFERED {
            *offered = Some(names);
        }
    }
}

fn name_of(tool: &Json) -> Option<String> {
    Some(tool.get("name")?.as_str()?.into_owned())
}

/// A reload can change the list of tools, whether or not the server's own ever does.
fn promise_list_changes(answer: Message, promised: &AtomicBool) -> Message {
    if answer.at(&["capabilities", "tools"]).is_none_or(|tools| tools.kind() != Kind::Object) {
        return answer;
    }
    promised.store(true, Relaxed);
    answer.with_at(&["capabilities", "tools", "listChanged"], true)
}
