//! Caches the definitions of a server's tools.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use callgate_mcp::Json;
use callgate_mcp::headers::Mirrors;
use callgate_policy::Definition;
use tokio::time::{Instant, timeout};

use crate::lost::Lost;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a list is used while the server announces no change.
const LIFETIME: Duration = Duration::from_secs(30);
/// How old a list must be before a tool that it lacks causes a new one to be fetched.
const LIFETIME_ON_MISS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Definitions {
    last: parking_lot::Mutex<Option<Arc<ToolList>>>,
    /// Held during a fetch, so that concurrent calls share it.
    fetching: tokio::sync::Mutex<()>,
}

/// The outcome of one fetch.
pub(crate) struct ToolList {
    tools: Result<Tools, UnknownTool>,
    /// The value that the server's change counter had before the fetch.
    version: u64,
    fetched: Instant,
}

/// Tools by name. A name with two different definitions maps to `None`.
type Tools = HashMap<String, Option<(Arc<Definition>, Mirrors)>>;

/// Why a tool's definition cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UnknownTool {
    #[error("the server does not list it")]
    NotListed,
    #[error("the server lists it twice")]
    ListedTwice,
    #[error("the server gave no list of tools: {0}")]
    NoList(Lost),
    #[error("the server is too slow to list its tools")]
    Timeout,
}

impl Definitions {
    /// Returns the cached list if it is good for `tool`, or else calls `list` for a new one. `version` is a
    /// counter that rises whenever the tools may have changed.
    pub(crate) async fn get<F: Future<Output = Result<Vec<Json>, Lost>>>(
        &self,
        tool: &str,
        version: &AtomicU64,
        list: impl FnOnce() -> F,
    ) -> Arc<ToolList> {
        match self.cached(tool, version, Instant::now()) {
            Some(cached) => cached,
            // Boxed, so that the future of every call need not have room for a fetch.
            None => Box::pin(self.fetch(tool, version, list)).await,
        }
    }

    /// Returns the list that was fetched last, however old it is.
    pub(crate) fn last(&self) -> Option<Arc<ToolList>> {
        self.last.lock().clone()
    }

    fn cached(&self, tool: &str, version: &AtomicU64, now: Instant) -> Option<Arc<ToolList>> {
        let last = self.last.lock().clone()?;
        let has_tool = last.tools.as_ref().is_ok_and(|tools| tools.contains_key(tool));
        let lifetime = if has_tool { LIFETIME } else { LIFETIME_ON_MISS };
        (last.version == version.load(Ordering::Relaxed) && now < last.fetched + lifetime).then_some(last)
    }

    async fn fetch<F: Future<Output = Result<Vec<Json>, Lost>>>(
        &self,
        tool: &str,
        version: &AtomicU64,
        list: impl FnOnce() -> F,
    ) -> Arc<ToolList> {
        let _fetching = self.fetching.lock().await;
        if let Some(cached) = self.cached(tool, version, Instant::now()) {
            return cached;
        }
        let version = version.load(Ordering::Relaxed);
        let tools = match timeout(LIST_TIMEOUT, list()).await {
            Ok(listed) => listed.map(by_name).map_err(UnknownTool::NoList),
            Err(_) => Err(UnknownTool::Timeout),
        };
        let fetched = Arc::new(ToolList { tools, version, fetched: Instant::now() });
        *self.last.lock() = Some(Arc::clone(&fetched));
        fetched
    }
}

impl ToolList {
    pub(crate) fn definition(&self, tool: &str) -> Result<Arc<Definition>, UnknownTool> {
        match self.tools.as_ref().map_err(UnknownTool::clone)?.get(tool) {
            Some(Some((definition, _))) => Ok(Arc::clone(definition)),
            Some(None) => Err(UnknownTool::ListedTwice),
            None => Err(UnknownTool::NotListed),
        }
    }

    /// Returns which of a tool's arguments are repeated in headers, if its definition is known.
    pub(crate) fn mirrors(&self, tool: &str) -> Option<&Mirrors> {
        Some(&self.tools.as_ref().ok()?.get(tool)?.as_ref()?.1)
    }
}

fn by_name(listed: Vec<Json>) -> Tools {
    let mut tools = Tools::new();
    for tool in listed {
        let Some(name) = tool.get("name").and_then(|name| Some(name.as_str()?.into_owned())) else {
            continue;
        };
        let is_unique = tools
            .get(&name)
            .is_none_or(|first| first.as_ref().is_some_and(|(first, _)| *first.json() == tool));
        tools.insert(name, is_unique.then(|| (Arc::new(Definition::new(tool.clone())), Mirrors::of(&tool))));
    }
    tools
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lost::Cause;

    const TOOLS: &str = r#"[{"name":"read"},{"name":"read"},{"name":"two"},{"name":"two","title":"Other"}]"#;

    async fn listed() -> Result<Vec<Json>, Lost> {
        tokio::task::yield_now().await;
        Ok(Json::parse(TOOLS).unwrap().elements().collect())
    }

    #[tokio::test]
    async fn a_name_with_two_different_definitions_has_none() {
        let list = Definitions::default().get("read", &AtomicU64::new(0), listed).await;
        assert_eq!(list.definition("read").unwrap().json().text(), r#"{"name":"read"}"#);
        assert_eq!(list.definition("two").err(), Some(UnknownTool::ListedTwice));
        assert_eq!(list.definition("other").err(), Some(UnknownTool::NotListed));
    }

    #[tokio::test]
    async fn concurrent_calls_share_one_fetch() {
        let (cache, version) = (Definitions::default(), AtomicU64::new(0));
        let (one, other) =
            tokio::join!(cache.get("read", &version, listed), cache.get("read", &version, listed));
        assert!(Arc::ptr_eq(&one, &other));
    }

    #[tokio::test]
    async fn a_list_expires_sooner_for_a_tool_that_it_lacks() {
        let (cache, version) = (Definitions::default(), AtomicU64::new(0));
        let fetched = cache.get("read", &version, listed).await.fetched;
        let is_cached = |tool, age| cache.cached(tool, &version, fetched + age).is_some();
        assert!(is_cached("new", Duration::ZERO) && !is_cached("new", LIFETIME_ON_MISS));
        assert!(is_cached("read", LIFETIME_ON_MISS) && !is_cached("read", LIFETIME));
    }

    #[tokio::test]
    async fn a_change_during_a_fetch_makes_its_list_stale() {
        let (cache, version) = (Definitions::default(), AtomicU64::new(0));
        let changing = || {
            version.fetch_add(1, Ordering::Relaxed);
            listed()
        };
        let fetched = cache.get("read", &version, changing).await.fetched;
        assert!(cache.cached("read", &version, fetched).is_none());
    }

    #[tokio::test]
    async fn a_failure_is_cached_briefly_with_its_cause() {
        let (cache, version) = (Definitions::default(), AtomicU64::new(0));
        let list = cache.get("read", &version, || async { Err(Lost::unsent(Cause::Exited)) }).await;
        let unknown = list.definition("read").err().unwrap();
        assert_eq!(unknown.to_string(), "the server gave no list of tools: it has exited");
        assert!(cache.cached("read", &version, list.fetched).is_some());
        assert!(cache.cached("read", &version, list.fetched + LIFETIME_ON_MISS).is_none());
    }
}
