//! How long runs are. The rig would cut each to one call, so these tests poll the core themselves.

use wasmill_core::{Config, Run, RunEnd, Slow};

use crate::rig::*;

fn complete(rig: &mut Rig, run: &Run<Plain>, calls: usize, waited: bool) {
    let done = (0..calls).map(|_| effects(0, false)).collect();
    (rig.core).handle_run_end(run.id, done, RunEnd::Complete { waited });
}

#[test]
fn runs_double_while_they_complete_and_shrink_to_what_came_before_a_slow_call() {
    let mut rig = Rig::new(Config::default());
    rig.core.pause();
    rig.write(0, &"-".repeat(100));
    rig.grant(&[0]);
    rig.core.resume();
    for length in [1, 2, 4] {
        let run = rig.core.poll_run().unwrap();
        assert_eq!(run.calls.len(), length);
        complete(&mut rig, &run, length, false);
    }
    let run = rig.core.poll_run().unwrap();
    (rig.core).handle_slow_call(run.id, vec![effects(0, false)], Slow::Waiting);
    complete(&mut rig, &run, 1, true);
    let next = rig.core.poll_run().unwrap();
    assert_eq!((next.calls.len(), next.expects_wait), (1, false));
}
