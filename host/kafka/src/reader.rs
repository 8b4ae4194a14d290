//! Reads given offsets of some partitions once, outside the group.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use wasmill_core::{Offset, Partition, Position};
use wasmill_record::{Record, RecordBuilder};

use crate::client::{Config, consumer_client};
use crate::closing::Detached;
use crate::ffi::{Client, Code, Event, List, Queue};
use crate::{Denied, Settings};

/// The most batches that one poll takes, so that its caller has a turn.
const BATCHES_PER_POLL: usize = 64;

/// Yields only committed records, so it waits for a transaction that is open within its offsets.
pub struct Reader {
    /// Each with the offset at which it ends, until it has.
    partitions: Vec<(Partition, Option<Offset>)>,
    handles: Detached<Handles>,
    builder: RecordBuilder,
    firsts_only: bool,
}

struct Handles {
    _forwarding: Vec<Queue>,
    fetches: Queue,
    events: Queue,
    client: Client,
}

#[derive(Clone, Copy)]
pub enum Read<'a> {
    Record(&'a Record),
    /// Comes once for each range that is not empty, and last.
    End,
}

impl Reader {
    /// Must be called on the thread that will poll it. The client wants the name of a group, though
    /// it neither joins nor commits.
    pub fn open(
        settings: &Settings,
        group: &str,
        ranges: Vec<(Partition, Range<Offset>)>,
    ) -> Result<Self> {
        Self::start(settings.admin(group), ranges)
    }

    /// As [`Reader::open`], but each range ends with its first record.
    pub fn firsts(
        settings: &Settings,
        group: &str,
        ranges: Vec<(Partition, Range<Offset>)>,
    ) -> Result<Self> {
        let mut config = settings.admin(group);
        // Many partitions share one answer. A larger batch still comes, when its turn is first.
        config.set("max.partition.fetch.bytes", "16384");
        config.set("fetch.max.bytes", "4194304");
        let mut reader = Self::start(config, ranges)?;
        reader.firsts_only = true;
        Ok(reader)
    }

    fn start(mut config: Config, ranges: Vec<(Partition, Range<Offset>)>) -> Result<Self> {
        // A range that ends in a transaction's marker is known to be over only by an empty fetch.
        config.set("fetch.wait.max.ms", "10");
        let client = consumer_client(&config)?;
        let fetches = Queue::new(&client).waking_this_thread();
        let unread = ranges.iter().filter(|(_, range)| !range.is_empty());
        let forwarding = unread
            .clone()
            .map(|(partition, _)| fetches.take_over(partition));
        let handles = Handles {
            _forwarding: forwarding.collect(),
            events: Queue::events(&client),
            fetches,
            client,
        };
        let starts = unread.map(|(p, range)| (p, Position::at(range.start), &[][..]));
        handles.client.assign(Some(&List::new(starts)))?;
        let ends =
            (ranges.into_iter()).map(|(p, range)| (p, (!range.is_empty()).then_some(range.end)));
        Ok(Self {
            partitions: ends.collect(),
            handles: Detached::new(handles),
            builder: RecordBuilder::default(),
            firsts_only: false,
        })
    }

    /// Shows `each` what has arrived, with its partition's index among the ranges, or waits up to
    /// `patience` if nothing has. Returns a trouble that the client will try to overcome. After an
    /// error the reader is of no more use.
    pub fn poll(
        &mut self,
        patience: Duration,
        mut each: impl FnMut(usize, Read<'_>),
    ) -> Result<Option<String>> {
        let handles = &*self.handles;
        let partitions = &mut self.partitions;
        let (mut failure, mut ended) = (None, Vec::new());
        let mut batches = 0;
        while batches < BATCHES_PER_POLL {
            let (mut source, mut index) = (None, None);
            let any = handles.fetches.take_batch(|message| {
                if source.replace(message.source()) != Some(message.source()) {
                    let partition = message.partition();
                    index = (partitions.iter()).position(|(p, _)| Some(p) == partition.as_ref());
                }
                let open = index.and_then(|index| Some((index, partitions[index].1?)));
                let Some((index, end)) = open.filter(|_| failure.is_none()) else {
                    return;
                };
                let offset = message.offset();
                let next = match message.record(&mut self.builder) {
                    Ok(record) => {
                        if offset < end {
                            each(index, Read::Record(&record));
                        }
                        if self.firsts_only { end } else { offset + 1 }
                    }
                    Err(error) if error.code == Code::PartitionEOF => offset,
                    Err(error) if error.code == Code::TopicAuthorizationFailed => {
                        failure = Some(Denied::Read(partitions[index].0.topic.to_string()).into());
                        return;
                    }
                    Err(error) => {
                        failure = Some(anyhow!("{}: {error}", partitions[index].0));
                        return;
                    }
                };
                if next >= end {
                    partitions[index].1 = None;
                    ended.push(partitions[index].0.clone());
                    each(index, Read::End);
                }
            });
            if !any {
                break;
            }
            batches += 1;
        }
        if !ended.is_empty() {
            handles.client.pause(&List::at(&ended, 0))?;
        }
        let mut trouble = None;
        while let Some(event) = handles.events.poll(Duration::ZERO) {
            if let Event::Error(error) = event {
                trouble = Some(error.text);
            }
        }
        if batches == 0 {
            std::thread::park_timeout(patience);
        }
        failure.map_or(Ok(trouble), Err)
    }

    /// Shows `each` every record, with the index of its range. Fails if none comes for `patience`.
    pub fn read_all(
        mut self,
        patience: Duration,
        mut each: impl FnMut(usize, &Record) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (mut flow, mut heard) = (Ok(ControlFlow::Continue(())), Instant::now());
        let goes_on = |flow: &Result<_>| matches!(flow, Ok(ControlFlow::Continue(())));
        let mut trouble: Option<String> = None;
        while let Some((unread, _)) = self.partitions.iter().find(|(_, end)| end.is_some())
            && goes_on(&flow)
        {
            if heard.elapsed() > patience {
                let unknown = "a broker is away, or a transaction stays open";
                bail!(
                    "cannot read {unread}: {}",
                    trouble.unwrap_or(unknown.into())
                );
            }
            let mut any = false;
            let polled = self.poll(Duration::from_millis(100), |index, read| {
                any = true;
                if let Read::Record(record) = read
                    && goes_on(&flow)
                {
                    flow = each(index, record);
                }
            });
            trouble = polled.context("cannot read")?.or(trouble);
            heard = if any { Instant::now() } else { heard };
        }
        flow.map(drop)
    }
}
