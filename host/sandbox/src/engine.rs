//! The wasmtime engine that all plugins share. It compiles their code, or loads it from the cache.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};
use wasmtime::{Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::abi::{Code, Hook};
use crate::budget::{Budget, settings_memory};
use crate::cache::{Artifact, Cache, Key};
use crate::capacity::{Capacity, INSTANCES};
use crate::compiler::{self, Job};
use crate::guest::{Failure, MAX_MEMORIES, MAX_TABLE_ELEMENTS, NO_NETWORK};
use crate::layout::{AddressLimit, Layout};
use crate::ticker::Ticker;

const TABLES_PER_SLOT: u32 = 8;
/// A Python component links some thirty core modules.
const MODULES_PER_SLOT: u32 = 128;
const MAX_MODULE_BYTES: usize = 64 << 20;
/// From this size of settings, finding a call's dirty pages among a snapshot's takes longer than faulting in again
/// all that the next call touches.
const HUGE_SETTINGS: usize = 2 << 20;
const NAME_THE_REGO: &str = "Callgate runs Rego from its source, so name the .rego file in `path` instead";

/// Where compiling happens. By default: in this process, every time.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// A program that runs [`compile_for_parent`](crate::compile_for_parent) when it is given
    /// [`COMPILE_COMMAND`](crate::COMPILE_COMMAND).
    pub compiler: Option<PathBuf>,
    /// The folder for compiled code.
    pub cache: Option<PathBuf>,
}

/// Compiles and runs plugins. Clones share one engine.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) engine: Engine,
    pub(crate) ticker: Arc<Ticker>,
    /// A full pool is an error in wasmtime, so calls wait here instead.
    pub(crate) capacity: Arc<Capacity>,
    layout: Layout,
    compiler: Option<Arc<PathBuf>>,
    cache: Option<Arc<Cache>>,
    spares_a_core: Arc<AtomicBool>,
    /// A second engine, whose pool keeps no page mapped between calls. It is started for the first huge snapshot.
    for_huge_snapshots: Arc<OnceLock<Option<Sandbox>>>,
}

/// A compiled plugin, with its imports and exports checked.
#[derive(Clone)]
pub struct Module {
    pub(crate) sandbox: Sandbox,
    pub(crate) code: Code,
    pub(crate) hash: [u8; 32],
    /// Whether it is a snapshot, and so has been initialised and configured.
    pub(crate) started: bool,
    /// How much of a snapshot's memory holds its settings at most. All calls share those pages, so they count
    /// against neither the budget nor the capacity.
    pub(crate) shared_bytes: usize,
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
    #[error("{0}")]
    Compiler(String),
    /// The compiler did not finish, so the module may or may not be valid.
    #[error("{0}")]
    Unfinished(String),
    #[error("it imports `{0}`, which plugins do not get")]
    Import(String),
    #[error("it imports `{0}`, but {NO_NETWORK}")]
    NetworkImport(String),
    #[error("it was made by `opa build -t wasm`. {NAME_THE_REGO}")]
    Opa,
    #[error("it is a gzip archive, such as a bundle from `opa build`, and not a module. {NAME_THE_REGO}")]
    Archive,
    /// It holds the answer of `configure`.
    #[error("it refuses its settings")]
    Refused(Vec<u8>),
    #[error("it must export {0}")]
    Export(String),
    #[error("it failed while starting: {0}")]
    Start(#[from] Failure),
}

impl LoadError {
    /// The error for an import that plugins do not get.
    pub(crate) fn import(name: String) -> Self {
        let lower = name.to_ascii_lowercase();
        let is_network =
            ["sock", "http", "fetch", "tcp", "udp", "tls"].iter().any(|word| lower.contains(word));
        if is_network { Self::NetworkImport(name) } else { Self::Import(name) }
    }
}

impl From<wasmtime::Error> for LoadError {
    fn from(error: wasmtime::Error) -> Self {
        match AddressLimit::behind(&error) {
            Some(limit) => Self::Start(Failure::AddressSpace(limit)),
            None => Self::Invalid(format!("{error:#}")),
        }
    }
}

impl Sandbox {
    /// The size of the largest module.
    pub const MAX_MODULE_BYTES: usize = MAX_MODULE_BYTES;

