//! `wasmill dead-letters`: choosing letters, listing them, and saving them as cases.

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use wasmill_record::Record;
use wasmill_runtime::operate::{Filter, Letter, LetterId, Operator};

use super::{Target, count, parse_time, replay};
use crate::cases::{Bytes, CaseFile};
use crate::logging::printable;
use crate::terminal::{self, say};

/// Lines are printed in lots of this many bytes.
const LOT: usize = 32 << 10;
/// The most characters of a key and of an error in a line.
const WIDTHS: (usize, usize) = (60, 160);
const MOST_CASES: usize = 1_000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Shows the dead letters that have not been replayed
    List(List),
    /// Runs dead letters through this pipeline's handler again, in this process
    Replay(replay::Args),
    /// Adds dead letters to a file of cases for `wasmill test`
    Save(Save),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which letters")]
pub struct Choice {
    /// The letter with this ID; may be repeated
    #[arg(long = "id", value_name = "ID", value_delimiter = ',')]
    ids: Vec<LetterId>,
    /// Those that failed from this time on, or within this span, such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<i64>,
    /// Those that failed before this time, or longer ago than this span
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<i64>,
    /// Those with this cause; may be repeated
    #[arg(long = "cause", value_name = "CAUSE", value_delimiter = ',', value_parser = causes())]
    causes: Vec<String>,
    /// Those with this key
    #[arg(long)]
    key: Option<String>,
    /// KEY is in Base64
    #[arg(long, requires = "key")]
    base64: bool,
    /// Only the first so many
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wasmill dead-letters list --since 2h --cause trap
  wasmill dead-letters list orders --tenant acme --key c-17 --json")]
pub struct List {
    #[command(flatten)]
    target: Target,
    /// Also those that have been replayed
    #[arg(long)]
    all: bool,
    /// Print a JSON object for each, with the whole record and error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
#[command(after_help = "\
A saved case expects success with no output. Mend the handler, then run `wasmill test --update`.

Example:
  wasmill dead-letters save --id 17")]
pub struct Save {
    #[command(flatten)]
    target: Target,
    /// The file to add to [default: cases.jsonl beside the manifest]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
}

/// A record as a case spells it.
#[derive(Serialize)]
struct Input<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: Option<i64>,
    key: Bytes,
    value: Bytes,
    headers: Vec<(Bytes, Bytes)>,
}

#[derive(Serialize)]
struct Listed<'a> {
    id: String,
    failed_ms: i64,
    cause: &'a str,
    attempts: u32,
    replayed: bool,
    #[serde(flatten)]
    input: Input<'a>,
    error: &'a str,
    component: &'a str,
}

#[derive(Serialize)]
struct Case<'a> {
    name: String,
    input: Input<'a>,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List(args) => {
                let filter = Filter {
                    with_replayed: args.all,
                    ..args.choice.filter()?
                };
                let json = args.json;
                (args.target)
                    .operate(move |operator| list(operator, &filter, json))
                    .await
            }
            Self::Replay(args) => replay::run(args).await,
            Self::Save(args) => args.run().await,
        }
    }
}

impl Choice {
    pub fn filter(&self) -> Result<Filter> {
        let bytes = |key: &String| match self.base64 {
            true => BASE64_STANDARD.decode(key).context("the key is not Base64"),
            false => Ok(key.clone().into_bytes()),
        };
        Ok(Filter {
            ids: self.ids.clone(),
            since_ms: self.since,
            until_ms: self.until,
            causes: self.causes.clone(),
            key: self.key.as_ref().map(bytes).transpose()?,
            with_replayed: false,
            limit: self.limit.map(NonZeroUsize::get),
        })
    }
}

fn causes() -> Vec<&'static str> {
    let kinds = wasmill_sandbox::FailureKind::ALL.map(|kind| kind.name());
    kinds.into_iter().chain(["refused"]).collect()
}

