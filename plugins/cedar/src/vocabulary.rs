//! Finds comparisons with something that no request can hold.
//!
//! Cedar accepts any type, action and key, so a `forbid` with a wrong name would load and enforce nothing.

use std::collections::HashSet;

use cedar_policy::Schema;
use cedar_policy_core::ast::{BinaryOp, EntityType, EntityUID, Expr, ExprKind, Literal, Var};
use cedar_policy_core::parser::Loc;

use crate::entities::EntityStore;
use crate::request::{ACTIONS, entity_type, uid};
use crate::usage::accesses;

const CONTEXT_KEYS: [&str; 3] = ["arguments", "claims", "category"];

/// What a request's principal, action and resource can be, and can be `in`.
pub(crate) struct Vocabulary {
    principal: Part,
    resource: Part,
    actions: [EntityUID; 3],
    action_groups: HashSet<EntityUID>,
    has_entities: bool,
}

/// The principal or the resource. Only types are judged, since the ids in an entities file may change daily.
struct Part {
    own: &'static [&'static str],
    /// The type of the parents that a call gives it.
    parent: &'static str,
    containers: HashSet<EntityType>,
}

/// A name that can never match, with its offset in the file if Cedar kept that.
pub(crate) struct Unknown {
    pub(crate) offset: Option<usize>,
    pub(crate) why: String,
}

impl Vocabulary {
    pub(crate) fn new(entities: &EntityStore, has_entities: bool, schema: Option<&Schema>) -> Self {
        let mut memberships: HashSet<(&EntityType, &EntityType)> = HashSet::new();
        let mut listed: HashSet<&EntityType> = HashSet::new();
        if let Some(schema) = schema {
            let types = || schema.as_ref().entity_types();
            for parent in types() {
                let members = types().filter(|member| parent.has_descendant_entity_type(member.name()));
                memberships.extend(members.map(|member| (member.name(), parent.name())));
            }
        } else {
            for entity in entities.iter() {
                let member = entity.uid().entity_type();
                memberships.extend(entity.ancestors().map(|parent| (member, parent.entity_type())));
                listed.insert(member);
            }
            listed.extend(memberships.iter().map(|(_, parent)| *parent));
        }

        let mut principal = Part::new(&["Caller"], "Group");
        let mut resource = Part::new(&["Tool", "Resource", "Prompt"], "Server");
        let given = [&principal, &resource].map(Part::memberships).concat();
        memberships.extend(given.iter().map(|(member, parent)| (member, parent)));
        // A listed type may gain members tomorrow. `Acme::Group` is more likely meant as the request's `Group`.
        listed.retain(|name| !given.iter().any(|(a, b)| is_namespaced(name, a) || is_namespaced(name, b)));
        for part in [&mut principal, &mut resource] {
            part.climb(&memberships);
            part.containers.extend(listed.iter().copied().cloned());
        }

        let actions = ACTIONS.map(|name| uid(&entity_type("Action"), name));
        let known = entities.iter().filter(|entity| actions.contains(entity.uid()));
        let action_groups = known.flat_map(|action| action.ancestors()).cloned().collect();
        Self { principal, resource, actions, action_groups, has_entities }
    }

    /// Returns each unknown name in one policy, which is given as one expression with its scope.
    pub(crate) fn unknown_in(&self, condition: &Expr) -> Vec<Unknown> {
        let mut found = Vec::new();
        for expression in condition.subexpressions() {
            let mut report = |place: Option<&Loc>, why: Option<String>| {
                let offset = place.or(expression.source_loc()).map(Loc::start);
                found.extend(why.map(|why| Unknown { offset, why }));
            };
            for (holder, key) in accesses(expression) {
                report(None, variable(&holder).and_then(|holder| self.attribute(holder, key)));
            }
            if let ExprKind::Is { expr, entity_type } = expression.expr_kind() {
                report(entity_type.loc(), variable(expr).and_then(|var| self.is(var, entity_type)));
            }
            for (var, literal, within) in comparisons(expression) {
                match literal {
                    Literal::EntityUID(uid) => report(uid.loc(), self.entity(var, uid, within)),
                    other => report(None, self.plain_value(var, other)),
                }
            }
        }
        found
    }

    /// Whether a schema describes any request. One that does not would give no argument its type.
    pub(crate) fn is_described_by(&self, schema: &Schema) -> bool {
        self.actions.iter().any(|action| schema.as_ref().get_action_id(action).is_some())
    }

    fn part(&self, var: Var) -> Option<&Part> {
        match var {
            Var::Principal => Some(&self.principal),
            Var::Resource => Some(&self.resource),
            Var::Action | Var::Context => None,
        }
    }

    fn attribute(&self, holder: Var, key: &str) -> Option<String> {
        let key_text = key.escape_debug();
        if holder != Var::Context {
            return (!self.has_entities).then(|| {
                format!(
                    "`{holder}` never has `{key_text}`, because attributes come from `data: {{entities: FILE}}` and \
                     this entry has none: for the caller's token or the arguments, read `context.claims` or \
                     `context.arguments`"
                )
            });
        }
        (!CONTEXT_KEYS.contains(&key)).then(|| {
            let remedy = match CONTEXT_KEYS.iter().find(|known| alike(known, key)) {
                Some(known) => format!("write `context.{known}`"),
                None => format!("an argument of that name is `context.arguments.{key_text}`"),
            };
            format!("`context` has only `arguments`, `claims` and `category`, never `{key_text}`: {remedy}")
        })
    }

