//! The gate: the policy in force, with the store and the audit log.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use callgate_audit::{AuditLog, Decision, Event, Request, WriteError};
use callgate_mcp::{Bounds, Lookup, Message, method};
use callgate_policy::Caller;
use callgate_store::Store;
use sha2::{Digest, Sha256};

use tokio::sync::{broadcast, watch};

use crate::approvals::{Approval, ApprovalQuota};
use crate::clock::{Clock, unique_id};
use crate::denial::{Code, Denial};
use crate::load::PolicySnapshot;
use crate::metrics::Metrics;
use crate::plugins::{StateLocks, Tasks};
use crate::reload::Trigger;
use crate::tickets::Tickets;
use crate::tools::Tool;

const OF_CALLER: &str = "caller-";
const MAX_UNANNOUNCED: usize = 256;

/// Decides calls. It knows nothing of transports.
pub struct Gate {
    version: ArcSwap<PolicySnapshot>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) audit: Option<AuditLog>,
    pub(crate) quota: ApprovalQuota,
    pub(crate) metrics: Metrics,
    /// Why the last reload failed, if it did.
    pub(crate) reload_error: watch::Sender<Option<String>>,
    requests: broadcast::Sender<Approval>,
    pub(crate) tickets: Tickets,
    pub(crate) tasks: Tasks,
    pub(crate) state_locks: StateLocks,
    pub(crate) options: Options,
    pub(crate) clock: Clock,
    pub(crate) reloader: OnceLock<Trigger>,
    reloads: watch::Sender<()>,
}

/// What the command line says of a gate.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// How large a rewritten call may be.
    pub bounds: Bounds,
    /// Enforce nothing, and only record what would have been done.
    pub monitor: bool,
    /// Let limits pass while the store is unavailable. Nothing else is skipped.
    pub fail_open: bool,
}

/// Where a call comes from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// Who makes it.
    pub caller: &'a Arc<Caller>,
    /// In which session.
    pub session: &'a SessionLabel,
    /// The alias of the server that it is for, if the policy has `servers`.
    pub server: Option<&'a str>,
    /// Which server that is.
    pub place: &'a Place,
    /// What is known of the tool.
    pub tool: &'a Tool,
}

/// What an approval knows of a server.
#[derive(Default)]
pub struct Place {
    /// For people: its alias, origin or program.
    pub name: String,
    /// Its URL, or its command and folder. It may hold secrets, and is only ever hashed.
    pub address: String,
}

/// Names a session to limits, plugins and the log. It is no secret, and never the session's id.
#[derive(Clone, Debug)]
pub struct SessionLabel(pub(crate) String);

impl SessionLabel {
    /// A label that no other session has had.
    pub fn unique() -> Self {
        Self(unique_id())
    }

    /// The label for all of a caller's requests that have no session. It is the same in every process.
    pub fn of_caller(id: &str) -> Self {
        Self(format!("{OF_CALLER}{:.32}", hex::encode(Sha256::digest(id))))
    }

    /// The label as text, for another replica to [`parse`](Self::parse).
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A label that [`unique`](Self::unique) made in any process. `None` for other text.
    pub fn parse(text: &str) -> Option<Self> {
        let (process, count) = text.split_once('-')?;
        let is_unique = u64::from_str_radix(process, 16).is_ok() && count.parse::<u64>().is_ok();
        is_unique.then(|| Self(text.into()))
    }
}

/// What the policy calls a server's tool.
pub fn policy_name(server: Option<&str>, tool: &str) -> String {
    server.map_or_else(|| tool.into(), |alias| format!("{alias}__{tool}"))
}

