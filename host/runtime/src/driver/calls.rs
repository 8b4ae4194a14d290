//! Runs calls on the executor, one task for each run.
//!
//! A handler can be so quick that moving its records to another core and back would cost more than
//! its calls. Then the driver begins each run itself, and passes it on only if it suspends, which
//! even a spinning guest does within a tick.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use opentelemetry::trace::SpanContext;
use tracing::{Instrument, warn};
use wasmill_core::{CallResult, Effects, Offset, Partition, Remedy, Run, RunEnd, RunId, Slow};
use wasmill_record::{Outputs, Record, State};
use wasmill_sandbox::{
    self as sandbox, Call, End, Failure, FailureKind, Handler, HostFailure, Stop,
};

use super::versions::{Comparison, cross_check};
use super::watch::Timing;
use super::{Driver, Inbox, Input, Live};
use crate::Reason;
use crate::outputs::dead_letter::{Fault, REFUSED};
use crate::outputs::{Recheck, Routes};
use crate::traces::Tracer;

/// The most that a quick run takes, for the run and for each record.
const QUICK_RUN: Duration = Duration::from_micros(20);
const QUICK_CALL: Duration = Duration::from_micros(1);

pub struct Calls {
    generation: Arc<Generation>,
    stops: HashMap<RunId, Stop>,
    last_was_quick: bool,
}

/// What the runs of one component share. A run keeps the generation that it started under.
struct Generation {
    handler: Handler,
    digest: Arc<str>,
    routes: Arc<Routes>,
    recheck: Arc<Recheck>,
    tracer: Option<Arc<Tracer>>,
    inbox: Inbox,
    /// It has failed its trial, so no record is to blame for its failures.
    disowned: AtomicBool,
}

/// The outputs that were refused, each with its input, in the order of their calls.
type Refused = Vec<(Outputs, Record)>;

/// A run's end, as its task reports it.
pub struct Ended {
    done: Vec<CallResult<Live>>,
    end: End,
    waited: bool,
    quick: bool,
    timing: Timing,
    partition: Partition,
    /// The offset of the record after `done`.
    next: Option<Offset>,
    /// Freed by the driver, so that its records' reference counts stay in one core's cache.
    run: Arc<sandbox::Run>,
    generation: Arc<Generation>,
    comparison: Option<Comparison>,
    trace: Option<SpanContext>,
}

impl Calls {
    pub fn new(
        handler: Handler,
        recheck: Arc<Recheck>,
        tracer: Option<Arc<Tracer>>,
        inbox: Inbox,
    ) -> Self {
        Self {
            generation: Generation::new(handler, recheck, tracer, inbox),
            stops: HashMap::default(),
            last_was_quick: false,
        }
    }

    pub fn handler(&self) -> &Handler {
        &self.generation.handler
    }

    pub fn open(&self) -> usize {
        self.stops.len()
    }

    pub fn swap(&mut self, handler: Handler) {
        let Generation {
            recheck,
            tracer,
            inbox,
            ..
        } = &*self.generation;
        self.generation = Generation::new(handler, recheck.clone(), tracer.clone(), inbox.clone());
    }

    /// Stops the current generation's runs, and holds none of their failures against a record.
    pub fn disown(&self) {
        self.generation.disowned.store(true, Relaxed);
        self.interrupt_all();
    }

    /// If the run fails, it is checked against the `referee`. Returns whether it has ended already.
    pub fn start(
        &mut self,
        run: Run<Live>,
        state: Option<Arc<dyn State>>,
        referee: Option<Handler>,
    ) -> bool {
        let stop = Stop::default();
        self.stops.insert(run.id, stop.clone());
        let mut task = Box::pin(self.generation.clone().run(run, state, stop, referee));
        // Tenants share the executor's cores by weight, so theirs all run there.
        let ended = self.last_was_quick
            && self.handler().tenant().is_none()
            && !self.handler().has_codec()
            && (task.as_mut().poll(&mut Context::from_waker(Waker::noop()))).is_ready();
        if !ended {
            self.last_was_quick = false;
            tokio::spawn(task.in_current_span());
        }
        ended
    }

    pub fn interrupt(&self, id: RunId) {
        self.stops.get(&id).into_iter().for_each(Stop::trigger);
    }

    pub fn interrupt_all(&self) {
        self.stops.values().for_each(Stop::trigger);
    }

