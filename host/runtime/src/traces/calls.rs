//! A span for each call of a handler, by OpenTelemetry's conventions for messaging.
//!
//! The sandbox reads no clock between the records of a run, and knows nothing of spans. So a traced
//! run is made as a series of runs of one record, and an untraced one pays nothing.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::trace::{Span as _, SpanBuilder, SpanContext, SpanKind, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{SdkTracer, Span};
use wasmill_record::{Output, Outputs};
use wasmill_sandbox::{Call, End, Finish, Handler, Run, Stop, Waiting, observe_requests};

use super::requests::Requests;
use super::{context, mark_failed};
use crate::Manifest;
use crate::outputs::Routes;
use crate::outputs::dead_letter::REFUSED;

/// Like the sandbox's, a run ends early so that its outputs are written rather than piled up.
const MAX_RUN_TIME: Duration = Duration::from_millis(5);
const MAX_RUN_BYTES: usize = 1 << 20;

/// Traces one pipeline's calls.
pub struct Tracer {
    tracer: SdkTracer,
    routes: Arc<Routes>,
    /// What all its spans have.
    attributes: Vec<KeyValue>,
}

impl Tracer {
    pub fn new(tracer: SdkTracer, manifest: &Manifest, routes: Arc<Routes>) -> Self {
        let group: Arc<str> = manifest.group().into();
        let name: Arc<str> = manifest.name.as_str().into();
        let attributes = vec![
            KeyValue::new("messaging.system", "kafka"),
            KeyValue::new("messaging.operation.name", "process"),
            KeyValue::new("messaging.operation.type", "process"),
            KeyValue::new("messaging.consumer.group.name", group),
            KeyValue::new("wasmill.pipeline", name),
        ];
        Self {
            tracer,
            routes,
            attributes,
        }
    }

    /// As [`Handler::run`]. If a record fails, it also gives the parent for its dead letter.
    pub async fn run(
        &self,
        handler: &Handler,
        run: Arc<Run>,
        stop: &Stop,
        waiting: impl FnOnce(Waiting) + Send,
    ) -> (Finish, Option<SpanContext>) {
        if handler.component().is_batch() {
            return self.run_batch(handler, run, stop).await;
        }
        let mut empty = Run::clone(&run);
        empty.calls.clear();
        let (began, mut waiting) = (Instant::now(), Some(waiting));
        let (mut done, mut bytes) = (Vec::new(), 0);
        let mut calls = run.calls.iter();
        let (end, waited, parent) = loop {
            if stop.is_triggered() {
                break (End::Stopped, false, None);
            }
            let Some(call) = calls.next() else {
                break (End::Complete, false, None);
            };
            let mut span = self.start_call(handler, &run, call);
            let parent = span.span_context().clone();
            let mut single = empty.clone();
            single.calls.push(call.clone());
            let on_slow_call = |mut slow: Waiting| {
                if let Some(waiting) = waiting.take() {
                    slow.done = mem::take(&mut done);
                    waiting(slow);
                }
            };
            let calling = handler.run(single, stop, on_slow_call);
            let mut finish = observe_requests(self.requests(&parent), calling).await;
            for outputs in &mut finish.done {
                bytes += self.pass_on(outputs, call, &parent, &mut span);
            }
            conclude(span, &finish.end);
            let goes_on = !finish.done.is_empty()
                && waiting.is_some()
                && began.elapsed() < MAX_RUN_TIME
                && bytes < MAX_RUN_BYTES;
            done.append(&mut finish.done);
            if !goes_on {
                break (finish.end, finish.waited, Some(parent));
            }
        };
        (Finish { done, end, waited }, parent)
    }

