//! A configured plugin, and where its calls run.
//!
//! Waking another thread costs more than a whole short call, so a call starts on the thread that asks for it.
//! If it is still going after a few milliseconds it is abandoned and run again on a thread of its own, and so
//! are that plugin's next calls, until one of them is quick again.
//!
//! A single-threaded runtime serves one client. There, the used instance is dropped and the next one prepared while
//! the MCP server handles the call, so the next call waits for neither. On a multi-threaded runtime, an instance is
//! made, used and dropped on one core, which keeps it in that core's cache.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

use crate::abi::Hook;
use crate::budget::{Budget, Stopwatch};
use crate::cache::{Artifact, Key};
use crate::capacity::{Need, Reservation};
use crate::compiler::Job;
use crate::engine::{LoadError, Module};
use crate::guest::{Failure, Input, LogLine};
use crate::instance::{Instance, Thread};

const INLINE_INPUT_BYTES: usize = 128 << 10;
const QUICK: Duration = Duration::from_micros(500);
/// How many threads one slow plugin may occupy. The rest of its calls wait; other plugins' calls do not.
const THREADS_PER_PLUGIN: usize = 4;

/// A module with its settings and its budget.
pub struct Plugin {
    module: Module,
    /// The snapshot of the module after it started with these settings. It holds `None` if no snapshot can be made.
    snapshot: OnceLock<Option<Module>>,
    settings: Input,
    budget: Budget,
    slow: AtomicBool,
    threads: Arc<Semaphore>,
    /// An instance that is ready for the next call: started and configured, but not yet used.
    spare: Mutex<Option<Instance>>,
}

/// What one call did.
#[derive(Debug)]
pub struct Run {
    /// The hook's output.
    pub output: Result<Vec<u8>, Failure>,
    /// What it logged.
    pub logs: Vec<LogLine>,
    /// How long the caller had to wait for guest code.
    pub elapsed: Duration,
    /// How much of that the guest ran for, which is less on a busy machine.
    pub processor_time: Duration,
    /// The size of its memories and tables in bytes, less what a snapshot holds for its settings.
    pub memory: usize,
}

/// A finished call, or else what it must wait for before it runs again.
type Attempt = Result<Run, Need>;

impl Plugin {
    /// Pairs a module with its settings. Calling [`Hook::Configure`] tells whether it accepts them.
    pub fn new(
        module: Module,
        settings: impl AsRef<[u8]> + Send + Sync + 'static,
        budget: Budget,
    ) -> Arc<Self> {
        let (snapshot, slow, spare) = Default::default();
        let threads = Arc::new(Semaphore::new(THREADS_PER_PLUGIN));
        // A snapshot holds its settings already, and they may be large.
        let settings: Input = if module.started { Arc::new([]) } else { Arc::new(settings) };
        let plugin = Self { module, snapshot, settings, budget, slow, threads, spare };
        let has_no_start =
            !plugin.module.exports(Hook::Configure) && !plugin.module.code.exports("_initialize");
        if plugin.module.started || has_no_start {
            plugin.snapshot.get_or_init(|| None);
        } else if let Some(cached) = plugin.module.sandbox.cached(&plugin.snapshot_key()) {
            plugin.adopt(cached);
        }
        Arc::new(plugin)
    }

    /// A plugin that can only be asked to `describe` itself, which it then does without `configure` having run.
    pub fn unconfigured(module: Module, budget: Budget) -> Arc<Self> {
        Self::new(module, "", budget)
    }