    /// For a record that an operator gives up, and whose own last failure is not kept.
    pub fn given_up(&self) -> Arc<Fault> {
        Arc::new(Fault {
            cause: FailureKind::Retry.name(),
            message: "given up by an operator".into(),
            component: self.generation.digest.clone(),
            trace: None,
        })
    }

    /// A failure that lies with an output, found after its call.
    pub fn refusal(&self, message: String) -> Arc<Fault> {
        self.generation.refusal(message)
    }
}

impl Generation {
    fn new(
        handler: Handler,
        recheck: Arc<Recheck>,
        tracer: Option<Arc<Tracer>>,
        inbox: Inbox,
    ) -> Arc<Self> {
        let digest = handler.component().digest().into();
        Arc::new(Self {
            handler,
            digest,
            routes: recheck.routes.clone(),
            recheck,
            tracer,
            inbox,
            disowned: AtomicBool::new(false),
        })
    }

    async fn run(
        self: Arc<Self>,
        run: Run<Live>,
        state: Option<Arc<dyn State>>,
        stop: Stop,
        referee: Option<Handler>,
    ) {
        let Run {
            id,
            partition,
            calls,
            expects_wait,
            ..
        } = run;
        let run = Arc::new(sandbox::Run {
            topic: partition.topic.clone(),
            partition: partition.index,
            calls: calls
                .into_iter()
                .map(|(record, attempt)| Call { record, attempt })
                .collect(),
            state,
        });
        let mut rest = &run.calls[..];
        let (began, mut timing) = (Instant::now(), Timing::default());
        let mut telling = None;
        let on_slow_call = |waiting: sandbox::Waiting| {
            let slow = if waiting.computing {
                Slow::Computing
            } else {
                Slow::Waiting
            };
            if !(expects_wait && slow == Slow::Waiting) {
                let (done, refused) = self.weigh(waiting.done, &mut rest);
                timing.before_slow = (!done.is_empty()).then(|| (began.elapsed(), done.len()));
                if refused.is_empty() {
                    return self.inbox.send(Input::SlowCall(id, done, slow));
                }
                let own = self.clone();
                let tell = async move {
                    let done = own.reconsider(done, refused).await;
                    own.inbox.send(Input::SlowCall(id, done, slow));
                };
                telling = Some(tokio::spawn(tell.in_current_span()));
            }
        };
        let (mut finish, trace) = match &self.tracer {
            None => (
                self.handler.run(run.clone(), &stop, on_slow_call).await,
                None,
            ),
            Some(tracer) => {
                Box::pin(tracer.run(&self.handler, run.clone(), &stop, on_slow_call)).await
            }
        };
        timing.took = began.elapsed();
        let quick = timing.took <= QUICK_RUN + QUICK_CALL * finish.done.len() as u32;
        let mut comparison = None;
        if let Some(referee) = referee {
            let checking = cross_check((&self.handler, &referee), run.clone(), &stop, finish);
            (finish, comparison) = Box::pin(checking).await;
        }
        let (mut done, refused) = self.weigh(finish.done, &mut rest);
        if !refused.is_empty() {
            done = Box::pin(self.reconsider(done, refused)).await;
        }
        // The run's first results must reach the driver before its last.
        if let Some(telling) = telling {
            _ = telling.await;
        }
        let ended = Ended {
            done,
            end: finish.end,
            waited: finish.waited,
            quick,
            timing,
            partition,
            next: rest.first().map(|call| call.record.offset()),
            run,
            generation: self.clone(),
            comparison,
            trace,
        };
        self.inbox.send(Input::RunEnded(id, ended));
    }

    /// Checks the outputs of the first of `records`, and takes those off the list.
    fn weigh(&self, done: Vec<Outputs>, records: &mut &[Call]) -> (Vec<CallResult<Live>>, Refused) {
        let now_ms = wasmill_record::timestamp();
        let inputs = records
            .split_off(..done.len())
            .expect("a run finishes only its own records");
        let mut refused = Vec::new();
        let weigh = |(outputs, input): (Outputs, &Call)| {
            self.judge(outputs, &input.record, now_ms, |outputs| {
                refused.push((outputs, input.record.clone()));
            })
        };
        let done = done.into_iter().zip(inputs).map(weigh).collect();
        (done, refused)
    }

