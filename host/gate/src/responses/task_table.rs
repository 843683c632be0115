//! Remembers which request each of a server's tasks came from, so that plugins can inspect its later result.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use callgate_mcp::Json;

use crate::context::{Requester, SessionLabel};
use crate::plugins::StateUpdates;
use crate::request::RequestInfo;

/// Past either limit the oldest task is forgotten, and its result is withheld if any plugin inspects results.
const MAX_TASKS: usize = 10_000;
const MAX_ARGUMENT_BYTES: usize = 64 << 20;
const MAX_ID_BYTES: usize = 1024;

/// A session, a server's alias, and that server's id for the task.
type TaskKey = (SessionLabel, Option<String>, Json);

#[derive(Default)]
pub(super) struct TaskTable {
    /// `None` for an id that two tools have claimed.
    tasks: HashMap<TaskKey, Option<Arc<Task>>>,
    /// Each key, with the size of its request's arguments and lookups.
    oldest_first: VecDeque<(TaskKey, usize)>,
    bytes: usize,
}

pub(super) struct Task {
    pub(super) request: RequestInfo,
    /// A client may fetch one result many times, and plugins' states count it once.
    pub(super) updates: tokio::sync::Mutex<StateUpdates>,
}

impl TaskTable {
    pub(super) fn get(&self, id: &Json, requester: &Requester) -> Option<Arc<Task>> {
        self.tasks.get(&key(id, requester)).cloned().flatten()
    }

    pub(super) fn insert(&mut self, id: &Json, request: &RequestInfo) {
        if id.text().len() > MAX_ID_BYTES {
            return;
        }
        let looked_up = request.lookups.as_ref().map_or(0, |lookups| lookups.bytes());
        let (key, size) = (key(id, &request.requester), request.arguments.text().len() + looked_up);
        while (self.oldest_first.len() >= MAX_TASKS || self.bytes + size > MAX_ARGUMENT_BYTES)
            && let Some((oldest, size)) = self.oldest_first.pop_front()
        {
            self.tasks.remove(&oldest);
            self.bytes -= size;
        }
        self.bytes += size;
        self.oldest_first.push_back((key.clone(), size));
        let is_unclaimed = self
            .tasks
            .get(&key)
            .is_none_or(|old| old.as_ref().is_some_and(|old| old.request.name == request.name));
        let request =
            RequestInfo { arguments: request.arguments.detached(), ..request.with_forked_lookups() };
        self.tasks.insert(key, is_unclaimed.then(|| Arc::new(Task { request, updates: Default::default() })));
    }
}

fn key(id: &Json, requester: &Requester) -> TaskKey {
    (requester.session.clone(), requester.server.alias.clone(), id.detached())
}
