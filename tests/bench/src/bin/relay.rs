//! The least that moving records between two topics can cost with the rdkafka crate: one thread, no
//! guest, no copy, no headers and no tracking of what is done, on wasmill's own client settings.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use wasmill_kafka::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PATIENCE: Duration = Duration::from_secs(60);
/// One poll serves one batch's delivery reports, so a poll for each record would find nothing.
const RECORDS_PER_POLL: u64 = 128;

#[derive(Parser)]
struct Args {
    brokers: String,
    input: String,
    output: String,
    partitions: i32,
    records: u64,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let settings = Settings::new([("bootstrap.servers".into(), args.brokers)])?;
    let consumer: BaseConsumer = settings.consumer(&args.output).create()?;
    // wasmill bounds its outputs itself, to this size, and so leaves the queue without a limit.
    let producer: BaseProducer = settings
        .producer()
        .set("queue.buffering.max.kbytes", "32768")
        .create()?;
    let mut assignment = TopicPartitionList::new();
    for partition in 0..args.partitions {
        assignment.add_partition_offset(&args.input, partition, Offset::Beginning)?;
    }
    consumer.assign(&assignment)?;

    let mut relayed = 0;
    while relayed < args.records {
        let message = match consumer.poll(PATIENCE).context("the input ran dry")? {
            Err(KafkaError::PartitionEOF(_)) => continue,
            message => message?,
        };
        let mut record = BaseRecord::<[u8], [u8]>::to(&args.output);
        record.key = message.key();
        record.payload = message.payload();
        record.timestamp = message.timestamp().to_millis();
        while let Err((error, unsent)) = producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            producer.poll(Duration::from_millis(1));
            record = unsent;
        }
        relayed += 1;
        if relayed % RECORDS_PER_POLL == 0 {
            producer.poll(Duration::ZERO);
        }
    }
    Ok(producer.flush(PATIENCE)?)
}
