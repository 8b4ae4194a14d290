//! Outbound HTTP, against servers that the tests start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use wasmill_sandbox::FailureKind::{Memory, Retry, Throttled, Timeout};
use wasmill_sandbox::{Finish, Handler, Settings, StubResponse};

use crate::server::Server;
use crate::support::*;

async fn client_of(server: &Server, adjust: impl FnOnce(&mut Settings)) -> Handler {
    handler("probe", |settings| {
        settings.grants.http.push(server.url.parse().unwrap());
        adjust(settings);
    })
    .await
}

async fn get(probe: &Handler, server: &Server, path: &str) -> Finish {
    run(probe, &[&format!("get {}{path}", server.url)]).await
}

#[tokio::test]
async fn requests_reach_a_granted_origin_over_pooled_connections() {
    let server = Server::start("http").await;
    let probe = client_of(&server, |_| {}).await;
    let url = &server.url;
    for _ in 0..10 {
        let answer = ask(&probe, &format!("get {url}/a?b")).await;
        assert_eq!(answer, "GET /a?b 0");
        assert_eq!(ask(&probe, &format!("post {url}")).await, "POST / 300000");
    }
    // A request may overtake its predecessor's connection on the way back to the pool.
    assert!(server.connections() <= 3, "{}", server.connections());
}

#[tokio::test]
async fn another_origin_is_denied_whether_named_or_redirected_to() {
    let (granted, other) = (Server::start("http").await, Server::start("http").await);
    let probe = client_of(&granted, |s| s.pipeline = "denied".into()).await;
    let (here, there) = (&granted.url, &other.url);
    for command in [
        format!("get {there}"),
        format!("get {}", here.replace("http:", "https:")),
        format!("get {here}@{}", there.trim_start_matches("http://")),
        format!("follow {here}/redirect?{there}"),
    ] {
        failed(&run(&probe, &[&command]).await, Retry, "denied");
    }
    assert!(log_of("denied").contains(&format!("{there} is not granted")));
    let ungranted = handler("probe", |_| {}).await;
    failed(&get(&ungranted, &other, "/").await, Retry, "denied");
    assert_eq!((granted.requests(), other.connections()), (1, 0));

    let within = format!("follow {here}/redirect?{here}/moved");
    assert_eq!(ask(&probe, &within).await, "GET /moved 0");
}

