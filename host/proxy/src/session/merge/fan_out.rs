//! Does something with several servers at once, and waits only so long for a slow one.

use std::convert::identity;
use std::time::Duration;

use callgate_mcp::{Message, Operation};
use callgate_upstream::{Cause, Lost};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::servers::Route;
use crate::session::forwarder::Forwarder;
use crate::session::relay::{Ending, Relay};
use crate::session::request::Request;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Each server with its outcome. `None` stands for one that was too slow.
pub(super) type Outcomes<T> = Vec<(Route, Option<Result<T, Lost>>)>;

pub(super) async fn with_each<T, F: Future<Output = Result<T, Lost>>>(
    routes: Vec<Route>,
    work: impl Fn(Route) -> F,
) -> Outcomes<T> {
    let outcomes = join_all(routes.iter().map(|route| timeout(TIMEOUT, work(route.clone())))).await;
    routes.into_iter().zip(outcomes.into_iter().map(Result::ok)).collect()
}

/// Sends a client's request to each server, with a permit for each.
pub(super) async fn ask_each(
    forwarder: &Forwarder,
    routes: Vec<Route>,
    request: &Request,
    operation: &Operation,
) -> Outcomes<Message> {
    let ask = |route: Route| async move {
        let permit = forwarder.authorize_at_once(request, &route, operation.clone()).await;
        let permit = permit.map_err(|_| Lost::unsent(Cause::Cancelled))?;
        let mut relay = Relay::start(&route, permit, request.open.cancelled().clone()).await?;
        match relay.until_answer(request, identity).await {
            Ending::Answer(answer) => Ok(answer.message),
            Ending::Lost(lost) => Err(lost),
            Ending::Closed(_) | Ending::Cancelled => {
                Err(Lost { cause: Cause::Cancelled, may_have_run: true })
            }
        }
    };
    with_each(routes, ask).await
}