    /// A span can have only one parent, so a batch's starts a trace of its own and links to its
    /// records'. Outputs stay in their record's trace, if it has one.
    async fn run_batch(
        &self,
        handler: &Handler,
        run: Arc<Run>,
        stop: &Stop,
    ) -> (Finish, Option<SpanContext>) {
        let mut span = self.start(handler, &run, &Context::new());
        let batch = span.span_context().clone();
        let calling = handler.run(run.clone(), stop, drop);
        let mut finish = observe_requests(self.requests(&batch), calling).await;

        let parent = |call: &Call| context::read(&call.record).unwrap_or_else(|| batch.clone());
        for (outputs, call) in finish.done.iter_mut().zip(&run.calls) {
            self.pass_on(outputs, call, &parent(call), &mut span);
        }
        // Records that the handler left for later are linked by the batch that answers for them.
        let count = match finish.end {
            End::Complete => finish.done.len(),
            End::Failed(_) => finish.done.len() + 1,
            _ => run.calls.len(),
        };
        span.set_attribute(KeyValue::new("messaging.batch.message_count", count as i64));
        for call in run.calls.iter().take(count) {
            if let Some(origin) = context::read(&call.record) {
                span.add_link(origin, identify(call).into());
            }
        }
        conclude(span, &finish.end);
        let failed = run.calls.get(finish.done.len()).map(parent);
        (finish, failed)
    }

    fn start_call(&self, handler: &Handler, run: &Run, call: &Call) -> Span {
        let origin = context::read(&call.record);
        let parent = match origin.clone() {
            Some(origin) => Context::new().with_remote_span_context(origin),
            None => Context::new(),
        };
        let mut span = self.start(handler, run, &parent);
        span.set_attributes(identify(call));
        if let Some(origin) = origin {
            span.add_link(origin, Vec::new());
        }
        span
    }

    /// Only a span that is sampled is described, as no sampler that can be chosen reads attributes.
    fn start(&self, handler: &Handler, run: &Run, parent: &Context) -> Span {
        let builder = SpanBuilder::from_name("process").with_kind(SpanKind::Consumer);
        let mut span = builder.start_with_context(&self.tracer, parent);
        if span.is_recording() {
            span.update_name(format!("process {}", run.topic));
            span.set_attributes(self.attributes.iter().cloned());
            span.set_attributes([
                KeyValue::new("messaging.destination.name", run.topic.clone()),
                KeyValue::new(
                    "messaging.destination.partition.id",
                    run.partition.to_string(),
                ),
                KeyValue::new("wasmill.component", handler.component().digest().to_owned()),
            ]);
            let tenant = handler.tenant().map(|tenant| tenant.name().to_owned());
            span.set_attributes(tenant.map(|name| KeyValue::new("wasmill.tenant", name)));
        }
        span
    }

    fn requests(&self, call: &SpanContext) -> Arc<Requests> {
        Arc::new(Requests {
            tracer: self.tracer.clone(),
            call: call.clone(),
        })
    }

    /// Makes a call's outputs the children of `parent`, and returns their size.
    fn pass_on(
        &self,
        outputs: &mut Outputs,
        call: &Call,
        parent: &SpanContext,
        span: &mut Span,
    ) -> usize {
        let input = &call.record;
        let fits = |output: &Output| self.routes.has_room(output.topic(), output, input);
        for output in outputs.iter_mut() {
            context::stamp(output, input, parent, fits);
        }
        let now_ms = wasmill_record::timestamp();
        match self.routes.weigh(outputs, input, now_ms) {
            Ok(weighed) => weighed.bytes,
            Err(_) => {
                mark_failed(span, REFUSED);
                MAX_RUN_BYTES
            }
        }
    }
}

fn identify(call: &Call) -> [KeyValue; 2] {
    [
        KeyValue::new("messaging.kafka.offset", call.record.offset()),
        KeyValue::new("wasmill.attempt", i64::from(call.attempt)),
    ]
}

fn conclude(mut span: Span, end: &End) {
    match end {
        End::Complete => {}
        End::Failed(failure) | End::BatchFailed(failure) => {
            mark_failed(&mut span, failure.kind.name());
        }
        End::Stopped => span.set_attribute(KeyValue::new("wasmill.stopped", true)),
        End::HostFailed(_) => mark_failed(&mut span, "host"),
    }
}
