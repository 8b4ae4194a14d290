//! A case's system, running between topics of its own for as long as its workload lasts.

use std::collections::HashSet;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use wasmill_e2e::{Bulk, Pipeline, Run, now_ms, unique};

use crate::bench::Bench;
use crate::check::Check;
use crate::job::Job;
use crate::observer::Observer;
use crate::results::MIB;
use crate::service::Service;
use crate::systems::Stage;
use crate::workload::Case;

/// Lets the broker's clock time the outputs, at no cost to what is measured.
pub const STAMP_ON_ARRIVAL: (&str, &str) = ("message.timestamp.type", "LogAppendTime");
/// How long an output may still take once the reader has nothing more to read.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Entrant {
    pub case: Case,
    pub started_ms: i64,
    pub run: Run,
    pub pipeline: Pipeline,
    pub input: Bulk,
    pub output: Bulk,
    pub service: Option<Service>,
    pub reader: Reader,
    observer: Option<Observer>,
}

impl Entrant {
    pub fn start(bench: &Bench, case: &Case) -> Self {
        Self::start_after(bench, case, |_| ())
    }

    /// Starts it once `fill` has written to its input.
    pub fn start_after(bench: &Bench, case: &Case, fill: impl FnOnce(&Bulk)) -> Self {
        let mut pipeline = pipeline(bench, case);
        let (input, output) = (pipeline.input.bulk(), pipeline.output.bulk());
        let reader = Reader::new(&pipeline, case);
        fill(&input);
        let service = (case.job == Job::Http).then(Service::start);
        let mut command = (case.system.command)(Stage {
            case,
            settings: case.settings(bench),
            pipeline: &mut pipeline,
            service: service.as_ref().map(Service::origin),
            java: &bench.options.java,
        });
        let (started_ms, run) = (now_ms(), Run::start(&mut command));
        Self {
            case: case.clone(),
            started_ms,
            observer: case.is_observed.then(|| Observer::start(&run)),
            run,
            input,
            output,
            reader,
            pipeline,
            service,
        }
    }

    /// User and system time so far, of all the process's threads.
    pub fn cpu(&self) -> Duration {
        self.run.cpu()
    }

    pub fn peak_rss_mib(&self) -> f64 {
        self.run.peak_rss_bytes().expect("the process runs") as f64 / MIB
    }

    /// Frees the outputs that have been checked.
    pub fn delete_checked_outputs(&self) {
        self.output.delete_before(&self.reader.positions);
    }

    pub fn retire(self) {
        self.observer.into_iter().for_each(Observer::stop);
        self.run.kill();
        delete_topics(&self.pipeline);
    }
}

/// New topics for a case, and a name for its group.
fn pipeline(bench: &Bench, case: &Case) -> Pipeline {
    let name = unique("bench");
    let create = |role, setting| {
        // Small segments, as only whole ones are freed.
        let settings = [
            ("segment.bytes", "33554432"),
            ("file.delete.delay.ms", "0"),
            setting,
        ];
        (bench.kafka()).create_topic(&format!("{name}.{role}"), case.load.partitions, &settings)
    };
    let input = create("in", ("compression.type", case.load.codec));
    Pipeline::between(&name, input, create("out", STAMP_ON_ARRIVAL))
}

/// Deletes the pipeline's topics, and those that its system made under its name.
pub fn delete_topics(pipeline: &Pipeline) {
    let client: BaseConsumer = pipeline.kafka.client_config().create().unwrap();
    let metadata = client.fetch_metadata(None, PATIENCE).unwrap();
    let names = metadata.topics().iter().map(|topic| topic.name());
    for name in names.filter(|name| name.starts_with(&pipeline.name)) {
        pipeline.kafka.topic(name).delete();
    }
}

/// Reads all of an output topic, burst after burst, so that a late extra is caught too.
pub struct Reader {
    pub check: Check,
    consumer: BaseConsumer,
    system: String,
    topic: String,
    positions: Vec<i64>,
}

impl Reader {
    fn new(pipeline: &Pipeline, case: &Case) -> Self {
        let consumer = (pipeline.kafka.client_config())
            .set("group.id", "bench-reader")
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.queue.backoff.ms", "2")
            .set("fetch.wait.max.ms", "10")
            .create();
        Self {
            check: Check::new(case.load, case.job, case.system.keeps_order),
            consumer: consumer.unwrap(),
            system: case.name.clone(),
            topic: pipeline.output.name.clone(),
            positions: vec![0; case.load.partitions as usize],
        }
    }

    /// Checks the burst's outputs, and tells `seen` each one's record and time of arrival.
    pub fn verify(&mut self, mut seen: impl FnMut(u64, i64)) {
        let mut assignment = TopicPartitionList::new();
        for (partition, &offset) in (0..).zip(&self.positions) {
            let offset = Offset::Offset(offset);
            (assignment.add_partition_offset(&self.topic, partition, offset)).unwrap();
        }
        self.consumer.assign(&assignment).unwrap();
        let mut unread: HashSet<_> = (0..self.positions.len() as i32).collect();
        let wrong = |error| -> ! { panic!("the output of {} is wrong: {error}", self.system) };
        while !(unread.is_empty() && self.check.is_complete()) {
            match self.consumer.poll(PATIENCE) {
                Some(Ok(output)) => {
                    let n = self.check.next(&output).unwrap_or_else(|e| wrong(e));
                    self.positions[output.partition() as usize] = output.offset() + 1;
                    seen(n, output.timestamp().to_millis().unwrap());
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(unread.remove(&partition)),
                Some(Err(error)) => panic!("cannot read {}: {error}", self.topic),
                None => break,
            }
        }
        self.check.finish().unwrap_or_else(|e| wrong(e));
        // Or it would fetch while the next burst is timed.
        self.consumer.unassign().unwrap();
    }
}
