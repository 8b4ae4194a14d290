//! Each language's linter and type checker, on a built project and on the copy of the SDK in it.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use wasmill_toolchain::Language;
use wasmill_toolchain::tools::{from_npm, from_pypi, output, run, tsc, zig};

use crate::build::share_crates;
use crate::target_dir;

const SDK: &str = ".wasmill/sdk";

pub fn check(language: Language, dir: &Path) -> Result<()> {
    let command = |program: &dyn AsRef<OsStr>, args: &str| {
        let mut command = Command::new(program);
        command.args(args.split_whitespace()).current_dir(dir);
        command
    };
    match language {
        Language::Rust => {
            run(&mut command(&"cargo", "fmt --check"))?;
            let clippy = "clippy --quiet --release --target wasm32-wasip2 -- -D warnings";
            run(share_crates(&mut command(&"cargo", clippy)))
        }
        Language::JavaScript | Language::TypeScript => {
            // `wasmill build` has checked a TypeScript project's types.
            if language == Language::JavaScript {
                run(command(&"node", "")
                    .arg(tsc()?)
                    .args(["--project", "jsconfig.json"]))?;
            }
            let oxlint = from_npm(&["oxlint@1.100.0"])?.join("oxlint/bin/oxlint");
            // Files by name, as it would pass over a folder that git ignores.
            let files = dir.read_dir()?.chain(dir.join(SDK).read_dir()?).flatten();
            let is_code =
                |extension: &OsStr| ["js", "mjs", "ts"].iter().any(|code| extension == *code);
            let files =
                (files.map(|file| file.path())).filter(|f| f.extension().is_some_and(is_code));
            run(command(&"node", "")
                .arg(oxlint)
                .args(["--deny-warnings", "--no-ignore"])
                .args(files))
        }
        Language::Python => {
            let ruff = from_pypi("ruff==0.17.8")?.join("bin/ruff");
            for action in ["check", "format --diff"] {
                let flags = "--quiet --no-cache --no-respect-gitignore --target-version=py314";
                run(&mut command(
                    &ruff,
                    &format!("{action} {flags} handler.py {SDK}"),
                ))?;
            }
            // The generated bindings and the libraries are read, but not judged.
            let mypy =
                "-m mypy --strict --follow-imports=silent --python-version=3.14 --no-error-summary";
            run(command(&"python3", &format!("{mypy} handler.py {SDK}"))
                .env("PYTHONPATH", from_pypi("mypy==2.5.0")?)
                .env("MYPY_CACHE_DIR", target_dir().join("mypy")))
        }
        Language::Go => {
            let changes = output(&mut command(&"gofmt", "-d ."))?;
            ensure!(
                changes.is_empty(),
                "gofmt asks for these changes:\n{changes}"
            );
            let vet = "vet -trimpath . wasmill/...";
            run(command(&"go", vet).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]))
        }
        Language::C => {
            let flags = "cc --target=wasm32-wasi -std=gnu11 -Wall -Wextra -Wpedantic -Werror -c";
            let zig = zig()?;
            for file in ["handler.c", ".wasmill/sdk/wasmill.c", ".wasmill/sdk/http.c"] {
                run(&mut command(
                    &zig,
                    &format!("{flags} -I{SDK} {file} -o .wasmill/lint.o"),
                ))?;
            }
            Ok(())
        }
    }
}
