//! Runs dead letters through the handler again, in this process.
//!
//! Nothing is written to the input, so its other consumers see nothing, and the handler sees the
//! record's own topic, offset and timestamp, and thus its idempotency key. The group is left alone.

use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::runtime::Handle;
use wasmill_core::TopicId;
use wasmill_kafka::{TopicAdmin, Writer, WriterOptions};
use wasmill_record::{Output, Outputs, RecordBuilder};
use wasmill_sandbox::{Call, End, FailureKind, Handler, Run, Stop};

use super::{Filter, Letter, LetterId, Operator, Overtaken, receipts};
use crate::outputs::Routes;
use crate::outputs::dead_letter::{self, Fault, REFUSED};

const MOST_MEBIBYTES: usize = 256;
/// What a letter costs in memory beyond its texts.
const LETTER_BYTES: usize = 400;
/// A lot is written and remembered together, when it has so many letters or bytes or is so old.
pub(super) const LOT: (usize, usize, Duration) = (500, 4 << 20, Duration::from_secs(1));
/// How often one letter waits for a service that asks for patience.
const MOST_WAITS: u32 = 10;

/// A plan, which has changed nothing yet.
pub struct Replay {
    /// In the order of their origins, so that a key's records run in their first order.
    pub letters: Vec<Chosen>,
    /// Those that pass the filter, but were replayed before.
    pub replayed_before: u64,
    topic: TopicId,
}

pub struct Chosen {
    pub letter: Letter,
    pub overtaken: Option<Overtaken>,
    /// More letters of the same record, as a crash can leave. It runs once for them all.
    copies: Vec<LetterId>,
}

pub enum Outcome {
    Done {
        outputs: usize,
    },
    /// It has a new dead letter.
    Failed {
        cause: &'static str,
        message: String,
    },
}

struct Ran<'a> {
    chosen: &'a Chosen,
    result: Result<Outputs, Fault>,
    /// The broker may well refuse one of its outputs.
    doubtful: bool,
}

impl Operator {
    /// Searches the input for what has overtaken the letters, if asked to.
    pub fn plan_replay(&self, filter: &Filter, search: bool) -> Result<Replay> {
        let (mut letters, mut bytes) = (Vec::new(), 0);
        let passed = self.letters(filter, |letter| {
            bytes += LETTER_BYTES + letter.record.size() + letter.error.len();
            ensure!(
                bytes <= MOST_MEBIBYTES << 20,
                "one replay takes at most {MOST_MEBIBYTES} MiB of letters: add --limit {}, and repeat it",
                letters.len()
            );
            letters.push(Chosen {
                letter,
                overtaken: None,
                copies: Vec::new(),
            });
            Ok(ControlFlow::Continue(()))
        })?;
        letters.sort_by_cached_key(|c| (c.letter.origin.clone(), c.letter.record.offset()));
        letters.dedup_by(|copy, first| {
            let (one, other) = (&copy.letter, &first.letter);
            let is_copy = one.origin == other.origin && one.record == other.record;
            first.copies.extend(is_copy.then_some(one.id));
            is_copy
        });
        if search {
            self.find_overtaken(&mut letters)?;
        }
        Ok(Replay {
            letters,
            replayed_before: passed.replayed,
            topic: passed.topic,
        })
    }

    /// Fails for a pipeline that only [`Operator::requeue`] can replay.
    pub fn check_callable(&self) -> Result<()> {
        ensure!(
            !self.manifest.allow.state,
            "a pipeline with state cannot replay from outside, as a key's state belongs to the member that owns its partition. Add --via-input to write the records to the input again, where its other consumers will see them too"
        );
        Ok(())
    }

