//! The real gate on a clock of its own, with an empty store and no log: for `test` and `replay`.

use std::sync::Arc;

use callgate_mcp::{Json, ToolCall};
use callgate_policy::{Caller, Category, RuleId, Step, Trace};
use callgate_store::{SqliteStore, StoreError};

use crate::denial::Denial;
use crate::gate::{Gate, Options, Origin, Place, SessionLabel};
use crate::judge::{Evaluation, Judged};
use crate::load::PolicySnapshot;
use crate::permit::Forwarded;
use crate::plugins::state_key;
use crate::tools::Tool;

/// Plays calls, one after another, and touches nothing that is live.
pub struct Simulator(Arc<Gate>);

/// One call, and all that bears on it.
pub struct TestCase {
    /// Under the server's own name for the tool.
    pub call: ToolCall,
    /// The server's alias.
    pub server: Option<String>,
    /// Who makes it.
    pub caller: Arc<Caller>,
    /// The label of its session.
    pub session: String,
    /// The id that plugins see, if not a new one.
    pub call_id: Option<String>,
    /// The tool's category, if not the one that its pin or its name shows.
    pub category: Option<Category>,
    /// When it is judged, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// When its limits are taken, if that is later.
    pub taken_ms: u64,
    /// Whether a person approves it, should it need that.
    pub approved: bool,
    /// Whether it is a retry that owes no limits and no approval.
    pub paid: bool,
}

/// What became of a test_case.
pub struct Simulation {
    /// The call as it is with the server, or why it is not. One that lacks an approval is `approval_pending`.
    pub outcome: Result<Forwarded, Denial>,
    /// The first objection that a person could lift, whether or not one did.
    pub hold: Option<Denial>,
    /// What the server would get.
    pub arguments: Json,
    /// Each step that it went through.
    pub steps: Vec<Step>,
    /// The rules that applied to it.
    pub reached: Vec<RuleId>,
}

impl Simulator {
    /// Starts with no counters and no state.
    pub fn new(version: PolicySnapshot) -> Result<Self, StoreError> {
        Ok(Self(Gate::new(version, Arc::new(SqliteStore::in_memory("")?), None, Options::default())))
    }

    /// The policy that judges.
    pub fn snapshot(&self) -> Arc<PolicySnapshot> {
        self.0.snapshot()
    }

    /// Whether the decision on this tool may depend on its arguments.
    pub fn reads_arguments(&self, tool: &str, caller: &Caller, category: Option<Category>) -> bool {
        let version = self.snapshot();
        let mut categories =
            Category::ALL.into_iter().filter(|each| category.is_none_or(|known| known == *each));
        categories.any(|category| version.policy().reads_arguments(tool, Some(category)))
            || version.policy().plugins().iter().any(|spec| spec.applies_to(tool, caller))
    }

    /// Takes a call through the gate.
    pub async fn play(&self, test_case: TestCase) -> Simulation {
        self.0.clock.set(test_case.time_ms);
        let origin = Origin {
            caller: &test_case.caller,
            session: &SessionLabel(test_case.session),
            server: test_case.server.as_deref(),
            place: &Place::default(),
            tool: &Tool::Assumed(test_case.category),
        };
        let mut case = Evaluation::new(&self.0, test_case.call, origin).await;
        (case.trace, case.paid) = (Trace::on(), test_case.paid);
        case.subject.id = test_case.call_id.unwrap_or(case.subject.id);
        let weighed = case.evaluate(None).await;
        self.0.clock.set(test_case.taken_ms.max(test_case.time_ms));
        let (trace, arguments) = (std::mem::take(&mut case.trace), case.subject.arguments.clone());
        let hold =
            std::mem::take(&mut case.holds).into_iter().next().filter(|_| weighed.is_ok() && !test_case.paid);
        let outcome = match (weighed, hold.clone()) {
            (Err(denial), _) => Err(denial),
            (_, Some(hold)) if !test_case.approved => case.look_at_limits().await.and(Err(hold)),
            _ => Judged(case).commit().await.map(|permit| permit.into_request().1),
        };
        Simulation { outcome, hold, arguments, steps: trace.steps().into(), reached: trace.reached().into() }
    }

    /// Stores the states that `inspect` was recorded to have stored for a call: an object, by plugin.
    pub async fn restore_states(&self, call: &Forwarded, states: &Json) -> Result<(), StoreError> {
        let (store, now) = (&self.0.store, self.0.clock.now_ms());
        for plugin in &self.snapshot().plugins {
            let (Some(state), key) = (states.get(&plugin.name), state_key(plugin, &call.subject)) else {
                continue;
            };
            let value = (!state.is_null()).then(|| state.text());
            store
                .set_state(&key, store.state(&key, now).await?.version, value, plugin.spec.state_ttl_ms, now)
                .await?;
        }
        Ok(())
    }
}
