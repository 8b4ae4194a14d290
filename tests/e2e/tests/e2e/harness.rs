//! The harness itself: the other tests mean nothing unless it stores and breaks what it says.

use wasmill_e2e::{
    Api, Cluster, Fault, Kafka, Proxy, Record, StoredCommit, numbered, unique, wait_until,
};

#[test]
fn unusual_records_and_commits_are_stored_as_given() {
    let kafka = Kafka::shared();
    let topic = kafka.create_topic(&unique("harness"), 1, &[]);
    let mut largest = Record::new("k", "").at(1);
    topic.pad_to_limit(&mut largest);
    let records = [
        Record::default(),
        Record::new("", "").with_header(*b"\xff", *b"\xfe").at(0),
        largest,
    ];
    topic.send_exactly(0, records.clone());
    let read: Vec<_> = topic
        .read()
        .into_iter()
        .map(|stored| stored.record)
        .collect();
    assert_eq!(read, records);
    assert_eq!(topic.codec(0), "none");

    let commit = StoredCommit {
        offset: 2,
        leader_epoch: Some(0),
        metadata: b"\0map".into(),
    };
    assert_eq!(kafka.committed(&topic.name, &topic.name, 0), None);
    kafka.commit(&topic.name, &topic.name, 0, &commit);
    assert_eq!(kafka.committed(&topic.name, &topic.name, 0), Some(commit));
    topic.delete();
}

#[test]
fn a_client_stays_behind_the_proxy_and_meets_its_faults() {
    let topic = Kafka::shared().create_topic(&unique("harness"), 1, &[]);
    let proxy = Proxy::to(&topic.kafka);
    let behind = Kafka::at(&proxy.bootstrap()).topic(&topic.name);
    proxy.fail(Api::Produce, Fault::SwallowReply);
    std::thread::scope(|scope| {
        scope.spawn(|| behind.send(numbered(0..1, 1)));
        wait_until("the write whose reply is lost", || topic.written() == 1);
        proxy.heal();
        proxy.disconnect();
    });
    assert_eq!(proxy.hits(), 1);
    assert_eq!(topic.texts(), ["0", "0"]);
    topic.delete();
}

#[test]
fn a_private_cluster_serves_through_the_loss_of_its_brokers() {
    let mut cluster = Cluster::options().brokers(3).start().unwrap();
    let topic = Kafka::at(&cluster.bootstrap()).create_topic("t", 1, &[]);
    topic.send(numbered(0..1, 1));

    let first = topic.leader(0);
    cluster.kill(first as usize);
    wait_until("a new leader", || topic.leader(0) != first);
    topic.send(numbered(1..2, 1));
    cluster.restart(first as usize).unwrap();
    wait_until("the replica to catch up", || {
        topic.in_sync_replicas(0).len() == 3
    });

    let second = topic.leader(0);
    cluster.freeze(second as usize).unwrap();
    wait_until("a new leader", || topic.leader(0) != second);
    cluster.thaw(second as usize).unwrap();
    assert_eq!(topic.texts(), ["0", "1"]);
}
