//! JavaScript and TypeScript: the SDK's `build.mjs` bundles the handler and embeds it in QuickJS.

use std::fs;

use anyhow::{Context, Result};

use crate::Language;
use crate::project::Project;
use crate::tools::{from_npm, npm_install, run, tsc};

const TOOLS: &[&str] = &[
    "componentize-qjs@0.5.0",
    "esbuild@0.28.2",
    "promise-polyfill@8.3.0",
];

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let packages = project.dir.join("node_modules");
    let lists = ["package.json", "package-lock.json"];
    project.install_if_changed(&lists, &packages, || run(&mut npm_install(&project.dir)))?;
    if project.language == Language::TypeScript {
        run(project.command("node").arg(tsc()?).args(["--project", "."]))
            .context("the handler does not pass the type check")?;
    }
    // A project that depends on the SDK's package has chosen that version.
    let own = Some(packages.join("wasmill/sdk")).filter(|sdk| sdk.is_dir());
    let sdk = own.unwrap_or_else(|| project.work("sdk"));
    let component = project.work("component.wasm");
    run(project
        .command("node")
        .arg(sdk.join("build.mjs"))
        .arg(from_npm(TOOLS)?)
        .arg(project.language.layout().marker)
        .arg(&component))?;
    Ok(fs::read(component)?)
}
