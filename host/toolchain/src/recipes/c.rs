//! C: Zig's clang, which brings its own WASI libc, writes a library that is then wrapped.

use std::fs;

use anyhow::Result;

use crate::component;
use crate::project::Project;
use crate::tools::{run, zig};

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let sources = project.sources()?;
    // Relative, as `assert` prints them.
    let units = (sources.iter())
        .filter(|path| path.extension().is_some_and(|extension| extension == "c"))
        .filter_map(|path| path.strip_prefix(&project.dir).ok());
    let module = project.work("module.wasm");
    run(project
        .command(zig()?)
        .args(["cc", "--target=wasm32-wasi", "-mexec-model=reactor"])
        // The default is 16 MiB, which every instance would be charged for.
        .arg("-Wl,-z,stack-size=1048576")
        // Zig turns `assert` off when it optimises. Debug information gives traps source lines.
        .args([
            "-O2",
            "-UNDEBUG",
            "-g",
            "-Wall",
            "-Wextra",
            "-Werror=return-type",
        ])
        .args([
            "-I.wasmill/sdk",
            ".wasmill/sdk/wasmill.c",
            ".wasmill/sdk/http.c",
        ])
        .args(units)
        .arg("-o")
        .arg(&module))?;
    component::from_module(fs::read(module)?, &project.work("wit"))
}
