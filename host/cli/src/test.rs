//! `wasmill test`: a project's cases, through the real sandbox and with no broker.

use anyhow::{Context, Result, ensure};
use wasmill_sandbox::Engine;

use crate::cases::{self, CaseFile, States};
use crate::logging::printable;
use crate::project::Project;
use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = r#"Each line of the case file is one case:
  {"input": {"key": "k", "value": "text"}, "expect": [{"value": "TEXT"}]}
  {"input": {"value": {"json": {"id": 1}}}, "fails": "reject"}

Example:
  wasmill test orders --update"#)]
pub struct Args {
    #[command(flatten)]
    project: Project,
    /// Rewrite the expectations that are not met, to fit what the handler does
    #[arg(long)]
    update: bool,
}

pub async fn run(Args { project, update }: Args) -> Result<()> {
    let (manifest, path) = (project.manifest()?, project.cases_path());
    let file = CaseFile::read(&path)?;
    ensure!(
        !file.entries.is_empty(),
        "{} has no cases: add a line such as {{\"input\": {{\"value\": \"a\"}}}}, and run `wasmill test --update`",
        path.display()
    );
    project.build(&manifest).await?;
    let component = Engine::new(Default::default())?.load(&manifest.component)?;

    let unmet = if update { "updated" } else { "FAILED" };
    let (mut states, mut revisions) = (States::default(), Vec::new());
    for entry in &file.entries {
        let case = &entry.case;
        let outcome = cases::trial(case, &manifest, &component, &mut states).await;
        let outcome = outcome.with_context(|| entry.place.clone())?;
        let expected = case.expectations();
        let found = cases::revise(case, &outcome, &manifest.output.topics);
        let verdict = if found == expected { "ok" } else { unmet };
        let name = case.name.as_deref().unwrap_or_default().replace('\n', " ");
        say!(
            "{}",
            printable(&format!("{verdict:<8}{}  {name}", entry.place)).trim_end()
        );
        if found != expected {
            let mut report = format!("- expected, + found\n{}", cases::diff(&expected, &found)?);
            if let Some(failure) = outcome.failure {
                report += &format!("{}: {failure}", failure.kind.name());
            }
            for line in printable(&report).lines() {
                say!("{:8}{line}", "");
            }
            revisions.push((entry, found));
        }
    }

    let (count, unmet_count) = (file.entries.len(), revisions.len());
    if update && unmet_count > 0 {
        file.update(&revisions)?;
    }
    say!(
        "\n{} passed, {unmet_count} {}",
        count - unmet_count,
        unmet.to_lowercase()
    );
    ensure!(
        update || unmet_count == 0,
        "{unmet_count} of {count} cases failed; if the handler is right, run `wasmill test --update`"
    );
    Ok(())
}
