//! Makes a snapshot: a module whose initial state is that of a plugin after `_initialize` and `configure` have run.

use std::sync::Arc;

use futures_util::FutureExt;
use wasmtime::Store;
use wasmtime::component::{self, Component, Lift, WasmList};
use wasmtime_wizer::{ComponentInstanceState, InstanceState, SnapshotVal, ValType, Wizer};

use crate::abi::{Code, Started};
use crate::budget::{Budget, Stopwatch};
use crate::capacity::{Capacity, Need};
use crate::compiler::is_component;
use crate::engine::{LoadError, Module, Sandbox};
use crate::guest::{Guest, Input};
use crate::instance::{Instance, Thread};

pub(crate) fn take(
    sandbox: &Sandbox,
    binary: &[u8],
    settings: Vec<u8>,
    budget: Budget,
) -> Result<Vec<u8>, LoadError> {
    let mut wizer = Wizer::new();
    wizer.keep_init_func(true);
    let start = |code| {
        start(
            &Module { sandbox: sandbox.clone(), code, hash: [0; 32], started: false },
            Arc::new(settings),
            budget,
        )
    };
    let (taken, mut instance);
    if is_component(binary) {
        let (context, instrumented) = wizer.instrument_component(binary)?;
        instance = start(Code::component(&Component::from_binary(&sandbox.engine, &instrumented)?)?)?;
        let mut reader = Reader::of(&mut instance)?;
        taken = wizer.snapshot_component(&context, &mut reader).now_or_never().filter(|_| reader.whole);
    } else {
        let (context, instrumented) = wizer.instrument(binary)?;
        instance = start(Code::core(&wasmtime::Module::from_binary(&sandbox.engine, &instrumented)?)?)?;
        let mut reader = Reader::of(&mut instance)?;
        taken = wizer.snapshot(&context, &mut reader).now_or_never().filter(|_| reader.whole);
    }
    Ok(taken.ok_or_else(|| impossible("its state cannot be read"))??)
}

fn start(module: &Module, settings: Input, budget: Budget) -> Result<Instance, LoadError> {
    // With a capacity of its own, a busy moment cannot be cached as a plugin that has no snapshot.
    let reservation =
        Capacity::new(1).try_reserve(Need::SMALL).ok_or_else(|| impossible("it has no room"))?;
    let (mut instance, _ticking) =
        (Instance::new(module.clone(), budget, reservation), module.sandbox.ticker.ticking());
    instance.set_deadline(Thread::OwnThread(Stopwatch::start()));
    let answer = instance.start(&settings)?;
    if answer.iter().filter(|byte| !byte.is_ascii_whitespace()).ne(b"{}") {
        return Err(impossible("it refuses its settings"));
    }
    if instance.guest().handles > 0 {
        return Err(impossible("it holds handles of the host's, which a snapshot cannot keep"));
    }
    Ok(instance)
}

fn impossible(cause: &str) -> LoadError {
    LoadError::Compiler(cause.into())
}

/// Reads an instance through the exports that wizer gave it.
struct Reader<'a> {
    store: &'a mut Store<Guest>,
    started: Started,
    /// False once any read has failed. wizer's interface has no way to return that error.
    whole: bool,
}

impl<'a> Reader<'a> {
    fn of(instance: &'a mut Instance) -> Result<Self, LoadError> {
        let (store, started) = instance.parts().ok_or_else(|| impossible("it has not started"))?;
        store.set_epoch_deadline(u32::MAX.into());
        store.set_hostcall_fuel(usize::MAX);
        Ok(Self { store, started, whole: true })
    }

    fn note<T>(&mut self, value: Option<T>) -> Option<T> {
        self.whole &= value.is_some();
        value
    }

    fn export(&mut self, name: &str) -> Option<wasmtime::Extern> {
        let Started::Core(instance) = self.started else { return None };
        instance.get_export(&mut *self.store, name)
    }

    fn call<T: Lift + 'static>(&mut self, interface: &str, name: &str) -> Option<T> {
        let store = &mut *self.store;
        let mut call = |instance: component::Instance| {
            let interface = instance.get_export_index(&mut *store, None, interface)?;
            let index = instance.get_export_index(&mut *store, Some(&interface), name)?;
            Some(instance.get_typed_func::<(), (T,)>(&mut *store, index).ok()?.call(&mut *store, ()).ok()?.0)
        };
        let value = if let Started::Component(instance) = self.started { call(instance) } else { None };
        self.note(value)
    }
}

impl InstanceState for Reader<'_> {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        let value = self.export(name).and_then(|export| match export.into_global()?.get(&mut *self.store) {
            wasmtime::Val::I32(value) => Some(SnapshotVal::I32(value)),
            wasmtime::Val::I64(value) => Some(SnapshotVal::I64(value)),
            wasmtime::Val::F32(bits) => Some(SnapshotVal::F32(bits)),
            wasmtime::Val::F64(bits) => Some(SnapshotVal::F64(bits)),
            wasmtime::Val::V128(value) => Some(SnapshotVal::V128(value.as_u128())),
            _ => None,
        });
        self.note(value).unwrap_or(SnapshotVal::I32(0))
    }

    async fn memory_contents(&mut self, name: &str, contents: impl FnOnce(&[u8]) + Send) {
        let memory = self.export(name).and_then(wasmtime::Extern::into_memory);
        contents(self.note(memory).map_or(&[], |memory| memory.data(&*self.store)));
    }
}

impl ComponentInstanceState for Reader<'_> {
    async fn call_func_ret_list_u8(
        &mut self,
        interface: &str,
        name: &str,
        contents: impl FnOnce(&[u8]) + Send,
    ) {
        contents(
            self.call::<WasmList<u8>>(interface, name).map_or(&[], |list| list.as_le_slice(&*self.store)),
        );
    }

    async fn call_func_ret_s32(&mut self, interface: &str, name: &str) -> i32 {
        self.call(interface, name).unwrap_or_default()
    }

    async fn call_func_ret_s64(&mut self, interface: &str, name: &str) -> i64 {
        self.call(interface, name).unwrap_or_default()
    }

    async fn call_func_ret_f32(&mut self, interface: &str, name: &str) -> u32 {
        self.call(interface, name).map_or(0, f32::to_bits)
    }

    async fn call_func_ret_f64(&mut self, interface: &str, name: &str) -> u64 {
        self.call(interface, name).map_or(0, f64::to_bits)
    }
}