    /// Starts the engine. Where the pool cannot be mapped, each call allocates its own instance.
    pub fn new(setup: &Setup) -> Result<Self, LoadError> {
        let sandbox = match Engine::new(Layout::Wide.config().allocation_strategy(pool(true))) {
            Ok(pooled) => Self::with_engine(pooled, Layout::Wide)?,
            Err(error) => {
                tracing::debug!("plugins run without an instance pool: {error:#}");
                Self::unpooled(if AddressLimit::current().is_some() {
                    Layout::Compact
                } else {
                    Layout::Wide
                })?
            }
        };
        Ok(Self {
            compiler: setup.compiler.clone().map(Arc::new),
            cache: setup.cache.as_deref().and_then(Cache::open).map(Arc::new),
            ..sandbox
        })
    }

    pub(crate) fn unpooled(layout: Layout) -> Result<Self, LoadError> {
        let engine =
            Engine::new(&layout.config()).map_err(|error| LoadError::Engine(format!("{error:#}")))?;
        Self::with_engine(engine, layout)
    }

    fn with_engine(engine: Engine, layout: Layout) -> Result<Self, LoadError> {
        let ticker = Ticker::start(engine.clone()).map_err(|error| {
            LoadError::Engine(match AddressLimit::current() {
                Some(limit) => format!("{error}, under {limit}"),
                None => error.to_string(),
            })
        })?;
        Ok(Self {
            engine,
            ticker: Arc::new(ticker),
            capacity: Capacity::new(layout.instances()),
            layout,
            compiler: None,
            cache: None,
            spares_a_core: Arc::default(),
            for_huge_snapshots: Arc::default(),
        })
    }

    /// From now on, compiling leaves one core to the calls.
    pub fn spare_a_core(&self) {
        self.spares_a_core.store(true, Ordering::Relaxed);
    }

    /// The plugin whose file has this SHA-256. `source` is asked for the file only if it must be compiled.
    /// This blocks.
    pub fn load(
        &self,
        hash: [u8; 32],
        source: impl FnOnce() -> Result<Vec<u8>, String>,
    ) -> Result<Module, LoadError> {
        let artifact = self.obtain(&self.key(&[&hash]), || {
            let source = source().map_err(LoadError::Compiler)?;
            if source.len() > MAX_MODULE_BYTES {
                return Err(LoadError::TooLarge);
            }
            self.compile(Job { source, snapshot: None })
        });
        Ok(Module::new(self, artifact?.link(&self.engine)?, hash))
    }

    /// Loads the cached snapshot of a plugin with exactly these settings, if there is one. The plugin's own code is
    /// then not needed.
    pub fn load_snapshot(&self, hash: [u8; 32], settings: &[u8], budget: Budget) -> Option<Module> {
        let artifact = self
            .cached(&self.snapshot_key(&hash, settings, budget))
            .filter(|artifact| !artifact.is_empty())?;
        self.link_snapshot(artifact, hash, settings).ok()
    }

    /// Starts a plugin in the compiler's process, with an allowance that grows with its settings, and returns its
    /// snapshot. Of the snapshots that are made for one `owner`, the cache keeps only the latest. This blocks.
    pub fn make_snapshot(
        &self,
        hash: [u8; 32],
        source: Vec<u8>,
        settings: &[u8],
        budget: Budget,
        owner: &str,
    ) -> Result<Module, LoadError> {
        let key = self.snapshot_key(&hash, settings, budget);
        // The record of an earlier failure has no cause, and so is of no use here.
        if let Some(cache) = &self.cache
            && cache.get(&key).is_some_and(|artifact| artifact.is_empty())
        {
            cache.remove(&key);
        }
        let artifact = self.obtain(&key, || {
            let code = self.compile(Job::snapshot(source, settings, budget))?;
            if let Some(cache) = &self.cache
                && let Err(error) = cache.supersede(&self.key(&[b"owner", owner.as_bytes()]), &key)
            {
                tracing::warn!("cannot list a plugin's snapshots in the cache: {error}");
            }
            Ok(code)
        })?;
        self.link_snapshot(artifact, hash, settings)
    }

