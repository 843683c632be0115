//! The ABI of core modules: three imports from `callgate_v1`, and exports that take the input's length.

use std::ops::Range;

use wasmtime::{Caller, ExternType, Instance, InstancePre, Linker, Module, Store};

use super::{Hook, check_hooks, wasi_p1};
use crate::engine::LoadError;
use crate::guest::{EndedEarly, Failure, Guest, LOOKUP_START, Level};

const IMPORTS: &str = "callgate_v1";

pub(super) fn link(module: &Module) -> Result<InstancePre<Guest>, LoadError> {
    if module.get_export("opa_wasm_abi_version").is_some() {
        return Err(LoadError::Opa);
    }
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports() {
        match (import.module(), import.name(), import.ty()) {
            (IMPORTS, "read_input", _) => _ = linker.func_wrap(IMPORTS, "read_input", read_input)?,
            (IMPORTS, "write_output", _) => _ = linker.func_wrap(IMPORTS, "write_output", write_output)?,
            (IMPORTS, "log", _) => _ = linker.func_wrap(IMPORTS, "log", log)?,
            (wasi_p1::MODULE, name, ExternType::Func(signature)) if wasi_p1::has(name) => {
                wasi_p1::define(&mut linker, name, signature)?
            }
            (from, name, _) => return Err(LoadError::import(format!("{from}.{name}"))),
        }
    }
    if !matches!(module.get_export("memory"), Some(ExternType::Memory(memory)) if !memory.is_64()) {
        return Err(LoadError::Export("its 32-bit memory as `memory`".into()));
    }
    check_hooks("a function with one i32 parameter and no result", |name| {
        let export = module.get_export(name)?;
        Some(
            export
                .func()
                .is_some_and(|f| f.params().map(|p| p.is_i32()).eq([true]) && f.results().len() == 0),
        )
    })?;
    Ok(linker.instantiate_pre(module)?)
}

pub(super) fn instantiate(
    linked: &InstancePre<Guest>,
    store: &mut Store<Guest>,
) -> wasmtime::Result<Instance> {
    let instance = linked.instantiate(&mut *store)?;
    if let Some(initialize) = instance.get_func(&mut *store, "_initialize") {
        initialize.typed::<(), ()>(&*store)?.call(store, ())?;
    }
    Ok(instance)
}

pub(super) fn call(instance: Instance, store: &mut Store<Guest>, hook: Hook) -> wasmtime::Result<()> {
    let length = u32::try_from((*store.data().input).as_ref().len())?;
    instance.get_typed_func::<u32, ()>(&mut *store, hook.name())?.call(store, length)
}

fn read_input(mut caller: Caller<'_, Guest>, at: u32) -> wasmtime::Result<()> {
    let (memory, guest) = memory(&mut caller)?;
    let input = (*guest.input).as_ref();
    memory.get_mut(range(at, input.len())).ok_or(Failure::OutOfBounds("read_input"))?.copy_from_slice(input);
    Ok(())
}

fn write_output(mut caller: Caller<'_, Guest>, at: u32, length: u32) -> wasmtime::Result<()> {
    let (memory, guest) = memory(&mut caller)?;
    let output = memory.get(range(at, length as usize)).ok_or(Failure::OutOfBounds("write_output"))?;
    guest.set_output(output)?;
    // Most guests would now trap, and the signal for that costs as much as a short hook.
    if output.starts_with(LOOKUP_START) { Err(EndedEarly.into()) } else { Ok(()) }
}

fn log(mut caller: Caller<'_, Guest>, level: u32, at: u32, length: u32) -> wasmtime::Result<()> {
    let (memory, guest) = memory(&mut caller)?;
    let level = [Level::Debug, Level::Info, Level::Warn].get(level as usize).copied().unwrap_or(Level::Error);
    guest.log(level, memory.get(range(at, length as usize)).ok_or(Failure::OutOfBounds("log"))?);
    Ok(())
}

pub(super) fn memory<'a>(
    caller: &'a mut Caller<'_, Guest>,
) -> wasmtime::Result<(&'a mut [u8], &'a mut Guest)> {
    let memory = caller.data().memory.or_else(|| caller.get_export("memory")?.into_memory());
    caller.data_mut().memory = memory;
    Ok(memory.ok_or(Failure::OutOfBounds("the host"))?.data_and_store_mut(caller))
}

pub(super) fn range(at: u32, length: usize) -> Range<usize> {
    at as usize..(at as usize).saturating_add(length)
}
