//! The ABI of core modules: three imports from `callgate_v1`, and exports that take the input's length.

use std::ops::Range;

use wasmtime::{Caller, ExternType, Instance, InstancePre, Linker, Module, Store};

use crate::engine::LoadError;
use crate::guest::{Failure, Guest, Level};

const IMPORTS: &str = "callgate_v1";

#[derive(Clone)]
pub(crate) struct CoreModule(InstancePre<Guest>);

pub(crate) struct CoreInstance(Instance);

impl CoreModule {
    pub(crate) fn link(module: &Module) -> Result<Self, LoadError> {
        for import in module.imports() {
            if import.module() != IMPORTS || !["read_input", "write_output", "log"].contains(&import.name()) {
                return Err(LoadError::Import(format!("{}.{}", import.module(), import.name())));
            }
        }
        check_exports(module)?;
        let linked = linker(module.engine()).and_then(|linker| linker.instantiate_pre(module));
        linked.map(Self).map_err(|error| LoadError::Invalid(format!("{error:#}")))
    }

    pub(crate) fn exports(&self, name: &str) -> bool {
        self.0.module().get_export(name).is_some()
    }

    pub(crate) fn instantiate(&self, store: &mut Store<Guest>) -> wasmtime::Result<CoreInstance> {
        let instance = self.0.instantiate(&mut *store)?;
        if let Some(initialize) = instance.get_func(&mut *store, "_initialize") {
            initialize.typed::<(), ()>(&*store)?.call(store, ())?;
        }
        Ok(CoreInstance(instance))
    }
}

impl CoreInstance {
    /// Calls an export with the guest's input, and leaves its output in the guest.
    pub(crate) fn call(&self, store: &mut Store<Guest>, export: &str) -> wasmtime::Result<()> {
        let length = u32::try_from((*store.data().input).as_ref().len())?;
        self.0.get_typed_func::<u32, ()>(&mut *store, export)?.call(store, length)
    }
}

fn check_exports(module: &Module) -> Result<(), LoadError> {
    if !matches!(module.get_export("memory"), Some(ExternType::Memory(memory)) if !memory.is_64()) {
        return Err(LoadError::Export("its 32-bit memory as `memory`".into()));
    }
    for (name, unavailable) in [("inspect", "the `inspect` export"), ("describe", "the `describe` export")] {
        if module.get_export(name).is_some() {
            return Err(LoadError::Unavailable(unavailable));
        }
    }
    for name in ["evaluate", "configure"] {
        let fits = match module.get_export(name) {
            Some(ExternType::Func(f)) => f.params().map(|p| p.is_i32()).eq([true]) && f.results().len() == 0,
            Some(_) => false,
            None => name != "evaluate",
        };
        if !fits {
            return Err(LoadError::Export(format!(
                "`{name}` as a function with one i32 parameter and no result"
            )));
        }
    }
    Ok(())
}

fn linker(engine: &wasmtime::Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(IMPORTS, "read_input", read_input)?;
    linker.func_wrap(IMPORTS, "write_output", write_output)?;
    linker.func_wrap(IMPORTS, "log", log)?;
    Ok(linker)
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
    if guest.output.is_some() {
        return Err(Failure::SecondOutput.into());
    }
    if output.len() > guest.max_output {
        return Err(Failure::OutputTooLarge(guest.max_output).into());
    }
    guest.output = Some(output.into());
    Ok(())
}

fn log(mut caller: Caller<'_, Guest>, level: u32, at: u32, length: u32) -> wasmtime::Result<()> {
    let (memory, guest) = memory(&mut caller)?;
    let level = [Level::Debug, Level::Info, Level::Warn].get(level as usize).copied().unwrap_or(Level::Error);
    guest.log(level, memory.get(range(at, length as usize)).ok_or(Failure::OutOfBounds("log"))?);
    Ok(())
}

fn memory<'a>(caller: &'a mut Caller<'_, Guest>) -> wasmtime::Result<(&'a mut [u8], &'a mut Guest)> {
    let memory = caller.data().memory.or_else(|| caller.get_export("memory")?.into_memory());
    caller.data_mut().memory = memory;
    Ok(memory.ok_or(Failure::OutOfBounds("the host"))?.data_and_store_mut(caller))
}

fn range(at: u32, length: usize) -> Range<usize> {
    at as usize..(at as usize).saturating_add(length)
}
