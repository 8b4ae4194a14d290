//! What all handlers in a process share.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{env, thread};

use anyhow::Context;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use wasmtime::component::{Component as Code, Linker};

use crate::cache::Cache;
use crate::capabilities::{self, Guest};
use crate::component::{self, Component};
use crate::holdings::Holdings;
use crate::stock::Stock;
use crate::tenant::Cores;
use crate::ticker::Ticker;
use crate::{Capability, Compiler, Quota, Tenant, compiler, machine};

/// Two, so that one tenant's slow component keeps no other waiting.
const COMPILES_AT_ONCE: usize = 2;

#[derive(Clone, Debug)]
pub struct EngineConfig {
    /// Where compiled components are kept. By default `$WASMILL_CACHE_DIR`, or `wasmill` in the
    /// user's cache folder. With none, or one that is unusable, every start compiles.
    pub cache_dir: Option<PathBuf>,
    /// Past this, the cache's entries that were used longest ago are removed. Default 2 GiB.
    pub cache_bytes: u64,
    pub compiler: Compiler,
    /// Whether backtraces name files and lines. Default true. Each trap then has the component's
    /// debug information parsed, which cannot be interrupted, so turn it off for tenants.
    pub source_lines: bool,
    /// The most memory for all instances together. By default half of the cgroup's limit or of
    /// the machine's memory. Running out of it is the host's failure, not a record's.
    pub memory_budget: u64,
    /// The most memory mappings for all instances together, at seven each. By default three
    /// quarters of `vm.max_map_count`: at that limit, the host's own allocations would fail too.
    pub mapping_budget: u64,
    /// How many tenants' calls compute at once. By default the threads of the current tokio
    /// runtime. With more than those, tokio would decide whose turn it is.
    pub cores: NonZeroUsize,
    /// What every handler may import beside the built-in interfaces. By default nothing.
    pub capabilities: Vec<Capability>,
}

impl Default for EngineConfig {
    fn default() -> Self {
        let dir = |name| {
            let set = env::var_os(name).filter(|value| !value.is_empty());
            set.map(PathBuf::from)
        };
        let user = || dir("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let workers = |executor: Handle| NonZeroUsize::new(executor.metrics().num_workers());
        Self {
            cache_dir: dir("WASMILL_CACHE_DIR").or_else(|| Some(user()?.join("wasmill"))),
            cache_bytes: 2 << 30,
            compiler: Compiler::default(),
            source_lines: true,
            memory_budget: machine::memory().map_or(4 << 30, |bytes| bytes / 2),
            mapping_budget: machine::mappings().unwrap_or(u64::MAX) / 4 * 3,
            cores: (Handle::try_current().ok().and_then(workers))
                .or_else(|| thread::available_parallelism().ok())
                .unwrap_or(NonZeroUsize::MIN),
            capabilities: Vec::new(),
        }
    }
}

/// Compiles components, keeps time for them and shares the machine out. Make one per process.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub linker: Linker<Guest>,
    pub added: Vec<Capability>,
    pub ticker: Ticker,
    /// For handlers that have no tenant.
    pub commons: Arc<Holdings>,
    memory: Arc<Stock>,
    mappings: Arc<Stock>,
    cores: Arc<Cores>,
    compiler: Compiler,
    source_lines: bool,
    compiles: Arc<Semaphore>,
    cache: Option<Cache>,
    /// By the hash of its component.
    in_use: Mutex<HashMap<String, Weak<Code>>>,
}

impl Engine {
    pub fn new(config: EngineConfig) -> anyhow::Result<Engine> {
        let engine = compiler::wasmtime_engine(config.source_lines)?;
        let cache = config.cache_dir.and_then(|dir| {
            let cache = Cache::open(&dir, config.cache_bytes, &engine).inspect_err(|error| {
                tracing::warn!(dir = %dir.display(), %error, "compile cache is off; set WASMILL_CACHE_DIR to a private folder");
            });
            cache.ok()
        });
        let memory = Stock::new(config.memory_budget);
        let mappings = Stock::new(config.mapping_budget);
        let cores = Cores::new(config.cores.get());
        let mut linker = capabilities::linker(&engine)?;
        capabilities::added::link(&config.capabilities, &mut linker)?;
        Ok(Engine(Arc::new(Parts {
            linker,
            added: config.capabilities,
            ticker: Ticker::start(engine, cores.clone())
                .context("cannot start the epoch thread")?,
            commons: Holdings::new(&memory, &mappings, false),
            memory,
            mappings,
            cores,
            compiler: config.compiler,
            source_lines: config.source_lines,
            compiles: Arc::new(Semaphore::new(COMPILES_AT_ONCE)),
            cache,
            in_use: Mutex::default(),
        })))
    }

