//! A server's `timeout` and its circuit breaker, as one session meets them.
//!
//! Only an unanswered list or handshake opens a breaker, since a slow tool says nothing of its server. Even then, a
//! session is refused only after its own probe has gone unanswered, so one caller's trouble never shuts out another.

mod breaker;
mod probe;
mod question;
#[cfg(test)]
mod tests;
mod timed_exchange;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use callgate_gate::{ClientHeaders, Forwarded, Permit, ToolDefinitions, ToolInfo, ToolQuery};
use callgate_mcp::headers::Mirrors;
use callgate_mcp::{Json, Message, Operation, OperationKind, method};
use callgate_policy::{Address, ServerSpec, Share};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub use self::breaker::Breakers;
use self::probe::{LIST_TIMEOUT, Probe, is_starting};
use self::question::Sender;
use self::timed_exchange::Deadline;
pub use self::timed_exchange::TimedExchange;
use crate::lost::Lost;
use crate::upstream::Upstream;

/// Sends a session's requests to one server, within its `timeout` and while its breaker allows.
pub struct ServerHealth {
    upstream: Arc<Upstream>,
    timeout: Option<Duration>,
    /// `None` for a server that the policy does not list.
    probe: Option<Arc<Probe>>,
}

impl ServerHealth {
    /// Watches one of the policy's servers. `changed` is notified when it rejoins after it was left out.
    pub fn new(
        upstream: &Arc<Upstream>,
        spec: &ServerSpec,
        breakers: &Arc<Breakers>,
        changed: watch::Sender<()>,
    ) -> Arc<Self> {
        let has_own_child = matches!(spec.address, Address::Command { .. }) && spec.share != Share::All;
        let probe = Probe::new(Arc::clone(upstream) as _, breakers.of(spec), has_own_child, changed);
        Arc::new(Self { upstream: Arc::clone(upstream), timeout: spec.timeout, probe: Some(probe) })
    }

    /// For a server that has neither a `timeout` nor a breaker.
    pub fn unwatched(upstream: &Arc<Upstream>) -> Arc<Self> {
        Arc::new(Self { upstream: Arc::clone(upstream), timeout: None, probe: None })
    }

    /// Sends a permitted request as [`Upstream::send`] does, unless the breaker refuses it.
    pub async fn send(
        &self,
        permit: Permit,
        cancelled: &CancellationToken,
    ) -> (Result<TimedExchange, Lost>, Forwarded) {
        let operation = permit.operation();
        let (kind, sender) = (operation.kind(), Sender::of(operation.message(), permit.headers()));
        let is_call = operation.item().is_some();
        let probe = self.probe.as_ref().filter(|_| is_call || matches!(kind, OperationKind::List(_)));
        if let Some(probe) = probe
            && let Err(lost) = probe.admit_call(sender).await
        {
            return (Err(lost), permit.into_parts().2);
        }
        cancelled.run_until_cancelled(self.start_before_timeout(operation)).await;
        let call = probe.filter(|_| is_call).map(|probe| probe.open_call());
        let deadline = self.timeout_of(operation).map(|limit| Deadline::new(limit, probe, sender));
        let (sent, forwarded) = match &deadline {
            Some(deadline) => Box::pin(deadline.send(&self.upstream, permit, cancelled)).await,
            None => self.upstream.send(permit, cancelled).await,
        };
        (sent.map(|exchange| TimedExchange::new(exchange, deadline, call)), forwarded)
    }

    /// Keeps the start of a child out of the `timeout`, which the first call of each session could otherwise miss.
    async fn start_before_timeout(&self, operation: &Operation) {
        if let Some(member) = self.upstream.on_demand.as_ref().filter(|_| self.timeout.is_some()) {
            Box::pin(member.start_child(operation.message())).await;
        }
    }

