//! Python: componentize-py snapshots CPython with the handler's imports loaded.

mod leaks;

use std::fs;

use anyhow::{Context, Result};

use crate::component::{PER_BATCH, PER_RECORD};
use crate::project::Project;
use crate::tools::{from_pypi, pip_install, run};

/// [`leaks`] depends on this very version.
const COMPONENTIZE: &str = "componentize-py==0.25.1";
/// The CPython that it embeds.
const PYTHON: &str = "3.14";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let environment = project.work("python");
    let packages = environment.join("lib/site-packages");
    project.install_if_changed(&["requirements.txt"], &packages, || {
        _ = fs::remove_dir_all(&packages);
        // Only pip need understand it: it also reads UTF-16, as PowerShell writes it.
        let list = fs::read(project.dir.join("requirements.txt")).unwrap_or_default();
        if code_lines(&String::from_utf8_lossy(&list)).next().is_none() {
            return Ok(());
        }
        run(pip_install(&packages)
            .current_dir(&project.dir)
            .args(["--platform=any", "--python-version", PYTHON])
            .args(["--requirement", "requirements.txt"]))
        .context("cannot install requirements.txt; a handler can use only pure-Python wheels")
    })?;
    fs::create_dir_all(&packages)?;

    let source = fs::read(project.dir.join("handler.py"))?;
    let is_batch = code_lines(&String::from_utf8_lossy(&source)).any(binds_handle_batch);
    let tool = from_pypi(COMPONENTIZE)?;
    let componentize = || {
        let mut command = project.command("python3");
        command
            .arg(tool.join("bin/componentize-py"))
            .args(["--quiet", "--wit-path=.wasmill/wit", "--world"])
            .arg(if is_batch { PER_BATCH } else { PER_RECORD })
            .env("PYTHONPATH", &tool)
            .env("RUST_BACKTRACE", "0")
            // Otherwise whatever is installed on this machine could be imported.
            .env("VIRTUAL_ENV", &environment);
        command
    };

    // Only editors and type checkers read these.
    let bindings = project.work("bindings");
    _ = fs::remove_dir_all(&bindings);
    run(componentize().arg("bindings").arg(bindings))?;

    let component = project.work("component.wasm");
    // A project that depends on the SDK's wheel has chosen that version.
    let sdk = match packages.join("wasmill_entry.py").exists() {
        true => packages,
        false => project.work("sdk"),
    };
    run(componentize()
        .args(["componentize", "wasmill_entry", "--python-path"])
        .arg(sdk)
        .args(["--python-path=.", "--output"])
        .arg(&component))?;
    leaks::mend(&fs::read(component)?).context("cannot mend componentize-py's runtime")
}

/// Whether a line defines, assigns or imports that name at the top level, and does not just
/// mention it.
fn binds_handle_batch(line: &str) -> bool {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let words: Vec<_> = line
        .split(|c| !is_name(c))
        .filter(|w| !w.is_empty())
        .collect();
    line.starts_with(is_name)
        && match words[..] {
            ["def", "handle_batch", ..] => true,
            ["handle_batch", ..] => line.contains('='),
            ["from", ..] => words.contains(&"import") && words.contains(&"handle_batch"),
            _ => false,
        }
}

fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    (lines.filter_map(|line| line.split('#').next())).filter(|code| !code.trim().is_empty())
}
