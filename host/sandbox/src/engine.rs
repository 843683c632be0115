//! The engine that all plugins share, and compiling for it.

use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::core_abi::CoreModule;
use crate::guest::{Failure, MAX_TABLE_ELEMENTS};
use crate::ticker::Ticker;

/// How many calls may be inside plugins at once. Each slot reserves 4 GiB of address space, and no memory.
pub(crate) const SLOTS: u32 = 64;
const MAX_MODULE_BYTES: usize = 64 << 20;

/// Compiles and runs plugins. Clones share one engine.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) engine: Engine,
    pub(crate) ticker: Arc<Ticker>,
    /// A full pool is an error in wasmtime, so calls wait here instead.
    pub(crate) slots: Arc<Semaphore>,
}

/// A compiled plugin, with its imports and exports checked.
#[derive(Clone)]
pub struct Module {
    pub(crate) sandbox: Sandbox,
    pub(crate) code: CoreModule,
}

/// Why a plugin cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum LoadError {
    #[error("the WebAssembly engine did not start: {0}")]
    Engine(String),
    #[error("it is larger than the limit of {} MiB", MAX_MODULE_BYTES >> 20)]
    TooLarge,
    #[error("it is not valid WebAssembly: {0}")]
    Invalid(String),
    #[error("it imports `{0}`, which plugins do not get")]
    Import(String),
    #[error("it must export {0}")]
    Export(String),
    #[error("{0} is not available in this version")]
    Unavailable(&'static str),
    #[error("it failed while starting: {0}")]
    Start(#[from] Failure),
}

impl Sandbox {
    /// The size of the largest module.
    pub const MAX_MODULE_BYTES: usize = MAX_MODULE_BYTES;

    /// Starts the engine. Where the pool cannot be mapped, each call allocates its own instance.
    pub fn new() -> Result<Self, LoadError> {
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_backtrace_max_frames(None);
        let pooled = Engine::new(config.clone().allocation_strategy(pool()));
        let engine = pooled.or_else(|error| {
            tracing::debug!("plugins run without an instance pool: {error:#}");
            Engine::new(&config)
        });
        let engine = engine.map_err(|error| LoadError::Engine(format!("{error:#}")))?;
        let ticker = Ticker::start(engine.clone()).map_err(|error| LoadError::Engine(error.to_string()))?;
        Ok(Self { engine, ticker: Arc::new(ticker), slots: Arc::new(Semaphore::new(SLOTS as usize)) })
    }

    /// Compiles a core module or its text. This blocks.
    pub fn compile(&self, source: &[u8]) -> Result<Module, LoadError> {
        if source.len() > MAX_MODULE_BYTES {
            return Err(LoadError::TooLarge);
        }
        let binary = wat::parse_bytes(source).map_err(|error| LoadError::Invalid(wat_error(&error)))?;
        if binary.get(6..8) == Some(&[1, 0]) {
            return Err(LoadError::Unavailable("a component"));
        }
        let module = wasmtime::Module::from_binary(&self.engine, &binary)
            .map_err(|error| LoadError::Invalid(format!("{error:#}")))?;
        Ok(Module { sandbox: self.clone(), code: CoreModule::link(&module)? })
    }
}

fn pool() -> InstanceAllocationStrategy {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(SLOTS)
        .total_memories(SLOTS)
        .total_tables(SLOTS * 4)
        .max_tables_per_module(4)
        .table_elements(MAX_TABLE_ELEMENTS)
        // Wiping the pages that a call dirtied is cheaper than giving them back and faulting them in again.
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    InstanceAllocationStrategy::Pooling(pool)
}

/// The cause and the place, without the excerpt that follows them.
fn wat_error(error: &wat::Error) -> String {
    let text = error.to_string();
    let mut lines = text.lines();
    let cause = lines.next().unwrap_or_default();
    match lines.next().and_then(|place| place.split_once("<anon>:")) {
        Some((_, place)) => format!("{cause} (at {place})"),
        None => cause.to_owned(),
    }
}
