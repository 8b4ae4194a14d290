//! OpenTelemetry traces, as a collector gets them.

use std::net::TcpListener;

use wasmill_e2e::{Collector, Fleet, Pipeline, Record, Run, Span, numbered, obeying};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn span_id(number: u64) -> String {
    format!("{:016x}", number + 1)
}

/// As a traced producer would write it, in a span of this number.
fn traced(record: Record, span: u64) -> Record {
    record
        .with_header("traceparent", format!("00-{TRACE}-{}-01", span_id(span)))
        .with_header("tracestate", "vendor=a,other=b")
}

/// Runs to the end of the input, and until the collector has that many spans.
fn trace(pipeline: &Pipeline, collector: &Collector, count: usize) -> Vec<Span> {
    let run = Run::start(collector.receive(&mut pipeline.command()));
    run.wait_until("the spans", || collector.spans().len() >= count);
    run.wait_until("the end of the input", || pipeline.caught_up());
    run.stop();
    let spans = collector.spans();
    assert_eq!(spans.len(), count, "{spans:#?}");
    spans
}

fn quick() -> Pipeline {
    let mut pipeline = Pipeline::new(1);
    pipeline.set("processing.commit-interval", "50ms");
    pipeline
        .set("retry.attempts", 2)
        .set("retry.backoff", "1ms");
    pipeline
}

#[track_caller]
fn assert_never_told(collector: &Collector, text: &str) {
    for export in collector.requests("/v1/traces") {
        assert!(!String::from_utf8_lossy(&export.body).contains(text));
    }
}

#[test]
fn each_attempt_is_a_span_in_its_records_trace_which_outputs_and_dead_letters_continue() {
    let (pipeline, collector) = (quick(), Collector::start());
    let orders = ["sleep=30", "fail=1", "trap", "big=2000000"];
    let record = |(n, order)| traced(obeying(n, "private-key", order), n);
    pipeline.input.send((0..).zip(orders).map(record));
    let spans = trace(&pipeline, &collector, 6);

    let names = ["messaging.kafka.offset", "wasmill.attempt", "error.type"];
    let story = spans
        .iter()
        .map(|span| names.map(|name| span.get(name)).join(" "));
    let expected = [
        "0 1 ",
        "1 1 retry",
        "1 2 ",
        "2 1 trap",
        "2 2 trap",
        "3 1 refused",
    ];
    assert_eq!(story.collect::<Vec<_>>(), expected);
    for span in &spans {
        let origin = span_id(span.get("messaging.kafka.offset").parse().unwrap());
        assert_eq!((&*span.trace, &span.parent), (TRACE, &origin));
        assert_eq!(span.links, [origin]);
        assert_eq!(span.is_error, !span.get("error.type").is_empty());
        assert_eq!(span.trace_state, "vendor=a,other=b");
        assert_eq!(span.kind, "SPAN_KIND_CONSUMER");
        assert_eq!(span.name, format!("process {}", pipeline.input.name));
        for (name, value) in [
            ("service.name", &*pipeline.name),
            ("messaging.system", "kafka"),
            ("messaging.operation.type", "process"),
            ("messaging.destination.name", &*pipeline.input.name),
            ("messaging.destination.partition.id", "0"),
            ("messaging.consumer.group.name", &*pipeline.name),
        ] {
            assert_eq!(span.get(name), value, "{name}");
        }
    }
    assert!(spans[0].nanos >= 30_000_000);

    let (outputs, letters) = (pipeline.output.read(), pipeline.dead_letters.read());
    let written = [&outputs[0], &outputs[1], &letters[0]];
    for (record, span) in written.into_iter().zip([&spans[0], &spans[2], &spans[4]]) {
        assert_eq!(record.header("traceparent"), Some(&*span.header()));
        assert_eq!(record.header("tracestate"), Some("vendor=a,other=b"));
    }
    assert_eq!(outputs[0].headers.len(), 3);
    assert!(letters[1].header("traceparent").unwrap().contains(TRACE));
    assert_never_told(&collector, "private-key");
    assert_never_told(&collector, "puppet was told");
}

