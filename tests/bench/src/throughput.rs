//! Records a second, and what each one costs.

use std::cell::Cell;
use std::process::Command;

use serde_json::{Value, json};
use wasmill_e2e::{Kafka, Pipeline, Topic, profile_dir, unique};

use crate::load::{Load, steady_rate};
use crate::measure::{Cost, cost_of};
use crate::report::{Spread, print_table};

/// Enough to touch every partition, and too few to cost anything beside starting and stopping.
const START_UP_RECORDS: u64 = 100;

pub struct Bench {
    pub kafka: Kafka,
    pub rounds: u32,
    /// In percent.
    pub scale: u64,
}

/// A way to get a pipeline's input to its output.
struct System<'a> {
    name: &'static str,
    run: &'a dyn Fn(&mut Pipeline, &Load) -> Cost,
}

struct Sample {
    records_per_second: f64,
    cpu_ns_per_record: f64,
    peak_rss_bytes: f64,
}

impl Bench {
    pub fn forward(&self, workload: &str, value_bytes: usize, records: u64) -> Vec<Value> {
        let systems = [
            System {
                name: "wasmill",
                run: &|pipeline, _| wasmill(pipeline.use_guest("forward"), || ()),
            },
            System {
                name: "relay",
                run: &relay,
            },
        ];
        let load = self.load(records, value_bytes, 8);
        let samples = self.interleave(&load, &systems);
        let results = report(workload, &load, &systems, &samples);
        let ratio = ratio(&samples, |sample| sample.cpu_ns_per_record);
        println!("\nwasmill takes {ratio:.2} times the relay's CPU per record.");
        results
    }

    pub fn wait(&self) -> Vec<Value> {
        let waiting =
            |pipeline: &mut Pipeline, _: &Load| wasmill(pipeline.use_guest("wait"), || ());
        let one_by_one = |pipeline: &mut Pipeline, load: &Load| {
            waiting(pipeline.set("processing.concurrency", 1), load)
        };

        // A timer overshoots, so the bound comes from what a lone call really takes.
        let few = Load {
            records: 400,
            ..self.load(0, 100, 1)
        };
        let input = few.fill(&self.kafka);
        let (_, arrivals) = self.run_once(&few, &input, &one_by_one);
        input.delete();
        let wait = 1.0 / steady_rate(arrivals);

        let systems = [System {
            name: "wasmill",
            run: &waiting,
        }];
        let load = self.load(100_000, 100, 1);
        let samples = self.interleave(&load, &systems);
        let results = report("wait", &load, &systems, &samples);
        let concurrency = wasmill_core::Config::default().concurrency;
        let bound = concurrency as f64 / wait;
        let share = spread(&samples[0], |sample| {
            100.0 * sample.records_per_second / bound
        });
        println!(
            "\nA lone call takes {:.2} ms, so {concurrency} at once can do {bound:.0} a second. \
             wasmill reaches {share:.1} percent of that.",
            wait * 1000.0
        );
        results
    }

    pub fn map_cost(&self) -> Vec<Value> {
        let (commits_seen, maps_seen) = (Cell::new(0), Cell::new(0));
        let run = |pipeline: &mut Pipeline, load: &Load, limit: u32| {
            pipeline.set("processing.offset-map-limit", limit);
            pipeline.set("processing.commit-interval", "100ms");
            let end = pipeline.input.offsets(0).end;
            cost_while_watching(pipeline, end, |has_map| {
                assert!(
                    limit > 0 || !has_map,
                    "a map was committed though maps are off"
                );
                if limit > 0 && load.records > START_UP_RECORDS {
                    commits_seen.update(|n| n + 1);
                    maps_seen.update(|n| n + u32::from(has_map));
                }
            })
        };
        let systems = [
            System {
                name: "wasmill",
                run: &|pipeline, load| run(pipeline, load, 4096),
            },
            System {
                name: "wasmill-without-maps",
                run: &|pipeline, load| run(pipeline, load, 0),
            },
        ];
        let load = Load {
            slow_every: Some(1000),
            ..self.load(1_500_000, 100, 8)
        };
        let samples = self.interleave(&load, &systems);
        let results = report("map-cost", &load, &systems, &samples);
        assert!(
            maps_seen.get() > 0,
            "no commit had a map, so this measured nothing"
        );
        println!(
            "\nWith maps, the rate is {:.3} times and the CPU per record {:.3} times that without. \
             {} of {} sampled commits had a map.",
            ratio(&samples, |sample| sample.records_per_second),
            ratio(&samples, |sample| sample.cpu_ns_per_record),
            maps_seen.get(),
            commits_seen.get(),
        );
        results
    }

    fn load(&self, records: u64, value_bytes: usize, partitions: i32) -> Load {
        Load {
            records: records * self.scale / 100,
            value_bytes,
            partitions,
            slow_every: None,
        }
    }

