//! Reads a server's lists whole, and remembers its tools' definitions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use callgate_mcp::headers::Mirrors;
use callgate_mcp::{Json, Message, Role, key, method};
use callgate_policy::Definition;
use tokio::time::{Instant, timeout};

use crate::event::Lost;
use crate::link::{Extras, Link};

const MAX_PAGES: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long definitions are trusted when the server announces no change, and how soon a tool that they lack
/// makes them be fetched again.
const FRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(5);

/// What the server last said of its tools.
#[derive(Default)]
pub(crate) struct Definitions {
    known: parking_lot::Mutex<Option<Arc<Known>>>,
    fetching: tokio::sync::Mutex<()>,
}

/// `None` for a name with two definitions.
type Tools = HashMap<String, Option<(Arc<Definition>, Mirrors)>>;

struct Known {
    tools: Result<Tools, String>,
    epoch: u64,
    since: Instant,
}

impl Link {
    /// The items under `field` on every page of a list, asked for in the revision of the request `like`.
    pub async fn list(
        &self,
        method: &str,
        field: &str,
        like: &Message,
        extras: &Extras,
    ) -> Result<Vec<Json>, Lost> {
        let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let mut params = params_like(like);
        loop {
            let page = self.ask(method, params.clone(), extras).await?;
            if page.role() == Role::Error {
                return Err(Lost::unanswered(format!(
                    "it refused {method}, with code {}",
                    page.error_code().unwrap_or(0)
                )));
            }
            bytes += page.json().text().len();
            if bytes > self.pending.bounds.max_bytes || cursors.len() == MAX_PAGES {
                return Err(Lost::unanswered(format!(
                    "its list is over the size limit, or {MAX_PAGES} pages"
                )));
            }
            items.extend(page.at(&[field]).iter().flat_map(Json::elements));
            match page.at(&["nextCursor"]).filter(|cursor| !cursor.is_null()) {
                Some(cursor) if cursors.insert(cursor.clone()) => params = params.with("cursor", cursor),
                _ => return Ok(items),
            }
        }
    }

    /// Makes the next call fetch its tool's definition anew.
    pub fn forget_tools(&self) {
        self.pending.tools_may_have_changed();
    }

    /// Which of a tool's arguments are also sent as headers: none, if its definition cannot be had.
    pub async fn mirrors(&self, tool: &str, like: &Message, extras: &Extras) -> Mirrors {
        let known = self.known(tool, like, extras).await;
        known
            .tools
            .as_ref()
            .ok()
            .and_then(|tools| Some(tools.get(tool)?.as_ref()?.1.clone()))
            .unwrap_or_default()
    }

    /// A tool's definition, or else why it cannot be had.
    pub async fn definition(
        &self,
        tool: &str,
        like: &Message,
        extras: &Extras,
    ) -> Result<Arc<Definition>, String> {
        match self.known(tool, like, extras).await.tools.as_ref()?.get(tool) {
            Some(Some((definition, _))) => Ok(Arc::clone(definition)),
            Some(None) => Err("the server lists it twice".into()),
            None => Err("the server does not list it".into()),
        }
    }

    async fn known(&self, tool: &str, like: &Message, extras: &Extras) -> Arc<Known> {
        match self.still_known(tool) {
            Some(known) => known,
            None => Box::pin(self.fetch(tool, like, extras)).await,
        }
    }

    async fn fetch(&self, tool: &str, like: &Message, extras: &Extras) -> Arc<Known> {
        let _alone = self.definitions.fetching.lock().await;
        if let Some(known) = self.still_known(tool) {
            return known;
        }
        let epoch = self.pending.tools_epoch.load(Ordering::Relaxed);
        let tools = match timeout(TIMEOUT, self.list(method::LIST_TOOLS, "tools", like, extras)).await {
            Ok(listed) => {
                listed.map(by_name).map_err(|lost| format!("the server gave no list of tools: {lost}"))
            }
            Err(_) => Err("the server is too slow to list its tools".into()),
        };
        Arc::clone(self.definitions.known.lock().insert(Arc::new(Known {
            tools,
            epoch,
            since: Instant::now(),
        })))
    }

    fn still_known(&self, tool: &str) -> Option<Arc<Known>> {
        let known = self.definitions.known.lock().clone()?;
        let lifetime =
            if known.tools.as_ref().is_ok_and(|tools| tools.contains_key(tool)) { FRESH } else { RETRY };
        (known.epoch == self.pending.tools_epoch.load(Ordering::Relaxed) && known.since.elapsed() < lifetime)
            .then_some(known)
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

/// Only what says which revision and which client a request is of.
fn params_like(request: &Message) -> Json {
    let keys = [key::PROTOCOL_VERSION, key::CLIENT_CAPABILITIES, key::CLIENT_INFO];
    keys.into_iter().fold(Json::empty_object(), |params, key| match request.at(&["_meta", key]) {
        Some(value) => params.with_at(&["_meta", key], value),
        None => params,
    })
}
