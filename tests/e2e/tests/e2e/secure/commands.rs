//! Every command that talks to Kafka takes the same settings.

use std::fs;

use wasmill_e2e::{Exit, Fleet, Listener, Run, guest, obeying, wasmill};

use super::{assert_discreet, assert_refused, broker};

#[test]
fn each_command_logs_in_by_the_flag() {
    let broker = broker();
    let mut fleet = Fleet::on(&broker.kafka);
    let tenant = fleet.add_tenant();
    fleet.grant(&tenant, "state", true);
    let (mut pipeline, host) = (fleet.pipeline(&tenant, "p", 1), fleet.serve());
    pipeline.use_counter();
    pipeline.unset("kafka.bootstrap.servers");
    pipeline.input.send([obeying(0, "k", "")]);
    let dir = pipeline.dir();
    fs::write(dir.join("wasmill.toml"), pipeline.manifest_text()).unwrap();
    let file = broker.properties(Listener::SaslTls, "admin");
    fs::write(dir.join("wrong"), file.replace("admin-", "wrong-")).unwrap();
    fs::write(dir.join("right"), file).unwrap();
    let attempt = |line: &str, file: &str| -> Exit {
        let mut command = wasmill();
        command.args(line.split(' ')).current_dir(dir);
        command.env("WASMILL_STATE_DIR", pipeline.state_dir());
        Run::start(command.args(["--kafka-properties", file])).wait()
    };

    fs::copy(guest("puppet"), dir.join("flags.wasm")).unwrap();
    let by_flags = format!(
        "run --until-end --wasm flags.wasm --input {}",
        pipeline.input.name
    );
    let own = [
        "check",
        "run --until-end",
        &format!("{by_flags} --output {}", pipeline.output.name),
        "status",
        "state get k",
        "dead-letters list",
        "offsets show",
    ];
    let tenants = [
        "check",
        "deploy",
        "list",
        "history",
        "logs",
        "status",
        "state get k",
        "pause",
        "resume",
        "delete",
    ];
    let tenants = tenants.map(|verb| format!("{verb} --tenant {tenant}"));
    for line in own.into_iter().chain(tenants.iter().map(String::as_str)) {
        let exit = attempt(line, "right").assert_success();
        assert_discreet(&(exit.stdout.clone() + &exit.stderr));
    }
    let stuck = format!("stuck end-hold --host {} --tenant {tenant}", host.address());
    for line in [
        "dead-letters replay",
        "offsets reset --to earliest",
        &stuck,
        &format!("rollback --tenant {tenant}"),
    ] {
        assert_refused(attempt(line, "wrong"), &["name or password"]);
    }
}
