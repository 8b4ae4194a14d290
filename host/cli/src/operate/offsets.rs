//! `wasmill offsets`: a group's commits, with their maps decoded.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde_json::json;
use wasmill_runtime::operate::{Destination, Move, Operator, Overview, Progress, Reset};

use super::{Target, count, or_dash};
use crate::terminal::{print_table, say};

/// The most runs of holes in a row of the table.
const SHOWN: usize = 12;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Shows each commit, and the unfinished offsets that its map names
    Show(Show),
    /// Moves the commits of a stopped pipeline, and clears their maps
    Reset(ResetArgs),
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmill offsets show orders/wasmill.toml --json")]
pub struct Show {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object, with every range
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
Without --yes it only shows its plan.

Examples:
  wasmill offsets reset --to 2027-01-01T00:00:00Z
  wasmill offsets reset --to 1200 --topic orders --partition 3 --yes")]
pub struct ResetArgs {
    #[command(flatten)]
    target: Target,
    /// start, end, a time, an offset, or committed to clear the map alone
    #[arg(long, value_name = "WHERE")]
    to: Destination,
    /// Only this input topic
    #[arg(long)]
    topic: Option<String>,
    /// Only this partition; may be repeated
    #[arg(long = "partition", value_name = "N")]
    partitions: Vec<i32>,
    /// Accept that records which run again will change state a second time
    #[arg(long)]
    keep_state: bool,
    /// Carry the plan out
    #[arg(long)]
    yes: bool,
    /// Print the plan as one JSON object
    #[arg(long)]
    json: bool,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Show(Show { target, json }) => {
                show(&target.operate(Operator::overview).await?, json);
                Ok(())
            }
            Self::Reset(args) => {
                let (manifest, _) = args.target.load().await?;
                super::operate(manifest, move |operator| args.reset(operator)).await
            }
        }
    }
}

fn show(overview: &Overview, json: bool) {
    if json {
        let pair = |range: &Range<i64>| [range.start, range.end];
        let partition = |p: &Progress| {
            json!({
                "topic": p.topic, "partition": p.partition, "committed": p.committed,
                "log_start": p.log_start, "log_end": p.log_end,
                "map_bytes": p.map_bytes, "map_refused": p.map_refused,
                "committed_by": p.committed_by,
                "done": Vec::from_iter(p.done.iter().map(pair)),
                "holes": Vec::from_iter(p.hole_ranges().map(|hole| pair(&hole))),
            })
        };
        let partitions = Vec::from_iter(overview.partitions.iter().map(partition));
        let (group, unanswered) = (&overview.group, &overview.unanswered);
        let all = json!({"group": group, "partitions": partitions, "unanswered": unanswered});
        return say!("{all}");
    }
    let row = |p: &Progress| {
        let spell = |hole: Range<i64>| match hole.end - hole.start {
            1 => hole.start.to_string(),
            _ => format!("{}-{}", hole.start, hole.end - 1),
        };
        let mut holes = p.hole_ranges();
        let mut listed = Vec::from_iter(holes.by_ref().take(SHOWN).map(spell));
        listed.extend(
            Some(holes.count())
                .filter(|more| *more > 0)
                .map(|more| format!("and {more} more")),
        );
        vec![
            p.name().to_string(),
            p.log_start.to_string(),
            or_dash(p.committed),
            or_dash(p.done.last().map(|done| done.end - 1)),
            p.log_end.to_string(),
            p.map_bytes.to_string(),
            listed.join(", "),
        ]
    };
    let header = "PARTITION,LOG START,COMMITTED,HIGHEST DONE,LOG END,MAP BYTES,HOLES";
    print_table(header, overview.partitions.iter().map(row));
    show_notes(overview);
}

/// What is amiss or unusual, and does not fit in a row.
pub fn show_notes(overview: &Overview) {
    let predecessor = overview.partitions.iter().find_map(|p| p.committed_by);
    let mut notes = Vec::from_iter(predecessor.map(|name| {
        format!("the group has commits of {name}, which a member takes over as they are shown")
    }));
    for progress in &overview.partitions {
        let name = progress.name();
        let refused = progress.map_refused.as_ref();
        notes
            .extend(refused.map(|reason| format!("the offset map of {name} is refused: {reason}")));
        notes.extend(match progress.committed {
            Some(offset) if offset < progress.log_start => Some(format!(
                "{name} has lost records: the log starts past its commit, at {}",
                progress.log_start
            )),
            Some(offset) if offset > progress.log_end => {
                Some(format!("the commit of {name} is past the log's end"))
            }
            _ => None,
        });
    }
    let unanswered = overview.unanswered.iter();
    notes.extend(unanswered.map(|name| format!("{name} has no leader that answers")));
    if !notes.is_empty() {
        say!("\n{}", notes.join("\n"));
    }
}

impl ResetArgs {
    fn reset(&self, operator: &Operator) -> Result<()> {
        let plan = operator.plan_reset(self.to, |partition| {
            self.topic
                .as_deref()
                .is_none_or(|topic| topic == &*partition.topic)
                && (self.partitions.is_empty() || self.partitions.contains(&partition.index))
        })?;
        let is_planned = |index: &&i32| plan.moves.iter().any(|step| step.partition == **index);
        if let Some(index) = self.partitions.iter().find(|index| !is_planned(index)) {
            anyhow::bail!("the pipeline reads no partition {index}");
        }
        match self.json {
            true => say!("{}", json!(plan)),
            false => show_plan(&plan, operator.manifest().allow.state),
        }
        if self.yes {
            let goes_back = |step: &Move| step.repeats > 0 || step.from.is_none();
            ensure!(
                self.keep_state || plan.changelogs.is_empty() || !plan.moves.iter().any(goes_back),
                "records that run again would change state a second time. Delete {} to start with no state, or accept that with --keep-state",
                plan.changelogs.join(", ")
            );
            operator.reset(&plan)?;
        }
        match (self.json, self.yes, plan.members) {
            (true, ..) => {}
            (_, true, _) => say!("The offsets are reset."),
            (_, _, 0) => say!("Nothing has changed. Add --yes to do it."),
            (_, _, live) => {
                say!("Nothing has changed. Stop the {live} live member(s), and add --yes.")
            }
        }
        Ok(())
    }
}

fn show_plan(plan: &Reset, is_stateful: bool) {
    let row = |step: &Move| {
        let (name, to) = (step.name().to_string(), step.to.to_string());
        vec![
            name,
            or_dash(step.from),
            to,
            count(step.repeats),
            count(step.skips),
        ]
    };
    print_table(
        "PARTITION,FROM,TO,RUN AGAIN,NEVER RUN",
        plan.moves.iter().map(row),
    );
    say!("\nThe offset maps of these partitions are cleared. Outputs that were written stay.");
    match (is_stateful, &plan.changelogs[..]) {
        (false, _) => say!("The pipeline has no state."),
        (true, []) => say!("State starts empty, as it has no changelog."),
        (true, topics) => say!(
            "State stays as it is in {}: a record that runs again changes it again, and one that is skipped never does.",
            topics.join(", ")
        ),
    }
}