#[tokio::test]
async fn wasi_http_reaches_the_same_origins() {
    let (granted, other) = (Server::start("http").await, Server::start("http").await);
    let probe = client_of(&granted, |_| {}).await;
    assert_eq!(
        ask(&probe, &format!("wasi-get {}", granted.url)).await,
        "200"
    );
    failed(
        &run(&probe, &[&format!("wasi-get {}", other.url)]).await,
        Retry,
        "Denied",
    );
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn a_guest_cannot_set_the_headers_that_frame_or_route_a_request() {
    let server = Server::start("http").await;
    let probe = client_of(&server, |_| {}).await;
    let with = |header: &str| format!("header {} {header}", server.url);
    for (header, error) in [
        ("Host elsewhere", "only the host"),
        ("transfer-encoding chunked", "only the host"),
        ("a b\r\nc: d", "header value"),
        (&format!("a {}", "b".repeat(70_000)), "headers are over"),
    ] {
        failed(&run(&probe, &[&with(header)]).await, Retry, error);
    }
    assert_eq!(server.requests(), 0);
    assert_eq!(ask(&probe, &with("content-length 1")).await, "POST / 3");
}

#[tokio::test]
async fn a_large_body_arrives_whole_unless_it_is_over_the_memory_limit() {
    let server = Server::start("http").await;
    let probe = client_of(&server, |s| s.limits.memory = 16 << 20).await;
    let of = |length: usize| format!("length {}/large?{length}", server.url);
    for length in [0, 65_535, 65_536, 3_000_000] {
        assert_eq!(ask(&probe, &of(length)).await, length.to_string());
    }
    failed(&run(&probe, &[&of(20 << 20)]).await, Memory, "memory");
}

#[tokio::test]
async fn https_works_only_with_a_certificate_that_is_trusted() {
    let (trusted, other) = (Server::start("https").await, Server::start("https").await);
    let authority = tempfile::NamedTempFile::new().unwrap();
    let from_windows = format!("\u{feff}{}", trusted.certificate.replace('\n', "\r\n"));
    std::fs::write(&authority, from_windows).unwrap();
    let probe = client_of(&trusted, |s| {
        s.grants.http.push(other.url.parse().unwrap());
        s.grants.http_ca = Some(authority.path().into());
    })
    .await;
    completed(get(&probe, &trusted, "/").await);
    failed(&get(&probe, &other, "/").await, Retry, "certificate");
    assert_eq!((trusted.requests(), other.requests()), (1, 0));
}

#[tokio::test]
async fn a_silent_server_is_a_timeout() {
    let server = Server::start("http").await;
    let probe = client_of(&server, |s| s.limits.timeout = Duration::from_millis(300)).await;
    let finish = get(&probe, &server, "/silent").await;
    failed(&finish, Timeout, "timeout");
    assert!(finish.waited);
}

#[tokio::test]
async fn a_refused_connection_is_a_retry() {
    // Bound but not listening, so that the port stays this test's own.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let probe = handler("probe", |s| s.grants.http.push(url.parse().unwrap())).await;
    let finish = run(&probe, &[&format!("get {url}")]).await;
    failed(&finish, Retry, "refused");
}

#[tokio::test]
async fn a_failure_after_retry_after_is_throttled_and_the_origin_is_left_alone() {
    for status in ["429", "503"] {
        let server = Server::start("http").await;
        let probe = client_of(&server, |_| {}).await;
        failed(
            &get(&probe, &server, &format!("/{status}")).await,
            Retry,
            status,
        );

        let finish = get(&probe, &server, &format!("/{status}?500")).await;
        let delay = failed(&finish, Throttled, status).retry_after;
        assert_eq!(delay, Some(Duration::from_secs(500)));
        failed(&get(&probe, &server, "/").await, Throttled, "429");
        assert_eq!(server.requests(), 2);
        failed(&run(&probe, &["delay"]).await, Retry, "later");
    }
}

#[tokio::test]
async fn a_short_retry_after_is_waited_out() {
    let server = Server::start("http").await;
    let probe = client_of(&server, |_| {}).await;
    let began = Instant::now();
    failed(&get(&probe, &server, "/429?1").await, Throttled, "429");
    completed(get(&probe, &server, "/").await);
    assert!(began.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn the_rate_limit_spaces_the_requests_of_all_instances() {
    let server = Server::start("http").await;
    let rate = (server.url.parse().unwrap(), 20.try_into().unwrap());
    let probe = client_of(&server, |s| s.grants.http_rate.extend([rate])).await;
    let began = Instant::now();
    let mut runs = JoinSet::new();
    for _ in 0..21 {
        let (probe, server) = (probe.clone(), server.clone());
        runs.spawn(async move { completed(get(&probe, &server, "/").await) });
    }
    runs.join_all().await;
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(server.requests(), 21);
}

#[tokio::test]
async fn a_stub_answers_granted_requests_in_place_of_the_network() {
    let server = Server::start("http").await;
    let probe = client_of(&server, |s| {
        s.http_stub = Some(Arc::new(|request| {
            request.url.ends_with("/known").then(|| StubResponse {
                status: 200,
                headers: Vec::new(),
                body: format!("{} {}", request.method, request.body.len()).into(),
            })
        }));
    })
    .await;
    let answer = ask(&probe, &format!("post {}/known", server.url)).await;
    assert_eq!(answer, "POST 300000");
    failed(&get(&probe, &server, "/other").await, Retry, "refused");
    assert_eq!(server.connections(), 0);
}
