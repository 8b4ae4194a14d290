//! Compiling in a child process, which is this program again.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wasmill_sandbox::{ChildCompiler, Compiler, EngineConfig};

/// A subcommand that is not for people.
const ARGUMENT: &str = "compile-for-parent";

pub fn is_child() -> bool {
    env::args_os().nth(1).is_some_and(|first| first == ARGUMENT)
}

/// An engine for components that are not trusted.
pub fn in_child() -> Result<EngineConfig> {
    // This is still the running program after an upgrade has replaced its file.
    let program = match PathBuf::from("/proc/self/exe") {
        program if program.exists() => program,
        _ => env::current_exe().context("cannot find this program's own file")?,
    };
    Ok(EngineConfig {
        compiler: Compiler::Child(ChildCompiler::new(program, vec![ARGUMENT.into()])),
        source_lines: false,
        ..EngineConfig::default()
    })
}
