//! The arguments that turn an ordinary call into one that a person should see.

use callgate_policy::Vocabulary;
use serde::{Deserialize, Serialize};

use super::Handling;
use super::inputs::{Argument, Inputs, MAX_KEY};

const CLUSTERS: Vocabulary = Vocabulary("kubernetes kubectl k8s openshift");
const SWITCHES: Vocabulary = Vocabulary("force public");
const LOOKUPS: Vocabulary = Vocabulary("get list describe read");
const KINDS: Vocabulary = Vocabulary("kind resource resource_type resource_kind");

/// An argument that makes a call wait for a person.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Exception {
    /// Its key.
    pub argument: String,
    /// What it must hold.
    pub trigger: Trigger,
}

/// What an argument holds when a call waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// Anything, since no guard can judge it.
    Present,
    /// `true`, as `force` or `public`.
    Enabled,
    /// The name of a branch that is usually deployed.
    MainBranch,
    /// Kubernetes' kind for secrets.
    Secrets,
    /// A stage of a MongoDB pipeline that writes.
    OutputStage,
}

impl Exception {
    /// Whether a condition's path can name the argument with no escaping.
    pub(super) fn has_plain_key(&self) -> bool {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        (1..=MAX_KEY).contains(&self.argument.len()) && self.argument.chars().all(is_plain)
    }
}

pub(super) fn find(handling: Handling, inputs: &Inputs) -> Vec<Exception> {
    let exception = |argument: &Argument, trigger| Exception { argument: argument.key.clone(), trigger };
    match handling {
        Handling::Approval => Vec::new(),
        Handling::Command => {
            inputs.beside_command().map(|extra| exception(extra, Trigger::Present)).collect()
        }
        _ => inputs
            .top_level()
            .filter_map(|argument| Some(exception(argument, trigger(argument, handling, inputs)?)))
            .chain(pipeline(inputs).map(|stages| exception(stages, Trigger::OutputStage)))
            .collect(),
    }
}

/// The stages of an aggregation, which only reads unless one of them names an output.
pub(super) fn pipeline(inputs: &Inputs) -> Option<&Argument> {
    Vocabulary("aggregate").find(&inputs.name)?;
    inputs.top_level().find(|argument| argument.key == "pipeline" && argument.has_type("array"))
}

fn trigger(argument: &Argument, handling: Handling, inputs: &Inputs) -> Option<Trigger> {
    let key = argument.plain_key();
    let is_cluster = || CLUSTERS.find(&inputs.name).or(CLUSTERS.find(&inputs.description)).is_some();
    match handling {
        Handling::Edit | Handling::Write if SWITCHES.has(&key) && argument.has_type("boolean") => {
            Some(Trigger::Enabled)
        }
        Handling::Write if key == "branch" && Vocabulary("file commit").find(&inputs.name).is_some() => {
            Some(Trigger::MainBranch)
        }
        Handling::Read if KINDS.has(&key) && LOOKUPS.find(&inputs.name).is_some() && is_cluster() => {
            Some(Trigger::Secrets)
        }
        _ => None,
    }
}
