//! The policies of one file, and the verdict that follows from Cedar's decision on them.

use std::collections::HashMap;

use callgate_sdk::{Verdict, json};
use cedar_policy::{
    AuthorizationError, Authorizer, Decision, Effect, Entities, Policy, PolicyId, PolicySet, Request,
    Response, Schema, ValidationMode, Validator,
};
use cedar_policy_core::ast::Expr;
use cedar_policy_core::parser::Loc;

use crate::mistake;
use crate::vocabulary::Vocabulary;

/// Deeper expressions would overflow the stack, and fail the plugin with no line to show.
const MAX_DEPTH: usize = 200;

pub(crate) struct Policies {
    file: String,
    source: String,
    /// Every `permit`, and each `forbid` that denies.
    access: PolicySet,
    /// Each `forbid` with `@approval`. They are kept apart because a `forbid` that matches hides whether a `permit` did.
    approvals: PolicySet,
    labels: HashMap<PolicyId, Label>,
}

/// How a verdict speaks of one policy.
struct Label {
    /// Of several policies that decide alike, the first in the file is named.
    offset: usize,
    /// Its `@id`, or else `FILE:LINE`.
    name: String,
    reason: Option<String>,
}

impl Policies {
    pub(crate) fn parse(
        file: &str,
        source: &str,
        vocabulary: &Vocabulary,
        schema: Option<&Schema>,
    ) -> Result<Self, String> {
        let source = source.trim_start_matches('\u{feff}');
        let all = PolicySet::from_str_with_depth_limit(source, MAX_DEPTH)
            .map_err(|errors| mistake::in_source(source, &errors))?;
        refuse_what_has_no_effect(&all, source)?;
        refuse_unknown_names(&all, source, vocabulary)?;
        require_a_permit(&all, source)?;
        if let Some(schema) = schema {
            if !vocabulary.is_described_by(schema) {
                let why = "`schema` describes no request: declare the action `call_tool`, `read_resource` or \
                           `get_prompt`, and the request's types, outside any namespace";
                return Err(why.to_owned());
            }
            validate(&all, source, schema)?;
        }

        let newlines: Vec<usize> = source.match_indices('\n').map(|(offset, _)| offset).collect();
        let (mut access, mut approvals, mut labels) = (PolicySet::new(), PolicySet::new(), HashMap::new());
        for policy in all.policies() {
            let offset = start(policy.as_ref().loc());
            let line = newlines.partition_point(|newline| *newline < offset) + 1;
            let name = annotation(policy, "id").unwrap_or_else(|| format!("{file}:{line}"));
            labels.insert(policy.id().clone(), Label { offset, name, reason: annotation(policy, "reason") });
            let set = if needs_approval(policy) { &mut approvals } else { &mut access };
            set.add(policy.clone()).map_err(|error| mistake::explained(&error))?;
        }
        Ok(Self { file: file.to_owned(), source: source.to_owned(), access, approvals, labels })
    }

    /// Returns each policy as one expression, with its scope.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = Expr> {
        self.access.policies().chain(self.approvals.policies()).map(|policy| policy.as_ref().condition())
    }

    pub(crate) fn decide(&self, request: &Request, entities: &Entities) -> Verdict {
        let [access, approvals] = [&self.access, &self.approvals]
            .map(|set| Authorizer::new().is_authorized(request, set, entities));
        let deciding = self.determining(&access).into_iter().next();
        if let (Decision::Deny, Some(forbid)) = (access.decision(), deciding) {
            return forbid.on(Verdict::deny(forbid.reason_or("forbidden by")));
        }
        if let Some(denial) = self.denial_for_error([&access, &approvals]) {
            return denial;
        }
        let Some(permit) = deciding else {
            return Verdict::deny(format!("no `permit` in {} matches this request", self.file));
        };
        let holds = self.determining(&approvals);
        let Some(first) = holds.first() else {
            return permit.on(Verdict::allow());
        };
        // One approval lifts them all, so the approver must see each reason.
        let reasons: Vec<_> = holds.iter().map(|hold| hold.reason_or("approval is required by")).collect();
        first.on(Verdict::require_approval(reasons.join("; ")))
    }

    /// Returns the policies that determined a response, in the order of the file.
    fn determining(&self, response: &Response) -> Vec<&Label> {
        let mut labels: Vec<_> = response.diagnostics().reason().map(|id| &self.labels[id]).collect();
        labels.sort_by_key(|label| label.offset);
        labels
    }

    /// Cedar skips a policy that fails, so an argument of the wrong type would otherwise switch a `forbid` off.
    fn denial_for_error(&self, responses: [&Response; 2]) -> Option<Verdict> {
        let errors = responses.into_iter().flat_map(|response| response.diagnostics().errors());
        let (label, cause) = errors
            .map(|AuthorizationError::PolicyEvaluationError(error)| {
                (&self.labels[error.policy_id()], error.inner())
            })
            .min_by_key(|(label, _)| label.offset)?;
        let cause = mistake::in_evaluation(&self.source, cause);
        Some(label.on(Verdict::deny(format!("{} cannot be evaluated: {cause}", label.name))))
    }
}

