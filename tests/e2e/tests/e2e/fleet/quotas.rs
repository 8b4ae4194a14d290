//! What a tenant's pipelines hold of a host's memory and disk, all together.

use wasmill_e2e::{Deployed, Fleet, Record, Run, miscounts, numbered};

use super::assert_flows;

fn two_pipelines(grants: impl FnOnce(&mut Fleet, &str)) -> (Fleet, [Deployed; 2], Run) {
    let mut fleet = Fleet::new();
    let tenant = fleet.add_tenant();
    grants(&mut fleet, &tenant);
    let pipelines = ["a", "b"].map(|name| fleet.pipeline(&tenant, name, 1));
    let host = fleet.serve();
    (fleet, pipelines, host)
}

#[test]
fn pipelines_share_the_quota_on_buffers() {
    let (_fleet, [mut full, other], host) = two_pipelines(|fleet, tenant| {
        fleet.grant(tenant, "quotas.buffer", "4MiB");
    });
    full.set("config.sleep", 3_600_000)
        .set("limits.timeout", "2h")
        .set("processing.drain", "0s");
    full.deploy();
    other.deploy();
    let records = (0..300).map(|_| Record::new("k", "x".repeat(10_000)));
    full.input.send(records);
    // A lone partition fills half of its pipeline's part.
    let buffered = || full.on(&host)["status"]["buffered_bytes"].as_u64().unwrap();
    host.wait_until("a full buffer", || {
        full.on(&host).to_string().contains("full-buffer")
    });
    assert!(buffered() < 1_100_000, "{}", buffered());

    other.ask("delete");
    host.wait_until("it to have the whole quota", || buffered() > 1_900_000);
}

#[test]
fn pipelines_share_the_quota_on_state_and_no_record_is_blamed_for_it() {
    let (_fleet, [mut first, mut second], host) = two_pipelines(|fleet, tenant| {
        fleet.grant(tenant, "state", true);
        fleet.grant(tenant, "quotas.disk", "1500B");
    });
    let long_key = |letter: &str| Record::new(letter.repeat(800), "0");
    first.use_counter();
    let changelog = second.set("retry.attempts", 1).use_counter();
    for pipeline in [&first, &second] {
        pipeline.deploy();
        pipeline.input.send([long_key("k")]);
        host.wait_until("the count", || pipeline.caught_up());
    }

    // Its own state is within the quota, and a key that does not grow still counts.
    second.input.send([long_key("k")]);
    second.input.send(numbered(1..2, 1));
    host.wait_until("the cause", || {
        second.on(&host).to_string().contains("disk quota")
    });
    host.wait_until("the old key's count", || second.output.texts().len() == 2);

    first.ask("delete");
    assert_flows(&second, &host);
    second.output.await_stable();
    let wrong = miscounts(&second.input, &second.output, &changelog);
    assert_eq!(wrong, [""; 0]);
}
