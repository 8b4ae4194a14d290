//! `wasmill stuck`, and who may use it.

use std::io::{Read, Write};
use std::net::TcpStream;

use wasmill_e2e::{Pipeline, Run, numbered, obeying};

use super::{assert_says, attempt, await_stuck_key, blocking, command, said, with_stuck_key};

#[test]
fn a_record_in_a_long_backoff_is_retried_now_or_given_up_under_exactly_once() {
    let mut pipeline = Pipeline::new(1);
    pipeline.use_transactions();
    pipeline
        .set("retry.backoff", "1h")
        .set("retry.max-backoff", "1h");
    let run = with_stuck_key(&pipeline, "fail=1");
    let host = run.address();
    attempt(
        &pipeline,
        &format!("stuck retry --host {host} --partition 0 --offset 6"),
    )
    .assert_error(&["no such record is stuck"]);
    let text = said(
        &pipeline,
        &format!("stuck retry --host {host} --partition 0 --offset 5"),
    );
    assert_says(&text, &["offset 5 is retried"]);
    run.wait_until("the end of the input", || pipeline.caught_up());

    pipeline
        .input
        .send([obeying(100, "k", "trap"), obeying(101, "k", "")]);
    run.wait_until("the backoff", || run.partitions()[0]["retrying"] == 1);
    said(&pipeline, &format!("stuck dead-letter --host {host} --all"));
    run.wait_until("the end of the input", || pipeline.caught_up());
    assert_eq!(pipeline.dead_letters.texts(), ["100"]);
    pipeline.history().assert_promises_kept();
}

/// The status code for an order to give up every stuck record.
fn post(run: &Run, pipeline: &str, headers: &str) -> u16 {
    let body = r#"{"dead-letter":"all"}"#;
    let mut stream = TcpStream::connect(run.address()).unwrap();
    let head = format!("POST /pipelines/{pipeline}/orders HTTP/1.1\r\n{headers}");
    let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).unwrap();
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

#[test]
fn no_web_page_can_give_an_order() {
    let pipeline = blocking();
    let run = with_stuck_key(&pipeline, "reject");
    let (own, json) = (
        format!("Host: {}", run.address()),
        "Content-Type: application/json",
    );
    for (headers, code) in [
        (format!("{own}\r\nContent-Type: text/plain"), 415),
        (format!("{own}\r\n{json}\r\nOrigin: http://page.test"), 403),
        (
            format!("Host: page.test\r\n{json}\r\nOrigin: http://page.test"),
            403,
        ),
    ] {
        assert_eq!(post(&run, &pipeline.name, &headers), code, "{headers}");
    }
    let headers = format!("{own}\r\n{json}");
    assert_eq!(post(&run, "another", &headers), 404);
    assert_eq!(run.partitions()[0]["blocked"], 1);
    assert_eq!(post(&run, &pipeline.name, &headers), 200);
    run.wait_until("the end of the input", || pipeline.caught_up());
}

#[test]
fn a_host_with_a_token_shows_keys_and_takes_orders_only_with_it() {
    const TOKEN: &str = "0123456789abcdef";
    let pipeline = blocking();
    let stuck = [obeying(5, "stuck", "reject"), obeying(6, "stuck", "")];
    pipeline
        .input
        .send(numbered(0..5, 7).chain(stuck).chain(numbered(7..100, 7)));
    let mut start = pipeline.command();
    let run = Run::start(
        start
            .args(["--listen", "127.0.0.1:0"])
            .env("WASMILL_TOKEN", TOKEN),
    );
    await_stuck_key(&pipeline, &run);
    let host = run.address();
    let (status, order) = (
        format!("status --host {host}"),
        format!("stuck dead-letter --all --host {host}"),
    );
    let with_token = |line| Run::start(command(&pipeline, line).env("WASMILL_TOKEN", TOKEN)).wait();

    let text = said(&pipeline, &status);
    assert!(
        text.contains("withheld") && !text.contains("\"stuck\""),
        "{text}"
    );
    attempt(&pipeline, &order).assert_error(&["403", "WASMILL_TOKEN"]);
    assert_says(&with_token(&status).stdout, &["key \"stuck\""]);
    with_token(&order).assert_success();
}
