//! The administrator's view of a store: its pending and standing approvals, its running proxies and how full its limits are.

use std::path::PathBuf;
use std::sync::Arc;

use callgate_audit::{AuditLog, Event, MarkCleared, Tap, WriteError};
use callgate_store::{LossDetector, Store, StoreError};
use parking_lot::Mutex;
use serde::Serialize;

use crate::approvals::{
    self, Answer, AnswerError, Approval, ApprovalStore, Approver, StandingApproval, StandingStore,
};
use crate::clock::now_ms;
use crate::marks::{self, ClearMarkError, Mark};
use crate::proxies::{self, ProxyStatus};
use crate::usage::{self, LimitUsage};

const MAX_LISTED_LIMITS: usize = 200;

/// Reads a store, and answers the requests in it.
pub struct Admin {
    store: Arc<dyn Store>,
    only_prefix: Option<String>,
    state_dir: PathBuf,
    tap: Option<Arc<dyn Tap>>,
    /// The log of the prefix that was last answered in.
    audit: Mutex<Option<(String, AuditLog)>>,
}

/// Something, and the state prefix that it is under.
#[derive(Clone, Debug, Serialize)]
pub struct Prefixed<T> {
    /// The thing itself.
    #[serde(flatten)]
    pub item: T,
    /// Its prefix.
    pub prefix: String,
}

/// The fullest limits.
#[derive(Clone, Debug, Serialize)]
pub struct FullestLimits {
    /// Fullest first.
    pub limits: Vec<Prefixed<LimitUsage>>,
    /// How many emptier ones are not listed.
    pub counters_left_off: usize,
}

impl Admin {
    /// Covers one prefix, or else the whole store. Answers are recorded in the audit log under `state_dir`.
    pub fn new(store: Arc<dyn Store>, only_prefix: Option<String>, state_dir: PathBuf) -> Self {
        Self { store, only_prefix, state_dir, tap: None, audit: Mutex::default() }
    }

    /// Also hands the record of each answer to `tap`.
    pub fn with_tap(self, tap: Option<Arc<dyn Tap>>) -> Self {
        Self { tap, ..self }
    }

    /// The requests that wait for a person, oldest first.
    pub async fn pending(&self) -> Result<Vec<Prefixed<Approval>>, StoreError> {
        let mut all = Vec::new();
        for (prefix, store) in self.stores().await? {
            all.extend(
                ApprovalStore(store)
                    .pending()
                    .await?
                    .into_iter()
                    .map(|(_, item)| Prefixed { item, prefix: prefix.clone() }),
            );
        }
        all.sort_by_key(|request| request.item.created_ms);
        Ok(all)
    }

    /// Answers a request. Of answers that race, one is taken.
    pub async fn answer(
        &self,
        id: &str,
        by: Approver,
        answer: &Answer,
    ) -> Result<Prefixed<Approval>, AnswerError> {
        for (prefix, store) in self.stores().await? {
            let store = ApprovalStore(store);
            let Some((key, _)) = store.pending().await?.into_iter().find(|(_, approval)| approval.id == id)
            else {
                continue;
            };
            let item =
                approvals::answer(&store, (&key, id), &by, answer, |event| self.append(&prefix, event))
                    .await?;
            return Ok(Prefixed { item, prefix });
        }
        Err(AnswerError::NotPending(id.into()))
    }

    /// The standing approvals, oldest first.
    pub async fn standing(&self) -> Result<Vec<Prefixed<StandingApproval>>, StoreError> {
        let mut all = Vec::new();
        for (prefix, store) in self.stores().await? {
            let entries = StandingStore(store).all().await?.into_iter();
            all.extend(entries.map(|entry| Prefixed { item: entry.record.approval, prefix: prefix.clone() }));
        }
        all.sort_by_key(|standing| standing.item.created_ms);
        Ok(all)
    }

    /// Ends a standing approval.
    pub async fn revoke(&self, id: &str, by: Approver) -> Result<Prefixed<StandingApproval>, AnswerError> {
        for (prefix, store) in self.stores().await? {
            let revoked =
                approvals::revoke(&ApprovalStore(store), id, &by, |event| self.append(&prefix, event))
                    .await?;
            if let Some(item) = revoked {
                return Ok(Prefixed { item, prefix });
            }
        }
        Err(AnswerError::NotStanding(id.into()))
    }

    /// The marks that flow-guard has set.
    pub async fn marks(&self) -> Result<Vec<Prefixed<Mark>>, StoreError> {
        let mut all = Vec::new();
        for (prefix, store) in self.stores().await? {
            let own = marks::list(&*store).await?.into_iter();
            all.extend(own.map(|item| Prefixed { item, prefix: prefix.clone() }));
        }
        Ok(all)
    }

    /// Clears one of [`marks`](Self::marks), and records who did.
    pub async fn clear_mark(&self, mark: &Prefixed<Mark>, by: &Approver) -> Result<(), ClearMarkError> {
        let Prefixed { item, prefix } = mark;
        marks::clear(&*self.store.under(prefix), item).await?;
        let cleared = MarkCleared { caller: &item.caller, source: &item.source, by: by.id() };
        self.append(prefix, Event::MarkCleared(&cleared)).map_err(ClearMarkError::Audit)
    }

    /// The proxies that are running, oldest first.
    pub async fn proxies(&self) -> Result<Vec<Prefixed<ProxyStatus>>, StoreError> {
        let mut all = Vec::new();
        for (prefix, store) in self.stores().await? {
            let running = proxies::running(&*store).await?;
            all.extend(running.into_iter().map(|item| Prefixed { item, prefix: prefix.clone() }));
        }
        all.sort_by_key(|proxy| proxy.item.started_ms);
        Ok(all)
    }

    /// The fullest of the limits that are in force.
    pub async fn limits(&self) -> Result<FullestLimits, StoreError> {
        let mut fullest = FullestLimits { limits: Vec::new(), counters_left_off: 0 };
        for (prefix, store) in self.stores().await? {
            let (limits, own) = (&mut fullest.limits, usage::read(&*store).await?);
            limits.extend(own.into_iter().map(|item| Prefixed { item, prefix: prefix.clone() }));
            limits.sort_by(|a, b| (b.item.used / b.item.max).total_cmp(&(a.item.used / a.item.max)));
            fullest.counters_left_off += limits.len().saturating_sub(MAX_LISTED_LIMITS);
            limits.truncate(MAX_LISTED_LIMITS);
        }
        Ok(fullest)
    }

    /// When the store was found to have lost what it held, if that was in the last day.
    pub async fn store_lost_ms(&self) -> Result<Option<u64>, StoreError> {
        LossDetector::new(&*self.store, &self.state_dir).last_loss(now_ms()).await
    }

    async fn stores(&self) -> Result<Vec<(String, Arc<dyn Store>)>, StoreError> {
        let prefixes = match &self.only_prefix {
            Some(prefix) => vec![prefix.clone()],
            None => self.store.prefixes(now_ms()).await?,
        };
        Ok(prefixes.into_iter().map(|prefix| (prefix.clone(), self.store.under(&prefix))).collect())
    }

    fn append(&self, prefix: &str, event: Event<'_>) -> Result<(), WriteError> {
        let mut audit = self.audit.lock();
        let (_, log) = match audit.take().filter(|(own, _)| own == prefix) {
            Some(kept) => audit.insert(kept),
            None => audit
                .insert((prefix.into(), AuditLog::new(&self.state_dir, prefix)?.tapped(self.tap.clone()))),
        };
        log.append(event)
    }
}
