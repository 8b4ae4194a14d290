//! Properties files, Java's spellings and layers.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmill_kafka::Settings;
use wasmill_kafka::properties::{Map, overlay, parse, rebase, respell};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

fn read(text: &str) -> Map {
    parse(text).unwrap().properties
}

fn lines(properties: &Map) -> Vec<String> {
    Vec::from_iter(
        properties
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    )
}

#[test]
fn a_bom_crlf_and_blank_lines_change_nothing() {
    let clean = "sasl.username=zoë\nsasl.password=a\\\n  b\\u00e9\n";
    let marked = "\u{feff}sasl.username = zoë \r\n\r\n  \r\n! a\r\nsasl.password:a\\\r\n  bé\\";
    assert_eq!(
        lines(&read(clean)),
        ["sasl.password=abé", "sasl.username=zoë"]
    );
    assert_eq!(read(marked), read(clean));
}

#[test]
fn each_property_gets_one_name() {
    let text = "metadata.broker.list=a:1
        sasl.mechanisms=plain
        group.protocol=CONSUMER
        topic.compression.codec=lz4
        topic.metadata.refresh.interval.ms=9
        ssl.endpoint.identification.algorithm=
        partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor
        key.serializer=Any";
    let expected = [
        "bootstrap.servers=a:1",
        "compression.type=lz4",
        "group.protocol=consumer",
        "partition.assignment.strategy=range",
        "sasl.mechanism=PLAIN",
        "ssl.endpoint.identification.algorithm=none",
        "topic.metadata.refresh.interval.ms=9",
    ];
    assert_eq!(lines(&read(text)), expected);
    let twice = parse("linger.ms=1\nqueue.buffering.max.ms=2")
        .err()
        .unwrap();
    assert!(twice.to_string().contains("two spellings"));
}

#[test]
fn what_only_the_other_program_may_have_is_left_out_with_a_remark() {
    let text = "group.id=app\nacks=1\napplication.id=x\nhunter2\nschema.registry.url=u";
    let file = parse(text).unwrap();
    assert_eq!(lines(&file.properties), ["schema.registry.url=u"]);
    assert_eq!(file.group.as_deref(), Some("app"));
    assert_eq!(file.remarks.len(), 3);
    assert!(file.remarks[0].starts_with("line 2, `acks`"));
    assert!(!file.remarks.concat().contains("hunter2"));
}

#[test]
fn a_mistake_about_security_is_an_error_that_quotes_no_secret() {
    let bearer = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER";
    let from_file =
        format!("{bearer}\nsasl.oauthbearer.token.endpoint.url=file:t\nsasl.oauthbearer");
    for (text, cause) in [
        ("ssl.ca.locaton=hunter2".into(), "ssl.ca.locaton"),
        ("sasl.password=\\uhunter2".into(), "line 2"),
        ("security.protocol=SASL_SSL".into(), "sasl.mechanism"),
        (
            format!("sasl.jaas.config={PLAIN} required password=\"hunter2;"),
            "one login module",
        ),
        (
            format!("sasl.jaas.config={PLAIN} required password=a hunter2=b;"),
            "other than",
        ),
        (
            "sasl.jaas.config=Krb5LoginModule required a=hunter2;".into(),
            "none of those",
        ),
        (bearer.into(), "token.endpoint.url"),
        (
            format!("{from_file}.assertion.file=hunter2"),
            "assertion.file",
        ),
        (
            format!("{from_file}.extensions=auth=hunter2"),
            "must be a list",
        ),
        (format!("{from_file}.client.id=hunter2"), "would go unused"),
    ] {
        let file = parse(&format!("bootstrap.servers=a:1\n{text}"));
        let error = file.and_then(|file| Settings::new(file.properties));
        let error = format!("{:#}", error.unwrap_err());
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_layer_with_an_identity_of_its_own_inherits_none() {
    let mut host = read(
        "ssl.keystore.location=host.p12\nssl.ca.location=ca.pem\nsasl.oauthbearer.token.endpoint.url=file:host",
    );
    overlay(
        &mut host,
        read("ssl.key.location=own.key\nsasl.username=own"),
    );
    let expected = [
        "sasl.username=own",
        "ssl.ca.location=ca.pem",
        "ssl.key.location=own.key",
    ];
    assert_eq!(lines(&host), expected);
}

#[test]
fn a_login_does_not_follow_a_layer_to_another_server() {
    for (url, secret) in [
        ("schema.registry.url", "basic.auth.user.info"),
        (
            "sasl.oauthbearer.token.endpoint.url",
            "sasl.oauthbearer.client.secret",
        ),
    ] {
        let keeps_secret = |earlier: &str, later: &str| {
            let mut properties = read(&format!("{secret}=hunter2\n{earlier}"));
            overlay(&mut properties, read(later));
            properties.contains_key(secret)
        };
        let [one, other] = ["one", "other"].map(|host| format!("{url}=https://{host}.example"));
        assert!(!keeps_secret(&one, &other));
        assert!(keeps_secret(&one, &one) && keeps_secret(&one, "") && keeps_secret("", &other));
    }
}

#[test]
fn only_relative_paths_are_rebased() {
    let mut properties = read(
        "ssl.ca.location=probe\nssl.key.location=k\nssl.crl.location=/c\nsasl.oauthbearer.token.endpoint.url=file:///t",
    );
    rebase(&mut properties, Path::new("/etc"));
    let values = Vec::from_iter(properties.values());
    assert_eq!(values, ["file:///t", "probe", "/c", "/etc/k"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_password_survives_jaas_quoting(password in "[ -~äß✓]{0,24}", quote in "[\"']") {
        let quoted = password.replace('\\', "\\\\").replace(&quote, &format!("\\{quote}"));
        let config = format!("{PLAIN} required password={quote}{quoted}{quote} username=u;");
        let properties = respell([("sasl.jaas.config".into(), config)]).unwrap();
        prop_assert_eq!(&properties["sasl.password"], &password);
        prop_assert_eq!(respell(properties.clone()).unwrap(), properties);
    }
}