    fn is(&self, var: Var, name: &EntityType) -> Option<String> {
        let own = if var == Var::Action { &["Action"] } else { self.part(var)?.own };
        (!own.contains(&name.to_string().as_str()))
            .then(|| format!("`{var}` is never a `{name}`: write {}", spellings(own, name, "")))
    }

    fn plain_value(&self, var: Var, value: &Literal) -> Option<String> {
        let own = if var == Var::Action { "Action" } else { self.part(var)?.own[0] };
        Some(format!(
            "`{var}` is an entity, so it is never `{value}`: write its type, as in `{own}::{value}`"
        ))
    }

    fn entity(&self, var: Var, uid: &EntityUID, within: bool) -> Option<String> {
        if var == Var::Action {
            return self.action(uid, within);
        }
        let (part, name) = (self.part(var)?, uid.entity_type());
        let id = format!("::\"{}\"", uid.eid().escaped());
        if part.own.contains(&name.to_string().as_str()) || (within && part.containers.contains(name)) {
            None
        } else if within {
            let own = part.own.iter().find(|own| alike(own, basename(name))).unwrap_or(&part.parent);
            Some(format!(
                "`{var}` is never in a `{name}`: write `{own}{id}`, or make `{name}` a parent of its type in \
                 the entities file or the schema"
            ))
        } else if alike(part.parent, basename(name)) {
            Some(format!("`{var}` never equals a `{name}`: write `{var} in {}{id}`", part.parent))
        } else {
            Some(format!("`{var}` is never a `{name}`: write {}", spellings(part.own, name, &id)))
        }
    }

    fn action(&self, uid: &EntityUID, within: bool) -> Option<String> {
        if self.actions.contains(uid) || (within && self.action_groups.contains(uid)) {
            return None;
        }
        let id = uid.eid().escaped();
        let remedy = match ACTIONS.iter().find(|known| alike(known, &id)) {
            Some(known) => format!("write `Action::\"{known}\"`"),
            None if self.action_groups.contains(uid) => format!("write `action in {uid}`"),
            None => format!(
                "the actions are `Action::\"call_tool\"`, `Action::\"read_resource\"` and `Action::\"get_prompt\"`, \
                 and a tool of that name is `resource == Tool::\"{id}\"`"
            ),
        };
        Some(format!("`action` is never {}`{uid}`: {remedy}", if within { "in " } else { "" }))
    }
}

impl Part {
    fn new(own: &'static [&'static str], parent: &'static str) -> Self {
        Self { own, parent, containers: own.iter().copied().map(entity_type).collect() }
    }

    fn memberships(&self) -> Vec<(EntityType, EntityType)> {
        self.own.iter().map(|own| (entity_type(own), entity_type(self.parent))).collect()
    }

    /// Adds each type that a chain of memberships leads to.
    fn climb(&mut self, memberships: &HashSet<(&EntityType, &EntityType)>) {
        let mut pending: Vec<EntityType> = self.containers.iter().cloned().collect();
        while let Some(lower) = pending.pop() {
            for (_, parent) in memberships.iter().filter(|(member, _)| **member == lower) {
                if self.containers.insert((*parent).clone()) {
                    pending.push((*parent).clone());
                }
            }
        }
    }
}

/// Returns each literal that this expression compares a variable with, and whether it does so by `in`.
fn comparisons(expression: &Expr) -> Vec<(Var, &Literal, bool)> {
    let ExprKind::BinaryApp { op, arg1, arg2 } = expression.expr_kind() else {
        return Vec::new();
    };
    let sides = match op {
        BinaryOp::Eq => vec![(arg1, arg2), (arg2, arg1)],
        BinaryOp::In => vec![(arg1, arg2)],
        BinaryOp::Contains => vec![(arg2, arg1)],
        _ => Vec::new(),
    };
    let mut found = Vec::new();
    for (var, other) in sides.into_iter().filter_map(|(one, other)| Some((variable(one)?, &**other))) {
        let elements = match other.expr_kind() {
            ExprKind::Set(elements) => elements.as_slice(),
            _ => std::slice::from_ref(other),
        };
        for element in elements {
            if let ExprKind::Lit(literal) = element.expr_kind() {
                found.push((var, literal, *op == BinaryOp::In));
            }
        }
    }
    found
}

fn variable(expression: &Expr) -> Option<Var> {
    match expression.expr_kind() {
        ExprKind::Var(var) => Some(*var),
        _ => None,
    }
}

/// Offers the type that `written` resembles, or else all of them.
fn spellings(own: &[&str], written: &EntityType, id: &str) -> String {
    let similar = own.iter().find(|own| alike(own, basename(written)));
    let offered = similar.map_or(own, std::slice::from_ref);
    offered.iter().map(|own| format!("`{own}{id}`")).collect::<Vec<_>>().join(" or ")
}

fn is_namespaced(name: &EntityType, plain: &EntityType) -> bool {
    name != plain && basename(name) == basename(plain)
}

fn basename(name: &EntityType) -> &str {
    name.name().basename_as_ref().as_ref()
}

/// Whether two names differ only in case and punctuation.
fn alike(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    letters(one) == letters(other)
}
