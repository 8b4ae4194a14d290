//! `wasmill dev`: a project on the embedded broker, swapped and fed again on each save.

mod revision;
mod watch;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use wasmill_runtime::{Host, Pipeline, Until};

use self::revision::{Revision, Revisions};
use crate::playground::{self, Playground};
use crate::project::Project;
use crate::signals::Signals;
use crate::terminal::{self, say};

const REFRESH: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmill dev orders")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    /// Read the real secrets and send HTTP requests, in place of stand-ins and the cases' replies
    #[arg(long)]
    live: bool,
    /// The broker's loopback port; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
}

pub async fn run(args: Args) -> Result<()> {
    let mut signals = Signals::listen()?;
    // Any later mistake can be put right while this runs, but not the choice of folder.
    args.project.manifest()?;
    let host = Host::new(Default::default())?;
    let revisions = Revisions::new(args.project, host.engine().clone(), args.live);
    let mut session = Session {
        running: None,
        playground: Playground::start()?,
        host,
    };
    let address = session.playground.open(args.port).await?;
    say!("The embedded broker is at {address}");
    say!("Any Kafka client can connect to it. Ctrl-C ends it.");
    tokio::select! {
        never = session.serve(revisions) => match never {},
        () = signals.stop() => {}
        () = terminal::lost() => {}
    }
    tokio::select! {
        result = session.stop() => result,
        // The second request ends the process.
        () = signals.stop() => Ok(()),
    }
}

struct Session {
    /// With the [`Revision::outline`] that it was started for.
    running: Option<(Pipeline, String)>,
    playground: Playground,
    host: Host,
}

impl Session {
    async fn serve(&mut self, mut revisions: Revisions) -> Infallible {
        loop {
            let revision = tokio::select! {
                revision = revisions.next() => revision,
                never = self.print_results() => match never {},
            };
            if let Err(error) = async { self.apply(revision?).await }.await {
                terminal::report(&error);
                match self.running {
                    Some(_) => say!("\nKeeping the running component until the next save."),
                    None => say!("\nWaiting for the next save."),
                }
            }
        }
    }

    async fn apply(&mut self, mut revision: Revision) -> Result<()> {
        self.playground.adopt(&mut revision.manifest)?;
        let outline = revision.outline();
        let Revision {
            manifest,
            handler,
            samples,
        } = revision;
        let digest = handler.component().digest().to_owned();
        let verb = match &self.running {
            Some((pipeline, running)) if *running == outline => {
                pipeline.swap(handler);
                // The answer comes after the swap, so no sample meets the old component.
                pipeline.status().await?;
                "Swapped to"
            }
            _ => {
                self.stop().await?;
                let pipeline = self.host.start(&manifest, handler, Until::Stopped).await?;
                self.running = Some((pipeline, outline));
                "Running"
            }
        };
        let count: usize = samples.values().map(Vec::len).sum();
        let topics = manifest.input.topics.join(", ");
        say!("\n{verb} {digest:.19} on {topics}. Samples: {count}");
        for (topic, records) in &samples {
            self.playground.write(topic, records)?;
        }
        Ok(())
    }

    async fn print_results(&mut self) -> Infallible {
        loop {
            for (topic, record) in self.playground.results(Duration::ZERO) {
                let key = playground::show(record.key());
                say!("{topic}  {key}  {}", playground::describe(&record));
            }
            let Some((pipeline, _)) = &self.running else {
                return std::future::pending().await;
            };
            if let Ok(Err(error)) = tokio::time::timeout(REFRESH, pipeline.wait()).await {
                terminal::report(&error);
                say!("\nThe pipeline has ended. The next save starts it again.");
                self.running = None;
            }
        }
    }

    async fn stop(&mut self) -> Result<()> {
        let Some((pipeline, _)) = self.running.take() else {
            return Ok(());
        };
        pipeline.shut_down();
        pipeline.wait().await
    }
}
