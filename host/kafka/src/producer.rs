//! Writes outputs and dead letters, and reports on each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::producer::Producer as _;

use wasmill_core::{CommitError, Epoch, Offset, Partition, Ticket};
use wasmill_record::Message;

use crate::client::{Config, producer_client, transactional_client};
use crate::ffi::{Client, Code, Error, Event, Queue, Topic};
use crate::transactor::{Ending, Stage, Transactor, check_fatal};
use crate::waves::Waves;
use crate::{Denied, Settings, drop_elsewhere, log};

/// librdkafka's own default for `linger.ms`.
const LINGER_MS: u64 = 5;
/// Two of these, and the client asks for its id by itself.
const HASTE: Duration = Duration::from_millis(250);
const ID: &str = "transactional.id";
/// Set in the token of a changelog record, whose other bits are its epoch. No ticket is as large.
const CHANGE: usize = 1 << (usize::BITS - 1);

/// Dropping one discards what it holds, and may block for a moment.
pub struct Producer {
    batched: Line,
    /// For messages that must travel alone. Most pipelines never need it.
    single: Option<Line>,
    config: Config,
    /// `batched` was opened with another batch size than `config` has now.
    is_outdated: bool,
    /// Set if it writes in transactions.
    transaction_timeout: Option<Duration>,
    topics: Vec<String>,
    /// Messages that the client would not even queue.
    unqueued: Vec<(Ticket, String, Error)>,
    waves: Waves,
}

/// One client, with a handle for each topic.
struct Line {
    transactor: Option<Transactor>,
    topics: Vec<Topic>,
    changelogs: BTreeMap<Arc<str>, Topic>,
    reports: Queue,
    client: Client,
}

/// Writes one assignment's state in a transaction. If a record fails, so does the commit.
pub struct Changelog<'a> {
    topic: &'a Topic,
    partition: i32,
    token: usize,
}

