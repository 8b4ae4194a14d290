//! The generation that a member shows the broker in its transactions. These tests hold the consumer
//! themselves, as no running pipeline can be made to look late at a rebalance.

use wasmill_core::Rebalance;
use wasmill_e2e::{Api, Fault, Pipeline, Proxy, wait_for, wait_until};
use wasmill_kafka::{Consumer, GroupEvent, Settings, Subscription};

#[test]
fn a_grant_that_is_seen_after_the_next_join_comes_with_no_generation() {
    for joins_again in [false, true] {
        let mut pipeline = Pipeline::new(1);
        let proxy = Proxy::to(&pipeline.kafka);
        let properties = [
            ("bootstrap.servers", &*proxy.bootstrap()),
            ("partition.assignment.strategy", "range"),
            ("heartbeat.interval.ms", "100"),
            ("topic.metadata.refresh.interval.ms", "200"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let settings = Settings::new(properties).unwrap();
        let topics = Subscription::new(&[format!(r"^{}\.in", pipeline.name)], Vec::new());
        let mut consumer =
            Consumer::join(&settings, &pipeline.name, topics.unwrap(), true).unwrap();
        wait_until("the first assignment", || proxy.seen(Api::Heartbeat) > 0);
        if joins_again {
            // The group then has its next assignment, and this member has not.
            proxy.fail(Api::SyncGroup, Fault::SwallowReply);
            pipeline.add_input("in-new", 1);
            wait_until("the second join", || proxy.hits() > 0);
        }

        let granted = wait_for("the first grant", || {
            match consumer.poll_event().unwrap()? {
                GroupEvent::Rebalance(Rebalance::Granted(partitions)) => Some(partitions),
                _ => None,
            }
        });
        assert_eq!(consumer.generation().is_none(), joins_again);
        // Or closing would wait for both answers.
        consumer.accept(&granted).unwrap();
        proxy.heal();
        proxy.disconnect();
    }
}
