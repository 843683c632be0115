//! Results that come back later, because the server turned the call into a task.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use callgate_audit::Outcome;
use callgate_mcp::{Json, Message, Role};
use parking_lot::Mutex;

use super::{Inspected, Updates};
use crate::denial::{Code, Denial};
use crate::gate::{Gate, SessionLabel};
use crate::load::PolicySnapshot;
use crate::subject::Subject;

/// Past either, the oldest task is forgotten, and its result is withheld if any plugin inspects.
const MAX_TASKS: usize = 10_000;
const MAX_TASK_BYTES: usize = 64 << 20;
const MAX_TASK_ID_BYTES: usize = 1024;

/// The calls that servers have turned into tasks, by session and task id.
#[derive(Default)]
pub(crate) struct Tasks(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    /// `None` for an id that two tools have claimed.
    subjects: HashMap<(String, Json), Option<Arc<Task>>>,
    oldest_first: VecDeque<((String, Json), usize)>,
    bytes: usize,
}

/// A client may fetch one result many times, and plugins' states count it once.
struct Task {
    subject: Subject,
    updates: tokio::sync::Mutex<Updates>,
}

impl Gate {
    /// Inspects the answer to `tasks/result`, which is a task's result and nothing else.
    pub async fn inspect_task_result(&self, session: &SessionLabel, task: &Json, answer: Message) -> Message {
        let key = if answer.role() == Role::Error { "error" } else { "result" };
        let replacement =
            self.inspect_task(session, task, key, answer.body().cloned().unwrap_or_else(Json::null)).await;
        match (replacement, answer.id()) {
            (Some(result), Some(id)) => Message::result(
                id,
                result.with_at(&["_meta", callgate_mcp::key::RELATED_TASK, "taskId"], task.clone()),
            ),
            _ => answer,
        }
    }

    /// Inspects the results in a message that tells how tasks stand: an answer, a list or a notification.
    /// `asked` is the task that the request named, if it named one.
    pub async fn inspect_task_news(
        &self,
        session: &SessionLabel,
        asked: Option<&Json>,
        message: Message,
    ) -> Message {
        let Some(body) = message.body().cloned() else { return message };
        if let (Role::Error, Some(task)) = (message.role(), asked) {
            return match self.inspect_remark(session, task, body.text()).await {
                Some(text) => Message::error(message.id(), message.error_code().unwrap_or_default(), &text),
                None => message,
            };
        }
        let Some(list) = body.get("tasks") else {
            return match self.inspect_status(session, asked, &body).await {
                Some(status) => message.with_at(&[], status),
                None => message,
            };
        };
        let mut tasks = Vec::new();
        for status in list.elements() {
            tasks.push(self.inspect_status(session, None, &status).await.unwrap_or(status));
        }
        message.with_at(&["tasks"], Json::array(tasks))
    }

    async fn inspect_status(
        &self,
        session: &SessionLabel,
        asked: Option<&Json>,
        status: &Json,
    ) -> Option<Json> {
        let task = asked.cloned().or_else(|| status.get("taskId"))?;
        let mut edited = None;
        for key in ["result", "error"] {
            if let Some(body) = status.get(key).filter(|body| !body.is_null())
                && let Some(result) = self.inspect_task(session, &task, key, body).await
            {
                edited = Some(status.without("error").with("status", "completed").with("result", result));
            }
        }
        if let Some(remark) = status.get("statusMessage").as_ref().and_then(Json::as_str)
            && let Some(text) = self.inspect_remark(session, &task, &remark).await
        {
            edited = Some(edited.as_ref().unwrap_or(status).with("statusMessage", text.as_str()));
        }
        edited
    }

    /// What replaces a server's words about a task. Plugins get them as a text result, and store nothing for them.
    async fn inspect_remark(&self, session: &SessionLabel, task: &Json, text: &str) -> Option<String> {
        let version = self.whole_version().await;
        let outcome = match self.tasks.find(session, task) {
            Some(known) => {
                let result = Json::object([(
                    "content",
                    Json::array([Json::object([("type", "text".into()), ("text", text.into())])]),
                )]);
                let mut updates = Updates { dry: true, ..Updates::default() };
                self.inspect(&version, &known.subject, "result", result, &mut updates).await.outcome
            }
            None => self.unknown_task(&version).map_or(Ok(None), Err),
        };
        let first_text = |result: Json| {
            Some(result.get("content")?.elements().next()?.get("text")?.as_str()?.into_owned())
        };
        outcome.map_or_else(
            |denial| Some(denial.to_string()),
            |result| Some(first_text(result?).unwrap_or_default()),
        )
    }

    /// What replaces a task's result, if anything does.
    async fn inspect_task(
        &self,
        session: &SessionLabel,
        task: &Json,
        key: &'static str,
        body: Json,
    ) -> Option<Json> {
        let version = self.whole_version().await;
        let Some(known) = self.tasks.find(session, task) else {
            return Some(self.unknown_task(&version)?.to_result());
        };
        let (subject, mut updates) = (&known.subject, known.updates.lock().await);
        let Inspected { outcome, notes } = self.inspect(&version, subject, key, body, &mut updates).await;
        if outcome.is_err() || !notes.monitored.is_empty() || !notes.meta.is_empty() || notes.states.is_some()
        {
            self.record_outcome(
                subject,
                if outcome.is_err() { Outcome::Blocked } else { Outcome::Ok },
                None,
                outcome.as_ref().err(),
                &notes,
            );
        }
        outcome.unwrap_or_else(|denial| Some(denial.to_result()))
    }
}

impl Gate {
    fn unknown_task(&self, version: &PolicySnapshot) -> Option<Denial> {
        let reason = "this proxy does not know the task's call, so plugins cannot inspect it";
        version
            .plugins
            .iter()
            .any(|plugin| plugin.inspects() && !plugin.is_monitored() && !self.options.monitor)
            .then(|| Denial::new(Code::ResultBlocked, reason))
    }
}

impl Tasks {
    fn find(&self, session: &SessionLabel, task: &Json) -> Option<Arc<Task>> {
        self.0.lock().subjects.get(&(session.0.clone(), task.clone())).cloned().flatten()
    }

    /// Notes whose task it is, if an answer says that the call has become one.
    pub(crate) fn remember(&self, answer: &Message, subject: &Subject) {
        let is_task = || answer.at(&["resultType"]).is_some_and(|kind| kind.is_str("task"));
        let task = answer.at(&["task", "taskId"]).or_else(|| answer.at(&["taskId"]).filter(|_| is_task()));
        let Some(task) = task.filter(|task| task.text().len() <= MAX_TASK_ID_BYTES) else { return };
        let subject = Subject { arguments: subject.arguments.detached(), ..subject.clone() };
        let (key, size, mut tasks) =
            ((subject.session.0.clone(), task.detached()), subject.arguments.text().len(), self.0.lock());
        while (tasks.oldest_first.len() >= MAX_TASKS || tasks.bytes + size > MAX_TASK_BYTES)
            && let Some((oldest, size)) = tasks.oldest_first.pop_front()
        {
            tasks.subjects.remove(&oldest);
            tasks.bytes -= size;
        }
        tasks.bytes += size;
        tasks.oldest_first.push_back((key.clone(), size));
        let is_own = tasks
            .subjects
            .get(&key)
            .is_none_or(|old| old.as_ref().is_some_and(|old| old.subject.tool == subject.tool));
        tasks.subjects.insert(key, is_own.then(|| Arc::new(Task { subject, updates: Default::default() })));
    }
}