pub enum Report {
    Delivery(Ticket, Result<(), Undelivered>),
    /// A record of that assignment's [`Changelog`] is at this offset.
    Change(Epoch, Offset),
    /// The answer to a commit: the partitions that failed, and the broker's words for it. After a
    /// failure the transaction may have committed or not, and the producer must be purged.
    Committed(Vec<(Partition, CommitError)>, Option<String>),
    /// Something that the client will try to overcome.
    Trouble(String),
    /// It comes beside the report of what has failed for that reason.
    Denied(Denied),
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
        Self::open(settings, settings.producer(batch_limit, None), topics)
    }

    /// One that writes in transactions. Its ids start with the group's name, for the sake of ACLs,
    /// and are its own: it is the group that fences a former owner.
    pub fn transactional(
        settings: &Settings,
        group: &str,
        topics: Vec<String>,
        batch_limit: usize,
    ) -> Result<Self> {
        let id = format!("{group}-{:016x}", fastrand::u64(..));
        Self::open(settings, settings.producer(batch_limit, Some(&id)), topics)
    }

    fn open(settings: &Settings, config: Config, topics: Vec<String>) -> Result<Self> {
        let transaction_timeout = config.get(ID).map(|_| settings.transaction_timeout());
        let linger = Duration::from_millis(settings.number("linger.ms").unwrap_or(LINGER_MS));
        Ok(Self {
            waves: Waves::new(linger, Instant::now()),
            batched: Line::open(&config, &topics, transaction_timeout)?,
            transaction_timeout,
            single: None,
            is_outdated: false,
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
        let fresh = self.line(&self.config)?;
        Ok((
            std::mem::replace(&mut self.batched, fresh),
            self.single.take(),
        ))
    }

    /// The largest batch that all of its topics take has changed. A client's batch size is fixed, so
    /// it holds from the next purge or, without transactions, from when nothing is on its way.
    pub fn limit_batches(&mut self, settings: &Settings, batch_limit: usize) {
        let size = settings.batch_size(batch_limit);
        if self.config.get("batch.size") != Some(size.as_str()) {
            self.config.set("batch.size", size);
            self.is_outdated = !self.is_transactional();
        }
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
        let line = self.line_for(alone)?;
        let (key, value) = (message.key, message.value);
        if let Err(error) = line.topics[topic].produce(
            None,
            key,
            value,
            message.headers(),
            message.timestamp,
            ticket.0,
        ) {
            self.unqueued
                .push((ticket, self.topics[topic].clone(), error));
            std::thread::current().unpark();
        }
        Ok(())
    }

    /// Shows `each` what has happened. Returns whether the producer is broken and must be purged;
    /// an error is one that a fresh producer would meet too.
    pub fn poll(&mut self, mut each: impl FnMut(Report)) -> Result<bool> {
        let mut answered = self.unqueued.len();
        for (ticket, topic, error) in self.unqueued.drain(..) {
            let undelivered = undelivered(topic, error, &mut each);
            each(Report::Delivery(ticket, Err(undelivered)));
        }
        let mut broken = false;
        for line in self.lines() {
            while let Some(event) = line.reports.poll(Duration::ZERO) {
                match event {
                    Event::Deliveries(reports) => reports.for_each_delivery(|token, result| {
                        let result =
                            result.map_err(|(topic, error)| undelivered(topic, error, &mut each));
                        each(match (token.checked_sub(CHANGE), result) {
                            (None, result) => {
                                answered += 1;
                                Report::Delivery(Ticket(token), result.map(drop))
                            }
                            (Some(epoch), Ok(offset)) => {
                                Report::Change(Epoch(epoch as u64), offset)
                            }
                            (Some(_), Err(Undelivered { topic, reason, .. })) => {
                                Report::Trouble(format!("cannot write to `{topic}`: {reason}"))
                            }
                        });
                    }),
                    Event::Error(error) => {
                        broken |= line.is_broken()?;
                        each(Report::Trouble(error.text));
                    }
                    Event::Log {
                        level,
                        facility,
                        text,
                    } => match log::forbidden_topic(&text) {
                        Some(topic) => each(Report::Denied(Denied::Write(topic.into()))),
                        None => log::forward(level, &facility, &text),
                    },
                    _ => {}
                }
            }
        }
        self.waves.unanswered -= answered;
        if self.is_outdated && self.waves.unanswered == 0 {
            let fresh = self.line(&self.config)?;
            drop_elsewhere(std::mem::replace(&mut self.batched, fresh));
            self.is_outdated = false;
        }
        for line in [&mut self.batched].into_iter().chain(&mut self.single) {
            if let Some(transactor) = &mut line.transactor {
                transactor.poll(&mut each);
                if transactor.stage == Stage::Failed {
                    line.is_broken()?;
                    broken = true;
                }
            }
        }
        Ok(broken)
    }

    pub fn is_transactional(&self) -> bool {
        self.transaction_timeout.is_some()
    }

    /// Whether messages that travel `alone`, or those that do not, can be sent now. Each kind has
    /// its own transactions. If not, the thread is woken when they can.
    pub fn has_begun(&mut self, alone: bool) -> Result<bool> {
        if self.line_for(alone)?.stage() == Stage::Spent {
            let spent = match alone {
                true => self.single.take(),
                false => {
                    let fresh = self.line(&self.config)?;
                    Some(std::mem::replace(&mut self.batched, fresh))
                }
            };
            tracing::info!("a transactional request went unanswered, so its producer is replaced");
            drop_elsewhere(spent);
        }
        Ok(self.line_for(alone)?.stage() == Stage::Open)
    }

    /// For the transaction of that kind, just before [`Producer::commit`], which waits for it.
    pub fn changelog(
        &mut self,
        alone: bool,
        to: &Partition,
        epoch: Epoch,
    ) -> Result<Changelog<'_>> {
        let line = self.line_for(alone)?;
        if !line.changelogs.contains_key(&to.topic) {
            let topic = Topic::new(&line.client, &to.topic)?;
            line.changelogs.insert(to.topic.clone(), topic);
        }
        Ok(Changelog {
            topic: &line.changelogs[&to.topic],
            partition: to.index,
            token: CHANGE | epoch.0 as usize,
        })
    }

    /// Commits the transaction of that kind.
    pub fn commit(&mut self, alone: bool, ending: Ending) -> Result<()> {
        let transactor = self.line_for(alone)?.transactor.as_mut();
        (transactor.expect("it is transactional")).commit(ending);
        Ok(())
    }

    fn line_for(&mut self, alone: bool) -> Result<&mut Line> {
        match alone {
            true => self.single(),
            false => Ok(&mut self.batched),
        }
    }

    fn line(&self, config: &Config) -> Result<Line> {
        Line::open(config, &self.topics, self.transaction_timeout)
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        [&self.batched].into_iter().chain(&self.single)
    }

    fn single(&mut self) -> Result<&mut Line> {
        let line = match self.single.take() {
            Some(line) => line,
            None => {
                let mut config = self.config.clone();
                config.set("linger.ms", "0");
                config.set("batch.num.messages", "1");
                config.compress_hard();
                if let Some(id) = self.config.get(ID) {
                    config.set(ID, format!("{id}-alone"));
                }
                self.line(&config)?
            }
        };
        Ok(self.single.insert(line))
    }
}

