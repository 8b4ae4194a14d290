//! Writes a few messages at a time, and waits for each lot.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use wasmill_record::Message;

use crate::Settings;
use crate::client::{producer_client, transactional_client};
use crate::ffi::{Client, Event, Queue, Topic};
use crate::transactor::check_fatal;

/// For each wait on the broker.
const PATIENCE: Duration = Duration::from_secs(30);

/// Unlike a pipeline's producer it blocks, and gives up. After an error it is of no more use.
pub struct Writer {
    topics: Vec<Topic>,
    reports: Queue,
    client: Client,
    unanswered: usize,
    /// `None` if it has no transactions.
    has_begun: Option<bool>,
}

pub struct WriterOptions {
    /// Makes each lot a transaction, and fences an earlier writer with the same id.
    pub transactional_id: Option<String>,
    /// The largest batch that all the topics take.
    pub batch_limit: usize,
    /// Some message may fit only if it is compressed hard.
    pub compress: bool,
}

impl Writer {
    pub fn open(settings: &Settings, topics: &[String], options: WriterOptions) -> Result<Self> {
        let id = options.transactional_id.as_deref();
        let mut config = settings.producer(options.batch_limit, id);
        if options.compress {
            config.compress_hard();
        }
        let client = match id {
            None => producer_client(&config)?,
            Some(_) => {
                let client = transactional_client(&config)?;
                client.await_broker(PATIENCE / 10);
                let begun = client.init_transactions(PATIENCE);
                client.fatal_error().iter().try_for_each(check_fatal)?;
                begun.context("cannot begin a transaction")?;
                client
            }
        };
        let handles = topics.iter().map(|name| Topic::new(&client, name));
        Ok(Self {
            topics: handles.collect::<Result<_, _>>()?,
            reports: Queue::events(&client),
            client,
            unanswered: 0,
            has_begun: id.map(|_| false),
        })
    }

    /// Queues a message for the topic with that index.
    pub fn send(&mut self, topic: usize, message: &Message<'_>) -> Result<()> {
        self.send_to(topic, None, message)
    }

    /// With no partition, the key decides.
    pub fn send_to(
        &mut self,
        topic: usize,
        partition: Option<i32>,
        message: &Message<'_>,
    ) -> Result<()> {
        if self.has_begun == Some(false) {
            // A late copy of that request could end this transaction halfway.
            ensure!(
                !self.client.has_strays(),
                "a transactional request went unanswered"
            );
            self.client.begin_transaction()?;
            self.has_begun = Some(true);
        }
        let (key, value, headers) = (message.key, message.value, message.headers());
        self.topics[topic].produce(partition, key, value, headers, message.timestamp, 0)?;
        self.unanswered += 1;
        Ok(())
    }

    /// Waits until all that was sent is acknowledged.
    pub fn flush(&mut self) -> Result<()> {
        let (deadline, mut trouble) = (Instant::now() + PATIENCE, None);
        while self.unanswered > 0 {
            let mut failure = None;
            match self
                .reports
                .poll(deadline.saturating_duration_since(Instant::now()))
            {
                Some(Event::Deliveries(reports)) => reports.for_each_delivery(|_, result| {
                    self.unanswered -= 1;
                    if let Err((topic, error)) = result {
                        failure.get_or_insert(anyhow!("cannot write to `{topic}`: {error}"));
                    }
                }),
                Some(Event::Error(error)) => trouble = Some(error.text),
                Some(_) => {}
                None => {
                    let trouble = trouble.as_deref().unwrap_or("no answer");
                    bail!("the broker did not acknowledge a write within {PATIENCE:?}: {trouble}")
                }
            }
            failure.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Flushes, and commits the transaction if there is one.
    pub fn commit(&mut self) -> Result<()> {
        self.flush()?;
        if self.has_begun == Some(true) {
            (self.client.commit_transaction(PATIENCE)).context("cannot commit the transaction")?;
            self.has_begun = Some(false);
        }
        Ok(())
    }
}

impl Drop for Writer {
    /// Closing would otherwise wait for what a failure has left unsent.
    fn drop(&mut self) {
        self.client.purge();
    }
}
