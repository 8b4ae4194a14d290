//! Makes Rust's standard library for WASI 0.2 available.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use wasmill_cluster::tools::{cached, output, run};

use crate::cargo::cargo;

pub const TARGET: &str = "wasm32-wasip2";
const RUSTFLAGS: &str = "CARGO_TARGET_WASM32_WASIP2_RUSTFLAGS";

/// The variable, if any, that cargo needs in order to build for [`TARGET`].
pub fn environment() -> Result<Option<(&'static str, &'static str)>> {
    static FLAGS: OnceLock<Option<String>> = OnceLock::new();
    if FLAGS.get().is_none() {
        let flags = install()?.map(|sysroot| format!("--sysroot {}", sysroot.display()));
        FLAGS.get_or_init(|| flags);
    }
    Ok(FLAGS
        .get()
        .and_then(Option::as_deref)
        .map(|flags| (RUSTFLAGS, flags)))
}

/// Returns a private sysroot if the toolchain lacks the target and rustup cannot add it.
fn install() -> Result<Option<PathBuf>> {
    let libdir = output(Command::new("rustc").args(["--print=target-libdir", "--target", TARGET]))?;
    if Path::new(libdir.trim()).exists()
        || run(Command::new("rustup").args(["target", "add", TARGET])).is_ok()
    {
        return Ok(None);
    }
    let version = output(Command::new("rustc").arg("--version"))?;
    let version = version
        .split(' ')
        .nth(1)
        .context("rustc printed no version")?;
    let sysroot = cached(&format!("{TARGET}-{version}"), |dir| {
        build_sysroot(dir, version)
    });
    sysroot.map(Some).with_context(|| {
        format!("`rustup target add {TARGET}` failed, and so did building the target from source")
    })
}

/// Compiles the standard library from conda-forge's copy of its source, against Debian's wasi-libc.
fn build_sysroot(sysroot: &Path, version: &str) -> Result<()> {
    eprintln!(
        "Building the standard library for {TARGET} in {}",
        sysroot.display()
    );
    let work = sysroot.join("work");
    let lib = sysroot.join("lib/rustlib").join(TARGET).join("lib");
    fs::create_dir_all(&work)?;
    let in_work = |line: &str| {
        let mut words = line.split(' ');
        output(
            Command::new(words.next().unwrap_or_default())
                .args(words)
                .current_dir(&work),
        )
    };

    in_work(&format!(
        "micromamba create --yes --no-deps --root-prefix ./mamba --prefix ./source \
         --channel conda-forge rust-src={version}"
    ))?;
    fs::write(work.join("lib.rs"), "")?;
    fs::write(work.join("Cargo.toml"), EMPTY_PACKAGE)?;
    run(cargo()
        .current_dir(&work)
        .env("RUSTC_BOOTSTRAP", "1")
        // Without this, cargo looks for the source only inside the toolchain.
        .env(
            "__CARGO_TESTS_ONLY_SRC_ROOT",
            work.join("source/lib/rustlib/src/rust/library"),
        )
        .env(
            RUSTFLAGS,
            "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes",
        )
        .args(["build", "--release", "-Zbuild-std=std,panic_abort"])
        .args(["--target-dir=target", "--target", TARGET]))?;
    copy_files(
        &work.join("target").join(TARGET).join("release/deps"),
        &lib,
        |name| name.starts_with("lib") && !name.starts_with("libempty") && !name.ends_with(".d"),
    )?;

    fs::create_dir(work.join("libc"))?;
    wasmill_cluster::programs::unpack_debian("wasi-libc", &work.join("libc"))?;
    copy_files(
        &work.join("libc/usr/lib/wasm32-wasi"),
        &lib.join("self-contained"),
        |name| name == "libc.a" || name.starts_with("crt1-"),
    )?;
    Ok(fs::remove_dir_all(work)?)
}

const EMPTY_PACKAGE: &str = r#"
package = { name = "empty", edition = "2024" }
lib = { path = "lib.rs" }
profile.release.panic = "abort"
[workspace]
"#;

fn copy_files(from: &Path, to: &Path, wanted: impl Fn(&str) -> bool) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot list {}", from.display()))? {
        let name = entry?.file_name();
        if wanted(&name.to_string_lossy()) {
            fs::copy(from.join(&name), to.join(&name))?;
        }
    }
    Ok(())
}
