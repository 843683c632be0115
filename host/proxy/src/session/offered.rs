//! Collects a server's tool names across the pages of a list, to warn of names in the policy that match none.

use callgate_mcp::{Json, List, Message};
use parking_lot::Mutex;

/// A server with more tools than this gets no such warnings.
const MAX_TOOLS: usize = 20_000;
const MAX_NAME_BYTES: usize = 256;

/// The names on the pages so far of a listing that started at its first page.
#[derive(Default)]
pub(super) struct OfferedTools(Mutex<Option<Vec<String>>>);

impl OfferedTools {
    /// Adds a page. Returns all of the names once the last page has come.
    pub(super) fn add(&self, page: &Message, is_first: bool) -> Option<Vec<String>> {
        let mut so_far = self.0.lock();
        let mut names = if is_first { Vec::new() } else { so_far.take()? };
        let tools = page.at(&[List::Tools.field()]);
        let on_page = tools.iter().flat_map(Json::elements).filter_map(|tool| List::Tools.name_of(&tool));
        names.extend(on_page.filter(|name| name.len() <= MAX_NAME_BYTES));
        *so_far = None;
        if page.at(&["nextCursor"]).is_none_or(|cursor| cursor.is_null()) {
            return Some(names);
        }
        *so_far = (names.len() <= MAX_TOOLS).then_some(names);
        None
    }
}
