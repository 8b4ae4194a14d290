//! Capabilities that a program which embeds wasmill adds to the built-in ones.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use wasmtime::component::Linker;

use super::Guest;
use crate::Settings;

/// An interface of your own that handlers may import. List it in
/// [`EngineConfig::capabilities`](crate::EngineConfig::capabilities).
#[derive(Clone)]
pub struct Capability {
    name: &'static str,
    state: TypeId,
    link: Arc<Link>,
    prepare: Arc<Prepare>,
}

type Link = dyn Fn(&mut Linker<Guest>) -> wasmtime::Result<()> + Send + Sync;
type Prepare = dyn Fn(&Settings) -> State + Send + Sync;
type State = Box<dyn Any + Send>;

impl Capability {
    /// `link` is the `add_to_linker::<_, HasSelf<S>>` that wasmtime's `bindgen!` generates, where
    /// `S` implements the interface. `prepare` makes an `S` for each instance, and may go by the
    /// pipeline and the tenant in its settings.
    ///
    /// A function that waits must be `async`. A timeout or a stop then drops its future, whereas
    /// nothing can interrupt one that blocks.
    pub fn new<S: Send + 'static>(
        link: impl Fn(&mut Linker<Guest>, fn(&mut Guest) -> &mut S) -> wasmtime::Result<()>
        + Send
        + Sync
        + 'static,
        prepare: impl Fn(&Settings) -> S + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: type_name::<S>(),
            state: TypeId::of::<S>(),
            link: Arc::new(move |linker| link(linker, state_of::<S>)),
            prepare: Arc::new(move |settings| Box::new(prepare(settings))),
        }
    }
}

impl fmt::Debug for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub fn link(capabilities: &[Capability], linker: &mut Linker<Guest>) -> anyhow::Result<()> {
    for (index, capability) in capabilities.iter().enumerate() {
        let name = capability.name;
        ensure!(
            (capabilities[..index].iter()).all(|earlier| earlier.state != capability.state),
            "two capabilities have the type {name}: link both interfaces in one of them"
        );
        ((capability.link)(linker).map_err(anyhow::Error::from))
            .with_context(|| format!("cannot add the capability {name}"))?;
    }
    Ok(())
}

/// One instance's state for each added capability.
pub struct States(Vec<State>);

impl States {
    pub fn new(capabilities: &[Capability], settings: &Settings) -> Self {
        let prepare = |capability: &Capability| (capability.prepare)(settings);
        Self(capabilities.iter().map(prepare).collect())
    }
}

fn state_of<S: 'static>(guest: &mut Guest) -> &mut S {
    let mut states = guest.added.0.iter_mut();
    (states.find_map(|state| state.downcast_mut())).expect("each linked capability is prepared")
}
