//! The ABI of components: exports from string to string, and no imports but WASI's.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Instance, InstancePre, Linker, Type};

use super::{Hook, check_hooks, wasi_p2};
use crate::engine::LoadError;
use crate::guest::{Failure, Guest};

pub(super) fn link(component: &Component) -> Result<InstancePre<Guest>, LoadError> {
    let engine = component.engine();
    let mut linker = Linker::new(engine);
    for (name, import) in component.component_type().imports(engine) {
        match (wasi_p2::interface(name), import.ty) {
            (Some(interface), ComponentItem::ComponentInstance(items)) => {
                wasi_p2::define(&mut linker.instance(name)?, interface, items.exports(engine))?
            }
            _ => return Err(LoadError::import(name.into())),
        }
    }
    check_hooks("`func(input: string) -> string`, at the top level of its world", |name| {
        let ComponentItem::ComponentFunc(f) = component.get_export(None, name)?.0 else { return Some(false) };
        Some(f.params().map(|(_, kind)| kind).eq([Type::String]) && f.results().eq([Type::String]))
    })?;
    Ok(linker.instantiate_pre(component)?)
}

pub(super) fn call(instance: Instance, store: &mut Store<Guest>, hook: Hook) -> wasmtime::Result<()> {
    let input = Arc::clone(&store.data().input);
    // wasmtime copies the returned string before its length can be checked, so host-call fuel is what limits its
    // size.
    store.set_hostcall_fuel(store.data().max_output + 4096);
    let function = instance.get_typed_func::<(&str,), (String,)>(&mut *store, hook.name())?;
    let called = function.call(&mut *store, (str::from_utf8((*input).as_ref())?,));
    // wasmtime has no type for this error.
    let (output,) = called.map_err(|error| {
        match error.root_cause().to_string().contains("fuel allocated for hostcalls") {
            true => Failure::OutputTooLarge(store.data().max_output).into(),
            false => error,
        }
    })?;
    Ok(store.data_mut().set_output(output.as_bytes())?)
}