    /// Each system's samples. Taking turns, and changing who goes first, spreads any drift evenly.
    fn interleave(&self, load: &Load, systems: &[System]) -> Vec<Vec<Sample>> {
        let start_up = Load {
            records: START_UP_RECORDS,
            ..*load
        };
        let (input, start_up_input) = (load.fill(&self.kafka), start_up.fill(&self.kafka));
        // Unmeasured, to warm the compile cache, the page cache and the broker's compiler.
        self.run_once(load, &input, systems[0].run);

        let mut samples: Vec<_> = systems.iter().map(|_| Vec::new()).collect();
        for round in 0..self.rounds as usize {
            for turn in (round..round + systems.len()).map(|turn| turn % systems.len()) {
                let (fixed, _) = self.run_once(&start_up, &start_up_input, systems[turn].run);
                let (cost, arrivals) = self.run_once(load, &input, systems[turn].run);
                let cpu_ns = cost.cpu.saturating_sub(fixed.cpu).as_nanos() as f64;
                samples[turn].push(Sample {
                    records_per_second: steady_rate(arrivals),
                    cpu_ns_per_record: cpu_ns / (load.records - START_UP_RECORDS) as f64,
                    peak_rss_bytes: cost.peak_rss_bytes as f64,
                });
            }
        }
        input.delete();
        start_up_input.delete();
        samples
    }

    /// One verified run in a new group: its cost, and when each output arrived.
    fn run_once(
        &self,
        load: &Load,
        input: &Topic,
        run: &dyn Fn(&mut Pipeline, &Load) -> Cost,
    ) -> (Cost, Vec<i64>) {
        let name = unique("bench");
        let output = self
            .kafka
            .create_topic(&name, load.partitions, &[STAMP_ON_ARRIVAL]);
        let mut pipeline = Pipeline::between(&name, input.clone(), output);
        let cost = run(&mut pipeline, load);
        let arrivals = load.verify(&pipeline.output);
        pipeline.output.delete();
        pipeline.dead_letters.delete();
        (cost, arrivals)
    }
}

/// Lets the broker's clock time the outputs, at no cost to what is measured.
pub const STAMP_ON_ARRIVAL: (&str, &str) = ("message.timestamp.type", "LogAppendTime");

fn wasmill(pipeline: &Pipeline, meanwhile: impl FnMut()) -> Cost {
    cost_of(pipeline.command().arg("--until-end"), meanwhile)
}

/// Tells `seen` whether partition 0's commit has a map, now and then while it is short of `end`.
fn cost_while_watching(pipeline: &Pipeline, end: i64, seen: impl Fn(bool)) -> Cost {
    wasmill(pipeline, || {
        if let Some(commit) = pipeline
            .committed(0)
            .filter(|c| (1..end).contains(&c.offset))
        {
            seen(!commit.claims(0).done.is_empty());
        }
    })
}

fn relay(pipeline: &mut Pipeline, load: &Load) -> Cost {
    let mut relay = Command::new(profile_dir().join("relay"));
    relay.args([
        pipeline.kafka.bootstrap(),
        &pipeline.input.name,
        &pipeline.output.name,
    ]);
    cost_of(
        relay.args([load.partitions.to_string(), load.records.to_string()]),
        || (),
    )
}

fn spread(samples: &[Sample], figure: impl Fn(&Sample) -> f64) -> Spread {
    samples.iter().map(figure).collect()
}

/// The first system's figure over the second's, round by round.
fn ratio(samples: &[Vec<Sample>], figure: fn(&Sample) -> f64) -> Spread {
    samples[0]
        .iter()
        .zip(&samples[1])
        .map(|(a, b)| figure(a) / figure(b))
        .collect()
}

/// Prints a workload's table, and returns its entries for `results.json`.
fn report(workload: &str, load: &Load, systems: &[System], samples: &[Vec<Sample>]) -> Vec<Value> {
    let (mut rows, mut results) = (Vec::new(), Vec::new());
    for (system, samples) in systems.iter().zip(samples) {
        let rate = spread(samples, |sample| sample.records_per_second);
        let cpu = spread(samples, |sample| sample.cpu_ns_per_record);
        let rss_mib = spread(samples, |sample| sample.peak_rss_bytes / f64::from(1 << 20));
        rows.push(vec![
            system.name.into(),
            rate.to_string(),
            cpu.to_string(),
            rss_mib.to_string(),
        ]);
        results.push(json!({
            "workload": workload,
            "system": system.name,
            "records_per_second": rate.median().round(),
            "cpu_ns_per_record": cpu.median().round(),
            "peak_rss_bytes": spread(samples, |sample| sample.peak_rss_bytes).median() as u64,
        }));
    }
    let title = format!(
        "{workload}: {} records, median (range) of {} runs",
        load.records,
        samples[0].len()
    );
    print_table(
        &title,
        &["system", "records/s", "CPU ns/record", "peak RSS, MiB"],
        &rows,
    );
    results
}
