//! A call's principal, action and resource.

use std::sync::LazyLock;

use callgate_sdk::{Call, Kind};
use cedar_policy::Context;
use cedar_policy_core::ast::{Eid, EntityType, EntityUID, EntityUIDEntry, Request};

pub(crate) const ACTIONS: [&str; 3] = ["call_tool", "read_resource", "get_prompt"];

static CALLER: LazyLock<EntityType> = LazyLock::new(|| entity_type("Caller"));
static GROUP: LazyLock<EntityType> = LazyLock::new(|| entity_type("Group"));
static ACTION: LazyLock<EntityType> = LazyLock::new(|| entity_type("Action"));
static TOOL: LazyLock<EntityType> = LazyLock::new(|| entity_type("Tool"));
static RESOURCE: LazyLock<EntityType> = LazyLock::new(|| entity_type("Resource"));
static PROMPT: LazyLock<EntityType> = LazyLock::new(|| entity_type("Prompt"));
static SERVER: LazyLock<EntityType> = LazyLock::new(|| entity_type("Server"));

pub(crate) struct Scope {
    pub(crate) principal: Member,
    pub(crate) action: EntityUID,
    pub(crate) resource: Member,
}

/// An entity with the parents that the call gives it: a caller's groups, or an item's server.
pub(crate) struct Member {
    pub(crate) uid: EntityUID,
    pub(crate) parents: Vec<EntityUID>,
}

impl Scope {
    pub(crate) fn of(call: &Call) -> Result<Self, String> {
        let [call_tool, read_resource, get_prompt] = ACTIONS;
        let (action, item_type) = match call.kind {
            Kind::Tool => (call_tool, &TOOL),
            Kind::Resource => (read_resource, &RESOURCE),
            Kind::Prompt => (get_prompt, &PROMPT),
            Kind::Notification => return Err("Cedar has no action for a notification".to_owned()),
        };
        Ok(Self {
            principal: Member {
                uid: uid(&CALLER, call.caller.id.as_deref().unwrap_or("anonymous")),
                parents: call.caller.groups.iter().map(|group| uid(&GROUP, group)).collect(),
            },
            action: uid(&ACTION, action),
            resource: Member {
                uid: uid(item_type, &call.name),
                parents: call.server.iter().map(|alias| uid(&SERVER, alias)).collect(),
            },
        })
    }

    pub(crate) fn request(&self, context: &Context) -> Request {
        let [principal, action, resource] = [&self.principal.uid, &self.action, &self.resource.uid]
            .map(|uid| EntityUIDEntry::known(uid.clone(), None));
        Request::new_unchecked(principal, action, resource, Some(context.as_ref().clone()))
    }
}

/// Parses the names of the types now, so that no call has to.
pub(crate) fn warm_up() {
    for name in [&CALLER, &GROUP, &ACTION, &TOOL, &RESOURCE, &PROMPT, &SERVER] {
        LazyLock::force(name);
    }
}

/// The id is never parsed, so quotes and backslashes in it stay text.
pub(crate) fn uid(entity_type: &EntityType, id: &str) -> EntityUID {
    EntityUID::from_components(entity_type.clone(), Eid::new(id), None)
}

pub(crate) fn entity_type(name: &'static str) -> EntityType {
    name.parse().expect("the name is an identifier")
}
