//! `wasmill dead-letters replay`.

use std::io::Write;

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use wasmill_fleet::Download;
use wasmill_runtime::operate::{Filter, Operator, Outcome};
use wasmill_runtime::{Host, Manifest};
use wasmill_sandbox::{EngineConfig, Handler};

use super::dead_letters::{Choice, brief, place};
use super::{Target, count, operate};
use crate::compile;
use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "\
Each letter gets one attempt. One that fails again becomes a new dead letter, and the exit status is 1.

Examples:
  wasmill dead-letters replay --since 2h --dry-run
  wasmill dead-letters replay --id 17 --overtaken replay")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Show what would be replayed, and neither call the handler nor write anything
    #[arg(long)]
    dry_run: bool,
    /// Write the records to the input again, for the pipeline to run; one with state needs this
    #[arg(long)]
    via_input: bool,
    /// What to do with a letter if a later record of its key may already have run
    #[arg(long, value_enum, default_value_t)]
    overtaken: IfOvertaken,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum IfOvertaken {
    /// Replay nothing
    #[default]
    Refuse,
    /// Leave it, and replay the others
    Skip,
    /// Replay it, though its outputs could overwrite newer ones
    Replay,
}

pub async fn run(args: Args) -> Result<()> {
    let filter = args.choice.filter()?;
    let (manifest, deployed) = args.target.load().await?;
    operate(manifest, move |operator| {
        args.replay(operator, &filter, deployed)
    })
    .await
}

impl Args {
    fn replay(
        &self,
        operator: &Operator,
        filter: &Filter,
        deployed: Option<Download>,
    ) -> Result<()> {
        if !self.via_input {
            operator.check_callable()?;
        }
        let search = self.dry_run || self.overtaken != IfOvertaken::Replay;
        let mut plan = operator.plan_replay(filter, search)?;
        let overtaken = plan
            .letters
            .iter()
            .filter(|c| c.overtaken.is_some())
            .count();
        let (all, before) = (count(plan.letters.len()), count(plan.replayed_before));
        if self.dry_run {
            for chosen in &plan.letters {
                let note = chosen.overtaken.map(|why| format!(": {why}"));
                let (id, place) = (chosen.letter.id, place(&chosen.letter));
                say!("{id:<8}  {place}{}", note.unwrap_or_default());
            }
            let overtaken = count(overtaken);
            say!(
                "{all} to replay, of which {overtaken} may be overtaken; {before} replayed before. Nothing has changed."
            );
            return Ok(());
        }
        ensure!(
            overtaken == 0 || self.overtaken != IfOvertaken::Refuse,
            "nothing was replayed: for {} of {all} letter(s) a later record of the key may already have run, so a replay could overwrite newer data. --dry-run shows which; add `--overtaken skip` or `--overtaken replay`",
            count(overtaken)
        );
        plan.letters.retain(|chosen| chosen.overtaken.is_none());
        let (mut done, mut outputs, mut failed) = (0_u64, 0, 0_u64);
        let mut result = Ok(());
        if self.via_input && !plan.letters.is_empty() {
            result = operator.requeue(&plan, |_| done += 1);
        } else if !plan.letters.is_empty() {
            let handler =
                Handle::current().block_on(self.handler(operator.manifest(), deployed))?;
            result = operator.replay(&plan, &handler, |letter, outcome| match outcome {
                Outcome::Done { outputs: written } => {
                    (done, outputs) = (done + 1, outputs + written)
                }
                Outcome::Failed { cause, message } => {
                    failed += 1;
                    let (id, place, message) = (letter.id, place(letter), brief(&message, 160));
                    say!("{id:<8}  {place} failed again: {cause}: {message}");
                }
            });
        }
        let [done, outputs, skipped] = [done, outputs as u64, overtaken as u64].map(count);
        let fate = match self.via_input {
            true => "written to the input again".into(),
            false => format!(
                "replayed, with {outputs} output(s); {} failed again",
                count(failed)
            ),
        };
        say!("{done} {fate}; {skipped} skipped as overtaken; {before} replayed before");
        result?;
        ensure!(
            failed == 0,
            "{failed} failed again, and each has a new dead letter"
        );
        Ok(())
    }

    /// A fleet keeps its secrets, files and registry to itself, so those come from the manifest here.
    async fn handler(&self, running: &Manifest, deployed: Option<Download>) -> Result<Handler> {
        let mut manifest = running.clone();
        let mut fetched = None;
        if let Some(deployed) = deployed {
            let file = self.target.file()?;
            let own = Manifest::load_offline(&file)?;
            ensure!(
                (running.name.split_once('.')).is_some_and(|(_, name)| name == own.name),
                "{} is the manifest of `{}`, and a replay needs this pipeline's own for its secrets and files: name that one",
                file.display(),
                own.name
            );
            let component = fetched.insert(NamedTempFile::with_suffix(".wasm")?);
            component.write_all(&deployed.fetch().await?)?;
            manifest.component = component.path().into();
            (manifest.secrets, manifest.allow) = (own.secrets, own.allow);
            if manifest.schemas.is_used() {
                let own = Manifest::load(&file)?;
                manifest.registry = own.registry;
                manifest.overlay_kafka(own.kafka, "".as_ref())?;
            }
        }
        let host = Host::new(EngineConfig {
            source_lines: true,
            ..compile::in_child()?
        })?;
        host.load(&manifest).await
    }
}
