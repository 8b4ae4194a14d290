//! A connection that cannot work ends the start with one error, which names the cause.

use std::fs;
use std::process::Command;

use wasmill_cluster::tools::output;
use wasmill_e2e::{Listener, numbered};

use super::{assert_refused, assert_runs, broker, use_file};

const TRUST: &str = "ssl.ca.location=CERTS/ca.crt";

/// Each case is a listener, what follows the lines that reach it, and what the error must say.
#[track_caller]
fn assert_all_refused(cases: &[(Listener, String, &str)]) {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::Tls, "");
    pipeline.input.send(numbered(0..1, 1));
    for (listener, rest, cause) in cases {
        use_file(&mut pipeline, &broker.lines(*listener, rest));
        assert_refused(pipeline.try_to_end(), &[cause]);
    }
    assert!(!pipeline.dead_letters.exists());
}

fn login(mechanism: &str, password: &str) -> String {
    format!("{TRUST}\nsasl.mechanism={mechanism}\nsasl.username=admin\nsasl.password={password}")
}

#[test]
fn a_wrong_password_or_mechanism_is_named() {
    let wrong = |mechanism| login(mechanism, "wrong-password");
    assert_all_refused(&[
        (Listener::SaslTls, wrong("PLAIN"), "name or password"),
        (
            Listener::SaslTls,
            wrong("SCRAM-SHA-512"),
            "name or password",
        ),
        (Listener::SaslTls, wrong("AWS_MSK_IAM"), "set it to PLAIN,"),
    ]);
}

#[test]
fn a_brokers_certificate_that_fails_says_how() {
    let broker = broker();
    let port = broker.secured.address(Listener::Tls).port();
    let by_name = format!("{TRUST}\nbootstrap.servers=localhost:{port}\nbroker.address.family=v4");
    let other = "ssl.ca.location=CERTS/stranger.crt".into();
    assert_all_refused(&[
        (Listener::Tls, other, "broker's certificate is not trusted"),
        (
            Listener::ExpiredTls,
            TRUST.into(),
            "certificate has expired",
        ),
        (Listener::Tls, by_name, "is for another host"),
    ]);
}

#[test]
fn a_clients_certificate_that_fails_says_how() {
    let store = |name: &str, password: &str| {
        format!("{TRUST}\nssl.keystore.location=CERTS/{name}\nssl.keystore.password={password}")
    };
    let cases = [
        (TRUST.into(), "wants a client certificate"),
        (store("stranger.p12", "store-password"), "does not trust"),
        (store("expired-alice.p12", "store-password"), "expired on"),
        (store("alice.p12", "wrong-password"), "does not open"),
        (store("trust.p12", "store-password"), "holds no key"),
        (store("absent.p12", "store-password"), "cannot read"),
    ];
    assert_all_refused(&cases.map(|(rest, cause)| (Listener::MutualTls, rest, cause)));
}

#[test]
fn a_wrong_protocol_for_the_port_is_named() {
    let speaking = |protocol: &str| {
        let login = login("PLAIN", "admin-password");
        format!("{login}\nsecurity.protocol={protocol}")
    };
    assert_all_refused(&[
        (Listener::Tls, speaking("PLAINTEXT"), "seems to speak TLS"),
        (
            Listener::SaslTls,
            speaking("SASL_PLAINTEXT"),
            "seems to speak TLS",
        ),
        (
            Listener::SaslPlaintext,
            speaking("SASL_SSL"),
            "not seem to speak TLS",
        ),
        (
            Listener::SaslPlaintext,
            speaking("PLAINTEXT"),
            "want a SASL login",
        ),
        (Listener::SaslTls, speaking("SSL"), "want a SASL login"),
        (Listener::Tls, speaking("SASL_SSL"), "takes no SASL login"),
    ]);
}

#[test]
fn a_jks_store_is_answered_with_a_command_that_converts_it() {
    let broker = broker();
    let mut pipeline = broker.pipeline(Listener::Tls, "");
    let copy = pipeline.dir().join("own.jks");
    fs::copy(broker.secured.file("trust.jks"), copy).unwrap();
    let trusting = |name: &str| {
        let rest =
            format!("ssl.truststore.location={name}\nssl.truststore.password=store-password");
        broker.lines(Listener::Tls, &rest)
    };
    use_file(&mut pipeline, &trusting("own.jks"));
    let exit = pipeline.try_to_end();
    let advice = exit.stderr.split('`').nth(1).unwrap().to_owned();
    assert_refused(exit, &["is a JKS store"]);

    // At a terminal, keytool would ask for these.
    let line = format!("{advice} -srcstorepass store-password -deststorepass store-password");
    output(Command::new("sh").args(["-c", &line])).unwrap();
    use_file(&mut pipeline, &trusting("own.p12"));
    assert_runs(&pipeline);
}
