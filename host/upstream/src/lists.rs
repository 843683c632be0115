//! Reads a server's lists whole, and remembers its tools' definitions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use callgate_mcp::headers::Mirrors;
use callgate_mcp::{Json, Message, Role, key, method};
use tokio::time::{Instant, timeout};

use crate::event::Lost;
use crate::link::{Extras, Link};

const MAX_PAGES: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(10);
/// How long definitions are trusted when the server announces no change, and how soon a tool that they lack
/// makes them be fetched again.
const FRESH: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);

/// What the server last said of its tools.
#[derive(Default)]
pub(crate) struct Definitions {
    known: parking_lot::Mutex<Option<Arc<Known>>>,
    fetching: tokio::sync::Mutex<()>,
}

struct Known {
    mirrors: HashMap<String, Mirrors>,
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
            if bytes > self.board.bounds.max_bytes || cursors.len() == MAX_PAGES {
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

    /// Which of a tool's arguments are also sent as headers: none, if its definition cannot be had.
    pub async fn mirrors(&self, tool: &str, like: &Message, extras: &Extras) -> Mirrors {
        if let Some(mirrors) = self.known_mirrors(tool) {
            return mirrors;
        }
        let _alone = self.definitions.fetching.lock().await;
        if let Some(mirrors) = self.known_mirrors(tool) {
            return mirrors;
        }
        let epoch = self.board.tools_epoch.load(Ordering::Relaxed);
        let tools = timeout(PATIENCE, self.list(method::LIST_TOOLS, "tools", like, extras)).await;
        let named = tools
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|tool| Some((tool.get("name")?.as_str()?.into_owned(), Mirrors::of(&tool))));
        let known = Known { mirrors: named.collect(), epoch, since: Instant::now() };
        let mirrors = known.mirrors.get(tool).cloned().unwrap_or_default();
        *self.definitions.known.lock() = Some(Arc::new(known));
        mirrors
    }

    fn known_mirrors(&self, tool: &str) -> Option<Mirrors> {
        let known = self.definitions.known.lock().clone()?;
        let mirrors = known.mirrors.get(tool);
        let lifetime = if mirrors.is_some() { FRESH } else { RETRY };
        let current =
            known.epoch == self.board.tools_epoch.load(Ordering::Relaxed) && known.since.elapsed() < lifetime;
        current.then(|| mirrors.cloned().unwrap_or_default())
    }
}

/// Only what says which revision and which client a request is of.
fn params_like(request: &Message) -> Json {
    let keys = [key::PROTOCOL_VERSION, key::CLIENT_CAPABILITIES, key::CLIENT_INFO];
    keys.into_iter().fold(Json::empty_object(), |params, key| match request.at(&["_meta", key]) {
        Some(value) => params.with_at(&["_meta", key], value),
        None => params,
    })
}
