//! Writes outputs and dead letters, and reports on each.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::ClientConfig;

use wasmill_core::Ticket;
use wasmill_record::Message;

use crate::ffi::{Client, Code, Error, Event, Queue, Topic};
use crate::settings::producer_client;
use crate::waves::Waves;
use crate::{Settings, log};

/// librdkafka's own defaults for `batch.size` and `linger.ms`.
const BATCH_BYTES: u64 = 1_000_000;
const LINGER_MS: u64 = 5;

/// Dropping one discards what it holds, and may block for a moment.
pub struct Producer {
    batched: Line,
    /// For messages that must travel alone. Most pipelines never need it.
    single: Option<Line>,
    config: ClientConfig,
    topics: Vec<String>,
    /// Messages that the client would not even queue.
    unqueued: Vec<(Ticket, Undelivered)>,
    waves: Waves,
}

/// One client, with a handle for each topic.
struct Line {
    topics: Vec<Topic>,
    reports: Queue,
    client: Client,
}

pub enum Report {
    Delivery(Ticket, Result<(), Undelivered>),
    /// Something that the client will try to overcome.
    Trouble(String),
}

#[derive(Clone, Debug)]
pub struct Undelivered {
    pub topic: String,
    pub reason: String,
    /// The broker judged the message, or its batch, and will not change its mind.
    pub refused: bool,
}

impl Producer {
    /// `batch_limit` is the largest batch that all of `topics` take.
    pub fn new(settings: &Settings, topics: Vec<String>, batch_limit: usize) -> Result<Self> {
        let mut config = settings.producer();
        let batch_bytes = settings.number("batch.size").unwrap_or(BATCH_BYTES);
        config.set(
            "batch.size",
            batch_bytes.min(batch_limit as u64).max(1).to_string(),
        );
        let linger = settings
            .number("linger.ms")
            .or(settings.number("queue.buffering.max.ms"));
        let linger = Duration::from_millis(linger.unwrap_or(LINGER_MS));
        Ok(Self {
            waves: Waves::new(linger, Instant::now()),
            batched: Line::open(&config, &topics)?,
            single: None,
            config,
            topics,
            unqueued: Vec::new(),
        })
    }

    /// Discards every message and starts afresh, returning the old clients for the caller to drop
    /// where blocking does no harm. Purging alone would leave a gap in the idempotent producer's
    /// sequence numbers, which the broker does not forgive.
    pub fn purge(&mut self) -> Result<impl Send + 'static> {
        self.lines().for_each(|line| line.client.purge());
        self.unqueued.clear();
        self.waves.unanswered = 0;
        let fresh = Line::open(&self.config, &self.topics)?;
        Ok((
            std::mem::replace(&mut self.batched, fresh),
            self.single.take(),
        ))
    }

    /// If messages are better sent later: by when, unless a report wakes the thread first.
    pub fn busy_until(&mut self, now: Instant) -> Option<Instant> {
        self.waves.closed_until(now)
    }

    /// Queues a message for the topic with that index. Its fate comes through [`Producer::poll`].
    #[inline]
    pub fn send(
        &mut self,
        ticket: Ticket,
        topic: usize,
        message: &Message<'_>,
        alone: bool,
    ) -> Result<()> {
        self.waves.unanswered += 1;
        let line = if alone { self.single()? } else { &self.batched };
        let (key, value) = (message.key, message.value);
        if let Err(error) =
            line.topics[topic].produce(key, value, message.headers(), message.timestamp, ticket.0)
        {
            self.unqueued
                .push((ticket, undelivered(self.topics[topic].clone(), error)));
            std::thread::current().unpark();
        }
        Ok(())
    }

    /// Shows `each` what has happened. Returns whether the producer is broken and must be purged;
    /// an error is one that a fresh producer would meet too.
    pub fn poll(&mut self, mut each: impl FnMut(Report)) -> Result<bool> {
        let mut answered = self.unqueued.len();
        for (ticket, undelivered) in self.unqueued.drain(..) {
            each(Report::Delivery(ticket, Err(undelivered)));
        }
        let mut broken = false;
        for line in self.lines() {
            while let Some(event) = line.reports.poll(Duration::ZERO) {
                match event {
                    Event::Deliveries(reports) => reports.for_each_delivery(|token, result| {
                        let result = result.map_err(|(topic, error)| undelivered(topic, error));
                        answered += 1;
                        each(Report::Delivery(Ticket(token), result));
                    }),
                    Event::Error(error) => {
                        match line.client.fatal_error() {
                            Some(fatal) if fatal.code == Code::ClusterAuthorizationFailed => {
                                bail!("the broker does not allow idempotent writes: {fatal}")
                            }
                            fatal => broken |= fatal.is_some(),
                        }
                        each(Report::Trouble(error.text));
                    }
                    Event::Log {
                        level,
                        facility,
                        text,
                    } => log::forward(level, &facility, &text),
                    _ => {}
                }
            }
        }
        self.waves.unanswered -= answered;
        Ok(broken)
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        [&self.batched].into_iter().chain(&self.single)
    }

    fn single(&mut self) -> Result<&Line> {
        let line = match self.single.take() {
            Some(line) => line,
            None => {
                let mut config = self.config.clone();
                config
                    .remove("queue.buffering.max.ms")
                    .set("linger.ms", "0");
                config.set("batch.num.messages", "1");
                // A topic's limit is on compressed bytes, so a record that its producer got in by
                // compressing it has to be compressed at least as well on its way out.
                config
                    .remove("compression.codec")
                    .set("compression.type", "zstd");
                config.set("compression.level", "12");
                Line::open(&config, &self.topics)?
            }
        };
        Ok(self.single.insert(line))
    }
}

impl Line {
    fn open(config: &ClientConfig, topics: &[String]) -> Result<Self> {
        let client = producer_client(config)?;
        Ok(Self {
            topics: topics
                .iter()
                .map(|name| Topic::new(&client, name))
                .collect::<Result<_, _>>()?,
            reports: Queue::events(&client).waking_this_thread(),
            client,
        })
    }
}

fn undelivered(topic: String, error: Error) -> Undelivered {
    let refused = matches!(
        error.code,
        Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp
    );
    Undelivered {
        topic,
        reason: error.text,
        refused,
    }
}
