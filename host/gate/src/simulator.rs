//! The real gate with a clock of its own, an empty store and no log, for `test` and `replay`.

use std::sync::Arc;

use callgate_mcp::{Json, Operation};
use callgate_policy::{Caller, Category, Item, RuleId, Step, Trace};
use callgate_store::{SqliteStore, StoreError};

use crate::context::{RequestContext, SessionLabel, ToolInfo};
use crate::denial::Denial;
use crate::folders::Folders;
use crate::gate::Gate;
use crate::lookups::{CallLookups, Given};
use crate::options::Options;
use crate::permit::Forwarded;
use crate::plugins::StateUpdates;
use crate::snapshot::PolicySnapshot;

/// Runs requests one after another, and touches nothing that is live.
pub struct Simulator(Arc<Gate>);

/// One request, and everything that bears on it.
pub struct TestCase {
    /// A request for an item, under the server's own name for it.
    pub operation: Operation,
    /// The server's alias.
    pub server: Option<String>,
    /// Who makes it.
    pub caller: Arc<Caller>,
    /// The label of its session.
    pub session: String,
    /// The id that plugins see. Without it, they see a new one.
    pub call_id: Option<String>,
    /// The tool's category. Without it, the tool has the one that its pin or its name shows.
    pub category: Option<Category>,
    /// Where the server works.
    pub folders: Folders,
    /// When it is evaluated, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// When its limits are taken, if that is later.
    pub taken_ms: u64,
    /// Whether a person approves it, should it need that.
    pub approved: bool,
    /// Whether it is a retry that owes no limits and no approval.
    pub paid: bool,
    /// The answers to its plugins' lookups: an object, by a lookup's name.
    pub found: Option<Json>,
}

/// What became of a test case.
pub struct Simulation {
    /// The allowed request, or its denial. One that lacks an approval is denied as `approval_pending`.
    pub outcome: Result<Forwarded, Denial>,
    /// The first objection that a person could lift, whether or not one did.
    pub hold: Option<Denial>,
    /// What the server would get.
    pub arguments: Json,
    /// Each step that it went through.
    pub steps: Vec<Step>,
    /// The rules that applied to it.
    pub reached: Vec<RuleId>,
    /// Its lookups, including those that the inspection of its result goes on to make.
    pub lookups: Arc<CallLookups>,
}

impl Simulator {
    /// Starts with no counters and no state.
    pub fn new(snapshot: PolicySnapshot) -> Result<Self, StoreError> {
        Ok(Self(Gate::new(snapshot, Arc::new(SqliteStore::in_memory("")?), None, Options::default())))
    }

    /// The policy that judges.
    pub fn snapshot(&self) -> Arc<PolicySnapshot> {
        self.0.snapshot()
    }

    /// Whether the decision on this item may depend on its arguments.
    pub fn reads_arguments(&self, item: Item<'_>, caller: &Caller, category: Option<Category>) -> bool {
        let snapshot = self.snapshot();
        let mut categories =
            Category::ALL.into_iter().filter(|each| category.is_none_or(|known| known == *each));
        categories.any(|category| snapshot.policy().reads_arguments(item, Some(category)))
            || snapshot.plugins().iter().any(|plugin| plugin.applies_to(item, caller))
    }

    /// Takes a request through the gate. No lookup reaches a service or the file system.
    pub async fn run(&self, mut case: TestCase) -> Simulation {
        let answers = case.found.take().unwrap_or_else(Json::empty_object);
        self.simulate(case, Given::ByName(answers)).await
    }

    /// Takes a recorded request through the gate. Its lookups are answered from its audit record's `found`.
    pub async fn replay(&self, case: TestCase, recorded: Option<Json>) -> Simulation {
        self.simulate(case, Given::Recorded(recorded.unwrap_or_else(|| Json::array([])))).await
    }

    async fn simulate(&self, case: TestCase, answers: Given) -> Simulation {
        let Gate { evaluator, issuer, clock, .. } = &*self.0;
        let context = RequestContext {
            session: SessionLabel(case.session.into()),
            ..RequestContext::offline(case.caller, case.server.as_deref(), ToolInfo::Assumed(case.category))
                .with_folders(case.folders)
        };
        clock.set(case.time_ms);
        let kind = case.operation.item().unwrap_or_default();
        let (mut evaluation, mut trace) =
            (evaluator.prepare(kind, case.operation, &context, false).await, Trace::on());
        evaluation.request.id = case.call_id.unwrap_or(evaluation.request.id);
        let lookups = Arc::new(CallLookups::given(answers));
        evaluation.request.lookups = Some(Arc::clone(&lookups));
        let mut assessment =
            evaluator.evaluate(evaluation, None, &mut StateUpdates::default(), &mut trace).await;

        clock.set(case.taken_ms.max(case.time_ms));
        assessment.prepaid = case.paid;
        let (arguments, denial) =
            (assessment.evaluation.request.arguments.clone(), assessment.findings.denial.take());
        let hold = assessment.findings.holds.drain(..).next().filter(|_| denial.is_none() && !case.paid);
        let outcome = match (denial, hold.clone()) {
            (Some(denial), _) => Err(denial),
            (_, Some(hold)) if !case.approved => {
                issuer.accounting.check_limits(&mut assessment, &mut Trace::off()).await.and(Err(hold))
            }
            _ => issuer.issue(assessment, None, &context.headers).await.map(|permit| permit.into_parts().2),
        };
        Simulation {
            outcome,
            hold,
            arguments,
            steps: trace.steps().into(),
            reached: trace.reached().into(),
            lookups,
        }
    }

    /// Each plugin's latest failure since the last take, also if it failed in `inspect` or is only monitored.
    pub fn take_failures(&self) -> Vec<Denial> {
        self.snapshot()
            .plugins()
            .iter()
            .filter_map(|plugin| plugin.configured.last_failure.lock().take())
            .collect()
    }

    /// Stores the states that `inspect` was recorded to have stored for a request: an object, by plugin.
    pub async fn restore_states(&self, request: &Forwarded, states: &Json) -> Result<(), StoreError> {
        let (store, now) = (&self.0.store, self.0.clock.now_ms());
        for plugin in self.snapshot().plugins() {
            let Some(state) = states.get(&plugin.name) else { continue };
            let (key, value) =
                (plugin.state_key(request.requester()), (!state.is_null()).then(|| state.text()));
            store
                .set_state(&key, store.state(&key, now).await?.version, value, plugin.spec.state_ttl_ms, now)
                .await?;
        }
        Ok(())
    }
}
