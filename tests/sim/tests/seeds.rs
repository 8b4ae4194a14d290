use std::collections::BTreeSet;

use wasmill_sim::simulate;

const SEEDS: u64 = 10_000;

/// A model that never got to these would pass for the wrong reason.
const MUST_REACH: [&str; 38] = [
    "abandoned commit",
    "abort",
    "aborted transaction",
    "blocked key",
    "commit of a stale generation",
    "commit of unknown outcome",
    "committed state",
    "condemned call",
    "crash",
    "dead letter",
    "dead letter by order",
    "end of a hold",
    "expired transaction",
    "failed write",
    "fenced commit",
    "full buffer",
    "full map",
    "hold ended by order",
    "hold that needs an operator",
    "interrupted call",
    "late writer",
    "lost partitions",
    "lost records",
    "lowered map limit",
    "map beyond the log end",
    "map of a rewritten log",
    "map of another topic",
    "new client",
    "purge",
    "rebalance with no repeat allowed",
    "refused dead letter",
    "retry by order",
    "skipped record",
    "stall",
    "truncation",
    "uncommitted departure",
    "unreadable map",
    "unstable commit",
];

#[test]
fn every_promise_holds_under_faults() {
    let mut reached = BTreeSet::new();
    for seed in 0..SEEDS {
        let outcome = simulate(seed, false);
        let findings = outcome.findings;
        assert!(
            findings.is_empty(),
            "`cargo xtask sim --seed {seed}` replays {findings:#?}"
        );
        reached.extend(outcome.reached);
    }
    let missed: Vec<_> = MUST_REACH
        .iter()
        .filter(|what| !reached.contains(*what))
        .collect();
    assert!(missed.is_empty(), "no seed reached {missed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..50 {
        let first = simulate(seed, true);
        assert!(
            first == simulate(seed, true),
            "seed {seed} took two courses"
        );
        assert_eq!(first.reached, simulate(seed, false).reached);
        assert_ne!(first.trace, simulate(seed + 1, true).trace);
    }
}
