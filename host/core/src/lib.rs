//! wasmill's state machine: lanes, ledger, offset map, retries and rebalances.
