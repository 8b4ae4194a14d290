//! The commands behind `cargo xtask languages`.

use std::path::absolute;

use anyhow::{Context, Result, bail};
use tokio::runtime::Runtime;
use wasmill_conformance::{build, measure, soak};
use wasmill_e2e::use_binary;
use wasmill_toolchain::Language;

const USAGE: &str = "\
Usage: cargo xtask languages COMMAND [LANGUAGE...]

  build      create, build and lint each language's template and test handlers
  examples   build and lint the examples
  soak       pass a million records through each language under a small memory limit (after build)
  measure    print the table of docs/languages.md (after build)

  --wasmill PATH    the binary to use; for measure, by default a new release build";

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let command = args.next().unwrap_or_default();
    let mut languages: Vec<Language> = Vec::new();
    while let Some(arg) = args.next() {
        match &*arg {
            "--wasmill" => use_binary(absolute(args.next().context(USAGE)?)?),
            name => languages.push(name.parse()?),
        }
    }
    if languages.is_empty() {
        languages.extend(Language::ALL);
    }
    match &*command {
        "build" => languages.into_iter().try_for_each(build::handlers),
        "examples" => languages.into_iter().try_for_each(build::examples),
        "measure" => measure::print_table(&languages),
        "soak" => {
            for language in languages {
                let report = Runtime::new()?.block_on(soak::run(language, 1_000_000))?;
                println!("{language:<8}{report}");
            }
            Ok(())
        }
        _ => bail!(USAGE),
    }
}
