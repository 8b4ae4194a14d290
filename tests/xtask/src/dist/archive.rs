//! The release archive: the binary, and what goes with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wasmill_cluster::tools::{output, run};

use super::VERSION;
use crate::cargo::{host, root};
use crate::files;
use crate::licences::notices;

/// How the names of glibc's own parts start.
const C_LIBRARY: &[&str] = &[
    "ld-linux",
    "libc.so",
    "libdl.so",
    "libm.so",
    "libpthread.so",
    "librt.so",
];

fn name() -> Result<String> {
    Ok(format!("wasmill-{VERSION}-{}", host()?))
}

pub fn pack(binary: &Path, dist: &Path) -> Result<()> {
    let mut readelf = Command::new("readelf");
    let dynamic = output(readelf.env("LC_ALL", "C").arg("--dynamic").arg(binary))?;
    check_libraries(&dynamic)?;

    let (name, stage) = (name()?, tempfile::tempdir()?);
    let dir = stage.path().join(&name);
    for folder in ["completions", "json-schema"] {
        fs::create_dir_all(dir.join(folder))?;
    }
    files::copy(binary, &dir.join("wasmill"))?;
    for file in ["CHANGELOG.md", "LICENSE", "README.md", "docs"] {
        files::copy(&root().join(file), &dir)?;
    }
    fs::write(dir.join("THIRD-PARTY-NOTICES"), notices::text()?)?;
    for (file, args) in [
        ("completions/wasmill.bash", ["completions", "bash"]),
        ("completions/wasmill.fish", ["completions", "fish"]),
        ("completions/_wasmill", ["completions", "zsh"]),
        ("json-schema/manifest.json", ["json-schema", "manifest"]),
        ("json-schema/host.json", ["json-schema", "host"]),
    ] {
        fs::write(dir.join(file), output(Command::new(binary).args(args))?)?;
    }
    run(Command::new("tar")
        .args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner"])
        .arg("-czf")
        .arg(dist.join(format!("{name}.tar.gz")))
        .arg(name)
        .current_dir(&stage))
}

/// Returns the binary.
pub fn unpack(dist: &Path, dir: &Path) -> Result<PathBuf> {
    let mut sum = Command::new("sha256sum");
    output(sum.args(["--check", "SHA256SUMS"]).current_dir(dist))?;
    let name = name()?;
    files::unpack(&dist.join(format!("{name}.tar.gz")), dir)?;
    Ok(dir.join(name).join("wasmill"))
}

/// Takes what `readelf --dynamic` prints.
fn check_libraries(dynamic: &str) -> Result<()> {
    for line in dynamic.lines().filter(|line| line.contains("(NEEDED)")) {
        let library = line.split(['[', ']']).nth(1);
        let library = library.with_context(|| format!("readelf names no library in {line:?}"))?;
        ensure!(
            C_LIBRARY.iter().any(|start| library.starts_with(start)),
            "the binary needs {library}, which is no part of the C library: link it statically"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_needs_more_than_the_c_library_is_refused() {
        // Rust links libgcc_s unless it is told otherwise, as this test program is not.
        let mut readelf = Command::new("readelf");
        let this = std::env::current_exe().unwrap();
        let dynamic = output(readelf.env("LC_ALL", "C").arg("--dynamic").arg(this)).unwrap();
        let error = check_libraries(&dynamic).unwrap_err().to_string();
        assert!(error.contains("needs libgcc_s.so.1,"), "{error}");
        check_libraries(&dynamic.replace("libgcc_s.so.1", "libm.so.6")).unwrap();
    }
}