    /// Each call makes a new tenant, whatever its name.
    pub fn tenant(&self, name: impl Into<String>, quota: Quota) -> Tenant {
        let holdings = Holdings::new(&self.0.memory, &self.0.mappings, true);
        let tenant = Tenant::new(name.into(), &self.0.cores, holdings);
        tenant.set_quota(quota);
        tenant
    }

    /// Reads and compiles a component. Blocks, for seconds if it is large and not cached.
    pub fn load(&self, path: &Path) -> anyhow::Result<Component> {
        let loaded = component::read_component(path).and_then(|bytes| self.compile(&bytes));
        loaded.with_context(|| format!("cannot load the component {}", path.display()))
    }

    /// Compiles a component and checks that it is a handler. Blocks, as `load` does.
    pub fn compile(&self, bytes: &[u8]) -> anyhow::Result<Component> {
        let hash = identify(bytes)?;
        let code = match self.find(&hash) {
            Some(code) => code,
            None => self.compile_anew(&hash, bytes)?,
        };
        Component::new(self.clone(), &code, &hash, bytes.len() as u64)
    }

    /// As [`Engine::compile`], off the executor. A tenant compiles one component at a time, and
    /// tenants take turns. A component that is cached waits for neither.
    pub async fn compile_for(&self, tenant: &Tenant, bytes: Vec<u8>) -> anyhow::Result<Component> {
        let engine = self.clone();
        let look = move || anyhow::Ok((engine.find(&identify(&bytes)?), engine, bytes));
        let (found, engine, bytes) = spawn_blocking(look).await??;
        let mut turn = None;
        if found.is_none() {
            let own = tenant.0.compiling.clone().lock_owned().await;
            turn = Some((own, self.0.compiles.clone().acquire_owned().await?));
        }
        spawn_blocking(move || {
            let _held = (found, turn);
            engine.compile(&bytes)
        })
        .await?
    }

    /// The CPU that its tenants have used, those that are gone aside.
    pub fn cpu_used(&self) -> Duration {
        self.0.cores.used()
    }

    /// The bytes of the memory budget that instances now hold.
    pub fn memory_used(&self) -> u64 {
        self.0.memory.used()
    }

    fn find(&self, hash: &str) -> Option<Arc<Code>> {
        let in_use = self.in_use().get(hash).and_then(Weak::upgrade);
        in_use.or_else(|| Some(self.share(hash, self.0.cache.as_ref()?.get(hash)?)))
    }

    #[expect(unsafe_code, reason = "loads native code")]
    fn compile_anew(&self, hash: &str, bytes: &[u8]) -> anyhow::Result<Arc<Code>> {
        let code = self.0.compiler.compile(bytes, self.0.source_lines)?;
        if let Some(Err(error)) = (self.0.cache.as_ref()).map(|cache| cache.put(hash, &code)) {
            tracing::warn!(%error, "cannot write to the compile cache");
        }
        // Code that is mapped from the cache takes memory only where it is used.
        if let Some(cached) = self.find(hash) {
            return Ok(cached);
        }
        // SAFETY: it has just come from wasmtime, in this process or in a child that is as trusted.
        let code = unsafe { Code::deserialize(self.0.linker.engine(), &code) }?;
        Ok(self.share(hash, code))
    }

    fn share(&self, hash: &str, code: Code) -> Arc<Code> {
        let mut in_use = self.in_use();
        in_use.retain(|_, code| code.strong_count() > 0);
        let known = in_use.entry(hash.to_owned()).or_default();
        let code = known.upgrade().unwrap_or_else(|| Arc::new(code));
        *known = Arc::downgrade(&code);
        code
    }

    fn in_use(&self) -> MutexGuard<'_, HashMap<String, Weak<Code>>> {
        self.0.in_use.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The hash, in hex, of bytes that may be a component.
fn identify(bytes: &[u8]) -> anyhow::Result<String> {
    component::check_size(bytes.len() as u64)?;
    component::check_preamble(bytes)?;
    Ok(component::hash(bytes))
}
