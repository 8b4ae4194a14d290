//! The ACLs of `docs/fleet.md`, and no others, on a broker that enforces them.

use std::fs;

use wasmill_e2e::{Fleet, Listener, numbered};

use super::{assert_discreet, assert_refused, broker, use_file};
use crate::fleet::assert_flows;

/// The rows of the page's table: who, the kind of resource, its name, and the operations.
fn documented() -> Vec<[&'static str; 4]> {
    let page = include_str!("../../../../../docs/fleet.md");
    let (_, section) = page.split_once("## ACLs").unwrap();
    let table = section.lines().skip_while(|line| !line.starts_with("|---"));
    let cells = |row: &'static str| {
        let mut cells = row
            .split('|')
            .skip(1)
            .map(|cell| cell.trim_matches([' ', '`']));
        std::array::from_fn(|_| cells.next().unwrap())
    };
    table
        .skip(1)
        .take_while(|row| !row.is_empty())
        .map(cells)
        .collect()
}

#[test]
fn the_documented_acls_let_each_login_do_its_part_and_no_more() {
    let broker = broker();
    let login = |user: &str| broker.properties(Listener::SaslPlaintext, user);
    let mut fleet = Fleet::on(&broker.kafka);
    let (tenant, other) = (fleet.add_tenant(), fleet.add_tenant());
    for [user, kind, name, operations] in documented() {
        for operation in operations.split(", ") {
            let allow = |user, tenant: &str| {
                (broker.kafka).allow(user, kind, &name.replace("acme", tenant), operation)
            };
            allow(user, &tenant);
            // The other tenant has one login for everything.
            allow(if user == "host" { user } else { "rival" }, &other);
        }
    }
    for user in ["host", "pipelines", "rival"] {
        fs::write(fleet.dir().join(user), login(user)).unwrap();
    }
    fleet.unset("kafka.").set("kafka.properties-file", "host");
    fleet.grant(&tenant, "kafka.properties-file", "pipelines");
    fleet.grant(&other, "kafka.properties-file", "rival");
    fleet.grant(&tenant, "state", true);
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    // State needs the most: transactions, and a topic of its own.
    pipeline.use_counter();
    let mut attempt_as = |user, verb| {
        use_file(&mut pipeline, &login(user));
        pipeline.attempt(verb)
    };

    for verb in ["deploy", "deploy", "rollback", "pause", "resume"] {
        attempt_as("deployer", verb).assert_success();
    }
    for verb in ["list", "history", "logs"] {
        let exit = attempt_as("viewer", verb).assert_success();
        assert!(exit.stdout.contains("\n"));
    }
    assert_refused(attempt_as("viewer", "delete"), &["authorization failed"]);
    for verb in ["deploy", "logs"] {
        let exit = attempt_as("rival", verb);
        assert_eq!(exit.stdout, "");
        assert_refused(exit, &["may not see it"]);
    }
    let mut own = fleet.pipeline(&other, "p", 1);
    use_file(&mut own, &login("rival"));
    own.deploy();

    // The host's own login may not read the input, so the pipeline has the tenant's.
    assert_flows(&pipeline, &host);
    for stored in fleet
        .control(&tenant)
        .read()
        .into_iter()
        .filter(|stored| stored.partition == 0)
    {
        let text = String::from_utf8_lossy(&stored.record.value.unwrap_or_default()).into_owned();
        assert!(!text.contains("properties") && !text.contains("-password"));
    }
    let log = host.stderr();
    assert!(
        !log.contains("may not") && !log.to_lowercase().contains("authoriz"),
        "{log}"
    );

    // A withdrawn ACL is no fault of the version's, which runs again once it is back.
    let (topics, before) = (format!("{tenant}.*"), pipeline.on(&host)["version"].clone());
    broker
        .kafka
        .withdraw("pipelines", "topic", &topics, "Write");
    pipeline.input.send(numbered(10..11, 1));
    host.wait_until("the pipeline to fail", || {
        pipeline.on(&host).to_string().contains("may not write")
    });
    broker.kafka.allow("pipelines", "topic", &topics, "Write");
    assert_flows(&pipeline, &host);
    assert!(before.is_number());
    assert_eq!(pipeline.on(&host)["version"], before);
    assert_discreet(&host.stop().stderr);
}
