//! WASI 0.2: clocks, random numbers and granted directories. No environment, arguments or sockets.

use std::fs;

use anyhow::Context;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use super::Guest;
use super::console::Console;
use crate::{Grants, Settings};

/// The most random bytes in one request, which the host fills without yielding.
const MAX_RANDOM_BYTES: u64 = 4 << 20;

pub fn check_dirs(grants: &Grants) -> anyhow::Result<()> {
    for (name, path) in &grants.dirs {
        fs::read_dir(path).with_context(|| {
            let path = path.display();
            format!("cannot open the directory {path}, granted as {name:?}; check [allow] dirs")
        })?;
    }
    Ok(())
}

pub fn context(settings: &Settings, console: &Console) -> wasmtime::Result<WasiCtx> {
    let mut wasi = WasiCtx::builder();
    wasi.stdout(console.stdout.clone())
        .stderr(console.stderr.clone())
        .max_random_size(MAX_RANDOM_BYTES)
        // A tenant reads files in its own turn, and not on threads that all depend on.
        .allow_blocking_current_thread(settings.tenant.is_some())
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false);
    for (name, path) in &settings.grants.dirs {
        wasi.preopened_dir(path, name, FsPerms::ReadOnly)?;
    }
    Ok(wasi.build())
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}
