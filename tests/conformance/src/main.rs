//! The commands behind `cargo xtask languages`.

use anyhow::{Result, bail};
use wasmill_conformance::{build, measure, soak};
use wasmill_toolchain::Language;

/// As in the `wasmill` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "\
Usage: cargo xtask languages COMMAND [LANGUAGE...]

  build      create, build and lint each language's template and test handlers
  examples   build and lint the examples
  soak       pass a million records through each language under a small memory limit (after build)
  measure    print the table of docs/languages.md (after build)";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let command = args.next().unwrap_or_default();
    let mut languages: Vec<Language> = args.map(|name| name.parse()).collect::<Result<_>>()?;
    if languages.is_empty() {
        languages.extend(Language::ALL);
    }
    match &*command {
        "build" => languages.into_iter().try_for_each(build::handlers),
        "examples" => languages.into_iter().try_for_each(build::examples),
        "measure" => measure::print_table(&languages).await,
        "soak" => {
            for language in languages {
                println!("{language:<8}{}", soak::run(language, 1_000_000).await?);
            }
            Ok(())
        }
        _ => bail!(USAGE),
    }
}
