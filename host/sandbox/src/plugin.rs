//! A configured plugin, and where its calls run.
//!
//! Waking another thread costs more than a whole short call, so a call starts on the thread that asks for it.
//! If it is still going after a few milliseconds it is abandoned and run again on a thread of its own, and so
//! are that plugin's next calls, until one of them is quick again.
//!
//! After a quick call, the used instance is torn down and a fresh one made ready while the server is at work,
//! so that the next call waits for neither.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::Budget;
use crate::engine::{Module, SLOTS};
use crate::guest::{Failure, Input, LogLine};
use crate::instance::{Instance, Place};

const INLINE_INPUT_BYTES: usize = 128 << 10;
const QUICK: Duration = Duration::from_micros(500);
/// How many threads one slow plugin may occupy. The rest of its calls wait; other plugins' calls do not.
const THREADS_PER_PLUGIN: usize = 4;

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
    /// Started and configured, and never called.
    spare: Mutex<Option<Instance>>,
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

impl Hook {
    pub(crate) fn export(self) -> &'static str {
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
        Arc::new(Self {
            module,
            settings: Arc::new(settings),
            budget,
            slow: AtomicBool::new(false),
            threads,
            spare: Mutex::new(None),
        })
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
            && let Some(mut instance) = self.take_spare()
        {
            let run = self.run(&mut instance, hook, Arc::clone(&input), Place::Inline);
            self.slow.store(run.elapsed > 2 * QUICK, Relaxed);
            let plugin = Arc::clone(self);
            tokio::spawn(async move { plugin.replace(instance) });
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

    fn take_spare(&self) -> Option<Instance> {
        self.spare.lock().take().or_else(|| self.instance_if_free())
    }

    fn instance_if_free(&self) -> Option<Instance> {
        Arc::clone(&self.module.sandbox.slots).try_acquire_owned().ok().map(|slot| self.instance(slot))
    }

    fn instance(&self, slot: OwnedSemaphorePermit) -> Instance {
        Instance::new(&self.module, self.budget, slot)
    }

    /// Spares leave half of the pool free, so that they never make a call wait.
    fn replace(&self, used: Instance) {
        drop(used);
        let roomy = self.module.sandbox.slots.available_permits() > SLOTS as usize / 2;
        if roomy
            && !self.slow.load(Relaxed)
            && self.spare.lock().is_none()
            && let Some(mut fresh) = self.instance_if_free()
        {
            let _ticking = self.module.sandbox.ticker.ticking();
            fresh.set_deadline(Place::Inline);
            if fresh.start(&self.module, &self.settings).is_ok() {
                *self.spare.lock() = Some(fresh);
            }
        }
    }

    async fn on_own_thread(self: &Arc<Self>, hook: Hook, input: Input) -> Run {
        let thread = Arc::clone(&self.threads).acquire_owned().await;
        let slot = Arc::clone(&self.module.sandbox.slots).acquire_owned().await.ok();
        let plugin = Arc::clone(self);
        let running = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            Some(plugin.run(&mut plugin.instance(slot?), hook, input, Place::OwnThread))
        });
        running.await.ok().flatten().unwrap_or_else(|| Run {
            output: Err(Failure::Trap("its thread was lost".into())),
            logs: Vec::new(),
            elapsed: Duration::ZERO,
            memory: 0,
        })
    }

    fn run(&self, instance: &mut Instance, hook: Hook, input: Input, place: Place) -> Run {
        let started = Instant::now();
        let _ticking = self.module.sandbox.ticker.ticking();
        instance.set_deadline(place);
        let output = match hook {
            Hook::Configure => instance.start(&self.module, &self.settings),
            _ => instance.call(&self.module, &self.settings, hook, input),
        };
        let guest = instance.guest();
        Run {
            output,
            logs: std::mem::take(&mut guest.logs),
            elapsed: started.elapsed(),
            memory: guest.memory_used,
        }
    }
}
