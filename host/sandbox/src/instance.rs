//! One instance of a module, which serves one call.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::{Store, UpdateDeadline};

use crate::abi::{Hook, Started};
use crate::budget::{Budget, Stopwatch};
use crate::capacity::{LONG_AFTER, Reservation};
use crate::engine::Module;
use crate::guest::{EndedEarly, Failure, Guest, Input};

/// How many epoch ticks an inline call may last. It is two because the first tick may come immediately.
const INLINE_TICKS: u64 = 2;

/// Where guest code runs.
#[derive(Clone, Copy)]
pub(crate) enum Thread {
    /// On the async runtime's thread, which other tasks need, so for a few milliseconds at most.
    Inline,
    /// On a dedicated thread, for as long as the time budget allows.
    OwnThread(Stopwatch),
}

pub(crate) struct Instance {
    module: Module,
    store: Store<Guest>,
    started: Option<Started>,
    /// Declared after `store` so that it is dropped later, when the instance has really left wasmtime's pool.
    pub(crate) reservation: Arc<Mutex<Reservation>>,
}

impl Instance {
    pub(crate) fn new(module: Module, budget: Budget, reservation: Reservation) -> Self {
        let reservation = Arc::new(Mutex::new(reservation));
        let guest = Guest::new(budget, module.shared_bytes, Arc::clone(&reservation));
        let mut store = Store::new(&module.sandbox.engine, guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(Budget::SMALL_OUTPUT);
        Self { module, store, started: None, reservation }
    }

    /// Sets the time limit. Call it before [`Instance::start`] too, because starting runs guest code.
    pub(crate) fn set_deadline(&mut self, place: Thread, allowed: Duration) {
        self.store.set_epoch_deadline(if matches!(place, Thread::Inline) { INLINE_TICKS } else { 1 });
        self.store.epoch_deadline_callback(move |store| {
            let used = match place {
                Thread::OwnThread(stopwatch) => stopwatch.elapsed(),
                Thread::Inline => allowed,
            };
            if used >= allowed {
                return Err(Failure::Time(allowed).into());
            }
            if used >= LONG_AFTER {
                store.data().reservation.lock().become_long()?;
            }
            Ok(UpdateDeadline::Continue(1))
        });
    }

    /// Instantiates, initialises and configures. Gives what `configure` answered: `{}` if it did not run.
    pub(crate) fn start(&mut self, settings: &Input) -> Result<Vec<u8>, Failure> {
        self.instantiate()?;
        if self.module.started || !self.module.exports(Hook::Configure) {
            return Ok(b"{}".into());
        }
        self.enter(Hook::Configure, Arc::clone(settings))
    }

    pub(crate) fn call(&mut self, settings: &Input, hook: Hook, input: Input) -> Result<Vec<u8>, Failure> {
        match hook {
            Hook::Configure => return self.start(settings),
            Hook::Describe if (**settings).as_ref().is_empty() => self.instantiate()?,
            _ if self.started.is_none() => drop(self.start(settings)?),
            _ => {}
        }
        // Logs from start-up are dropped, because they were shown when the plugin was loaded.
        self.guest().take_logs();
        self.enter(hook, input)
    }

    pub(crate) fn guest(&mut self) -> &mut Guest {
        self.store.data_mut()
    }

    pub(crate) fn parts(&mut self) -> Option<(&mut Store<Guest>, Started)> {
        Some((&mut self.store, self.started?))
    }

    fn instantiate(&mut self) -> Result<(), Failure> {
        self.started = Some(self.module.code.instantiate(&mut self.store)?);
        Ok(())
    }

    fn enter(&mut self, hook: Hook, input: Input) -> Result<Vec<u8>, Failure> {
        (self.guest().input, self.guest().output) = (input, None);
        let ended = self.started.ok_or(Failure::NoOutput)?.call(&mut self.store, hook);
        let ended = ended.or_else(|error| if error.is::<EndedEarly>() { Ok(()) } else { Err(error.into()) });
        match (ended, self.guest().output.take()) {
            // A guest that cannot unwind writes an error as its output, and then traps.
            (Err(Failure::Trap(_)), Some(output)) if output.starts_with(br#"{"error":"#) => Ok(output),
            (Err(Failure::Trap(_) | Failure::Exit(_)), _) if self.guest().tried_socket => {
                Err(Failure::Network("a socket".into()))
            }
            (ended, output) => ended.and(output.ok_or(Failure::NoOutput)),
        }
    }
}