#[test]
fn a_request_is_a_child_of_its_call_and_tells_only_its_origin() {
    let (mut pipeline, collector) = (quick(), Collector::start());
    let origin = &collector.origin;
    pipeline.use_guest("probe").set("retry.attempts", 1);
    pipeline.set("allow.http", [origin.as_str()]);
    let commands = [
        format!("get {origin}/status/200?token=private"),
        format!("get {origin}/status/500"),
        "get http://127.0.0.1:1/private".into(),
    ];
    let records = commands.map(|command| traced(Record::new("k", command), 0));
    pipeline.input.send(records);
    let spans = trace(&pipeline, &collector, 5);

    let requests = collector.requests("/status");
    for (index, (status, error)) in [("200", ""), ("500", "500")].into_iter().enumerate() {
        let (span, call) = (&spans[2 * index], &spans[2 * index + 1]);
        assert_eq!((&*span.name, span.kind), ("GET", "SPAN_KIND_CLIENT"));
        assert_eq!((&*span.trace, &span.parent), (TRACE, &call.id));
        assert_eq!(span.get("server.address"), "127.0.0.1");
        assert_eq!(span.get("http.response.status_code"), status);
        assert_eq!(span.get("error.type"), error);
        assert_eq!(requests[index].headers["traceparent"], span.header());
        assert_eq!(requests[index].headers["tracestate"], "vendor=a,other=b");
    }
    assert!(spans[4].is_error, "the call whose request was denied");
    assert_never_told(&collector, "private");
}

#[test]
fn a_malformed_header_starts_a_new_trace_and_an_unsampled_one_exports_nothing() {
    let (pipeline, collector) = (quick(), Collector::start());
    let id = span_id(0);
    let malformed: [Vec<u8>; 7] = [
        Vec::new(),
        vec![0xff; 55],
        vec![b'-'; 100_000],
        "00-abc-def-01".into(),
        format!("00-{:032}-{id}-01", 0).into(),
        format!("ff-{TRACE}-{id}-01").into(),
        format!("00-{}-{id}-01", TRACE.to_uppercase()).into(),
    ];
    let count = malformed.len();
    let records = (0..).zip(malformed).map(|(n, header)| {
        let record = obeying(n, "k", "").with_header("tracestate", "a=b");
        record.with_header("traceparent", header)
    });
    let unsampled = obeying(7, "k", "").with_header("traceparent", format!("00-{TRACE}-{id}-00"));
    let bad_state = traced(obeying(8, "k", ""), 0).with_header("tracestate", "a=\r\nb");
    pipeline.input.send(records.chain([unsampled, bad_state]));
    let spans = trace(&pipeline, &collector, count + 1);

    let mut outputs = pipeline.output.read();
    let unsampled = outputs.remove(count);
    let header = unsampled.header("traceparent").unwrap();
    assert!(
        header.contains(TRACE) && header.ends_with("-00"),
        "{header}"
    );
    for (index, span) in spans.iter().enumerate() {
        assert_eq!(span.trace == TRACE, index == count);
        assert_eq!(span.parent.is_empty(), index != count);
        let only = Record::default().with_header("traceparent", span.header());
        assert_eq!(outputs[index].headers, only.headers);
    }
}

#[test]
fn a_batch_links_its_records_whose_outputs_stay_in_their_traces() {
    let (mut pipeline, collector) = (quick(), Collector::start());
    pipeline.use_guest("batch-puppet");
    pipeline.set("processing.batch-records", 3);
    pipeline.set("processing.batch-wait", "60s");
    let [a, b, c] = [0, 1, 2].map(|n| obeying(n, "k", ""));
    let inputs = [traced(a, 0), b, traced(c, 2)];
    pipeline.input.send(inputs.clone());
    let [batch] = trace(&pipeline, &collector, 1).try_into().unwrap();

    assert_eq!(batch.get("messaging.batch.message_count"), "3");
    assert_eq!(batch.links, [span_id(0), span_id(2)]);
    assert!(batch.parent.is_empty());
    let outputs = pipeline.output.read();
    assert_eq!(outputs[0].headers, inputs[0].headers);
    assert_eq!(outputs[1].header("traceparent"), Some(&*batch.header()));
    assert_eq!(outputs[2].headers, inputs[2].headers);
}

