//! What all handlers in a process share.

use std::env;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use sha2::{Digest, Sha256};
use wasmtime::component::Linker;

use crate::cache::Cache;
use crate::capabilities::{self, Guest};
use crate::component::{self, Component};
use crate::memory::{self, Budget};
use crate::ticker::Ticker;

#[derive(Clone, Debug)]
pub struct EngineConfig {
    /// Where compiled components are kept. By default `$WASMILL_CACHE_DIR`, or `wasmill` in the
    /// user's cache folder. With none, or one that is unusable, every start compiles.
    pub cache_dir: Option<PathBuf>,
    /// The most memory for all instances together. By default half of the cgroup's limit or of
    /// the machine's memory. Running out of it is the host's failure, not a record's.
    pub memory_budget: u64,
}

impl Default for EngineConfig {
    fn default() -> Self {
        let dir = |name| {
            let set = env::var_os(name).filter(|value| !value.is_empty());
            set.map(PathBuf::from)
        };
        let user = || dir("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        Self {
            cache_dir: dir("WASMILL_CACHE_DIR").or_else(|| Some(user()?.join("wasmill"))),
            memory_budget: memory::available().map_or(4 << 30, |bytes| bytes / 2),
        }
    }
}

/// Compiles components and keeps time for them. Make one per process.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub linker: Linker<Guest>,
    pub ticker: Ticker,
    pub budget: Arc<Budget>,
    cache: Option<Cache>,
}

impl Engine {
    pub fn new(config: EngineConfig) -> anyhow::Result<Engine> {
        let engine = wasmtime::Engine::new(
            wasmtime::Config::new()
                .epoch_interruption(true)
                // It more than doubles the cost of a call, and only WASI 0.3 needs it.
                .concurrency_support(false)
                .wasm_backtrace_details(wasmtime::WasmBacktraceDetails::Enable)
                .wasm_backtrace_max_frames(NonZeroUsize::new(32)),
        )?;
        let cache = config.cache_dir.and_then(|dir| {
            let cache = Cache::open(&dir, &engine).inspect_err(|error| {
                tracing::warn!(dir = %dir.display(), %error, "compile cache is off; set WASMILL_CACHE_DIR to a private folder");
            });
            cache.ok()
        });
        Ok(Engine(Arc::new(Parts {
            linker: capabilities::linker(&engine)?,
            ticker: Ticker::start(engine).context("cannot start the epoch thread")?,
            budget: Budget::new(config.memory_budget),
            cache,
        })))
    }

    /// Reads and compiles a component. Blocks, for seconds if it is large and not cached.
    pub fn load(&self, path: &Path) -> anyhow::Result<Component> {
        let load = || {
            let file = fs::metadata(path).context("check the path, and that it has been built")?;
            ensure!(file.is_file(), "it is not a file; give a .wasm file's path");
            component::check_size(file.len())?;
            self.compile(&fs::read(path)?)
        };
        load().with_context(|| format!("cannot load the component {}", path.display()))
    }

    /// Compiles a component and checks that it is a handler. Blocks, as `load` does.
    pub fn compile(&self, bytes: &[u8]) -> anyhow::Result<Component> {
        component::check_size(bytes.len() as u64)?;
        component::check_preamble(bytes)?;
        let digest = Sha256::digest(bytes);
        let hash: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        let compiled = self.cached_or_compiled(&hash, bytes)?;
        Component::new(self.clone(), &compiled, &hash, bytes.len() as u64)
    }

    /// The bytes of the memory budget that instances now hold.
    pub fn memory_used(&self) -> u64 {
        self.0.budget.used()
    }

    fn cached_or_compiled(
        &self,
        hash: &str,
        bytes: &[u8],
    ) -> anyhow::Result<wasmtime::component::Component> {
        let cache = self.0.cache.as_ref();
        if let Some(cached) = cache.and_then(|cache| cache.get(hash)) {
            return Ok(cached);
        }
        let compiled = wasmtime::component::Component::from_binary(self.0.linker.engine(), bytes)
            .map_err(anyhow::Error::from)
            .context("it is damaged, or needs more than WASI 0.2; build it again")?;
        if let Some(Err(error)) = cache.map(|cache| cache.put(hash, &compiled)) {
            tracing::warn!(%error, "cannot write to the compile cache");
        }
        Ok(compiled)
    }
}
