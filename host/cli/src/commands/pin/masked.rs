//! Lists one server's tools, and keeps its secrets off the terminal.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callgate_catalog::{Launch, Mask};
use callgate_mcp::{Bounds, Json, shorten};
use callgate_upstream::{Connector, Target, Web};

const LAST_LINES: usize = 5;
const MAX_LINE_BYTES: usize = 300;

/// The end of a server's log.
#[derive(Default)]
struct Tail(Mutex<VecDeque<String>>);

/// The error ends with the last lines that the server logged.
pub(super) async fn list_tools(
    target: Target,
    web: Arc<Web>,
    patience: Duration,
) -> Result<Vec<Json>, String> {
    let listing = tokio::task::spawn_blocking(move || apart(target, web, patience));
    listing.await.unwrap_or_else(|error| Err(error.to_string()))
}

/// A child is served by this thread alone, so that what it logs can be caught.
fn apart(target: Target, web: Arc<Web>, patience: Duration) -> Result<Vec<Json>, String> {
    let (mask, tail) = (Mask::of(&Launch::from(&target)), Arc::new(Tail::default()));
    let log = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    let _log = tracing::subscriber::set_default(log.with_writer(Arc::clone(&tail)).finish());
    let is_remote = matches!(target, Target::Url(_));
    let listing = async move {
        // A child that was asked in one era may still be stopping when the next is started.
        let connector = Connector::new(web, Bounds::default(), 2);
        callgate_catalog::list_tools(&connector, target, patience).await
    };
    let outcome = if is_remote {
        // Pooled connections are shared, so they stay on the runtime that outlives this listing.
        tokio::runtime::Handle::current().block_on(listing)
    } else {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| error.to_string())?.block_on(listing)
    };
    outcome.map(|listing| listing.tools).map_err(|error| {
        let logged = tail.0.lock().map(|lines| lines.clone()).unwrap_or_default();
        let lines = std::iter::once(error.to_string()).chain(logged);
        lines
            .map(|line| shorten(&mask.text(&line), MAX_LINE_BYTES).into_owned())
            .collect::<Vec<_>>()
            .join(" | ")
    })
}

impl Write for &Tail {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Ok(mut lines) = self.0.lock() {
            if lines.len() == LAST_LINES {
                lines.pop_front();
            }
            lines.push_back(String::from_utf8_lossy(line).trim().to_owned());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
