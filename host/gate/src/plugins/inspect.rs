//! Shows results to the plugins that inspect them, by whichever way they come back.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use callgate_audit::Fate;
use callgate_mcp::{Json, Message, Role};
use callgate_sandbox::Hook;
use parking_lot::Mutex;

use super::{Decision, Loaded, Updates};
use crate::denial::{Code, Denial};
use crate::gate::{Gate, SessionLabel};
use crate::load::Version;
use crate::subject::{Notes, Subject};

/// Past either, the oldest task is forgotten, and its result is withheld if any plugin inspects.
const MAX_TASKS: usize = 10_000;
const MAX_TASK_BYTES: usize = 64 << 20;
const MAX_TASK_ID_BYTES: usize = 1024;

/// What the plugins made of a result.
pub(crate) struct Inspected {
    /// What replaces it, if anything does.
    pub(crate) outcome: Result<Option<Json>, Denial>,
    pub(crate) notes: Notes,
}

/// The calls that servers have turned into tasks, by session and task id.
#[derive(Default)]
pub(crate) struct Tasks(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    subjects: HashMap<(String, Json), Arc<Task>>,
    oldest_first: VecDeque<((String, Json), usize)>,
    bytes: usize,
}

/// A client may fetch one result many times, and plugins' states count it once.
struct Task {
    subject: Subject,
    updates: tokio::sync::Mutex<Updates>,
}

impl Loaded {
    fn inspects(&self) -> bool {
        self.running.description.hooks.contains(&Hook::Inspect)
    }
}

impl Version {
    pub(crate) fn inspects(&self, subject: &Subject) -> bool {
        self.plugins.iter().any(|plugin| plugin.inspects() && plugin.applies_to(subject))
    }
}

impl Gate {
    pub(crate) async fn inspect(
        &self,
        version: &Version,
        subject: &Subject,
        key: &'static str,
        body: Json,
        updates: &mut Updates,
    ) -> Inspected {
        let (mut replaced, mut notes) = (None::<Json>, Notes::default());
        for plugin in version.plugins.iter().filter(|plugin| plugin.inspects() && plugin.applies_to(subject))
        {
            let shown = replaced.clone().map_or_else(|| (key, body.clone()), |result| ("result", result));
            let verdict = self.consult(plugin, subject, Some(shown), updates).await;
            notes.meta.extend(
                verdict.iter().filter_map(|verdict| Some((plugin.name.clone(), verdict.meta.clone()?))),
            );
            let reason = match verdict {
                Ok(verdict) if verdict.decision == Decision::Allow => {
                    replaced = verdict.result.filter(|_| !plugin.is_monitored()).or(replaced);
                    continue;
                }
                Ok(verdict) => plugin.reason(&verdict),
                Err(failure) => failure.reason,
            };
            let denial = plugin.objection(Code::ResultBlocked, reason);
            if !plugin.is_monitored() {
                return Inspected { outcome: Err(denial), notes };
            }
            notes.monitored.push(denial);
        }
        // The client tells by this what kind of result it has.
        let kind = (key == "result").then(|| body.get("resultType")).flatten();
        let typed = |result: Json| {
            kind.filter(|_| result.get("resultType").is_none())
                .map_or(result.clone(), |kind| result.with("resultType", kind))
        };
        Inspected { outcome: Ok(replaced.map(typed)), notes }
    }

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
    pub async fn inspect_task_news(&self, session: &SessionLabel, message: Message) -> Message {
        let Some(body) = message.body().cloned() else { return message };
        let Some(list) = body.get("tasks") else {
            return match self.inspect_status(session, &body).await {
                Some(status) => message.with_at(&[], status),
                None => message,
            };
        };
        let mut tasks = Vec::new();
        for status in list.elements() {
            tasks.push(self.inspect_status(session, &status).await.unwrap_or(status));
        }
        message.with_at(&["tasks"], Json::array(tasks))
    }

    async fn inspect_status(&self, session: &SessionLabel, status: &Json) -> Option<Json> {
        let task = status.get("taskId")?;
        let mut edited = None;
        for key in ["result", "error"] {
            if let Some(body) = status.get(key).filter(|body| !body.is_null())
                && let Some(result) = self.inspect_task(session, &task, key, body).await
            {
                edited = Some(status.without("error").with("status", "completed").with("result", result));
            }
        }
        edited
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
        let known = self.tasks.0.lock().subjects.get(&(session.0.clone(), task.clone())).cloned();
        let Some(known) = known else {
            let unknown = || {
                Denial::new(
                    Code::ResultBlocked,
                    "this proxy does not know the task's call, so plugins cannot inspect it",
                )
                .to_result()
            };
            return version
                .plugins
                .iter()
                .any(|plugin| plugin.inspects() && !plugin.is_monitored())
                .then(unknown);
        };
        let (subject, mut updates) = (&known.subject, known.updates.lock().await);
        let Inspected { outcome, notes } = self.inspect(&version, subject, key, body, &mut updates).await;
        if outcome.is_err() || !notes.monitored.is_empty() || !notes.meta.is_empty() {
            self.record_outcome(
                subject,
                if outcome.is_err() { Fate::Blocked } else { Fate::Ok },
                None,
                outcome.as_ref().err(),
                &notes,
            );
        }
        outcome.unwrap_or_else(|denial| Some(denial.to_result()))
    }
}

impl Tasks {
    /// Notes whose task it is, if an answer says that the call has become one.
    pub(crate) fn remember(&self, answer: &Message, subject: &Subject) {
        let task = answer.at(&["task", "taskId"]).or_else(|| answer.at(&["taskId"]));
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
        tasks.subjects.insert(key, Arc::new(Task { subject, updates: Default::default() }));
    }
}