    fn timeout_of(&self, operation: &Operation) -> Option<Duration> {
        let limit = self.timeout?;
        match operation.kind() {
            OperationKind::Listen => None,
            // This is meant to take as long as the task.
            OperationKind::Task if operation.message().method() == method::TASK_RESULT => None,
            // A handshake includes the server's start.
            OperationKind::Housekeeping => Some(limit.max(LIST_TIMEOUT)),
            _ => Some(limit),
        }
    }

    /// Runs this server's part of a request that goes to all servers. Returns `None` if it is too slow. `asked` is
    /// the method that `work` sends, and `like` is the client's request.
    pub async fn ask_with_others<T>(
        &self,
        asked: &str,
        like: &Message,
        headers: &ClientHeaders,
        work: impl Future<Output = Result<T, Lost>>,
    ) -> Option<Result<T, Lost>> {
        let Some(probe) = &self.probe else { return timeout(LIST_TIMEOUT, work).await.ok() };
        let sender = Sender::of(like, headers);
        if let Err(lost) = probe.admit(sender).await {
            return Some(Err(lost));
        }
        if asked != method::LIST_TOOLS
            && let Err(lost) = probe.refuse_while_starting().await
        {
            return Some(Err(lost));
        }
        let outcome = timeout(LIST_TIMEOUT, work).await.ok();
        match (&outcome, asked == method::LIST_TOOLS) {
            (Some(Ok(_)), true) => probe.listed(),
            (Some(Err(lost)), _) if is_starting(&lost.cause) => probe.found_starting(sender),
            (None, true) => probe.found_silent(sender),
            // Some servers never answer a method that they lack.
            (None, false) => probe.suspect(sender),
            (Some(_), _) => {}
        }
        outcome
    }

    /// Returns the result of the server's handshake as [`Upstream::hello`] does, but does not wait for a silent one.
    pub async fn hello(&self, initialize: &Message, headers: &ClientHeaders) -> Option<Json> {
        let Some(probe) = &self.probe else { return self.upstream.hello().await };
        let started = Instant::now();
        let hello = timeout(probe.handshake_timeout(), self.upstream.hello()).await.ok().flatten();
        // The supervisor stops waiting at about the same time, and may be the first.
        if hello.is_none() && started.elapsed() > LIST_TIMEOUT.mul_f32(0.9) {
            probe.found_silent(Sender::of(initialize, headers));
        }
        hello
    }

    /// Returns what [`Upstream::mirrors`] does, or `None` if the server is silent.
    pub async fn mirrors(&self, call: &Operation, headers: &ClientHeaders) -> Option<Mirrors> {
        self.before_call(call, headers, self.upstream.mirrors(call, headers)).await.ok()?
    }

    /// Runs a look-up that a call needs, under the same limits as the call.
    async fn before_call<T>(
        &self,
        call: &Operation,
        headers: &ClientHeaders,
        look_up: impl Future<Output = T>,
    ) -> Result<T, Lost> {
        let sender = Sender::of(call.message(), headers);
        if let Some(probe) = &self.probe {
            probe.admit_call(sender).await?;
        }
        let Some(limit) = self.timeout else { return Ok(look_up.await) };
        self.start_before_timeout(call).await;
        let found = timeout(limit, look_up).await;
        found.map_err(|_| Lost::unsent(Deadline::new(limit, self.probe.as_ref(), sender).expire()))
    }
}

impl ToolDefinitions for ServerHealth {
    fn look_up<'a>(&'a self, query: ToolQuery<'a>) -> Pin<Box<dyn Future<Output = ToolInfo> + Send + 'a>> {
        let look_up = self.upstream.look_up(query);
        if self.probe.is_none() {
            return look_up;
        }
        Box::pin(async move {
            let found = self.before_call(query.operation, query.headers, look_up).await;
            found.unwrap_or_else(|lost| ToolInfo::Unknown(format!("the server is down: {lost}")))
        })
    }
}

impl Drop for ServerHealth {
    fn drop(&mut self) {
        if let Some(probe) = &self.probe {
            probe.stop.cancel();
        }
    }
}