    /// Tells `each` of a letter once its outcome is stored and remembered.
    pub fn replay(
        &self,
        plan: &Replay,
        handler: &Handler,
        mut each: impl FnMut(&Letter, Outcome),
    ) -> Result<()> {
        self.check_callable()?;
        let (routes, mut writer) = self.open(plan)?;
        let mut store = |lot: &mut Vec<Ran>| {
            let Some(first) = lot.first().map(|ran| ran.chosen) else {
                return Ok(());
            };
            (self.store(plan, lot, &routes, &mut writer)).with_context(|| first.stopped_here())?;
            for Ran { chosen, result, .. } in lot.drain(..) {
                let outcome = match result {
                    Ok(outputs) => Outcome::Done {
                        outputs: outputs.len(),
                    },
                    Err(Fault { cause, message, .. }) => Outcome::Failed { cause, message },
                };
                each(&chosen.letter, outcome);
            }
            anyhow::Ok(())
        };
        let (mut lot, mut bytes, mut began, mut failures) = (Vec::new(), 0, Instant::now(), 0);
        for chosen in &plan.letters {
            let (ran, size) = match call(chosen, handler, &routes) {
                Ok(called) => called,
                Err(error) => return store(&mut lot).and(Err(error)),
            };
            match &ran.result {
                Ok(_) => failures = 0,
                Err(fault) if is_final(fault.cause) => {}
                Err(_) => failures += 1,
            }
            // In a lot of its own, a refusal is known to be about it.
            let is_alone = ran.doubtful;
            if is_alone {
                store(&mut lot)?;
            }
            lot.push(ran);
            bytes += size;
            if (self.manifest.retry.hold_after.0).is_some_and(|most| failures >= most.get()) {
                store(&mut lot)?;
                bail!(
                    "{failures} letters in a row have failed again, which looks like an outage, so the rest are left as they are"
                );
            }
            if is_alone || lot.len() >= LOT.0 || bytes >= LOT.1 || began.elapsed() >= LOT.2 {
                store(&mut lot)?;
                (bytes, began) = (0, Instant::now());
            }
        }
        store(&mut lot)
    }

    fn open(&self, plan: &Replay) -> Result<(Routes, Writer)> {
        let (manifest, executor) = (&self.manifest, Handle::current());
        self.inputs()?;
        let admin = TopicAdmin::new(&self.settings, &self.cluster)?;
        let mut topics = manifest.output.topics.clone();
        topics.push(manifest.dead_letter_topic());
        let limits = executor.block_on(admin.limits(&topics));
        let routes = Routes::new(manifest, &limits, true);
        let writer = self.writer(plan, &topics, routes.batch_limit())?;
        Ok((routes, writer))
    }

    /// Its topics are these, and then the one for receipts.
    pub(super) fn writer(
        &self,
        plan: &Replay,
        topics: &[String],
        batch_limit: usize,
    ) -> Result<Writer> {
        let (manifest, executor) = (&self.manifest, Handle::current());
        let receipts = manifest.receipt_topic();
        if !self.cluster.topics.contains_key(&receipts) {
            let admin = TopicAdmin::new(&self.settings, &self.cluster)?;
            let for_good = [
                ("cleanup.policy", "delete"),
                ("retention.ms", "-1"),
                ("retention.bytes", "-1"),
            ];
            (executor.block_on(admin.create(&receipts, 1, &for_good))).with_context(|| {
                format!("cannot create `{receipts}`, which remembers what was replayed")
            })?;
        }
        let topics = [topics, &[receipts]].concat();
        let options = WriterOptions {
            transactional_id: (manifest.uses_transactions())
                .then(|| format!("{}-replay", manifest.group())),
            batch_limit,
            compress: (plan.letters.iter()).any(|c| c.letter.record.size() > batch_limit / 2),
        };
        let writer = Writer::open(&self.settings, &topics, options)?;
        // Only now is an earlier replay fenced, and its last transaction settled.
        let receipts = self.receipts(plan.topic)?;
        ensure!(
            !(plan.letters.iter()).any(|chosen| receipts.contains(chosen.letter.id)),
            "another replay has taken some of these letters; let it end, and run this one again"
        );
        Ok(writer)
    }

