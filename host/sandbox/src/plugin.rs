//! A configured plugin, and where its calls run.
//!
//! Waking another thread costs more than a whole short call, so a call starts on the thread that asks for it.
//! If it is still going after a few milliseconds it is abandoned and run again on a thread of its own, and so
//! are that plugin's next calls, until one of them is quick again.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use wasmtime::{Store, UpdateDeadline};

use crate::budget::{Budget, Stopwatch};
use crate::engine::Module;
use crate::guest::{Failure, Guest, Input, LogLine};

/// Two ticks, for the first may come at once.
const INLINE_TICKS: u64 = 2;
const INLINE_INPUT_BYTES: usize = 128 << 10;
const QUICK: Duration = Duration::from_micros(500);
/// How many threads one slow plugin may occupy. The rest of its calls wait; other plugins' calls do not.
const THREADS_PER_PLUGIN: usize = 4;
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// An export that the host calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Takes the settings. It runs before every other hook.
    Configure,
    /// Judges a call.
    Evaluate,
}

/// A module with its settings and its budget.
pub struct Plugin {
    module: Module,
    settings: Input,
    budget: Budget,
    slow: AtomicBool,
    threads: Arc<Semaphore>,
}

/// What one call did.
#[derive(Debug)]
pub struct Run {
    /// The hook's output.
    pub output: Result<Vec<u8>, Failure>,
    /// What it logged.
    pub logs: Vec<LogLine>,
    /// How long it took, from making the instance to the hook's return.
    pub elapsed: Duration,
    /// The size of its memories and tables, in bytes.
    pub memory: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Inline,
    OwnThread,
}

impl Hook {
    fn export(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Evaluate => "evaluate",
        }
    }
}

impl Plugin {
    /// Pairs a module with its settings. [`Plugin::configure`] tells whether it accepts them.
    pub fn new(
        module: Module,
        settings: impl AsRef<[u8]> + Send + Sync + 'static,
        budget: Budget,
    ) -> Arc<Self> {
        let threads = Arc::new(Semaphore::new(THREADS_PER_PLUGIN));
        Arc::new(Self { module, settings: Arc::new(settings), budget, slow: AtomicBool::new(false), threads })
    }

    /// Starts one instance, and gives what `configure` answered: `{}` if the module has none.
    pub async fn configure(self: &Arc<Self>) -> Run {
        self.on_own_thread(Hook::Configure, Arc::clone(&self.settings)).await
    }

    /// Calls a hook in a fresh instance.
    pub async fn call(self: &Arc<Self>, hook: Hook, input: impl AsRef<[u8]> + Send + Sync + 'static) -> Run {
        let small = input.as_ref().len() <= INLINE_INPUT_BYTES;
        let input: Input = Arc::new(input);
        if small
            && !self.slow.load(Relaxed)
            && let Ok(_slot) = self.module.sandbox.slots.try_acquire()
        {
            let run = self.run(hook, Arc::clone(&input), Place::Inline);
            self.slow.store(run.elapsed > 2 * QUICK, Relaxed);
            if !matches!(run.output, Err(Failure::Time(_))) {
                return run;
            }
        }
        let run = self.on_own_thread(hook, input).await;
        if small {
            self.slow.store(run.elapsed > QUICK, Relaxed);
        }
        run
    }

    async fn on_own_thread(self: &Arc<Self>, hook: Hook, input: Input) -> Run {
        let thread = Arc::clone(&self.threads).acquire_owned().await;
        let slot = Arc::clone(&self.module.sandbox.slots).acquire_owned().await;
        let plugin = Arc::clone(self);
        let running = tokio::task::spawn_blocking(move || {
            let _held = (thread, slot);
            plugin.run(hook, input, Place::OwnThread)
        });
        running.await.unwrap_or_else(|error| Run {
            output: Err(Failure::Trap(error.to_string())),
            logs: Vec::new(),
            elapsed: Duration::ZERO,
            memory: 0,
        })
    }

    fn run(&self, hook: Hook, input: Input, place: Place) -> Run {
        let started = Instant::now();
        let _ticking = self.module.sandbox.ticker.ticking();
        let mut store = self.store(place);
        let output = self.enter(&mut store, hook, input);
        let guest = store.into_data();
        Run { output, logs: guest.logs, elapsed: started.elapsed(), memory: guest.memory_used }
    }

    /// The deadline is set before there is an instance, because a start function is guest code too.
    fn store(&self, place: Place) -> Store<Guest> {
        let guest = Guest {
            input: Arc::new([]),
            output: None,
            max_output: MAX_OUTPUT_BYTES,
            logs: Vec::new(),
            memory: None,
            memory_used: 0,
            memory_budget: self.budget.memory,
        };
        let mut store = Store::new(&self.module.sandbox.engine, guest);
        store.limiter(|guest| guest);
        let (allowed, stopwatch) = (self.budget.time, (place == Place::OwnThread).then(Stopwatch::start));
        store.set_epoch_deadline(if place == Place::Inline { INLINE_TICKS } else { 1 });
        store.epoch_deadline_callback(move |_| match stopwatch {
            Some(stopwatch) if stopwatch.elapsed() < allowed => Ok(UpdateDeadline::Continue(1)),
            _ => Err(Failure::Time(allowed).into()),
        });
        store
    }

    fn enter(&self, store: &mut Store<Guest>, hook: Hook, input: Input) -> Result<Vec<u8>, Failure> {
        let instance = self.module.code.instantiate(store)?;
        let call = |store: &mut Store<Guest>, hook: Hook, input| {
            (store.data_mut().input, store.data_mut().output) = (input, None);
            instance.call(store, hook.export())?;
            store.data_mut().output.take().ok_or(Failure::NoOutput)
        };
        let configured = if self.module.code.exports(Hook::Configure.export()) {
            call(store, Hook::Configure, Arc::clone(&self.settings))?
        } else {
            b"{}".into()
        };
        if hook == Hook::Configure {
            return Ok(configured);
        }
        // What starting up logs was shown when the plugin was loaded.
        store.data_mut().logs.clear();
        call(store, hook, input)
    }
}
