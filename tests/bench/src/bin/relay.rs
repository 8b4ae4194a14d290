//! The least that moving records between two topics can cost with the rdkafka crate: one thread, no
//! guest, no headers and no tracking of what is done, on wasmill's own client settings.
//!
//! Like wasmill it hands the producer its messages in waves, since librdkafka's thread spins while
//! messages wait behind a request in flight.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use wasmill_kafka::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The crate's blocking `poll` always takes its whole timeout, in whole milliseconds.
const PAUSE: Duration = Duration::from_micros(500);

#[derive(Parser)]
struct Args {
    input: String,
    output: String,
    partitions: i32,
    /// librdkafka's, each NAME=VALUE
    properties: Vec<String>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let properties = args.properties.iter().filter_map(|p| p.split_once('='));
    let settings = Settings::new(properties.map(|(name, value)| (name.into(), value.into())))?;
    let consumer: BaseConsumer = settings.consumer(&args.output).native().create()?;
    let config = settings.producer(usize::MAX, None);
    let producer: BaseProducer = config.native().create()?;
    let linger = config.native().create_native_config()?.get("linger.ms")?;
    let linger = Duration::from_secs_f64(linger.parse::<f64>().context("linger.ms")? / 1000.0);
    let mut assignment = TopicPartitionList::new();
    for partition in 0..args.partitions {
        assignment.add_partition_offset(&args.input, partition, Offset::Beginning)?;
    }
    consumer.assign(&assignment)?;

    let relay = |polled: Option<Result<BorrowedMessage, KafkaError>>| match polled {
        Some(Ok(message)) => {
            let mut record = BaseRecord::<[u8], [u8]>::to(&args.output);
            record.key = message.key();
            record.payload = message.payload();
            record.timestamp = message.timestamp().to_millis();
            producer.send(record).map_err(|(error, _)| error)
        }
        None | Some(Err(KafkaError::PartitionEOF(_))) => Ok(()),
        Some(Err(error)) => Err(error),
    };
    loop {
        while producer.in_flight_count() == 0 {
            relay(consumer.poll(None))?;
        }
        let wave_ends = Instant::now() + linger;
        while let Some(left) = wave_ends.checked_duration_since(Instant::now()) {
            relay(consumer.poll(left))?;
        }
        await_answers(&producer);
    }
}

fn await_answers(producer: &BaseProducer) {
    let mut unanswered = producer.in_flight_count();
    while unanswered > 0 {
        producer.poll(Duration::ZERO);
        let before = std::mem::replace(&mut unanswered, producer.in_flight_count());
        if unanswered == before {
            sleep(PAUSE);
        }
    }
}
