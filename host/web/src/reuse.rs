//! Tells whether a request was lost because the other side had closed a connection that was kept for reuse.

use std::cell::Cell;
use std::error::Error;
use std::io;

use reqwest::{Client, Request, Response};

tokio::task_local! {
    /// Whether the request that is being sent has opened a connection. reqwest has no other way to say so.
    static HAS_CONNECTED: Cell<bool>;
}

/// A client must pass each connection that it opens through this.
pub(crate) fn note_connection<T>(connection: T) -> T {
    // A connection that opens outside `send` goes to the pool, and there is no request to tell.
    let _ = HAS_CONNECTED.try_with(|has_connected| has_connected.set(true));
    connection
}

/// Returns `None` if the request went on a reused connection, which closed without an answer.
pub(crate) async fn send(client: &Client, request: Request) -> Option<reqwest::Result<Response>> {
    let send = async {
        match client.execute(request).await {
            Err(error) if is_hang_up(&error) && !HAS_CONNECTED.with(Cell::get) => None,
            result => Some(result),
        }
    };
    HAS_CONNECTED.scope(Cell::new(false), send).await
}

fn is_hang_up(error: &reqwest::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let is_closed = |cause: &(dyn Error + 'static)| match cause.downcast_ref::<hyper::Error>() {
        Some(error) => error.is_incomplete_message() || error.is_canceled(),
        None => cause.is::<io::Error>(),
    };
    !error.is_connect() && !error.is_timeout() && causes.any(is_closed)
}