fn list(operator: &Operator, filter: &Filter, json: bool) -> Result<()> {
    let (mut lot, mut shown) = (String::new(), 0_u64);
    let print = |lot: &mut String| {
        if let Some(lines) = lot.strip_suffix('\n') {
            say!("{lines}");
        }
        lot.clear();
    };
    let passed = operator.letters(filter, |letter| {
        if shown == 0 && !json {
            writeln!(
                lot,
                "{:<8}  {:<20}  {:<8}  RECORD, KEY AND ERROR",
                "ID", "FAILED", "CAUSE"
            )?;
        }
        shown += 1;
        match json {
            true => writeln!(lot, "{}", serde_json::to_string(&Listed::new(&letter))?)?,
            false => write_line(&mut lot, &letter)?,
        }
        if lot.len() >= LOT {
            print(&mut lot);
        }
        Ok(match terminal::is_lost() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        })
    });
    print(&mut lot);
    let passed = passed?;
    if !json {
        let mut summary = format!("{} dead letter(s)", count(shown));
        for (number, what) in [
            (
                passed.replayed,
                "more have been replayed, which --all shows",
            ),
            (
                passed.foreign,
                "record(s) in the topic are not this pipeline's letters",
            ),
        ] {
            if number > 0 {
                write!(summary, "; {} {what}", count(number))?;
            }
        }
        say!("{summary}");
    }
    Ok(())
}

fn write_line(out: &mut String, letter: &Letter) -> std::fmt::Result {
    let time = jiff::Timestamp::from_second(letter.failed_ms / 1000).unwrap_or_default();
    let (cause, error) = (
        brief(&letter.cause, WIDTHS.0),
        brief(&letter.error, WIDTHS.1),
    );
    let replayed = if letter.replayed { "(replayed) " } else { "" };
    let (id, record) = (letter.id, place(letter));
    writeln!(
        out,
        "{id:<8}  {time}  {cause:<8}  {replayed}{record}: {error}"
    )
}

/// Where its record came from, and its key.
pub fn place(letter: &Letter) -> String {
    let key = match letter
        .record
        .key()
        .map(|key| str::from_utf8(key).map_err(|_| key))
    {
        None => "no key".into(),
        Some(Ok(text)) => format!("key \"{}\"", brief(text, WIDTHS.0)),
        Some(Err(bytes)) => format!(
            "key (base64) {}",
            brief(&BASE64_STANDARD.encode(bytes), WIDTHS.0)
        ),
    };
    let origin = brief(&letter.origin.to_string(), 300);
    format!("{origin} offset {}, {key}", letter.record.offset())
}

/// On one line, with nothing that a terminal would obey.
pub fn brief(text: &str, width: usize) -> String {
    let end = text.char_indices().nth(width).map(|(at, _)| at);
    let (kept, dots) = end.map_or((text, ""), |end| (&text[..end], "..."));
    match kept.contains(char::is_control) {
        true => printable(kept).replace('\n', "\\n") + dots,
        false => kept.to_owned() + dots,
    }
}

impl<'a> Input<'a> {
    fn new(letter: &'a Letter) -> Self {
        let record: &Record = &letter.record;
        let header = |(name, value)| (Bytes::exactly(Some(name)), Bytes::exactly(value));
        Self {
            topic: &letter.origin.topic,
            partition: letter.origin.index,
            offset: record.offset(),
            timestamp: record.timestamp(),
            key: Bytes::exactly(record.key()),
            value: Bytes::exactly(record.value()),
            headers: record.headers().map(header).collect(),
        }
    }
}

impl<'a> Listed<'a> {
    fn new(letter: &'a Letter) -> Self {
        Self {
            id: letter.id.to_string(),
            failed_ms: letter.failed_ms,
            cause: &letter.cause,
            attempts: letter.attempts,
            replayed: letter.replayed,
            input: Input::new(letter),
            error: &letter.error,
            component: &letter.component,
        }
    }
}

impl Save {
    async fn run(self) -> Result<()> {
        let filter = Filter {
            with_replayed: !self.choice.ids.is_empty(),
            ..self.choice.filter()?
        };
        let path = match self.cases {
            Some(path) => path,
            None => self.target.file()?.with_file_name("cases.jsonl"),
        };
        let gather = move |operator: &Operator| {
            let (mut cases, mut bytes) = (Vec::new(), 0);
            operator.letters(&filter, |letter| {
                let case = Case {
                    name: format!("dead letter {}: {}", letter.id, brief(&letter.error, WIDTHS.0)),
                    input: Input::new(&letter),
                };
                let line = CaseFile::spell(&case)?;
                bytes += line.len();
                cases.push(line);
                ensure!(
                    cases.len() <= MOST_CASES && bytes <= CaseFile::MOST_BYTES,
                    "that is too many letters for a file of cases: choose fewer, as with --id or --limit"
                );
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(cases)
        };
        let cases = self.target.operate(gather).await?;
        ensure!(
            !cases.is_empty(),
            "there is no such dead letter; `wasmill dead-letters list` shows them"
        );
        let added = CaseFile::append(&path, &cases)?;
        say!(
            "{added} case(s) added to {}. They hold real records, so look before you share them.",
            path.display()
        );
        Ok(())
    }
}
