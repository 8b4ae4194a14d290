//! Turns what compilers write into components.

use std::path::Path;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

/// The worlds of `guests/wit`.
pub const PER_RECORD: &str = "per-record";
pub const PER_BATCH: &str = "per-batch";

/// Wraps a WASI 0.1 module that was linked with the Go or C SDK, and checks its imports and exports
/// against the WIT.
pub fn from_module(mut module: Vec<u8>, wit: &Path) -> Result<Vec<u8>> {
    // The linker keeps the SDK's loop, and so this import, only for a per-record handler.
    let pulls = imports(&module, "wasmill:handler/pull@")?;
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(wit)?;
    let world =
        resolve.select_world(&[package], Some(if pulls { PER_RECORD } else { PER_BATCH }))?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .validate(true)
        .module(&module)?
        .adapter(
            WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
            WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
        )?
        .encode()
        .context("the program is not a handler; see how `wasmill new` registers one")
}

fn imports(module: &[u8], prefix: &str) -> Result<bool> {
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::ImportSection(section) = payload? {
            let mut imports = section.into_imports().flatten();
            return Ok(imports.any(|import| import.module.starts_with(prefix)));
        }
    }
    Ok(false)
}
