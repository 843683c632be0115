//! The two forms of a plugin, and the closed WASI that each gets.

mod component;
mod module;
mod wasi_p1;
mod wasi_p2;

use wasmtime::Store;

use crate::engine::LoadError;
use crate::guest::Guest;

/// An export that the host calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Judges a call.
    Evaluate,
    /// Takes the settings. It runs before `evaluate` and `inspect`.
    Configure,
    /// Judges a result.
    Inspect,
    /// Says what the plugin is and needs. It runs without settings.
    Describe,
}

#[derive(Clone)]
pub(crate) enum Code {
    Core(wasmtime::InstancePre<Guest>),
    Component(wasmtime::component::InstancePre<Guest>),
}

#[derive(Clone, Copy)]
pub(crate) enum Started {
    Core(wasmtime::Instance),
    Component(wasmtime::component::Instance),
}

impl Hook {
    /// Every hook.
    pub const ALL: [Self; 4] = [Self::Evaluate, Self::Configure, Self::Inspect, Self::Describe];

    /// The name of its export.
    pub fn name(self) -> &'static str {
        match self {
            Self::Evaluate => "evaluate",
            Self::Configure => "configure",
            Self::Inspect => "inspect",
            Self::Describe => "describe",
        }
    }
}

impl Code {
    pub(crate) fn core(module: &wasmtime::Module) -> Result<Self, LoadError> {
        module::link(module).map(Self::Core)
    }

    pub(crate) fn component(component: &wasmtime::component::Component) -> Result<Self, LoadError> {
        component::link(component).map(Self::Component)
    }

    pub(crate) fn exports(&self, name: &str) -> bool {
        match self {
            Self::Core(linked) => linked.module().get_export(name).is_some(),
            Self::Component(linked) => linked.component().get_export_index(None, name).is_some(),
        }
    }

    pub(crate) fn imports(&self) -> Vec<String> {
        match self {
            Self::Core(linked) => {
                linked.module().imports().map(|it| format!("{}.{}", it.module(), it.name())).collect()
            }
            Self::Component(linked) => linked
                .component()
                .component_type()
                .imports(linked.engine())
                .map(|(name, _)| name.into())
                .collect(),
        }
    }

    pub(crate) fn instantiate(&self, store: &mut Store<Guest>) -> wasmtime::Result<Started> {
        match self {
            Self::Core(linked) => module::instantiate(linked, store).map(Started::Core),
            Self::Component(linked) => linked.instantiate(store).map(Started::Component),
        }
    }
}

impl Started {
    /// Calls a hook with the guest's input, and leaves its output in the guest.
    pub(crate) fn call(self, store: &mut Store<Guest>, hook: Hook) -> wasmtime::Result<()> {
        match self {
            Self::Core(instance) => module::call(instance, store, hook),
            Self::Component(instance) => component::call(instance, store, hook),
        }
    }
}

/// `fits` says whether an export has the right type, and `None` if there is no such export.
fn check_hooks(signature: &str, fits: impl Fn(&str) -> Option<bool>) -> Result<(), LoadError> {
    match Hook::ALL.into_iter().find(|hook| !fits(hook.name()).unwrap_or(*hook != Hook::Evaluate)) {
        Some(hook) => Err(LoadError::Export(format!("`{}` as {signature}", hook.name()))),
        None => Ok(()),
    }
}
