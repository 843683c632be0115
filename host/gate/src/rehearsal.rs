//! The real gate on a clock of its own, with an empty store and no log: for `test` and `replay`.

use std::sync::Arc;

use callgate_mcp::{Json, ToolCall};
use callgate_policy::{Caller, Category, RuleId, Step, Trace};
use callgate_store::{SqliteStore, StoreError};

use crate::denial::Denial;
use crate::gate::{Gate, Options, Origin, Place, SessionLabel};
use crate::judge::{Case, Judged};
use crate::load::Version;
use crate::permit::Forwarded;
use crate::plugins::state_key;
use crate::tools::Tool;

/// Plays calls, one after another, and touches nothing that is live.
pub struct Rehearsal(Arc<Gate>);

/// One call, and all that bears on it.
pub struct Scene {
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

/// What became of a scene.
pub struct Played {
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

impl Rehearsal {
    /// Starts with no counters and no state.
    pub fn new(version: Version) -> Result<Self, StoreError> {
        Ok(Self(Gate::new(version, Arc::new(SqliteStore::in_memory("")?), None, Options::default())))
    }

    /// The policy that judges.
    pub fn version(&self) -> Arc<Version> {
        self.0.version()
    }

    /// Whether the decision on this tool may depend on its arguments.
    pub fn reads_arguments(&self, tool: &str, caller: &Caller, category: Option<Category>) -> bool {
        let version = self.version();
        let mut categories =
            Category::ALL.into_iter().filter(|each| category.is_none_or(|known| known == *each));
        categories.any(|category| version.policy().reads_arguments(tool, Some(category)))
            || version.policy().plugins().iter().any(|spec| spec.applies_to(tool, caller))
    }

    /// Takes a call through the gate.
    pub async fn play(&self, scene: Scene) -> Played {
        self.0.clock.set(scene.time_ms);
        let origin = Origin {
            caller: &scene.caller,
            session: &SessionLabel(scene.session),
            server: scene.server.as_deref(),
            place: &Place::default(),
            tool: &Tool::Assumed(scene.category),
        };
        let mut case = Case::new(&self.0, scene.call, origin).await;
        (case.trace, case.paid) = (Trace::on(), scene.paid);
        case.subject.id = scene.call_id.unwrap_or(case.subject.id);
        let weighed = case.weigh(None).await;
        self.0.clock.set(scene.taken_ms.max(scene.time_ms));
        let (trace, arguments) = (std::mem::take(&mut case.trace), case.subject.arguments.clone());
        let hold =
            std::mem::take(&mut case.holds).into_iter().next().filter(|_| weighed.is_ok() && !scene.paid);
        let outcome = match (weighed, hold.clone()) {
            (Err(denial), _) => Err(denial),
            (_, Some(hold)) if !scene.approved => case.look_at_limits().await.and(Err(hold)),
            _ => Judged(case).commit().await.map(|permit| permit.into_request().1),
        };
        Played { outcome, hold, arguments, steps: trace.steps().into(), reached: trace.reached().into() }
    }

    /// Stores the states that `inspect` was recorded to have stored for a call: an object, by plugin.
    pub async fn restore_states(&self, call: &Forwarded, states: &Json) -> Result<(), StoreError> {
        let (store, now) = (&self.0.store, self.0.clock.now_ms());
        for plugin in &self.version().plugins {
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
