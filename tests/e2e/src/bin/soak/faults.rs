//! What befalls the fleet, beside the records that fail.

use std::mem;
use std::thread::sleep;
use std::time::Duration;

use wasmill_e2e::{Run, Signal, now_ms, numbered, obeying, unique};

use crate::Soak;
use crate::work::{COUNTS, Job, PARTITIONS, STEADY, UNRULY};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// A new version that hosts swap to, and a rollback from it.
    Swap,
    /// A new version with another component.
    Replace,
    /// A new version that needs a restart.
    Retune,
    /// A version that fails on every record, until the hosts roll it back.
    BadDeploy,
    Pause,
    /// A pipeline under a new name, which is soon deleted.
    Visitor,
    Spin,
    Reload,
    StopMember,
    KillMember,
    FreezeMember,
    RestartBroker,
}

pub const ROUND: &[Fault] = &[
    Fault::Swap,
    Fault::Swap,
    Fault::Swap,
    Fault::Replace,
    Fault::Retune,
    Fault::Retune,
    Fault::BadDeploy,
    Fault::Pause,
    Fault::Visitor,
    Fault::Visitor,
    Fault::Spin,
    Fault::Reload,
    Fault::StopMember,
    Fault::KillMember,
    Fault::FreezeMember,
    Fault::RestartBroker,
];

impl Soak {
    pub fn suffer(&mut self, fault: Fault) {
        let victim = self.rng.usize(..self.jobs.len());
        match fault {
            Fault::Swap => {
                let job = &mut self.jobs[victim];
                job.pipeline.set("config.release", unique("release"));
                job.tell("deploy");
                job.tell("rollback");
            }
            Fault::Replace => {
                let job = &mut self.jobs[STEADY];
                let component = job.pipeline.get("component").unwrap().to_string();
                job.pipeline
                    .use_guest(match component.contains("batch-puppet") {
                        true => "puppet",
                        false => "batch-puppet",
                    });
                job.tell("deploy");
            }
            Fault::Retune => {
                let job = &mut self.jobs[victim];
                // Not a key of [kafka]: that earns a pipeline an admin client of its own, once.
                let interval = format!("{}ms", self.rng.u32(900..1100));
                job.pipeline.set("processing.commit-interval", interval);
                job.tell("deploy");
            }
            Fault::BadDeploy => self.deploy_a_bad_version(),
            Fault::Pause => {
                self.jobs[victim].tell("pause");
                self.jobs[victim].tell("resume");
            }
            Fault::Visitor => self.host_a_visitor(),
            Fault::Spin => {
                // No feed's number comes near the time.
                let record = obeying(now_ms() as u64, "spinner", "spin");
                self.jobs[UNRULY].pipeline.input.send([record]);
            }
            Fault::Reload => assert!(self.fleet.reload(&self.elder)),
            Fault::StopMember => self.replace_member(Signal::Term),
            Fault::KillMember => self.replace_member(Signal::Kill),
            Fault::FreezeMember => {
                self.member.signal(Signal::Stop);
                self.await_sole_owner();
                self.member.signal(Signal::Cont);
            }
            Fault::RestartBroker => {
                if self.rng.bool() {
                    self.cluster.stop(1).unwrap();
                }
                self.cluster.restart(1).unwrap();
            }
        }
    }

    fn deploy_a_bad_version(&mut self) {
        let pipeline = &mut self.jobs[STEADY].pipeline;
        let good = pipeline.on(&self.elder)["version"].take();
        pipeline.set("config.fail-until", i64::MAX.to_string());
        // It may be found bad before or after `deploy` has heard that it runs.
        Run::start(&mut pipeline.client("deploy")).wait();
        pipeline.unset("config.fail-until");
        self.elder.wait_until("the rollback", || {
            pipeline.on(&self.elder)["version"] == good
        });
    }

    fn host_a_visitor(&mut self) {
        let tenant = &self.jobs[COUNTS].pipeline.tenant;
        let mut job = Job::new(&self.fleet, tenant, &unique("visitor"), &[]);
        let changelog = job.pipeline.use_transactions().use_counter();
        job.pipeline.input.send(numbered(0..100, 20));
        job.tell("deploy");
        (self.elder).wait_until("the visitor's records", || job.pipeline.caught_up());
        job.tell("delete");
        let pipeline = &job.pipeline;
        for topic in [
            &pipeline.input,
            &pipeline.output,
            &pipeline.dead_letters,
            &changelog,
        ] {
            topic.delete();
        }
    }

    fn replace_member(&mut self, signal: Signal) {
        self.member.signal(signal);
        self.await_sole_owner();
        let exit = mem::replace(&mut self.member, self.fleet.serve()).wait();
        assert_eq!(exit.code, (signal == Signal::Term).then_some(0));
    }

    fn await_sole_owner(&self) {
        for Job { pipeline, .. } in &self.jobs {
            self.elder
                .wait_until("the elder to own every partition", || {
                    // The status of a whole host is too dear to ask for more often.
                    sleep(Duration::from_millis(200));
                    let owned = pipeline.on(&self.elder)["status"]["partitions"].take();
                    owned.as_array().map(Vec::len) == Some(PARTITIONS.len())
                });
        }
    }
}
