//! The tenants' pipelines, and the records that they get.

use std::ops::Range;

use wasmill_cluster::tools::output;
use wasmill_e2e::{Counting, Deployed, Fleet, Writer, obeying, target_dir};

pub const PARTITIONS: Range<i32> = 0..2;
/// Enough on each host for a bad version to go into a hold.
const KEYS: u64 = 128;
/// One record in this many carries an order. A prime, so that orders fall on every key.
const ORDER_EVERY: u64 = 47;

/// The places in [`plan`]'s list of the pipelines that some faults need.
pub const STEADY: usize = 0;
pub const UNRULY: usize = 1;
pub const COUNTS: usize = 3;

pub struct Job {
    pub pipeline: Deployed,
    pub counting: Option<Counting>,
    /// What some of its records tell the handler to do, in turn.
    orders: &'static [&'static str],
}

/// Three tenants: one of Rust handlers that trap, spin and hog, one under exactly-once, and one with
/// a handler in each other language.
pub fn plan(fleet: &mut Fleet) -> Vec<Job> {
    let [rust, exact, others] = [(); 3].map(|()| fleet.add_tenant());
    fleet.grant(&exact, "state", true);
    let job = |tenant: &str, name: &str, orders| Job::new(fleet, tenant, name, orders);

    let steady = job(&rust, "steady", &["fail=2", "reject", "skip", "sleep=50"]);
    let mut unruly = job(&rust, "unruly", &["trap", "sleep=60000", "hog", "retry"]);
    (unruly.pipeline.set("retry.attempts", 3))
        .set("limits.timeout", "1s")
        .set("limits.memory", "8MiB");
    let mut batches = job(&exact, "batches", &["trap", "fail=1", "reject"]);
    (batches.pipeline.use_guest("batch-puppet"))
        .use_transactions()
        .set("retry.attempts", 3);
    let mut counts = job(&exact, "counts", &["fail=1"]);
    counts.counting = Some(counts.pipeline.use_transactions().count_beside());

    let languages = ["js", "ts", "python", "go", "c"].map(|language| {
        let mut job = job(&others, language, &["throw", "reject", "retry", "skip"]);
        let file = target_dir().join(format!("conformance/{language}-records.wasm"));
        assert!(file.exists(), "run `cargo xtask languages build` first");
        (job.pipeline.set("component", file.to_str())).set("retry.attempts", 2);
        job
    });
    let jobs = [steady, unruly, batches, counts].into_iter();
    jobs.chain(languages).collect()
}

impl Job {
    pub fn new(fleet: &Fleet, tenant: &str, name: &str, orders: &'static [&'static str]) -> Self {
        let mut pipeline = fleet.pipeline(tenant, name, PARTITIONS.end);
        pipeline
            .set("processing.commit-interval", "1s")
            .set("kafka.session.timeout.ms", "10000")
            .set("kafka.heartbeat.interval.ms", "1000");
        Self {
            pipeline,
            counting: None,
            orders,
        }
    }

    /// Runs one of its tenant's commands, which has a deadline of its own.
    pub fn tell(&self, verb: &str) {
        output(&mut self.pipeline.client(verb)).unwrap();
    }

    pub fn feed(&self) -> Feed {
        Feed {
            // A retry after a broker's failure must not store an input twice.
            writer: self
                .pipeline
                .input
                .writer(&[("enable.idempotence", "true")]),
            orders: self.orders,
            next: 0,
        }
    }
}

pub struct Feed {
    writer: Writer,
    orders: &'static [&'static str],
    next: u64,
}

impl Feed {
    pub fn send(&mut self, count: u64) {
        let record = |number: u64| {
            let order = match number % ORDER_EVERY {
                1 => self.orders[(number / ORDER_EVERY) as usize % self.orders.len()],
                _ => "",
            };
            obeying(number, &format!("key-{}", number % KEYS), order)
        };
        (self.writer).queue(None, (self.next..self.next + count).map(record));
        self.next += count;
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.writer.flush();
        }
    }
}
