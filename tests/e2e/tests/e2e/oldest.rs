//! The oldest release of Kafka that the docs claim. Every other test runs on the newest.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use wasmill_cluster::{KAFKA_VERSION, OLDEST_KAFKA_VERSION};
use wasmill_e2e::{Cluster, Fleet, Kafka, Pipeline, miscounts, numbered, obeying, wait_until};

use crate::fleet::assert_flows;
use crate::operating::attempt;

#[test]
fn the_docs_name_the_releases_that_are_tested() {
    let page = include_str!("../../../../docs/security.md");
    assert!(page.contains(&format!("{OLDEST_KAFKA_VERSION} and {KAFKA_VERSION}")));
}

/// One test, so that the broker starts once.
#[test]
fn all_works_on_the_oldest_kafka_but_kip_848_which_says_so() {
    let options = Cluster::options().version(OLDEST_KAFKA_VERSION);
    let cluster = options.start().unwrap();
    // This release answers before it has joined its cluster. A client that is then told of no
    // controller does not ask again.
    let client: BaseConsumer = Kafka::at(&cluster.bootstrap())
        .client_config()
        .create()
        .unwrap();
    wait_until("the broker to list itself", || {
        let metadata = client.fetch_metadata(None, Duration::from_secs(1));
        metadata.is_ok_and(|metadata| !metadata.brokers().is_empty())
    });
    let kafka = Kafka::at(&cluster.bootstrap());

    let mut pipeline = Pipeline::on(&kafka, 4, &[]);
    pipeline.input.send(numbered(0..2000, 50));
    pipeline.input.send([obeying(2000, "k", "reject")]);
    pipeline.run_to_end();
    pipeline.history().assert_promises_kept();
    assert_eq!(pipeline.dead_letters.written(), 1);
    for line in ["check", "status", "dead-letters list", "offsets show"] {
        attempt(&pipeline, line).assert_success();
    }
    pipeline.input.send(numbered(2001..2002, 50));
    pipeline.set("kafka.group.protocol", "consumer");
    pipeline
        .try_to_end()
        .assert_error(&["KIP-848", "Kafka 4.0"]);

    let mut fleet = Fleet::on(&kafka);
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "state", true);
    let mut counter = fleet.pipeline(&tenant, "p", 2);
    let changelog = counter.use_counter();
    let first = fleet.serve();
    counter.deploy();
    assert_flows(&counter, &first);
    first.stop();
    // This one must restore the counts.
    assert_flows(&counter, &fleet.serve());
    let miscounts = miscounts(&counter.input, &counter.output, &changelog);
    assert_eq!(miscounts, [""; 0]);
}