impl Label {
    fn on(&self, verdict: Verdict) -> Verdict {
        verdict.with_meta(json!({"rule": self.name}))
    }

    fn reason_or(&self, phrase: &str) -> String {
        self.reason.clone().unwrap_or_else(|| format!("{phrase} {}", self.name))
    }
}

/// Cedar accepts these, and their author would believe that they stop calls.
fn refuse_what_has_no_effect(all: &PolicySet, source: &str) -> Result<(), String> {
    if let Some(offset) = all.templates().map(|template| start(template.as_ref().loc())).min() {
        let why = "nothing links this template, so it would never apply: put an entity in place of each slot";
        return Err(mistake::at(source, offset, why));
    }
    let misplaced =
        all.policies().filter(|policy| policy.effect() == Effect::Permit && needs_approval(policy));
    match misplaced.map(|policy| start(policy.as_ref().loc())).min() {
        Some(offset) => {
            Err(mistake::at(source, offset, "`@approval` belongs on a `forbid`, not on a `permit`"))
        }
        None => Ok(()),
    }
}

fn refuse_unknown_names(all: &PolicySet, source: &str, vocabulary: &Vocabulary) -> Result<(), String> {
    let unknown = all.policies().flat_map(|policy| {
        let found = vocabulary.unknown_in(&policy.as_ref().condition()).into_iter();
        found.map(|name| (name.offset.unwrap_or_else(|| start(policy.as_ref().loc())), name.why))
    });
    unknown.min().map_or(Ok(()), |(offset, why)| Err(mistake::at(source, offset, &why)))
}

fn require_a_permit(all: &PolicySet, source: &str) -> Result<(), String> {
    if all.policies().any(|policy| policy.effect() == Effect::Permit) {
        return Ok(());
    }
    let why = "this file has no `permit`, so it would deny every call. Each file is judged alone: add \
               `permit (principal, action, resource);` to let pass what the file does not forbid";
    Err(mistake::at(source, 0, why))
}

fn validate(all: &PolicySet, source: &str, schema: &Schema) -> Result<(), String> {
    let result = Validator::new(schema.clone()).validate(all, ValidationMode::Strict);
    let Some(error) =
        result.validation_errors().min_by_key(|error| mistake::offset(*error).unwrap_or(usize::MAX))
    else {
        return Ok(());
    };
    let policy_start = || start(all.policy(error.policy_id()).and_then(|policy| policy.as_ref().loc()));
    // The line says which policy it is. Cedar's own name for it, such as `policy3`, is nowhere in the file.
    let why = mistake::explained(error).replace(&format!("for policy `{}`, ", error.policy_id()), "");
    Err(mistake::at(source, mistake::offset(error).unwrap_or_else(policy_start), &why))
}

fn needs_approval(policy: &Policy) -> bool {
    policy.annotation("approval").is_some()
}

fn annotation(policy: &Policy, key: &str) -> Option<String> {
    policy.annotation(key).filter(|text| !text.is_empty()).map(str::to_owned)
}

fn start(location: Option<&Loc>) -> usize {
    location.map_or(0, Loc::start)
}