    /// A refusal is final, so it must not rest on limits that have been raised since they were read.
    async fn reconsider(
        &self,
        mut done: Vec<CallResult<Live>>,
        refused: Refused,
    ) -> Vec<CallResult<Live>> {
        self.recheck.clone().refresh().await;
        let now_ms = wasmill_record::timestamp();
        let failures = done.iter_mut().filter(|result| result.is_err());
        for (result, (outputs, input)) in failures.zip(refused) {
            *result = self.judge(outputs, &input, now_ms, drop);
        }
        done
    }

    #[inline]
    fn judge(
        &self,
        outputs: Outputs,
        input: &Record,
        now_ms: i64,
        if_refused: impl FnOnce(Outputs),
    ) -> CallResult<Live> {
        match self.routes.weigh(&outputs, input, now_ms) {
            Ok(weighed) => Ok(Effects {
                count: outputs.len() as u32,
                outputs,
                bytes: weighed.bytes,
                doubtful: weighed.doubtful,
            }),
            Err(message) => {
                if_refused(outputs);
                Err(self.refusal(message))
            }
        }
    }

    fn refusal(&self, message: String) -> Arc<Fault> {
        Arc::new(Fault {
            cause: REFUSED,
            message,
            component: self.digest.clone(),
            trace: None,
        })
    }
}

impl Driver {
    pub(super) fn end_run(&mut self, id: RunId, ended: Ended) {
        let Ended {
            done,
            end,
            waited,
            quick,
            timing,
            partition,
            next,
            generation,
            comparison,
            trace,
            run,
        } = ended;
        self.calls.stops.remove(&id);
        self.calls.last_was_quick = quick;
        self.count_refusals(&done);
        let calls = done.len() + usize::from(matches!(end, End::Failed(_) | End::BatchFailed(_)));
        let is_batch = generation.handler.component().is_batch();
        self.watch
            .time_calls(timing, if is_batch { calls.min(1) } else { calls });
        let rest = self.watch.note_done(&run.calls, timing, &done, self.now);
        let blame = |failure: Failure| {
            let cause = failure.kind.name();
            *self.totals.guest_errors.entry(cause).or_default() += 1;
            // If it is final, the record's fate is logged instead.
            if !failure.kind.is_final() && self.flood.admits(cause, &failure.message) {
                let (topic, index) = (&*partition.topic, partition.index);
                warn!(
                    topic,
                    partition = index,
                    offset = next,
                    cause,
                    "call failed: {}",
                    failure.message
                );
            }
            let fault = Arc::new(Fault {
                cause,
                message: failure.message,
                component: generation.digest.clone(),
                trace,
            });
            let key = rest.first().and_then(|call| call.record.key());
            self.watch.note_error((&partition, next), key, &fault);
            fault
        };
        let end = match end {
            End::Complete => RunEnd::Complete { waited },
            End::Failed(_) | End::BatchFailed(_) if generation.disowned.load(Relaxed) => {
                RunEnd::Stopped
            }
            End::Failed(failure) => {
                let remedy = match failure.kind {
                    kind if kind.is_final() => Remedy::GiveUp,
                    FailureKind::Throttled => Remedy::Wait(failure.retry_after),
                    _ => Remedy::Retry(failure.retry_after),
                };
                RunEnd::Failed(blame(failure), remedy)
            }
            End::BatchFailed(failure) => RunEnd::BatchFailed(blame(failure)),
            End::Stopped => RunEnd::Stopped,
            End::HostFailed(error) if error.is::<sandbox::codec::CodecAway>() => {
                self.stall(Reason::Registry, error.to_string());
                RunEnd::HostFailed
            }
            End::HostFailed(error) => {
                let text = format!("the host cannot make another call: {error:#}");
                match error.is::<HostFailure>() {
                    true => self.stall(Reason::Quota, text),
                    false => self.trouble(text),
                }
                RunEnd::HostFailed
            }
        };
        let succeeded = !done.is_empty();
        self.core.handle_run_end(id, done, end);
        if Arc::ptr_eq(&generation, &self.calls.generation) {
            self.hear(succeeded, comparison);
        }
    }

    pub(super) fn count_refusals(&mut self, done: &[CallResult<Live>]) {
        for _ in done.iter().filter(|result| result.is_err()) {
            *self.totals.guest_errors.entry(REFUSED).or_default() += 1;
        }
    }
}
