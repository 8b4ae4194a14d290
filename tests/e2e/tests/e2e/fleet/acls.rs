//! The ACLs of `docs/fleet.md`, and no others, on a broker that enforces them.

use wasmill_e2e::{Cluster, Fleet, Kafka, Run};

use super::assert_flows;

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
    let (options, address) = Cluster::options()
        .with_logins(&["host", "pipelines", "deployer", "viewer", "stranger"])
        .unwrap();
    let cluster = options.start().unwrap();
    let kafka = Kafka::at(&cluster.bootstrap());
    let login = |user: &str| {
        [
            ("kafka.bootstrap.servers", address.to_string()),
            ("kafka.security.protocol", "sasl_plaintext".into()),
            ("kafka.sasl.mechanism", "PLAIN".into()),
            ("kafka.sasl.username", user.into()),
            ("kafka.sasl.password", format!("{user}-password")),
        ]
    };
    let mut fleet = Fleet::on(&kafka);
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "state", true);
    for [user, kind, name, operations] in documented() {
        for operation in operations.split(", ") {
            kafka.allow(user, kind, &name.replace("acme", &tenant), operation);
        }
    }
    for ((path, own), (_, tenants)) in login("host").into_iter().zip(login("pipelines")) {
        fleet.set(path, own).grant(&tenant, path, tenants);
    }
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    // State needs the most: transactions, and a topic of its own.
    pipeline.use_counter();
    let mut attempt_as = |user, verb| {
        for (path, value) in login(user) {
            pipeline.set(path, value);
        }
        Run::start(&mut pipeline.client(verb)).wait()
    };

    for verb in ["deploy", "deploy", "rollback", "pause", "resume"] {
        attempt_as("deployer", verb).assert_success();
    }
    for verb in ["list", "history", "logs"] {
        assert!(
            attempt_as("viewer", verb)
                .assert_success()
                .stdout
                .contains("\n")
        );
    }
    attempt_as("viewer", "delete").assert_error(&["authorization failed"]);
    attempt_as("stranger", "list").assert_error(&["may not see it"]);
    attempt_as("nobody", "list").assert_error(&["authentication failed"]);
    // The host's own login may not read the input, so the pipeline has the tenant's.
    assert_flows(&pipeline, &host);
    let log = host.stop().stderr.to_lowercase();
    assert!(
        !log.contains("authoriz") && !log.contains("-password"),
        "{log}"
    );
}
