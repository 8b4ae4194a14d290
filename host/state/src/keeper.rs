//! The thread that saves committed writes, expires values and keeps memory within its budget.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, anyhow};
use wasmill_core::Epoch;
use wasmill_record::now_ms;

use crate::shard::Shard;
use crate::store::Shared;
use crate::{Event, lock};

const SHORTEST_ROUND: Duration = Duration::from_secs(1);
const LONGEST_ROUND: Duration = Duration::from_secs(30);
/// Unless memory runs short, saving takes no more than one part in this many of the time. A hot key
/// is then saved once for many writes, and the changelog's tail makes up the rest after a crash.
const REST_FACTOR: u32 = 50;
/// Keeps a driver that is short of room from spinning with this thread.
const BREATH: Duration = Duration::from_millis(2);
/// How long the file of a partition that has gone is kept, in case it comes back.
const LINGER: Duration = Duration::from_secs(10 * 60);

pub fn is_pressed(write_bytes: usize, budget: usize) -> bool {
    write_bytes > budget / 2
}

pub fn run(shared: &Arc<Shared>) -> Result<()> {
    let folder = &shared.config.folder;
    let mut next_round = Instant::now();
    let mut next_sweep = next_round + LINGER;
    loop {
        let (closing, budget) = (shared.closing.load(Relaxed), shared.cache_bytes());
        // Before the retired, so that a shard that is forgotten meanwhile is in one of the two.
        let shards = shards(shared);
        let retired = mem::take(&mut *lock(&shared.retired));
        (retired.into_iter()).try_for_each(|shard| tend(shared, &shard, Shard::save))?;

        let began = Instant::now();
        if closing || began >= next_round || is_pressed(shared.memory().1, budget) {
            (shards.iter()).try_for_each(|(_, shard)| tend(shared, shard, Shard::save))?;
            if closing {
                return Ok(());
            }
            let rest = (began.elapsed() * REST_FACTOR).clamp(SHORTEST_ROUND, LONGEST_ROUND);
            let behind = expire(shared, &shards)?;
            next_round = Instant::now() + if behind { SHORTEST_ROUND } else { rest };
        }
        let (keys, _) = shared.memory();
        if keys > budget {
            let share = 0.8 * budget as f64 / keys as f64;
            for (_, shard) in &shards {
                shard.evict_to((shard.key_bytes() as f64 * share) as usize);
            }
        }
        drop(shards);
        if began >= next_sweep {
            folder.sweep(LINGER);
            next_sweep = began + LINGER;
        }
        if shared.wants_room.swap(false, Relaxed) {
            (shared.report)(Event::Room);
        }
        thread::sleep(BREATH);
        thread::park_timeout(next_round.saturating_duration_since(Instant::now()));
    }
}

fn shards(shared: &Shared) -> Vec<(Epoch, Arc<Shard>)> {
    let owned = lock(&shared.owned);
    (owned.iter())
        .filter_map(|(epoch, owned)| Some((*epoch, owned.shard()?.clone())))
        .collect()
}

/// Returns whether more has expired than there was memory for.
fn expire(shared: &Shared, shards: &[(Epoch, Arc<Shard>)]) -> Result<bool> {
    let budget = shared.cache_bytes();
    // While commits are held up, what has been staged must not pile up.
    if is_pressed(shared.memory().1, budget) {
        return Ok(true);
    }
    let (share, mut behind) = (budget / 2 / shards.len().max(1), false);
    for (epoch, shard) in shards {
        let spent = tend(shared, shard, |shard| shard.expire(now_ms(), share))?;
        if spent > 0 {
            (shared.report)(Event::Expired(*epoch));
        }
        behind |= spent >= share;
    }
    Ok(behind)
}

/// A disk that fails stops the pipeline. The next start verifies the file, or replaces it.
fn tend<T>(shared: &Shared, shard: &Shard, work: impl FnOnce(&Shard) -> Result<T>) -> Result<T> {
    let unread = shard.failure.get().map(|reason| Err(anyhow!("{reason}")));
    unread
        .unwrap_or_else(|| work(shard))
        .with_context(|| shared.config.folder.failure(&shard.changelog))
}