    /// Its code.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Calls a hook in a fresh instance, whose clock reads `time_ms`.
    pub async fn call(
        self: &Arc<Self>,
        hook: Hook,
        input: impl AsRef<[u8]> + Send + Sync + 'static,
        time_ms: u64,
    ) -> Run {
        let usual =
            input.as_ref().len() <= INLINE_INPUT_BYTES && matches!(hook, Hook::Evaluate | Hook::Inspect);
        let input: Input = Arc::new(input);
        if usual
            && !self.slow.load(Relaxed)
            && let Some(mut instance) = self.take_spare()
        {
            let attempt = self.run(&mut instance, hook, Arc::clone(&input), time_ms, Thread::Inline);
            self.slow.store(!attempt.as_ref().is_ok_and(|run| run.elapsed <= 2 * QUICK), Relaxed);
            if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
                let plugin = Arc::clone(self);
                tokio::spawn(async move { plugin.replace(instance) });
            }
            if let Ok(run) = attempt
                && !matches!(run.output, Err(Failure::Time(_)))
            {
                return run;
            }
        }
        let run = self.on_own_thread(hook, input, time_ms).await;
        if usual {
            self.slow.store(run.elapsed > QUICK, Relaxed);
        }
        run
    }

    /// Does what [`Plugin::call`] does, on this thread. The elapsed time includes creating and dropping the
    /// instance.
    pub async fn measure(&self, hook: Hook, input: Vec<u8>, time_ms: u64) -> Run {
        let (input, mut need): (Input, _) = (Arc::new(input), Need::SMALL);
        while let Some(reservation) = self.module.sandbox.capacity.reserve(need).await {
            let started = Instant::now();
            match self.run_to_end(reservation, hook, Arc::clone(&input), time_ms) {
                Ok(run) => return Run { elapsed: started.elapsed(), ..run },
                Err(more) => need = more,
            }
        }
        Run::lost()
    }

    /// Whether [`Plugin::take_snapshot`] could make its calls quicker.
    pub fn lacks_snapshot(&self) -> bool {
        self.snapshot.get().is_none()
    }

    /// Makes later calls start after `_initialize` and `configure`, and says whether they do. It blocks for two
    /// compiles, while calls go on as before.
    pub fn take_snapshot(&self, source: Vec<u8>) -> bool {
        let sandbox = &self.module.sandbox;
        let job = Job::snapshot(source, (*self.settings).as_ref(), self.budget);
        let made = sandbox.obtain(&self.snapshot_key(), || {
            match sandbox
                .compile(job)
                .inspect_err(|error| tracing::debug!("no snapshot: {:?}", error.to_string()))
            {
                Err(error @ LoadError::Unfinished(_)) => Err(error),
                made => Ok(made.unwrap_or_default()),
            }
        });
        made.is_ok_and(|artifact| self.adopt(artifact))
    }

    fn snapshot_key(&self) -> Key {
        self.module.sandbox.snapshot_key(&self.module.hash, (*self.settings).as_ref(), self.budget)
    }

    fn adopt(&self, artifact: Artifact) -> bool {
        let Module { sandbox, hash, .. } = &self.module;
        let snapshot = Some(artifact)
            .filter(|artifact| !artifact.is_empty())
            .and_then(|artifact| sandbox.link_snapshot(artifact, *hash, (*self.settings).as_ref()).ok());
        self.slow.store(false, Relaxed);
        self.snapshot.get_or_init(|| snapshot).is_some()
    }

    fn take_spare(&self) -> Option<Instance> {
        let spare = self.spare.lock().take();
        spare
            .inspect(|spare| spare.reservation.lock().begin_call())
            .or_else(|| self.instance_if_free(Need::SMALL))
    }

    fn instance_if_free(&self, need: Need) -> Option<Instance> {
        self.module.sandbox.capacity.try_reserve(need).map(|reservation| self.instance(reservation))
    }

    fn instance(&self, reservation: Reservation) -> Instance {
        let module = self.snapshot.get().and_then(Option::as_ref).unwrap_or(&self.module);
        Instance::new(module.clone(), self.budget, reservation)
    }

    /// Drops a used instance and prepares a spare. Spares have their own capacity, so they never make a call wait.
    fn replace(&self, used: Instance) {
        drop(used);
        if !self.slow.load(Relaxed)
            && self.spare.lock().is_none()
            && let Some(mut fresh) = self.instance_if_free(Need::SPARE)
        {
            let _ticking = self.module.sandbox.ticker.ticking();
            fresh.set_deadline(Thread::Inline, self.budget.time);
            if fresh.start(&self.settings).is_ok() {
                *self.spare.lock() = Some(fresh);
            }
        }
    }

    /// Runs the call until an attempt finishes. That ends, because each attempt reserves more than the one before.
    async fn on_own_thread(self: &Arc<Self>, hook: Hook, input: Input, time_ms: u64) -> Run {
        // The thread holds the permit too, because it goes on if the caller stops waiting.
        let thread = Arc::new(Arc::clone(&self.threads).acquire_owned().await);
        let mut need = Need::SMALL;
        while let Some(reservation) = self.module.sandbox.capacity.reserve(need).await {
            let (plugin, input, thread) = (Arc::clone(self), Arc::clone(&input), Arc::clone(&thread));
            let running = tokio::task::spawn_blocking(move || {
                let _thread = thread;
                plugin.run_to_end(reservation, hook, input, time_ms)
            });
            match running.await {
                Ok(Ok(run)) => return run,
                Ok(Err(more)) => need = more,
                Err(_) => break,
            }
        }
        Run::lost()
    }

    fn run_to_end(&self, reservation: Reservation, hook: Hook, input: Input, time_ms: u64) -> Attempt {
        self.run(&mut self.instance(reservation), hook, input, time_ms, Thread::OwnThread(Stopwatch::start()))
    }

    fn run(&self, instance: &mut Instance, hook: Hook, input: Input, time_ms: u64, place: Thread) -> Attempt {
        let started = Instant::now();
        let _ticking = self.module.sandbox.ticker.ticking();
        instance.set_deadline(place, self.budget.time_for((*input).as_ref().len()));
        instance.guest().time_ms = time_ms;
        let output = instance.call(&self.settings, hook, input);
        if let Some(need) = instance.reservation.lock().unmet() {
            return Err(need.with_headroom(self.budget.memory));
        }
        let (guest, elapsed) = (instance.guest(), started.elapsed());
        let processor_time = match place {
            Thread::OwnThread(stopwatch) => stopwatch.elapsed(),
            Thread::Inline => elapsed,
        };
        Ok(Run { output, logs: guest.take_logs(), elapsed, processor_time, memory: guest.memory_used })
    }
}

impl Run {
    fn lost() -> Self {
        Self {
            output: Err(Failure::Trap("its thread was lost".into())),
            logs: Vec::new(),
            elapsed: Duration::ZERO,
            processor_time: Duration::ZERO,
            memory: 0,
        }
    }
}