    fn store(
        &self,
        plan: &Replay,
        lot: &[Ran],
        routes: &Routes,
        writer: &mut Writer,
    ) -> Result<()> {
        let now_ms = wasmill_record::timestamp();
        for Ran { chosen, result, .. } in lot {
            let Letter { origin, record, .. } = &chosen.letter;
            match result {
                Ok(outputs) => (outputs.iter()).try_for_each(|output| {
                    writer.send(output.topic(), &routes.message(output, record, now_ms))
                })?,
                Err(fault) => {
                    let (name, attempts) = (&self.manifest.name, next_attempt(&chosen.letter));
                    let letter =
                        dead_letter::compose(name, origin, record, fault, attempts, now_ms);
                    writer.send(routes.dead_letters(), &letter.resolve(record))?;
                }
            }
        }
        let letters = lot.iter().map(|ran| ran.chosen);
        plan.remember(letters, routes.topics().len(), writer)
    }
}

impl Replay {
    /// Ends a lot. The receipt comes last, so that without a transaction a failure repeats letters
    /// and loses none.
    pub(super) fn remember<'a>(
        &self,
        lot: impl Iterator<Item = &'a Chosen>,
        receipt_topic: usize,
        writer: &mut Writer,
    ) -> Result<()> {
        writer.flush()?;
        let ids = lot.flat_map(|chosen| chosen.copies.iter().copied().chain([chosen.letter.id]));
        let value = receipts::encode(self.topic, ids);
        let now_ms = wasmill_record::timestamp();
        let receipt = RecordBuilder::default().build(0, Some(now_ms), None, Some(&value), []);
        writer.send(receipt_topic, &Output::default().resolve(&receipt))?;
        writer.commit()
    }
}

impl Chosen {
    pub(super) fn stopped_here(&self) -> String {
        let id = self.letter.id;
        format!("the replay stopped at letter {id}; run it again for those that are left")
    }
}

/// One attempt. Also returns the bytes that it leaves to be written.
fn call<'a>(chosen: &'a Chosen, handler: &Handler, routes: &Routes) -> Result<(Ran<'a>, usize)> {
    let Letter { origin, record, .. } = &chosen.letter;
    let run = Run {
        topic: origin.topic.clone(),
        partition: origin.index,
        calls: vec![Call {
            record: record.clone(),
            attempt: next_attempt(&chosen.letter),
        }],
        state: None,
    };
    let ran = |result, doubtful| Ran {
        chosen,
        result,
        doubtful,
    };
    let mut waits = 0;
    let (cause, message) = loop {
        let mut finish =
            Handle::current().block_on(handler.run(run.clone(), &Stop::default(), drop));
        match (finish.done.pop(), finish.end) {
            (Some(outputs), _) => {
                match routes.weigh(&outputs, record, wasmill_record::timestamp()) {
                    Ok(weighed) => return Ok((ran(Ok(outputs), weighed.doubtful), weighed.bytes)),
                    Err(message) => break (REFUSED, message),
                }
            }
            (_, End::Failed(failure) | End::BatchFailed(failure)) => {
                if failure.kind != FailureKind::Throttled {
                    break (failure.kind.name(), failure.message);
                }
                waits += 1;
                ensure!(
                    waits <= MOST_WAITS,
                    "a service keeps asking for patience, so the rest are left as they are: {}",
                    failure.message
                );
                let second = Duration::from_secs(1);
                thread::sleep(failure.retry_after.unwrap_or(second).min(60 * second));
            }
            (_, End::HostFailed(error)) => return Err(error.context("cannot call the handler")),
            (_, End::Complete | End::Stopped) => bail!("the handler did not take the record"),
        }
    };
    let fault = Fault {
        trace: None,
        cause,
        message,
        component: handler.component().digest().into(),
    };
    Ok((ran(Err(fault), false), record.size()))
}

/// Whether a failure for this cause lies with the letter, and so is no sign of an outage.
fn is_final(cause: &str) -> bool {
    let mut kinds = FailureKind::ALL.into_iter();
    cause == REFUSED || kinds.any(|kind| kind.is_final() && kind.name() == cause)
}

fn next_attempt(letter: &Letter) -> u32 {
    letter.attempts.saturating_add(1)
}
