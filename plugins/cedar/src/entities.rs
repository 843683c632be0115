//! The entities of the data file, merged with what a call says of its caller and its item.
//!
//! Changing one entity in Cedar's store visits all the others. So each call gets a new store with only the entities
//! that its policies can read, and its cost does not depend on the size of the file.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use cedar_policy::Schema;
use cedar_policy_core::ast::{Entity, EntityUID, Expr, Literal, Request, SlotEnv, ValueKind};
use cedar_policy_core::entities::{Dereference, Entities, NoEntitiesSchema, TCComputation};
use cedar_policy_core::evaluator::Evaluator;
use cedar_policy_core::extensions::Extensions;

use crate::request::Scope;
use crate::{entity_format, mistake};

/// Each entity of the file, and each action of the schema, with all of its ancestors.
pub(crate) struct EntityStore(HashMap<EntityUID, Arc<Entity>>);

impl EntityStore {
    pub(crate) fn parse(json: &str, schema: Option<&Schema>) -> Result<Self, String> {
        let parsed = cedar_policy::Entities::from_json_str(json, schema).map_err(|error| {
            let why = entity_format::first_mistake(json).unwrap_or_else(|| mistake::explained(&error));
            format!("`entities`: {why}")
        })?;
        let entities = parsed.as_ref().iter().map(|entity| (entity.uid().clone(), Arc::new(entity.clone())));
        Ok(Self(entities.collect()))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entity> {
        self.0.values().map(Arc::as_ref)
    }

    /// `dereferenced` has every expression whose attributes, tags or ancestors a policy reads, inner ones first.
    pub(crate) fn needed_for(
        &self,
        scope: &Scope,
        request: &Request,
        dereferenced: &[Expr],
    ) -> Result<Entities, String> {
        let mut needed = Entities::new();
        for uid in [&scope.principal.uid, &scope.resource.uid] {
            let entity = self.0.get(uid).cloned().unwrap_or_else(|| Arc::new(Entity::with_uid(uid.clone())));
            needed = with(needed, self.merged(entity, scope))?;
        }
        if self.0.is_empty() {
            return Ok(needed);
        }
        for expression in dereferenced {
            if let Some(uid) = entity_named_by(expression, request, &needed)
                && let Dereference::NoSuchEntity = needed.entity(&uid)
                && let Some(entity) = self.0.get(&uid)
            {
                needed = with(needed, self.merged(Arc::clone(entity), scope))?;
            }
        }
        Ok(needed)
    }

    /// Adds the caller's groups to the caller and to all that is `in` it, and likewise the item's server.
    fn merged(&self, mut entity: Arc<Entity>, scope: &Scope) -> Arc<Entity> {
        // The caller comes twice, because the file may put the server in the caller.
        for member in [&scope.principal, &scope.resource, &scope.principal] {
            if *entity.uid() != member.uid && !entity.is_descendant_of(&member.uid) {
                continue;
            }
            for parent in &member.parents {
                let above = self.0.get(parent).into_iter().flat_map(|parent| parent.ancestors());
                for ancestor in iter::once(parent).chain(above) {
                    Arc::make_mut(&mut entity).add_indirect_ancestor(ancestor.clone());
                }
            }
        }
        entity
    }
}

/// An error is left for the policy itself to meet, since a condition before this expression may avoid it.
fn entity_named_by(expression: &Expr, request: &Request, entities: &Entities) -> Option<Arc<EntityUID>> {
    let evaluator = Evaluator::new(request.clone(), entities, Extensions::all_available());
    match evaluator.interpret(expression, &SlotEnv::new()).ok()?.value {
        ValueKind::Lit(Literal::EntityUID(uid)) => Some(uid),
        _ => None,
    }
}

fn with(entities: Entities, entity: Arc<Entity>) -> Result<Entities, String> {
    let no_schema = None::<&NoEntitiesSchema>;
    entities
        .add_entities([entity], no_schema, TCComputation::AssumeAlreadyComputed, Extensions::all_available())
        .map_err(|error| mistake::explained(&error))
}