#[test]
fn a_call_that_the_host_stops_is_no_error_and_its_span_is_sent_at_the_exit() {
    let (mut pipeline, collector) = (quick(), Collector::start());
    pipeline.set("processing.drain", "50ms");
    pipeline.input.send([obeying(0, "k", "sleep=600000")]);
    let mut command = pipeline.command();
    collector
        .receive(&mut command)
        .args(["--listen", "127.0.0.1:0"]);
    let run = Run::start(command.env("OTEL_BSP_SCHEDULE_DELAY", "600000"));
    run.wait_until("the call to wait", || {
        run.partitions()
            .iter()
            .any(|p| p["oldest"]["phase"] == "running")
    });
    run.stop();
    let [span] = collector.spans().try_into().unwrap();
    assert_eq!(
        (span.get("wasmill.stopped"), span.is_error),
        ("true", false)
    );
}

#[test]
fn a_record_with_no_room_for_a_header_is_forwarded_without() {
    let (pipeline, collector) = (quick(), Collector::start());
    let mut record = Record::new("k", "0 ").at(wasmill_e2e::now_ms());
    pipeline.input.pad_to_limit(&mut record);
    pipeline.input.send_exactly(0, [record]);
    trace(&pipeline, &collector, 1);
    assert_eq!(pipeline.dead_letters.written(), 0);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_the_records_nor_the_exit() {
    let mut pipeline = quick();
    pipeline.use_transactions();
    // Many times what the queue of spans holds.
    pipeline.input.send(numbered(0..20_000, 100));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = pipeline.command();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("NO_PROXY", "127.0.0.1");
    // Far longer than a test waits for anything.
    command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
    let exit = Run::start(command.arg("--until-end"))
        .wait()
        .assert_success();
    assert_eq!(exit.count("records done"), 20_000);
    let numbers: Vec<_> = pipeline
        .output
        .read()
        .iter()
        .map(|output| wasmill_e2e::number(output))
        .collect();
    let last_of_key = |last: &mut [Option<u64>; 100], &number: &u64| {
        Some(last[number as usize % 100].replace(number) < Some(number))
    };
    assert_eq!(numbers.len(), 20_000);
    assert!(
        numbers
            .iter()
            .scan([None; 100], last_of_key)
            .all(|in_order| in_order)
    );
}

#[test]
fn a_collector_that_refuses_spans_is_logged_without_its_token() {
    let (pipeline, collector) = (quick(), Collector::start());
    pipeline.input.send(numbered(0..10, 1));
    let mut command = pipeline.command();
    let endpoint = format!("{}/status/401", collector.origin);
    collector
        .receive(&mut command)
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint);
    let run = Run::start(command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-token=private"));
    let warning = run.wait_for_log("the collector takes no spans");
    assert!(warning["reason"].to_string().contains("401"));
    assert_eq!(
        collector.requests("/status")[0].headers["x-token"],
        "private"
    );
    assert!(!run.stop().stderr.contains("private"));
}

#[test]
fn tracing_that_is_off_leaves_headers_alone_and_a_setting_that_cannot_work_is_named() {
    let (pipeline, collector) = (quick(), Collector::start());
    let run_with = |name: &str, value: &str| {
        let mut command = pipeline.command();
        Run::start(
            collector
                .receive(&mut command)
                .env(name, value)
                .arg("--until-end"),
        )
        .wait()
    };
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
    ] {
        run_with(name, value).assert_error(&[name]);
    }
    let ways = [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
    ];
    for (n, (name, value)) in (0..).step_by(2).zip(ways) {
        let records = [
            traced(obeying(n, "k", ""), 0),
            obeying(n + 1, "k", "reject"),
        ];
        pipeline.input.send(records);
        run_with(name, value).assert_success();
    }
    pipeline.history().assert_promises_kept();
    assert!(collector.requests("").is_empty());
}

#[test]
fn a_fleets_host_names_the_tenant() {
    let (mut fleet, collector) = (Fleet::new(), Collector::start());
    let tenant = fleet.add_tenant();
    let pipeline = fleet.pipeline(&tenant, "p", 1);
    let mut command = fleet.command();
    let host = Run::start(
        collector
            .receive(&mut command)
            .env("OTEL_SERVICE_NAME", "mill"),
    );
    host.wait_until("the host to be ready", || host.get("/readyz").0 == 200);
    pipeline.input.send([traced(obeying(0, "k", ""), 0)]);
    pipeline.deploy();
    let span = host.wait_for("the span", || collector.spans().pop());
    assert_eq!(span.trace, TRACE);
    let told = ["service.name", "wasmill.tenant", "wasmill.pipeline"].map(|name| span.get(name));
    assert_eq!(told, ["mill", &*tenant, &*pipeline.name]);
    host.stop();
}