    pub(crate) fn link_snapshot(
        &self,
        artifact: Artifact,
        hash: [u8; 32],
        settings: &[u8],
    ) -> Result<Module, LoadError> {
        let sandbox =
            (settings.len() >= HUGE_SETTINGS).then(|| self.for_huge_snapshots()).flatten().unwrap_or(self);
        let module = Module::new(sandbox, artifact.link(&sandbox.engine)?, hash);
        Ok(Module { started: true, shared_bytes: settings_memory(settings.len()), ..module })
    }

    /// Returns `None` where there is no room for another pool.
    fn for_huge_snapshots(&self) -> Option<&Self> {
        let start = || {
            let engine = Engine::new(self.layout.config().allocation_strategy(pool(false))).ok()?;
            Some(Self {
                capacity: Arc::clone(&self.capacity),
                ..Self::with_engine(engine, self.layout).ok()?
            })
        };
        self.for_huge_snapshots.get_or_init(|| (self.layout == Layout::Wide).then(start).flatten()).as_ref()
    }

    pub(crate) fn snapshot_key(&self, hash: &[u8; 32], settings: &[u8], budget: Budget) -> Key {
        self.key(&[hash, settings, format!("{budget:?}").as_bytes()])
    }

    pub(crate) fn compile(&self, job: Job) -> Result<Vec<u8>, LoadError> {
        match &self.compiler {
            Some(program) => {
                compiler::in_child(program, job, self.layout, self.spares_a_core.load(Ordering::Relaxed))
            }
            None => job.run(self),
        }
    }

    pub(crate) fn cached(&self, key: &Key) -> Option<Artifact> {
        self.cache.as_ref()?.get(key)
    }

    pub(crate) fn obtain(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<Vec<u8>, LoadError>,
    ) -> Result<Artifact, LoadError> {
        match &self.cache {
            Some(cache) => cache.get_or_make(key, make),
            None => make().map(Artifact::Fresh),
        }
    }

    /// Makes a cache key. It covers the engine, its settings (the layout among them) and the processor, since
    /// compiled code is specific to them.
    pub(crate) fn key(&self, parts: &[&[u8]]) -> Key {
        let mut hasher = Sha256Hasher(Sha256::new());
        (env!("CARGO_PKG_VERSION"), self.engine.precompile_compatibility_hash(), parts).hash(&mut hasher);
        hasher.0.finalize().into()
    }
}

impl Module {
    pub(crate) fn new(sandbox: &Sandbox, code: Code, hash: [u8; 32]) -> Self {
        Self { sandbox: sandbox.clone(), code, hash, started: false, shared_bytes: 0 }
    }

    /// `core` or `component`.
    pub fn kind(&self) -> &'static str {
        if matches!(self.code, Code::Core(_)) { "core" } else { "component" }
    }

    /// Whether it has this hook.
    pub fn exports(&self, hook: Hook) -> bool {
        self.code.exports(hook.name())
    }

    /// All that it imports.
    pub fn imports(&self) -> Vec<String> {
        self.code.imports()
    }
}

fn pool(keeps_pages: bool) -> InstanceAllocationStrategy {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(INSTANCES)
        .total_core_instances(INSTANCES * MODULES_PER_SLOT)
        .max_core_instances_per_component(MODULES_PER_SLOT)
        .max_component_instance_size(8 << 20)
        .max_core_instance_size(8 << 20)
        .total_memories(INSTANCES * MAX_MEMORIES)
        .max_memories_per_component(MAX_MEMORIES)
        .total_tables(INSTANCES * TABLES_PER_SLOT)
        .max_tables_per_component(TABLES_PER_SLOT)
        .max_tables_per_module(TABLES_PER_SLOT)
        .table_elements(MAX_TABLE_ELEMENTS)
        .table_keep_resident(64 << 10);
    if keeps_pages {
        // Wiping the pages that a call dirtied is cheaper than giving them back and faulting them in again.
        pool.linear_memory_keep_resident(2 << 20).pagemap_scan(Enabled::Auto);
    }
    InstanceAllocationStrategy::Pooling(pool)
}

struct Sha256Hasher(Sha256);

impl std::hash::Hasher for Sha256Hasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.clone().finalize().first_chunk().copied().map_or(0, u64::from_le_bytes)
    }
}
