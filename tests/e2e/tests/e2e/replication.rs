//! Three brokers, of which some fail.

use wasmill_e2e::{Cluster, Kafka, Pipeline, Run, Signal, Topic, numbered, unique, wait_until};

use crate::gaps::{numbers, ranges};
use crate::maps::{retry_for_good, some_stuck, start_until_done};
use crate::seeing::await_stall;

pub fn three_brokers() -> (Cluster, Kafka) {
    let options = Cluster::options().brokers(3);
    let cluster = options
        .set("unclean.leader.election.interval.ms", "500")
        .start()
        .unwrap();
    let kafka = Kafka::at(&cluster.bootstrap());
    (cluster, kafka)
}

#[track_caller]
fn await_in_sync(topic: &Topic, replicas: usize) {
    wait_until(&format!("{replicas} in-sync replicas"), || {
        (0..topic.partitions()).all(|p| topic.in_sync_replicas(p).len() == replicas)
    });
}

#[track_caller]
fn await_progress(run: &Run) {
    let before = run.done();
    run.wait_until("progress", || run.done() > before + 100);
}

#[test]
fn killing_or_freezing_any_one_broker_loses_nothing() {
    let (mut cluster, kafka) = three_brokers();
    let mut pipeline = Pipeline::on(&kafka, 3, &[("min.insync.replicas", "2")]);
    let run = pipeline.set("processing.commit-interval", "100ms").start();
    let recover = || {
        await_in_sync(&pipeline.input, 3);
        await_in_sync(&pipeline.output, 3);
        await_progress(&run);
        pipeline.observe();
    };
    pipeline.with_traffic(200, || {
        recover();
        for broker in 1..=3 {
            cluster.freeze(broker).unwrap();
            await_in_sync(&pipeline.output, 2);
            cluster.thaw(broker).unwrap();
            recover();

            cluster.kill(broker);
            await_in_sync(&pipeline.output, 2);
            await_progress(&run);
            cluster.restart(broker).unwrap();
            recover();
        }
    });
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(run.stop().count("guest errors"), 0);
    pipeline.history().assert_promises_kept();

    assert_eq!(pipeline.dead_letters.replicas(0).len(), 3);
    assert_eq!(pipeline.dead_letters.setting("min.insync.replicas"), "2");
}

#[test]
fn too_few_in_sync_replicas_is_back_pressure_with_a_named_cause() {
    let (mut cluster, kafka) = three_brokers();
    let name = unique("test");
    let input = kafka.create_on(&format!("{name}.in"), &[1], &[]);
    let output = kafka.create_on(
        &format!("{name}.out"),
        &[1, 2, 3],
        &[("min.insync.replicas", "2")],
    );
    let mut pipeline = Pipeline::between(&name, input, output);
    // Creates the group's own topic, which takes all three brokers.
    pipeline.commits();
    cluster.stop(3).unwrap();
    let run = pipeline.set("retry.attempts", 1).start();
    pipeline.input.send(numbered(0..100, 10));
    run.wait_until("the end of the input", || pipeline.caught_up());
    // A broker that is down while a topic is created still gets its replica.
    assert_eq!(pipeline.dead_letters.replicas(0).len(), 3);

    cluster.stop(2).unwrap();
    await_in_sync(&pipeline.output, 1);
    pipeline.input.send(numbered(100..200, 10));
    let cause = format!(
        "{}`, whose partition 0 has too few in-sync replicas",
        pipeline.output.name
    );
    run.wait_until("the cause", || run.blames(&cause));
    await_stall(&run, "too-few-replicas");
    assert_eq!((run.done(), run.get("/healthz").0), (100, 200));
    pipeline.observe();

    cluster.restart(2).unwrap();
    run.wait_until("the end of the input", || pipeline.caught_up());
    run.wait_until("the cause to go", || !run.blames(&cause));
    let exit = run.stop();
    assert_eq!(
        (exit.count("guest errors"), exit.count("dead letters")),
        (0, 0)
    );
    pipeline.history().assert_promises_kept();
}

/// Offsets 10 to 29 reach only the leader, and are replaced by the numbers 100 to 139.
#[test]
fn records_written_over_a_truncated_log_run_and_the_range_is_reported() {
    let (mut cluster, kafka) = three_brokers();
    // How the member meets the election, and which record is unfinished by then.
    let cases = [
        (Meets::Running, Some(5)),
        (Meets::Frozen, Some(15)),
        (Meets::Stopped, Some(5)),
        (Meets::Stopped, Some(15)),
        (Meets::Stopped, None),
    ];
    let mut cases = cases.map(|(meets, stuck)| {
        let name = unique("test");
        let unclean = [("unclean.leader.election.enable", "true")];
        let input = kafka.create_on(&format!("{name}.in"), &[1, 2], &unclean);
        let output = kafka.create_on(&format!("{name}.out"), &[3], &[]);
        let mut pipeline = Pipeline::between(&name, input, output);
        retry_for_good(&mut pipeline).install_guest("puppet");
        pipeline.input.send(some_stuck(0..10, |n| Some(n) == stuck));
        (meets, stuck, pipeline)
    });
    // Creates the group's own topic, which takes all three brokers.
    cases[0].2.commits();
    cluster.stop(2).unwrap();
    let runs = cases.each_ref().map(|(meets, stuck, pipeline)| {
        pipeline
            .input
            .send(some_stuck(10..30, |n| Some(n) == *stuck));
        let run = start_until_done(pipeline, 29);
        match meets {
            Meets::Running => {}
            Meets::Frozen => run.signal(Signal::Stop),
            Meets::Stopped => {
                run.stop();
                return None;
            }
        }
        Some(run)
    });

    cluster.stop(1).unwrap();
    cluster.restart(2).unwrap();
    for (_, _, pipeline) in &cases {
        wait_until("the election", || pipeline.input.leader(0) == 2);
        assert_eq!(pipeline.input.offsets(0), 0..10);
        pipeline.input.send(some_stuck(100..140, |_| false));
    }
    let runs = runs.into_iter().zip(&cases).map(|(run, (_, _, pipeline))| {
        run.inspect(|run| run.signal(Signal::Cont))
            .unwrap_or_else(|| pipeline.start())
    });
    for (run, (meets, stuck, pipeline)) in runs.collect::<Vec<_>>().iter().zip(&mut cases) {
        eprintln!("{meets:?}, with {stuck:?} unfinished");
        run.wait_until("the new records", || pipeline.commits()[0].covers(49));
        pipeline.install_guest("forward");
        run.signal(Signal::Hup);
        run.wait_until("the end of the input", || pipeline.caught_up());

        let vanished = stuck.filter(|&n| n >= 10);
        let expected = (0..30).filter(|&n| Some(n) != vanished).chain(100..140);
        assert_eq!(numbers(&pipeline.output), Vec::from_iter(expected));
        assert_eq!(ranges(run.logs("log truncated")), [(10, 30)]);
    }
}

#[derive(Debug)]
enum Meets {
    Running,
    Frozen,
    Stopped,
}
