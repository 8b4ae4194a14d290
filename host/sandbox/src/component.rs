//! A compiled component that is known to be a handler.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{ComponentNamedList, InstancePre, Lift, Lower};

use crate::Engine;
use crate::bindings::{BatchResult, HandleResult, Input};
use crate::capabilities::Guest;

pub const MAX_COMPONENT_BYTES: u64 = 128 << 20;

const PACKAGE: &str = "wasmill:handler@0.1.0";

/// Which of the WIT's worlds a component implements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum World {
    Handler,
    PullHandler,
    BatchHandler,
}

impl World {
    const ALL: [World; 3] = [Self::Handler, Self::PullHandler, Self::BatchHandler];

    pub fn name(self) -> &'static str {
        match self {
            Self::Handler => "handler",
            Self::PullHandler => "pull-handler",
            Self::BatchHandler => "batch-handler",
        }
    }

    pub(crate) fn export(self) -> &'static str {
        match self {
            Self::Handler => "handle",
            Self::PullHandler => "run",
            Self::BatchHandler => "handle-batch",
        }
    }
}

#[derive(Clone)]
pub struct Component {
    pub(crate) engine: Engine,
    pub(crate) linked: InstancePre<Guest>,
    /// Keeps it known to the engine, which gives the same code to all who compile the same bytes.
    _compiled: Arc<wasmtime::component::Component>,
    world: World,
    digest: Arc<str>,
    size: u64,
    imports: Arc<[String]>,
}

impl Component {
    pub(crate) fn new(
        engine: Engine,
        compiled: &Arc<wasmtime::component::Component>,
        hash: &str,
        size: u64,
    ) -> anyhow::Result<Self> {
        let world = find_world(compiled)?;
        let linked = (engine.0.linker.instantiate_pre(compiled))
            .map_err(anyhow::Error::from)
            .with_context(|| {
                format!("it has an import that wasmill lacks; a handler may import only {PACKAGE}, WASI 0.2 and wasi:http, so remove the import or compose in a component that provides it")
            })?;
        match world {
            World::Handler => check_export::<(Input,), HandleResult>(&linked, world),
            World::PullHandler => check_export::<(), ()>(&linked, world),
            World::BatchHandler => check_export::<(Vec<Input>,), BatchResult>(&linked, world),
        }
        .with_context(|| {
            let (export, world) = (world.export(), world.name());
            format!("its export `{export}` is of the wrong type; build it for the world {world} of {PACKAGE}")
        })?;
        let ty = compiled.component_type();
        let imports = (ty.imports(compiled.engine()))
            .filter(|(_, import)| !matches!(import.ty, ComponentItem::Type(_)))
            .map(|(name, _)| name.to_owned());
        Ok(Self {
            engine,
            linked,
            _compiled: compiled.clone(),
            world,
            digest: format!("sha256:{hash}").into(),
            size,
            imports: imports.collect(),
        })
    }

    /// `sha256:` and the hash of the file, in hex.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn world(&self) -> World {
        self.world
    }

    pub fn is_batch(&self) -> bool {
        self.world == World::BatchHandler
    }

    /// The size of the file, in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The interfaces that it imports, with their versions.
    pub fn imports(&self) -> &[String] {
        &self.imports
    }

    /// The manifest's keys that its imports call for. A language's runtime may import an interface
    /// that the handler never uses, so these are what it can use, not what it must have.
    pub fn grants_needed(&self) -> Vec<&'static str> {
        let grants = [
            ("wasi:http/outgoing-handler@", "allow.http"),
            ("wasmill:handler/http@", "allow.http"),
            ("wasi:filesystem/preopens@", "allow.dirs"),
            ("wasmill:handler/secrets@", "secrets"),
            ("wasmill:handler/state@", "allow.state"),
        ];
        let imported = |prefix| self.imports.iter().any(|name| name.starts_with(prefix));
        let mut keys: Vec<_> = (grants.into_iter())
            .filter_map(|(prefix, key)| imported(prefix).then_some(key))
            .collect();
        keys.dedup();
        keys
    }
}

impl std::fmt::Debug for Component {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.world.name(), self.digest)
    }
}

/// Reads a file, unless it is too large to be a component.
pub fn read_component(path: &Path) -> anyhow::Result<Vec<u8>> {
    let file = fs::metadata(path).context("check the path, and that it has been built")?;
    ensure!(file.is_file(), "it is not a file; give a .wasm file's path");
    check_size(file.len())?;
    Ok(fs::read(path)?)
}

/// What [`Component::digest`] would be for these bytes.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hash(bytes))
}

pub(crate) fn hash(bytes: &[u8]) -> String {
    let hash = Sha256::digest(bytes);
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn check_size(bytes: u64) -> anyhow::Result<()> {
    ensure!(
        bytes <= MAX_COMPONENT_BYTES,
        "it is too large: {bytes} bytes, over the limit of {} MiB; build it optimised and without debug information",
        MAX_COMPONENT_BYTES >> 20
    );
    Ok(())
}

pub(crate) fn check_preamble(bytes: &[u8]) -> anyhow::Result<()> {
    match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(()),
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => bail!(
            "it is a core module, not a component; build it with `wasmill build` (in Rust, for the target wasm32-wasip2)"
        ),
        _ => bail!(
            "it is not a WebAssembly component; give the .wasm file that `wasmill build` writes"
        ),
    }
}

fn find_world(compiled: &wasmtime::component::Component) -> anyhow::Result<World> {
    let ty = compiled.component_type();
    let exports: Vec<_> = (ty.exports(compiled.engine()).map(|(name, _)| name)).collect();
    let mut worlds = (World::ALL.into_iter()).filter(|world| exports.contains(&world.export()));
    match (worlds.next(), worlds.next()) {
        (Some(world), None) => Ok(world),
        _ => bail!(
            "it is of the wrong world: it exports {exports:?}, but a handler exports just one of `handle`, `run` and `handle-batch`; build it with a wasmill SDK, or for a world of {PACKAGE}"
        ),
    }
}

fn check_export<Params, Results>(linked: &InstancePre<Guest>, world: World) -> anyhow::Result<()>
where
    Params: ComponentNamedList + Lower,
    Results: ComponentNamedList + Lift,
{
    match linked.component().get_export(None, world.export()) {
        Some((ComponentItem::ComponentFunc(function), _)) => {
            Ok(function.typecheck::<Params, Results>(&linked.instance_type())?)
        }
        _ => bail!("it is not a function"),
    }
}
