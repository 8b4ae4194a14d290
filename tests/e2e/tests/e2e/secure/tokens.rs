//! OAUTHBEARER, on a broker that ends each session when its token expires.

use std::fs;

use wasmill_e2e::{Fleet, Issuer, Listener, Run, numbered, token, wait_until};

use super::{Broker, MODULES, assert_discreet, assert_refused, assert_runs, broker, use_file};
use crate::fleet::assert_flows;

const LIFE_SECONDS: i64 = 3;

fn bearer(broker: &Broker, url: &str, rest: &str) -> String {
    let login = format!("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={url}");
    let rest = format!("ssl.ca.location=CERTS/ca.crt\n{login}\n{rest}");
    broker.lines(Listener::SaslTls, &rest)
}

/// In librdkafka's spelling.
fn credentials(secret: &str) -> String {
    let name = "sasl.oauthbearer";
    format!(
        "{name}.method=oidc\n{name}.client.id=admin\n{name}.client.secret={secret}\n{name}.scope=kafka"
    )
}

/// By the third, all that were issued before have expired.
fn outlive_tokens(issuer: &Issuer) {
    let before = issuer.issued();
    wait_until("three more tokens", || issuer.issued() >= before + 3);
}

#[test]
fn every_client_of_a_host_gets_each_new_token() {
    let (broker, issuer) = (broker(), Issuer::start(LIFE_SECONDS));
    let jaas = format!(
        "sasl.login.callback.handler.class={MODULES}.oauthbearer.OAuthBearerLoginCallbackHandler
sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required \\
  clientId='admin' clientSecret='admin-password' scope='kafka' extension_logicalCluster='a-1';"
    );
    let file = bearer(&broker, &issuer.url, &jaas);
    let mut fleet = Fleet::on(&broker.kafka);
    fs::write(fleet.dir().join("host.properties"), &file).unwrap();
    fleet
        .unset("kafka.")
        .set("kafka.properties-file", "host.properties");
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "state", true);
    let (mut plain, mut stateful) = (
        fleet.pipeline(&tenant, "a", 1),
        fleet.pipeline(&tenant, "b", 1),
    );
    stateful.use_counter();
    use_file(&mut plain, &file);
    let host = fleet.serve();
    plain.deploy();
    stateful.deploy();

    // Idle meanwhile, so that nothing but the tokens' own thread looks after the clients.
    outlive_tokens(&issuer);
    assert_flows(&plain, &host);
    assert_flows(&stateful, &host);
    // The host must read this from one topic, and answer on another.
    plain.attempt("pause").assert_success();
    let log = host.stop().stderr.clone();
    assert!(!log.to_lowercase().contains("authenticat"), "{log}");
    assert_discreet(&log);
}

#[test]
fn a_token_server_that_is_away_is_an_outage() {
    let (broker, issuer) = (broker(), Issuer::start(LIFE_SECONDS));
    let mut pipeline = broker.pipeline(Listener::Tls, "");
    let file = bearer(&broker, &issuer.url, &credentials("admin-password"));
    use_file(&mut pipeline, &file);
    pipeline.set("kafka.reconnect.backoff.max.ms", 500);
    let run = pipeline.start();
    pipeline.with_traffic(100, || {
        run.wait_until("some outputs", || pipeline.output.written() > 0);
        issuer.set_down(true);
        run.wait_until("the cause to show", || run.blames("answered 503"));
        run.wait_until("the broker to refuse the old token", || {
            run.blames("SASL authentication")
        });
        assert_discreet(&run.get("/status").1);
        issuer.set_down(false);
    });
    run.wait_until("all to be committed", || pipeline.caught_up());
    assert_discreet(&run.stop().stderr);
    assert_eq!(pipeline.dead_letters.written(), 0);
    pipeline.history().assert_promises_kept();
}

#[test]
fn a_token_file_is_read_again_before_its_token_expires() {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::Tls, "");
    use_file(&mut pipeline, &bearer(&broker, "file:token", ""));
    let (draft, file) = (pipeline.dir().join("draft"), pipeline.dir().join("token"));
    let renew = || {
        let text = format!("\u{feff}{}\r\n", token("admin", LIFE_SECONDS));
        fs::write(&draft, text)
            .and_then(|()| fs::rename(&draft, &file))
            .unwrap();
    };
    renew();
    let mut command = pipeline.command();
    let run = Run::start(command.env("RUST_LOG", "info,wasmill_kafka=debug"));
    run.wait_until("the first tokens to expire", || {
        renew();
        run.logs("token renewed").len() > 3
    });
    pipeline.input.send(numbered(0..10, 2));
    run.wait_until("the records", || {
        renew();
        pipeline.caught_up()
    });
    let log = run.stop().stderr.clone();
    assert!(!log.to_lowercase().contains("authenticat"), "{log}");
}

#[test]
fn a_token_that_cannot_be_had_or_used_is_named() {
    let (broker, issuer) = (broker(), Issuer::start_tls(60));
    let mut pipeline = broker.pipeline(Listener::Tls, "");
    fs::write(pipeline.dir().join("old"), token("admin", -5)).unwrap();
    fs::write(pipeline.dir().join("nobody"), token("", 60)).unwrap();
    fs::write(
        pipeline.dir().join("issuer.pem"),
        issuer.certificate.as_ref().unwrap(),
    )
    .unwrap();
    let url = format!("{}/token?key=query-password", issuer.url);
    let trusting = |secret| credentials(secret) + "\nhttps.ca.location=issuer.pem";
    for (url, rest, cause) in [
        (
            &*url,
            &*trusting("wrong-password"),
            "401 Unauthorized (invalid_client)",
        ),
        (
            &*url,
            &*credentials("admin-password"),
            "invalid peer certificate",
        ),
        (&*url, "", "needs `sasl.oauthbearer.client.id`"),
        ("file:absent", "", "cannot read"),
        ("file:old", "", "the token has expired"),
        ("file:nobody", "", "the broker refuses the token"),
    ] {
        use_file(&mut pipeline, &bearer(&broker, url, rest));
        assert_refused(pipeline.try_to_end(), &[cause]);
    }
    use_file(
        &mut pipeline,
        &bearer(&broker, &url, &trusting("admin-password")),
    );
    assert_runs(&pipeline);
    // For all of the process's clients.
    assert_eq!(issuer.issued(), 1);
}
