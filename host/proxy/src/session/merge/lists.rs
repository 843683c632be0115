//! Every server's lists, as one page.

use callgate_mcp::{Json, Message, code, method, printable};
use callgate_policy::Policy;

use super::{each, names};
use crate::servers::{Route, SEPARATOR};
use crate::session::Request;

/// One kind of list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct List {
    method: &'static str,
    field: &'static str,
    /// The member that tells its items apart.
    key: &'static str,
}

pub(super) const TOOLS: List = List { method: method::LIST_TOOLS, field: "tools", key: "name" };
pub(super) const PROMPTS: List = List { method: method::LIST_PROMPTS, field: "prompts", key: "name" };
pub(super) const RESOURCES: List = List { method: method::LIST_RESOURCES, field: "resources", key: "uri" };
pub(super) const TEMPLATES: List =
    List { method: method::LIST_TEMPLATES, field: "resourceTemplates", key: "uriTemplate" };
pub(super) const TASKS: List = List { method: "tasks/list", field: "tasks", key: "taskId" };

impl List {
    pub(super) fn is_allowed(self, policy: &Policy, route: &Route) -> bool {
        match self {
            PROMPTS => policy.allows_prompts(route.alias()),
            RESOURCES | TEMPLATES => policy.allows_resources(route.alias()),
            _ => true,
        }
    }
}

impl Request {
    pub(super) async fn list(&self, list: List, request: &Message) {
        if request.at(&["cursor"]).is_some_and(|cursor| !cursor.is_null()) {
            return self.refuse(code::INVALID_PARAMS, "This list has one page, so there is no cursor.").await;
        }
        let gathered = self.gather(list, self.session.servers.all(self.modern), request).await;
        let version = self.session.gate.snapshot();
        let mut merged = Vec::new();
        for (route, items) in gathered {
            if list == TOOLS {
                let offered: Vec<_> = items.iter().map(|(name, _)| name.clone()).collect();
                version.warn_of_unmatched_names(route.alias(), &offered);
            }
            merged.extend(items.into_iter().filter_map(|(own, item)| match list {
                TOOLS if !self.session.gate.shows(&version, route.alias(), &item, &self.client.caller) => {
                    None
                }
                TOOLS | PROMPTS => Some(item.with(list.key, names::merged(&route.name, &own).as_str())),
                TASKS => Some(item.with(list.key, format!("{}{SEPARATOR}{own}", route.name).as_str())),
                _ => Some(item),
            }));
        }
        let result = Json::object([(list.field, Json::array(merged))]);
        let answer = Message::result(&self.open.id, if self.modern { uncached(result) } else { result });
        let answer = if list == TASKS {
            self.session.gate.inspect_task_news(&self.session.label, None, answer).await
        } else {
            answer
        };
        self.answer(&answer).await;
    }

    /// The items of the servers that answer, each with its key. The directory learns of them.
    pub(super) async fn gather(
        &self,
        list: List,
        mut routes: Vec<Route>,
        like: &Message,
    ) -> Vec<(Route, Vec<(String, Json)>)> {
        let version = self.session.gate.snapshot();
        routes.retain(|route| self.session.gate.only_monitors() || list.is_allowed(version.policy(), route));
        let fetch = |link: callgate_upstream::Link| async move {
            if list == TOOLS {
                link.forget_tools();
            }
            link.list(list.method, list.field, like, &self.client.extras).await
        };
        let mut gathered = Vec::new();
        for (route, outcome) in each(routes, fetch).await {
            let Some(Ok(items)) = outcome else {
                let cause =
                    outcome.and_then(Result::err).map_or_else(|| "it is too slow".into(), |lost| lost.cause);
                if list == TOOLS {
                    tracing::warn!("the tools of {} are left out: {}", route.name, printable(&cause));
                }
                continue;
            };
            let keyed: Vec<_> = items
                .into_iter()
                .filter_map(|item| Some((item.get(list.key)?.as_str()?.into_owned(), item)))
                .collect();
            let keys = keyed.iter().map(|(key, _)| key.clone()).collect();
            self.session.directory.0.lock().insert((list, route.name.to_string()), keys);
            gathered.push((route, keyed));
        }
        self.session
            .directory
            .0
            .lock()
            .retain(|(_, alias), _| version.policy().servers().iter().any(|spec| spec.alias == *alias));
        gathered
    }

    /// The best of what a server was last seen to list.
    pub(super) fn recall<T: Ord>(
        &self,
        list: List,
        route: &Route,
        rank: impl Fn(&String) -> Option<T>,
    ) -> Option<T> {
        self.session.directory.0.lock().get(&(list, route.name.to_string()))?.iter().filter_map(rank).max()
    }
}

/// What 2026-07-28 asks of a result that depends on the caller, and on servers that come and go.
pub(super) fn uncached(result: Json) -> Json {
    result.with("resultType", "complete").with("ttlMs", 0_u64).with("cacheScope", "private")
}
