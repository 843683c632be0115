//! Makes a snapshot: a module whose initial state is that of a plugin after `_initialize` and `configure` have run.

use std::collections::HashSet;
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
use crate::guest::{Failure, Guest, Input, Level};
use crate::instance::{Instance, Thread};

pub(crate) fn take(
    sandbox: &Sandbox,
    binary: &[u8],
    settings: Vec<u8>,
    budget: Budget,
) -> Result<Vec<u8>, LoadError> {
    let mut wizer = Wizer::new();
    wizer.keep_init_func(true);
    let start = |code| start(&Module::new(sandbox, code, [0; 32]), Arc::new(settings), budget);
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
    instance.set_deadline(Thread::OwnThread(Stopwatch::start()), budget.time);
    let answer = instance.start(&settings).map_err(|failure| explained(failure, instance.guest()))?;
    if answer.iter().filter(|byte| !byte.is_ascii_whitespace()).ne(b"{}") {
        return Err(LoadError::Refused(answer));
    }
    if instance.guest().handles > 0 {
        return Err(impossible("it holds handles of the host's, which a snapshot cannot keep"));
    }
    Ok(instance)
}

/// Adds a plugin's last error to a trap, because nothing else shows its log from this process.
fn explained(failure: Failure, guest: &mut Guest) -> Failure {
    match (failure, guest.take_logs().into_iter().rfind(|line| line.level == Level::Error)) {
        (Failure::Trap(cause), Some(line)) => {
            Failure::Trap(format!("{cause}, after logging {:?}", line.text))
        }
        (failure, _) => failure,
    }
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
    /// The memories that wizer has read once.
    surveyed: HashSet<String>,
}

impl<'a> Reader<'a> {
    fn of(instance: &'a mut Instance) -> Result<Self, LoadError> {
        let (store, started) = instance.parts().ok_or_else(|| impossible("it has not started"))?;
        store.set_epoch_deadline(u32::MAX.into());
        store.set_hostcall_fuel(usize::MAX);
        Ok(Self { store, started, whole: true, surveyed: HashSet::new() })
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

/// Shows a memory to wizer, which reads it twice: first to find the runs of bytes that are not zero, and then to copy
/// them. The first reading is shown one run, which ends with the last block in use. A heap of parsed data has tens of
/// millions of real runs, and listing them takes gigabytes. wasmtime would also copy a sparse image into each
/// instance, whereas it maps a dense one copy-on-write.
fn show_memory(memory: &[u8], is_first_reading: bool, contents: impl FnOnce(&[u8])) {
    const EMPTY_BLOCK: [u8; 4096] = [0; 4096];
    if !is_first_reading {
        return contents(memory);
    }
    let last_used = memory.chunks(EMPTY_BLOCK.len()).rposition(|block| block != EMPTY_BLOCK);
    let mut outline = vec![1; last_used.map_or(0, |index| (index + 1) * EMPTY_BLOCK.len())];
    outline.resize(memory.len(), 0);
    contents(&outline);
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
        let is_first_reading = self.surveyed.insert(name.into());
        let bytes = self.note(memory).map_or(&[][..], |memory| memory.data(&*self.store));
        show_memory(bytes, is_first_reading, contents);
    }
}

impl ComponentInstanceState for Reader<'_> {
    async fn call_func_ret_list_u8(
        &mut self,
        interface: &str,
        name: &str,
        contents: impl FnOnce(&[u8]) + Send,
    ) {
        let is_first_reading = self.surveyed.insert(format!("{interface} {name}"));
        let list = self.call::<WasmList<u8>>(interface, name);
        show_memory(list.map_or(&[][..], |list| list.as_le_slice(&*self.store)), is_first_reading, contents);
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