impl Changelog<'_> {
    #[inline]
    pub fn send(&self, key: &[u8], value: Option<&[u8]>, now_ms: i64) -> Result<()> {
        let (to, headers) = (Some(self.partition), std::iter::empty());
        Ok((self.topic).produce(to, Some(key), value, headers, Some(now_ms), self.token)?)
    }
}

impl Line {
    fn open(
        config: &Config,
        topics: &[String],
        transaction_timeout: Option<Duration>,
    ) -> Result<Self> {
        let client = match transaction_timeout {
            Some(_) => transactional_client(config)?,
            None => producer_client(config)?,
        };
        if let (None, Client::Producer(producer), Some(topic)) =
            (transaction_timeout, client.clone(), topics.first().cloned())
        {
            hasten(move |wait| producer.client().fetch_metadata(Some(&topic), wait).is_ok());
        }
        Ok(Self {
            topics: topics
                .iter()
                .map(|name| Topic::new(&client, name))
                .collect::<Result<_, _>>()?,
            changelogs: BTreeMap::new(),
            reports: Queue::events(&client).waking_this_thread(),
            transactor: transaction_timeout
                .map(|timeout| Transactor::start(client.clone(), timeout))
                .transpose()?,
            client,
        })
    }

    fn stage(&self) -> Stage {
        (self.transactor.as_ref()).map_or(Stage::Open, |transactor| transactor.stage)
    }

    /// An error is one that a fresh client would meet too.
    fn is_broken(&self) -> Result<bool> {
        let fatal = self.client.fatal_error();
        fatal.iter().try_for_each(check_fatal)?;
        Ok(fatal.is_some())
    }
}

/// librdkafka asks for its producer id half a second after it starts, and writes nothing until then,
/// unless metadata arrives while a broker is connected. The first answer comes too early for that.
pub(crate) fn hasten(ask_metadata: impl Fn(Duration) -> bool + Send + 'static) {
    // A failure costs only that half second.
    _ = std::thread::Builder::new().spawn(move || ask_metadata(HASTE) && ask_metadata(HASTE));
}

fn undelivered(topic: String, error: Error, each: &mut impl FnMut(Report)) -> Undelivered {
    match error.code {
        Code::TopicAuthorizationFailed => each(Report::Denied(Denied::Write(topic.clone()))),
        Code::TransactionalIdAuthorizationFailed => each(Report::Denied(Denied::Transactions)),
        _ => {}
    }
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
