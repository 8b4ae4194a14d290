//! Go: the standard compiler writes a WASI 0.1 library, which is then wrapped.

use std::fs;

use anyhow::Result;

use crate::component;
use crate::project::Project;
use crate::tools::run;

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let module = project.work("module.wasm");
    run(project
        .command("go")
        .envs([("GOOS", "wasip1"), ("GOARCH", "wasm")])
        .args([
            "build",
            "-buildmode=c-shared",
            "-trimpath",
            "-buildvcs=false",
        ])
        // The SDK's allocator calls into the runtime.
        .args(["-ldflags=-checklinkname=0", "-o"])
        .arg(&module))?;
    component::from_module(fs::read(module)?, &project.work("wit"))
}
