//! librdkafka's mock cluster, for trying wasmill where there is no Kafka.
//!
//! It keeps a few megabytes of each partition in memory, and cannot create topics on request.

mod relay;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, Producer as _};
use rdkafka::types::RDKafkaApiKey as Api;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use wasmill_core::{Partition, Ticket};
use wasmill_record::{Output, Record, RecordBuilder};

use crate::client::consumer_client;
use crate::ffi::{Client, List, Queue, Quiet};
use crate::{Producer, Report, Settings};

/// The last versions before tagged fields. The mock offers later ones, which librdkafka never
/// sends, and hangs up on a client that joins a group with them.
const GROUP_VERSIONS: [(Api, i16); 4] = [
    (Api::JoinGroup, 5),
    (Api::SyncGroup, 3),
    (Api::Heartbeat, 3),
    (Api::LeaveGroup, 2),
];

pub struct EmbeddedBroker {
    relay: JoinSet<()>,
    /// The client that the mock belongs to, and which does nothing else.
    owner: Arc<BaseProducer<Quiet>>,
    partitions: Vec<Partition>,
}

impl EmbeddedBroker {
    /// Listens on a free loopback port.
    pub fn start() -> Result<Self> {
        let owner = ClientConfig::new()
            .set("test.mock.num.brokers", "1")
            .create_with_context(Quiet);
        Ok(Self {
            relay: JoinSet::new(),
            owner: Arc::new(owner.context("cannot start the embedded broker")?),
            partitions: Vec::new(),
        })
    }

    /// Lets clients of any kind in, at this loopback port or, for 0, a free one.
    pub async fn open(&mut self, port: u16) -> Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; choose another"))?;
        let address = listener.local_addr()?;
        for (api, newest) in GROUP_VERSIONS {
            self.cluster().apiversion(api, Some(0), Some(newest))?;
        }
        let mock = self.cluster().bootstrap_servers();
        self.relay.spawn(relay::serve(listener, mock));
        Client::Producer(self.owner.clone()).advertise_mock_port(address.port());
        Ok(address)
    }

    fn cluster(&self) -> MockCluster<'_, Quiet> {
        let cluster = self.owner.client().mock_cluster();
        cluster.expect("the owner was made with a mock cluster")
    }

    /// The properties for a pipeline on this broker, which takes seconds over a classic join.
    pub fn properties(&self) -> [(String, String); 2] {
        [
            (
                "bootstrap.servers".into(),
                self.cluster().bootstrap_servers(),
            ),
            ("group.protocol".into(), "consumer".into()),
        ]
    }

    pub fn create_topic(&mut self, name: &str, partitions: i32) -> Result<()> {
        self.cluster()
            .create_topic(name, partitions, 1)
            .with_context(|| format!("cannot create `{name}`"))?;
        self.partitions
            .extend((0..partitions).map(|index| Partition::new(name, index)));
        Ok(())
    }

    /// Writes the records, and waits until the broker has them.
    pub fn write(&self, topic: &str, records: &[Record]) -> Result<()> {
        let mut producer = Producer::new(
            &Settings::new(self.properties())?,
            vec![topic.into()],
            usize::MAX,
        )?;
        for (index, record) in records.iter().enumerate() {
            producer.send(Ticket(index), 0, &Output::default().resolve(record), false)?;
        }
        let mut results = Vec::new();
        while results.len() < records.len() {
            std::thread::park_timeout(Duration::from_millis(100));
            producer.poll(|report| {
                if let Report::Delivery(_, result) = report {
                    results.push(result);
                }
            })?;
        }
        match results.into_iter().find_map(Result::err) {
            Some(failure) => bail!("cannot write to `{topic}`: {}", failure.reason),
            None => Ok(()),
        }
    }

    /// Reads the topics from their start.
    pub fn tail(&self, topics: &[&str]) -> Result<Tail> {
        let client = consumer_client(&Settings::new(self.properties())?.admin("wasmill-tail"))?;
        let fetches = Queue::new(&client).waking_this_thread();
        let partitions: Vec<_> = self
            .partitions
            .iter()
            .filter(|p| topics.contains(&&*p.topic))
            .collect();
        let forwarding = partitions
            .iter()
            .map(|partition| fetches.take_over(partition))
            .collect();
        client.assign(Some(&List::at(
            partitions,
            rdkafka::bindings::RD_KAFKA_OFFSET_BEGINNING.into(),
        )))?;
        Ok(Tail {
            _forwarding: forwarding,
            fetches,
            builder: RecordBuilder::default(),
        })
    }
}

/// Follows some topics of the embedded broker.
pub struct Tail {
    _forwarding: Vec<Queue>,
    fetches: Queue,
    builder: RecordBuilder,
}

impl Tail {
    /// The records that have arrived, after waiting up to `patience` if none has.
    pub fn poll(&mut self, patience: Duration) -> Vec<(Partition, Record)> {
        let mut records = Vec::new();
        for wait in [Duration::ZERO, patience] {
            if records.is_empty() {
                std::thread::park_timeout(wait);
                while self.fetches.take_batch(|message| {
                    records.extend(
                        message
                            .partition()
                            .zip(message.record(&mut self.builder).ok()),
                    );
                }) {}
            }
        }
        records
    }
}
