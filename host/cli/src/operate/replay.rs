//! `wasmill dead-letters replay`.

use anyhow::{Result, ensure};
use tokio::runtime::Handle;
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
    let (manifest, digest) = args.target.load().await?;
    operate(manifest, move |operator| {
        args.replay(operator, &filter, digest)
    })
    .await
}

impl Args {
    fn replay(&self, operator: &Operator, filter: &Filter, digest: Option<String>) -> Result<()> {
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
        if !plan.letters.is_empty() {
            let handler = Handle::current().block_on(self.handler(operator.manifest(), digest))?;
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
        say!(
            "{done} replayed, with {outputs} output(s); {} failed again; {skipped} skipped as overtaken; {before} replayed before",
            count(failed)
        );
        result?;
        ensure!(
            failed == 0,
            "{failed} failed again, and each has a new dead letter"
        );
        Ok(())
    }

    /// A fleet keeps its secrets and files to itself, so those come from the manifest here.
    async fn handler(&self, running: &Manifest, digest: Option<String>) -> Result<Handler> {
        let mut manifest = running.clone();
        if digest.is_some() {
            let own = Manifest::load_offline(self.target.file()?)?;
            (manifest.component, manifest.secrets) = (own.component, own.secrets);
            manifest.allow = own.allow;
        }
        let host = Host::new(EngineConfig {
            source_lines: true,
            ..compile::in_child()?
        })?;
        let handler = host.load(&manifest).await?;
        ensure!(
            digest.is_none_or(|digest| digest == handler.component().digest()),
            "{} is not the component that is deployed: deploy it first, or replay with the one that is",
            manifest.component.display()
        );
        Ok(handler)
    }
}
