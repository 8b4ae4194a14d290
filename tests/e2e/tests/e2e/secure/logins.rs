//! Each way of connecting, in each spelling.

use std::fs;

use wasmill_e2e::{Listener, Run};

use super::{MODULES, assert_discreet, assert_runs, broker, use_file};

#[test]
fn tls_trusts_an_authority_in_each_form() {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::Tls, "");
    assert_runs(&pipeline);
    let authority = fs::read_to_string(broker.secured.file("ca.crt")).unwrap();
    fs::write(
        pipeline.dir().join("beside.pem"),
        authority.replace('\n', "\r\n"),
    )
    .unwrap();
    for trust in [
        "ssl.ca.location=beside.pem".into(),
        "ssl.truststore.type=PEM\nssl.truststore.location=CERTS/ca.crt".into(),
        format!("ssl.truststore.certificates={}", continued(&authority)),
    ] {
        use_file(&mut pipeline, &broker.lines(Listener::Tls, &trust));
        assert_runs(&pipeline);
    }
}

#[test]
fn the_systems_authorities_are_trusted_by_default() {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::Tls, "");
    use_file(
        &mut pipeline,
        &broker.lines(Listener::Tls, "debug=security"),
    );
    let mut command = pipeline.command();
    command.arg("--until-end").env_remove("SSL_CERT_DIR");
    command.env("RUST_LOG", "librdkafka=debug");
    Run::start(command.env("SSL_CERT_FILE", broker.secured.file("ca.crt")))
        .wait()
        .assert_success();

    // A test cannot add to the system's, so it is content to see them loaded.
    let exit = Run::start(command.env_remove("SSL_CERT_FILE")).wait();
    let loaded = |line: &str| {
        line.contains("CA certificate location for kafka to") && line.contains("/etc/")
    };
    assert!(exit.stderr.lines().any(loaded));
    exit.assert_error(&["is not trusted"]);
}

#[test]
fn mutual_tls_takes_a_key_in_each_form() {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::MutualTls, "alice");
    // So the certificate is what names the user.
    pipeline.try_to_end().assert_error(&["may not see it"]);
    broker.allow_alice(&pipeline);
    assert_runs(&pipeline);
    let read = |name| fs::read_to_string(broker.secured.file(name)).unwrap();
    let (key, certificate) = (read("alice.key"), read("alice.crt"));
    fs::write(pipeline.dir().join("both.pem"), key.clone() + &certificate).unwrap();
    for identity in [
        "ssl.key.location=CERTS/alice.key\nssl.certificate.location=CERTS/alice.crt".into(),
        "ssl.keystore.type=PEM\nssl.keystore.location=both.pem".into(),
        format!(
            "ssl.keystore.key={}\nssl.keystore.certificate.chain={}",
            continued(&key),
            continued(&certificate)
        ),
    ] {
        let rest = format!("ssl.ca.location=CERTS/ca.crt\n{identity}");
        use_file(&mut pipeline, &broker.lines(Listener::MutualTls, &rest));
        assert_runs(&pipeline);
    }
}

#[test]
fn a_file_from_a_cloud_console_works_as_it_is() {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::SaslTls, "admin");
    let rest = format!(
        "# Zugang für Kafka

sasl.jaas.config={MODULES}.plain.PlainLoginModule required username='admin' password='admin-password';
sasl.mechanism=PLAIN
ssl.truststore.location=CERTS/trust.p12
ssl.truststore.password=store-password
ssl.endpoint.identification.algorithm=https
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all
key.serializer=org.apache.kafka.common.serialization.StringSerializer
value.deserializer=org.apache.kafka.common.serialization.StringDeserializer
basic.auth.credentials.source=USER_INFO
basic.auth.user.info=registry:registry-password"
    );
    let text = broker.lines(Listener::SaslTls, &rest).replace('\n', "\r\n");
    use_file(&mut pipeline, &format!("\u{feff}{text}"));
    assert!(!assert_runs(&pipeline).has_warned());
}

#[test]
fn each_mechanism_logs_in_and_no_log_level_shows_a_secret() {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::SaslTls, "admin");
    assert_runs(&pipeline);
    for mechanism in ["PLAIN", "SCRAM-SHA-256"] {
        // Under librdkafka's names, and over the file's.
        pipeline.set("kafka.sasl.mechanisms", mechanism);
        pipeline.set("kafka.sasl.username", "alice");
        pipeline.set("kafka.sasl.password", "alice-password");
        pipeline.try_to_end().assert_error(&["may not see it"]);
    }
    broker.allow_alice(&pipeline);
    assert_runs(&pipeline);

    let mut command = pipeline.set("kafka.debug", "all").command();
    command.env("RUST_LOG", "info,wasmill=trace,librdkafka=trace");
    let run = Run::start(command.args(["--listen", "127.0.0.1:0"]));
    run.wait_for_log("partitions granted");
    assert_discreet(&(run.get("/status").1 + &run.get("/metrics").1));
    let exit = run.stop();
    assert!(exit.stderr.contains("SCRAM-SHA-256"));
    assert_discreet(&exit.stderr);
}

/// As a value of several lines is written in a properties file.
fn continued(text: &str) -> String {
    text.trim().replace('\n', " \\\n  ")
}
