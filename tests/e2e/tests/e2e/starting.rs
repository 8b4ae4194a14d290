//! Which topics a group reads, and where it starts without a commit.

use wasmill_e2e::{Pipeline, Protocol, numbered, obeying, on_each_protocol};

on_each_protocol!(a_pattern_means_the_same_to_the_client_and_the_broker);

#[test]
fn latest_passes_over_the_past_once_and_never_again() {
    let mut pipeline = Pipeline::new(2);
    pipeline.input.send(numbered(0..20, 10));
    pipeline.set("input.start", "latest").run_to_end();
    assert_eq!(pipeline.output.written(), 0);
    assert!(pipeline.caught_up());

    // These arrive while no member runs, on a partition that is old and on one that is new.
    pipeline.input.grow_to(3);
    pipeline.input.send_to(0, [obeying(20, "k", "")]);
    pipeline.input.send_to(2, [obeying(21, "k", "")]);
    pipeline.run_to_end();
    let mut texts = pipeline.output.texts();
    texts.sort();
    assert_eq!(texts, ["20", "21"]);
}

#[test]
fn a_time_starts_each_partition_at_its_first_record_since_then() {
    const NEW_YEAR_2024: i64 = 1_704_067_200_000;
    let mut pipeline = Pipeline::new(2);
    let around = |(n, distance): (u64, i64)| obeying(n, "k", "").at(NEW_YEAR_2024 + distance);
    pipeline
        .input
        .send_to(0, [(0, -1), (1, 0), (2, 1)].map(around));
    pipeline.input.send_to(1, [(3, -2), (4, -1)].map(around));
    pipeline
        .set("input.start", "2024-01-01T01:00:00+01:00")
        .run_to_end();
    assert_eq!(pipeline.output.texts(), ["1", "2"]);
    assert!(pipeline.caught_up());
}

#[test]
fn a_commit_outranks_the_start_setting() {
    let mut pipeline = Pipeline::new(1);
    pipeline.input.send(numbered(0..2, 1));
    pipeline.run_to_end();
    pipeline.input.send(numbered(2..4, 1));
    pipeline.set("input.start", "latest").run_to_end();
    assert_eq!(pipeline.output.texts(), ["0", "1", "2", "3"]);
}

#[test]
fn the_group_may_differ_from_the_name() {
    let mut pipeline = Pipeline::new(1);
    let group = format!("{}-group", pipeline.name);
    pipeline.input.send(numbered(0..3, 1));
    pipeline.set("input.group", &*group).run_to_end();
    assert_eq!(
        pipeline
            .kafka
            .committed(&group, &pipeline.input.name, 0)
            .unwrap()
            .offset,
        3
    );
    assert_eq!(pipeline.committed(0), None);
}

fn a_pattern_means_the_same_to_the_client_and_the_broker(protocol: Protocol) {
    let mut pipeline = Pipeline::new(1);
    let taken = pipeline.add_input("shard-17", 1);
    let left = pipeline.add_topic("shard-d", 1, &[]);
    taken.send(numbered(0..1, 1));
    left.send(numbered(1..2, 1));
    let pattern = format!(r"^{}\.(?i:SHARD)-\d+?$", pipeline.name);
    pipeline
        .use_protocol(protocol, 45)
        .set("input.topics", [pattern])
        .run_to_end();
    assert_eq!(pipeline.output.texts(), ["0"]);
}
