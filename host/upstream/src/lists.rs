//! Reads every page of a server's lists.

use std::collections::HashSet;
use std::sync::Arc;

use callgate_gate::ClientHeaders;
use callgate_mcp::{Json, List, Message, Operation, Role};

use crate::definitions::ToolList;
use crate::era;
use crate::link::Link;
use crate::lost::{Cause, Lost};

const MAX_PAGES: usize = 1000;

/// Returns the items under `field` on every page of a list, asked for in the revision of the request `like`.
pub(crate) async fn read(
    link: &Link,
    method: &'static str,
    field: &str,
    like: &Message,
    headers: &ClientHeaders,
) -> Result<Vec<Json>, Lost> {
    let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
    let mut params = era::params_like(like);
    loop {
        let page = link.ask(method, params.clone(), headers).await?;
        if page.role() == Role::Error {
            return Err(Lost::unanswered(Cause::ListRefused {
                method,
                code: page.error_code().unwrap_or(0),
            }));
        }
        bytes += page.json().text().len();
        if bytes > link.pending.bounds.max_bytes || cursors.len() == MAX_PAGES {
            return Err(Lost::unanswered(Cause::ListTooLong { max_pages: MAX_PAGES }));
        }
        items.extend(page.at(&[field]).iter().flat_map(Json::elements));
        match page.at(&["nextCursor"]).filter(|cursor| !cursor.is_null()) {
            Some(cursor) if cursors.insert(cursor.clone()) => params = params.with("cursor", cursor),
            _ => return Ok(items),
        }
    }
}

/// Returns the server's tools, from the cache if that is recent enough for this call.
pub(crate) async fn tools(link: &Link, call: &Operation, headers: &ClientHeaders) -> Arc<ToolList> {
    tools_like(link, call.name(), call.message(), headers).await
}

/// Does as [`tools`] for a call of `tool` that an adapter has made.
pub(crate) async fn tools_like(
    link: &Link,
    tool: &str,
    like: &Message,
    headers: &ClientHeaders,
) -> Arc<ToolList> {
    let list = move || read(link, List::Tools.method(), List::Tools.field(), like, headers);
    link.definitions.get(tool, &link.pending.tools_version, list).await
}
