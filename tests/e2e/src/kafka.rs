//! A cluster as its clients see it.

use std::fmt::Debug;
use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use wasmill_cluster::shared;
use wasmill_core::OffsetMap;
use wasmill_guarantees::Commit;

use crate::{DEADLINE, Topic, wire};

/// A name that no other test, now or earlier, has used.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:012x}", fastrand::u64(..1 << 48))
}

/// A group's commit for one partition, as the broker holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredCommit {
    pub offset: i64,
    pub leader_epoch: Option<i32>,
    pub metadata: Vec<u8>,
}

impl StoredCommit {
    /// What it claims is done. Metadata that is not an offset map claims nothing.
    pub fn claims(&self, partition: i32) -> Commit {
        let map = OffsetMap::decode(&self.metadata, self.offset);
        Commit {
            partition,
            offset: self.offset,
            done: map.map(|map| map.done).unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
pub struct Kafka {
    bootstrap: String,
    pub(crate) admin: Arc<AdminClient<DefaultClientContext>>,
}

impl Kafka {
    /// The broker that all tests share. A test that breaks brokers starts a cluster of its own.
    pub fn shared() -> Self {
        static SHARED: OnceLock<Kafka> = OnceLock::new();
        let connect = || {
            assert!(
                shared::is_up(),
                "no broker is up; run `cargo xtask kafka up`"
            );
            Self::at(shared::BOOTSTRAP)
        };
        SHARED.get_or_init(connect).clone()
    }

    pub fn at(bootstrap: &str) -> Self {
        let mut config = client_config(bootstrap);
        // The client keeps asking the broker that it asked last until a request times out, even
        // if that broker is frozen.
        config.set("socket.timeout.ms", "4000");
        // Or a log would seem to end where an open transaction begins.
        config.set("isolation.level", "read_uncommitted");
        Self {
            bootstrap: bootstrap.into(),
            admin: Arc::new(config.create().unwrap()),
        }
    }

    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// The settings from which to make a client of the test's own.
    pub fn client_config(&self) -> ClientConfig {
        client_config(&self.bootstrap)
    }

    /// A handle on a topic that may not exist yet.
    pub fn topic(&self, name: &str) -> Topic {
        Topic {
            kafka: self.clone(),
            name: name.into(),
        }
    }

    /// Creates a topic with a replica on every broker, and waits for its leaders.
    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        let replicas = self.bootstrap.split(',').count() as i32;
        self.create_replicated(name, partitions, replicas, settings)
    }

    pub fn create_replicated(
        &self,
        name: &str,
        partitions: i32,
        replicas: i32,
        settings: &[(&str, &str)],
    ) -> Topic {
        self.create(
            name,
            partitions,
            TopicReplication::Fixed(replicas),
            settings,
        )
    }

    /// Creates a topic of one partition on these brokers, led by the first.
    pub fn create_on(&self, name: &str, brokers: &[i32], settings: &[(&str, &str)]) -> Topic {
        self.create(name, 1, TopicReplication::Variable(&[brokers]), settings)
    }

    fn create(
        &self,
        name: &str,
        partitions: i32,
        replication: TopicReplication,
        settings: &[(&str, &str)],
    ) -> Topic {
        let mut new = NewTopic::new(name, partitions, replication);
        new.config = settings.to_vec();
        // Retention runs every second here, and would take a record with an old timestamp at once.
        if settings.iter().all(|&(name, _)| name != "retention.ms") {
            new.config.push(("retention.ms", "-1"));
        }
        let results = block_on(self.admin.create_topics([&new], &admin_options()));
        results.unwrap().remove(0).unwrap();
        let topic = self.topic(name);
        topic.await_leaders(partitions);
        topic
    }

    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<StoredCommit> {
        self.ask_coordinator(group, |broker| {
            wire::committed(broker, group, topic, partition)
        })
    }

    /// Plants a commit. The group must have no members.
    pub fn commit(&self, group: &str, topic: &str, partition: i32, commit: &StoredCommit) {
        self.ask_coordinator(group, |broker| {
            wire::commit(broker, group, topic, partition, commit)
        });
    }

    /// Changes one of the settings that the broker keeps for a KIP-848 group.
    pub fn configure_group(&self, group: &str, name: &str, value: &str) {
        self.ask_coordinator(group, |broker| {
            wire::configure_group(broker, group, name, value)
        });
    }

    /// Whether the broker, which must be the only one, knows a transactional id with this text.
    pub fn knows_transactional_id(&self, text: &str) -> bool {
        persist("the broker", || {
            wire::knows_transactional_id(&self.bootstrap, text)
        })
    }

    /// Waits until the group has no members, and deletes it with its commits, as their expiry would.
    pub fn delete_group(&self, group: &str) {
        self.ask_coordinator(group, |broker| wire::delete_group(broker, group));
    }

    /// Adds an ACL to a cluster of one broker. A name that ends in `*` is a prefix.
    pub fn allow(&self, user: &str, kind: &str, name: &str, operation: &str) {
        self.set_acl([user, kind, name, operation], true);
    }

    /// Takes back what [`allow`](Self::allow) gave.
    pub fn withdraw(&self, user: &str, kind: &str, name: &str, operation: &str) {
        self.set_acl([user, kind, name, operation], false);
    }

    fn set_acl(&self, acl: wire::Acl, exists: bool) {
        wire::set_acl(&self.bootstrap, acl, exists).unwrap();
        crate::wait_until("the broker to apply an ACL", || {
            wire::has_acl(&self.bootstrap, acl).unwrap() == exists
        });
    }

    fn ask_coordinator<T>(&self, group: &str, ask: impl Fn(&str) -> io::Result<T>) -> T {
        let mut brokers = self.bootstrap.split(',').cycle();
        persist("the group's coordinator", || {
            ask(&wire::coordinator(brokers.next().unwrap(), group)?)
        })
    }
}

fn client_config(bootstrap: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", bootstrap);
    // A leader that is not known yet is otherwise looked up again only after a second.
    config.set("retry.backoff.ms", "20");
    config
}

pub(crate) fn admin_options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(DEADLINE))
        .operation_timeout(Some(DEADLINE))
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(future)
}

/// Asks until there is an answer: Kafka refuses requests while a leader or coordinator is on its way.
#[track_caller]
pub(crate) fn persist<T, E: Debug>(whom: &str, mut ask: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(error) => assert!(
                start.elapsed() < DEADLINE,
                "no answer from {whom}: {error:?}"
            ),
        }
        sleep(Duration::from_millis(20));
    }
}
