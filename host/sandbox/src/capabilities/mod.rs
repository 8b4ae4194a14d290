//! What a guest can import, one module for each capability.
//!
//! Each is linked once per process, set up once per handler in [`Services`], and given whatever
//! it needs per instance in [`Guest`].

pub mod added;
mod config;
mod console;
pub mod http;
pub mod log;
mod metrics;
mod outputs;
mod pull;
mod records;
pub mod state;
mod wasi;

use std::sync::Arc;

use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime_wasi::WasiCtx;

use crate::holdings::Holding;
use crate::memory::Meter;
use crate::text::Redactor;
use crate::{Capability, Settings, bindings};

pub fn linker(engine: &wasmtime::Engine) -> wasmtime::Result<Linker<Guest>> {
    type This = HasSelf<Guest>;
    let mut linker = Linker::new(engine);
    // All of WASI, because language runtimes import more than they use. Grants decide what works.
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    bindings::config::add_to_linker::<_, This>(&mut linker, |guest| guest)?;
    bindings::http::add_to_linker::<_, HasSelf<http::Session>>(&mut linker, |guest| {
        &mut guest.http
    })?;
    bindings::log::add_to_linker::<_, This>(&mut linker, |guest| guest)?;
    bindings::metrics::add_to_linker::<_, This>(&mut linker, |guest| guest)?;
    bindings::outputs::add_to_linker::<_, This>(&mut linker, |guest| guest)?;
    bindings::pull::add_to_linker::<_, This>(&mut linker, |guest| guest)?;
    bindings::records::add_to_linker::<_, This>(&mut linker, |guest| guest)?;
    bindings::secrets::add_to_linker::<_, This>(&mut linker, |guest| guest)?;
    bindings::state::add_to_linker::<_, This>(&mut linker, |guest| guest)?;

    Ok(linker)
}

/// What all instances of a handler share.
pub struct Services {
    pub settings: Settings,
    pub redactor: Redactor,
    pub metrics: metrics::Metrics,
    log: log::Allowance,
    http: http::Outbound,
}

impl Services {
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        wasi::check_dirs(&settings.grants)?;
        Ok(Self {
            redactor: Redactor::new(settings.secrets.values()),
            metrics: metrics::Metrics::new(&settings),
            log: log::Allowance::new(settings.limits.log_bytes_per_second, "[limits] log"),
            http: http::Outbound::new(&settings)?,
            settings,
        })
    }
}

/// The host's side of one instance.
pub struct Guest {
    pub memory: Meter,
    pub console: console::Console,
    services: Arc<Services>,
    table: ResourceTable,
    wasi: WasiCtx,
    http: http::Session,
    added: added::States,
}

impl Guest {
    pub fn new(
        services: Arc<Services>,
        holding: Arc<Holding>,
        added: &[Capability],
    ) -> wasmtime::Result<Self> {
        let limits = &services.settings.limits;
        let console = console::Console::new(&services);
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles);
        Ok(Self {
            memory: Meter::new(holding, limits.memory),
            wasi: wasi::context(&services.settings, &console)?,
            http: http::Session::new(services.clone()),
            added: added::States::new(added, &services.settings),
            console,
            table,
            services,
        })
    }
}
