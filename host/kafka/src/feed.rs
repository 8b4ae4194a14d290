//! Follows one partition, outside any group.

use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc::{self, error::SendError};
use wasmill_core::{Offset, Partition};
use wasmill_record::{Record, RecordBuilder};

use crate::Settings;
use crate::admin::TIMEOUT;
use crate::client::consumer_client;
use crate::ffi::{Client, Code, Event, Queue, Reading};

const PROPERTIES: [(&str, &str); 8] = [
    ("auto.offset.reset", "earliest"),
    ("check.crcs", "true"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("fetch.max.bytes", "1048576"),
    ("fetch.queue.backoff.ms", "5"),
    // The end of an empty partition is known only after this.
    ("fetch.wait.max.ms", "100"),
    ("queued.max.messages.kbytes", "4096"),
];

pub struct Feed {
    partition: Partition,
    items: mpsc::Receiver<Item>,
    reader: Thread,
}

pub enum Item {
    Record(Record),
    /// All that the partition holds for now has come.
    End,
    /// The log was cut back or replaced, and comes again from an earlier offset.
    Rewound,
    /// Something that the client will try to overcome.
    Trouble(String),
}

impl Feed {
    /// From an offset that the log does not hold, it begins at the log's start. librdkafka's own
    /// words for the start and the end would cost a new client half a second.
    pub fn open(settings: &Settings, partition: Partition, from: Offset) -> Result<Self> {
        let mut config = settings.plain();
        for (name, value) in PROPERTIES {
            config.set(name, value);
        }
        let client = consumer_client(&config)?;
        let (sender, items) = mpsc::channel(8);
        let read = partition.clone();
        let reader = thread::Builder::new()
            .name("feed".into())
            .spawn(move || follow(&client, &read, from, &sender).is_ok())
            .context("cannot start a thread")?;
        Ok(Self {
            partition,
            items,
            reader: reader.thread().clone(),
        })
    }

    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Item {
        match self.items.recv().await {
            Some(item) => item,
            // It could not start, and has said why.
            None => std::future::pending().await,
        }
    }

    /// The next record, or nothing at the end of the log. Fails if the broker keeps it waiting.
    pub async fn next_stored(&mut self) -> Result<Option<Record>> {
        let mut trouble = "the broker does not answer".to_owned();
        let next = async {
            loop {
                match self.next().await {
                    Item::Record(record) => return Some(record),
                    Item::End => return None,
                    Item::Rewound => {}
                    Item::Trouble(text) => trouble = text,
                }
            }
        };
        let next = tokio::time::timeout(2 * TIMEOUT, next).await;
        next.map_err(|_| anyhow!("cannot read `{}`: {trouble}", self.partition.topic))
    }
}

impl Drop for Feed {
    /// The reader closes the client, so this does not block.
    fn drop(&mut self) {
        self.items.close();
        self.reader.unpark();
    }
}

/// Ends once nobody listens.
fn follow(
    client: &Client,
    partition: &Partition,
    from: Offset,
    items: &mpsc::Sender<Item>,
) -> Result<(), SendError<Item>> {
    let events = Queue::events(client).waking_this_thread();
    let fetches = Queue::new(client).waking_this_thread();
    let _reading = match Reading::start(&fetches, partition, from) {
        Ok(reading) => reading,
        Err(error) => return items.blocking_send(Item::Trouble(error.text)),
    };
    let mut builder = RecordBuilder::default();
    let (mut next, mut at_end) = (0, false);
    while !items.is_closed() {
        let mut news = Vec::new();
        while let Some(event) = events.poll(Duration::ZERO) {
            if let Event::Error(error) = event
                && error.code != Code::AllBrokersDown
            {
                news.push(Item::Trouble(error.text));
            }
        }
        let any = fetches.take_batch(|message| {
            let record = match message.record(&mut builder) {
                Ok(record) => Some(record),
                Err(error) if error.code == Code::PartitionEOF => None,
                Err(error) => return news.push(Item::Trouble(error.text)),
            };
            if message.offset() < next {
                news.push(Item::Rewound);
                at_end = false;
            }
            next = message.offset() + Offset::from(record.is_some());
            let was_at_end = at_end && record.is_none();
            // The client itself tells of the end only after one more fetch has waited in vain.
            at_end = record.is_none() || client.cached_log_end(partition) == Some(next);
            news.extend(record.map(Item::Record));
            news.extend((at_end && !was_at_end).then_some(Item::End));
        });
        for item in news {
            items.blocking_send(item)?;
        }
        if !any {
            // Sending parks this thread too, and may have used up a queue's wake-up.
            thread::park_timeout(Duration::from_secs(1));
        }
    }
    Ok(())
}
