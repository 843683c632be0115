//! One instance of a module, which serves one call.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use wasmtime::{Store, UpdateDeadline};

use crate::budget::{Budget, Stopwatch};
use crate::core_abi::CoreInstance;
use crate::engine::Module;
use crate::guest::{Failure, Guest, Input};
use crate::plugin::Hook;

/// Two ticks, for the first may come at once.
const INLINE_TICKS: u64 = 2;
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Where guest code runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// On a thread that others need, so for a few milliseconds at most.
    Inline,
    /// For as long as its budget allows.
    OwnThread,
}

pub(crate) struct Instance {
    store: Store<Guest>,
    started: Option<CoreInstance>,
    time: Duration,
    /// After the store, so that it is given back once the pool really has room.
    _slot: OwnedSemaphorePermit,
}

impl Instance {
    pub(crate) fn new(module: &Module, budget: Budget, slot: OwnedSemaphorePermit) -> Self {
        let guest = Guest {
            input: Arc::new([]),
            output: None,
            max_output: MAX_OUTPUT_BYTES,
            logs: Vec::new(),
            memory: None,
            memory_used: 0,
            memory_budget: budget.memory,
        };
        let mut store = Store::new(&module.sandbox.engine, guest);
        store.limiter(|guest| guest);
        Self { store, started: None, time: budget.time, _slot: slot }
    }

    /// Must come before [`Instance::start`] too, because a start function is guest code.
    pub(crate) fn set_deadline(&mut self, place: Place) {
        let (allowed, stopwatch) = (self.time, (place == Place::OwnThread).then(Stopwatch::start));
        self.store.set_epoch_deadline(if place == Place::Inline { INLINE_TICKS } else { 1 });
        self.store.epoch_deadline_callback(move |_| match stopwatch {
            Some(stopwatch) if stopwatch.elapsed() < allowed => Ok(UpdateDeadline::Continue(1)),
            _ => Err(Failure::Time(allowed).into()),
        });
    }

    /// Instantiates, initialises and configures. Gives what `configure` answered: `{}` if there is none.
    pub(crate) fn start(&mut self, module: &Module, settings: &Input) -> Result<Vec<u8>, Failure> {
        self.started = Some(module.code.instantiate(&mut self.store)?);
        if !module.code.exports(Hook::Configure.export()) {
            return Ok(b"{}".into());
        }
        self.enter(Hook::Configure, Arc::clone(settings))
    }

    pub(crate) fn call(
        &mut self,
        module: &Module,
        settings: &Input,
        hook: Hook,
        input: Input,
    ) -> Result<Vec<u8>, Failure> {
        if self.started.is_none() {
            self.start(module, settings)?;
        }
        // What starting up logs was shown when the plugin was loaded.
        self.guest().logs.clear();
        self.enter(hook, input)
    }

    pub(crate) fn guest(&mut self) -> &mut Guest {
        self.store.data_mut()
    }

    fn enter(&mut self, hook: Hook, input: Input) -> Result<Vec<u8>, Failure> {
        (self.guest().input, self.guest().output) = (input, None);
        self.started.as_ref().ok_or(Failure::NoOutput)?.call(&mut self.store, hook.export())?;
        self.guest().output.take().ok_or(Failure::NoOutput)
    }
}