impl Gate {
    /// A gate with its first policy. Without an audit log, it records nothing.
    pub fn new(
        version: PolicySnapshot,
        store: Arc<dyn Store>,
        audit: Option<AuditLog>,
        options: Options,
    ) -> Arc<Self> {
        Arc::new(Self {
            version: ArcSwap::from_pointee(version),
            store,
            audit,
            quota: ApprovalQuota::default(),
            metrics: Metrics::default(),
            reload_error: watch::Sender::new(None),
            requests: broadcast::Sender::new(MAX_UNANNOUNCED),
            tickets: Tickets::default(),
            tasks: Tasks::default(),
            state_locks: StateLocks::default(),
            options,
            clock: Clock::default(),
            reloader: OnceLock::new(),
            reloads: watch::Sender::new(()),
        })
    }

    /// The policy in force.
    pub fn snapshot(&self) -> Arc<PolicySnapshot> {
        self.version.load_full()
    }

    /// The policy in force, once its plugins are ready.
    pub(crate) async fn whole_version(&self) -> Arc<PolicySnapshot> {
        loop {
            let version = self.snapshot();
            if version.is_whole {
                return version;
            }
            _ = self.reloads().wait_for(|()| self.snapshot().is_whole).await;
        }
    }

    /// Whether it enforces nothing.
    pub fn only_monitors(&self) -> bool {
        self.options.monitor
    }

    /// Tells of each later reload.
    pub fn reloads(&self) -> watch::Receiver<()> {
        self.reloads.subscribe()
    }

    /// Tells of each request for approval that this process makes from now on.
    pub fn requests(&self) -> broadcast::Receiver<Approval> {
        self.requests.subscribe()
    }

    pub(crate) fn announce(&self, approval: &Approval) {
        _ = self.requests.send(approval.without_arguments());
    }

    /// Puts another version in force.
    pub fn publish(&self, version: PolicySnapshot) {
        self.metrics.keep_only_plugins_of(&self.snapshot(), &version);
        self.version.store(Arc::new(version));
        self.reloads.send_replace(());
    }

    /// Applies `resources` and `prompts` to a message that is no tool call.
    pub fn check_method(&self, message: &Message, server: Option<&str>) -> Result<(), Denial> {
        let version = self.version.load();
        // A completion counts as one for resources unless it is plainly for a prompt, and the other way round.
        let may_be_for = |family: &str, other: &str| match message.method() {
            method::COMPLETE => {
                message.at(&["ref"]).map(|it| it.lookup("type")) != Some(Lookup::Found(other.into()))
            }
            name => name.starts_with(family),
        };
        let rule = match version.policy() {
            policy if !policy.allows_resources(server) && may_be_for("resources/", "ref/prompt") => {
                "resources"
            }
            policy if !policy.allows_prompts(server) && may_be_for("prompts/", "ref/resource") => "prompts",
            _ => return Ok(()),
        };
        let reason = format!("the policy does not allow {rule}");
        if self.options.monitor {
            let reason = format!("monitored: {reason}");
            _ = self.record(Event::Request(&Request {
                method: message.method(),
                decision: Decision::Allow,
                reason: Some(&reason),
            }));
            return Ok(());
        }
        self.record_refusal(message.method(), &reason);
        Err(Denial { rule: Some(rule.into()), ..Denial::new(Code::Denied, reason) })
    }

    /// Records that a message other than a tool call went no further.
    pub fn record_refusal(&self, method: &str, reason: &str) {
        _ = self.record(Event::Request(&Request { method, decision: Decision::Deny, reason: Some(reason) }));
    }

    pub(crate) fn record(&self, event: Event<'_>) -> Result<(), WriteError> {
        let written = self.audit.as_ref().map_or(Ok(()), |audit| audit.append(event));
        written.inspect_err(|error| tracing::error!("{error}"))
    }

    /// Drops the counters of a session that has ended. A caller's stay, and expire by themselves.
    pub async fn forget_session(&self, session: &SessionLabel) {
        if !session.0.starts_with(OF_CALLER)
            && let Err(error) = self.store.forget(&crate::limits::session_prefix(session)).await
        {
            tracing::debug!("a session's counters stay until they expire: {error}");
        }
    }
}
