//! Builds the small programs that drive other stream processors.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::tools::{cached, output};

/// A folder in the user's cache with a copy of these sources, and what `make` made of them.
pub fn built(
    name: &str,
    sources: &[PathBuf],
    make: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    for source in sources {
        fs::read(source)?.hash(&mut hasher);
    }
    cached(&format!("{name}-{:016x}", hasher.finish()), |dir| {
        eprintln!("Building drivers in {}", dir.display());
        for source in sources {
            let name = source.file_name().context("a source is a file")?;
            fs::copy(source, dir.join(name))?;
        }
        make(dir)
    })
}

/// Leaves the jars of a profile of `dir/pom.xml`, and the classes of `sources`, in `dir/PROFILE`.
pub fn compile_java(dir: &Path, profile: &str, sources: &[&str]) -> Result<()> {
    output(Command::new("mvn").current_dir(dir).args([
        "--batch-mode",
        "--quiet",
        "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies",
        &format!("-P{profile}"),
        &format!("-DoutputDirectory={profile}"),
    ]))?;
    let mut javac = Command::new("javac");
    // The two lints that are off judge the jars, not these sources.
    javac.args(["-Xlint:all,-classfile,-path", "-Werror", "-proc:none"]);
    javac.args(["-cp", &format!("{profile}/*"), "-d", profile]);
    output(javac.args(sources).current_dir(dir)).map(drop)
}
