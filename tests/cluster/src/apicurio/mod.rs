//! Apicurio Registry on loopback, with its data in memory.
//!
//! It is version 2.1, which can be built from Maven Central alone. That knows no references.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::Process;
use crate::cluster::free_port;
use crate::tools::{cached, output};

/// Returns the server, which takes some seconds to answer, and its address.
pub fn start() -> Result<(Process, String)> {
    let dir = cached("apicurio-2.1.5", |dir| {
        let (classes, app) = (dir.join("target/classes"), "apicurio-registry-app");
        let maven = |args: &[&str]| {
            output(
                Command::new("mvn")
                    .current_dir(dir)
                    .args(["--batch-mode", "--quiet"])
                    .args(args),
            )
        };
        fs::write(dir.join("pom.xml"), include_str!("pom.xml"))?;
        maven(&[
            "org.apache.maven.plugins:maven-dependency-plugin:2.8:unpack-dependencies",
            &format!("-DincludeArtifactIds={app}"),
            "-Dmdep.unpack.includes=application.properties",
            "-DoutputDirectory=target/classes",
        ])?;
        // Quarkus serves only the classes that it is told to look at.
        let file = classes.join("application.properties");
        let (own, key) = (fs::read_to_string(&file)?, "quarkus.index-dependency.app");
        fs::write(
            file,
            format!("{key}.group-id=io.apicurio\n{key}.artifact-id={app}\n{own}"),
        )?;
        maven(&[
            "jar:jar",
            "io.quarkus:quarkus-maven-plugin:2.2.3.Final:build",
        ])
        .map(drop)
    })?;
    let port = free_port()?;
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1"])
        .arg(format!("-Dquarkus.http.port={port}"))
        .arg("-jar")
        .arg(dir.join("target/registry-0-runner.jar"))
        .stdout(Stdio::null());
    Ok((Process::spawn(&mut java)?, format!("127.0.0.1:{port}")))
}
