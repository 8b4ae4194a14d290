//! What a supervisor shows of its pipeline.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use wasmill_runtime::{Pipeline, State, Status};

use crate::records::{self, Phase, Standing};

/// The most causes of a pipeline that go into a report.
const CAUSES: usize = 3;

#[derive(Clone, Default)]
pub struct View {
    pub standing: Standing,
    pub pipeline: Option<Pipeline>,
    /// How often it has ended unasked.
    pub restarts: u64,
}

impl View {
    pub fn show(&mut self, pipeline: &Pipeline, version: u64, status: &Status) {
        let is_busy = status.calls_in_flight + status.outputs_in_flight > 0;
        let causes = status.causes.iter().take(CAUSES).cloned();
        self.pipeline = Some(pipeline.clone());
        self.standing = Standing {
            state: match status.state {
                State::Starting => Phase::Starting,
                State::Running if status.holding => Phase::Holding,
                State::Running => Phase::Running,
                State::Paused if is_busy => Phase::Pausing,
                State::Paused => Phase::Paused,
                State::Stopping | State::Stopped => Phase::Stopping,
            },
            version: Some(version),
            partitions: status.partitions.len(),
            done: status.totals.core.done,
            dead_letters: status.totals.core.dead_letters,
            causes: causes.map(records::brief).collect(),
            ..std::mem::take(&mut self.standing)
        };
    }

    pub fn show_nothing(&mut self) {
        let failure = self.standing.failure.take();
        self.pipeline = None;
        self.standing = Standing {
            state: failure.as_ref().map_or(Phase::Starting, |_| Phase::Failed),
            failure,
            ..Standing::default()
        };
    }
}

/// The views of one tenant's pipelines.
#[derive(Default)]
pub struct Board {
    views: Mutex<BTreeMap<String, View>>,
    /// Told of each change that a deployer could be waiting for.
    pub changed: Notify,
}

impl Board {
    pub fn views(&self) -> MutexGuard<'_, BTreeMap<String, View>> {
        self.views.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One pipeline's place on a board, which it has until this is dropped.
pub struct Beacon {
    board: Arc<Board>,
    name: String,
}

impl Beacon {
    pub fn new(board: &Arc<Board>, name: &str) -> Self {
        board.views().insert(name.into(), View::default());
        Self {
            board: board.clone(),
            name: name.into(),
        }
    }

    pub fn show(&self, view: &View) {
        let gist = |s: &Standing| (s.state, s.version, s.failure.clone(), s.partitions);
        let old = self.board.views().insert(self.name.clone(), view.clone());
        if old.is_none_or(|old| gist(&old.standing) != gist(&view.standing)) {
            self.board.changed.notify_one();
        }
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        self.board.views().remove(&self.name);
        self.board.changed.notify_one();
    }
}
