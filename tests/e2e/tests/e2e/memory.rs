//! What a backlog may cost in memory.

use wasmill_e2e::{Pipeline, Record, numbered};

const MIB: u64 = 1 << 20;

#[test]
fn a_deep_compressed_backlog_on_200_partitions_stays_within_the_budget() {
    const BUFFER: u64 = 32 * MIB;
    const PREFETCH: u64 = 8 * MIB;
    // Values of 1,000 bytes, a tenth of them random, compress about eightfold.
    const ONE_FETCH: u64 = 10 * MIB;
    let mut pipeline = Pipeline::new(1);
    pipeline.input.grow_to(200);
    pipeline
        .set("processing.buffer", "32MiB")
        .set("processing.concurrency", 64)
        .set("config.sleep", "5");

    // The base includes the handler's instances, so it is measured with every one of them at work.
    pipeline.input.send(numbered(0..2_000, 2_000));
    let idle = pipeline.start();
    idle.wait_until("a few small records", || idle.done() == 2_000);
    let Some(base) = idle.peak_rss_bytes() else {
        return eprintln!("this system does not tell a process's peak memory");
    };
    idle.stop();

    let writer = pipeline.input.writer(&[("compression.type", "lz4")]);
    for partition in 0..200 {
        let record = |n: u32| {
            let mut value = vec![b' '; 1_000];
            fastrand::fill(&mut value[..100]);
            Record::new(n.to_string(), value)
        };
        writer.send_to(Some(partition), (0..3_000).map(record));
    }
    let run = pipeline.start();
    run.wait_until("a full buffer", || run.blames("a full buffer"));
    run.wait_until("the buffer to turn over several times", || {
        run.done() > 150_000
    });

    // As `docs/operations.md` states it: outputs are held twice, and the allocator adds half.
    let budget = (BUFFER + 2 * BUFFER / 8 + PREFETCH + ONE_FETCH) * 3 / 2;
    let used = run.peak_rss_bytes().unwrap() - base;
    let figures = format!(
        "{} MiB of {} MiB, over a base of {} MiB",
        used / MIB,
        budget / MIB,
        base / MIB
    );
    eprintln!("the backlog took {figures}");
    assert!(used <= budget, "{figures}");
}
