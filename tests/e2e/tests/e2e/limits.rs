//! An output topic whose settings change while its pipeline runs.

use wasmill_e2e::{Pipeline, Record, Run, numbered, obeying};

const SMALL: &[(&str, &str)] = &[("max.message.bytes", "2000")];
const LARGE: &[(&str, &str)] = &[("max.message.bytes", "1000000")];
const COMPACT: &[(&str, &str)] = &[("cleanup.policy", "compact")];
const DELETE: &[(&str, &str)] = &[("cleanup.policy", "delete")];

/// Starts under the first settings, and then has the second.
fn changed(before: &[(&str, &str)], after: &[(&str, &str)]) -> (Pipeline, Run) {
    let pipeline = Pipeline::new(1);
    pipeline.output.configure(before);
    let member = pipeline.start();
    process(&pipeline, &member, numbered(0..1, 1));
    pipeline.output.configure(after);
    (pipeline, member)
}

fn process(pipeline: &Pipeline, member: &Run, records: impl IntoIterator<Item = Record>) {
    pipeline.input.send(records);
    member.wait_until("the records", || pipeline.caught_up());
}

fn large() -> Record {
    obeying(1, "k", "big=500000")
}

#[test]
fn an_output_that_its_topic_has_come_to_take_is_written() {
    for (before, after, record) in [
        (SMALL, LARGE, large()),
        (COMPACT, DELETE, Record::keyless("1")),
    ] {
        let (pipeline, member) = changed(before, after);
        process(&pipeline, &member, [record]);
        assert_eq!(
            (pipeline.output.written(), pipeline.dead_letters.written()),
            (2, 0)
        );
    }
}

#[test]
fn a_topic_that_has_become_stricter_is_heeded_once_the_broker_has_refused() {
    for (before, after, record, reason) in [
        (LARGE, SMALL, large(), "is 2000"),
        (DELETE, COMPACT, Record::keyless("1"), "is compacted"),
    ] {
        let (pipeline, member) = changed(before, after);
        process(&pipeline, &member, [record.clone()]);
        member.wait_for_log("topic limits changed");
        process(&pipeline, &member, [record]);
        let letters = pipeline.dead_letters.read();
        let error = letters[1].header("wasmill.error").unwrap();
        assert!(error.contains(reason), "{error}");

        // Batches are cut to the new limit, so in time the broker refuses none.
        let refusals = || member.metric("wasmill_delivery_errors_total");
        member.wait_until("a burst with no refusal", || {
            let before = refusals();
            process(&pipeline, &member, numbered(0..500, 500));
            refusals() == before
        });
        assert_eq!(pipeline.dead_letters.written(), 2);
    }
}
