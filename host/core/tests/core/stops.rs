//! A deliberate stop costs nothing, and excuses nothing.

use wasmill_core::{Config, Core, StopCause};

use crate::rig::{Verdict::*, *};

fn stop(rig: &mut Rig, cause: StopCause) {
    match cause {
        StopCause::Shutdown => rig.tell(Core::shut_down),
        StopCause::Revoke => rig.revoke(&[0]),
        StopCause::Lost => rig.lose(&[0]),
        StopCause::Abort => {
            rig.revoke(&[0]);
            rig.grant(&[0]);
        }
        StopCause::Pause => rig.tell(Core::pause),
        StopCause::Swap => rig.tell(|core| core.swap(None)),
    }
}

#[test]
fn each_stop_is_counted_by_its_cause_and_costs_no_attempt_backoff_or_client() {
    for cause in StopCause::ALL {
        let mut rig = Rig::with(retrying(|retry| retry.attempts = Some(1)), "a");
        stop(&mut rig, cause);
        rig.wait(10 * SECOND);
        let counters = rig.core.counters();
        assert_eq!(counters.stops, [(cause, 1)].into());
        assert_eq!((counters.retries, rig.unanswered()), (0, vec![]));
        assert!(!rig.steps.contains(&Step::Rejoin));
        match cause {
            StopCause::Shutdown => continue,
            StopCause::Revoke | StopCause::Lost => rig.grant(&[0]),
            StopCause::Pause => rig.tell(Core::resume),
            StopCause::Abort | StopCause::Swap => {}
        }
        assert_eq!(rig.attempts(0), [1, 1], "{cause:?}");
    }
}

#[test]
fn a_real_failure_during_a_stop_still_counts() {
    for cause in StopCause::ALL
        .into_iter()
        .filter(|cause| *cause != StopCause::Lost)
    {
        let mut rig = Rig::with(Config::default(), "ab");
        rig.obeys_interrupts = false;
        stop(&mut rig, cause);
        rig.wait(if cause == StopCause::Abort {
            SECOND
        } else {
            10 * SECOND
        });
        assert_eq!(rig.interrupted.len(), 2);
        rig.end(0, RETRY);
        rig.end(1, REJECT);
        assert_eq!(rig.unanswered(), [Sent::DeadLetter(1, 1)], "{cause:?}");
        let counters = rig.core.counters();
        assert_eq!((counters.retries, counters.stops.len()), (1, 0));
    }
}

#[test]
fn the_stop_that_interrupts_first_is_the_cause_for_good() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.obeys_interrupts = false;
    rig.tell(Core::pause);
    rig.wait(10 * SECOND);
    rig.lose(&[0]);
    rig.end_run(rig.run_of(0), 0, wasmill_core::RunEnd::Stopped);
    assert_eq!(rig.core.counters().stops, [(StopCause::Pause, 1)].into());
    assert_eq!(rig.interrupted.len(), 1);
}

#[test]
fn a_clean_stop_with_records_queued_and_in_backoff_repeats_nothing() {
    let mut rig = Rig::with(Config::default(), "abcabc");
    rig.end(0, RETRY);
    rig.finish(1);
    rig.tell(Core::shut_down);
    rig.finish(2);
    rig.finish(4);
    assert!(rig.core.has_shut_down());
    assert_eq!(rig.attempts(0), [1]);
    let mut next = rig.restarted();
    next.serve(SECOND, |_| Forward);
    assert_eq!(next.called(), [0, 5, 3]);
}

#[test]
fn a_pause_keeps_the_partitions_and_commits_what_drains() {
    let mut rig = Rig::with(Config::default(), "aa");
    rig.tell(Core::pause);
    rig.serve(10 * MINUTE, |_| Forward);
    assert_eq!(
        (rig.called(), rig.committed()),
        (vec![0], Some((1, vec![])))
    );
    assert!(!rig.core.status().stalled);
    rig.tell(Core::resume);
    assert_eq!(rig.running(), [1]);
}

#[test]
fn a_swap_interrupts_only_calls_of_the_old_handler() {
    let mut rig = Rig::with(Config::default(), "abb");
    let old = rig.run_of(0);
    rig.tell(|core| core.swap(None));
    rig.finish(1);
    rig.wait(MINUTE);
    assert_eq!(rig.interrupted, [old]);
    assert_eq!(rig.called(), [0, 1, 2, 0]);
}

#[test]
fn a_call_is_interrupted_even_if_the_driver_wakes_after_every_deadline() {
    let mut rig = Rig::with(Config::default(), "a");
    rig.revoke(&[0]);
    rig.now += MINUTE;
    rig.core.set_time(rig.now);
    rig.settle();
    assert_eq!(rig.interrupted.len(), 1);
}

#[test]
fn an_idle_pipeline_sleeps_through_its_commit_intervals_and_commits_what_comes_next() {
    let config = Config {
        commit_interval: MILLISECOND,
        ..Config::default()
    };
    let mut rig = Rig::with(config, "a");
    rig.serve(SECOND, |_| Forward);
    assert!(rig.core.wake_at().unwrap() > rig.now + SECOND);
    rig.write(0, "a");
    rig.serve(MILLISECOND, |_| Forward);
    assert_eq!(rig.committed(), Some((2, vec![])));
}

#[test]
fn a_shutdown_at_once_has_no_drain() {
    let mut rig = Rig::with(Config::default(), "a");
    assert!(!rig.core.is_shutting_down());
    rig.tell(|core| core.shut_down_at_once());
    assert!(rig.interrupted.len() == 1 && rig.core.has_shut_down());
}
