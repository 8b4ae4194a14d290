//! Advances the engine's epoch, which is what makes a computing guest yield.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::Duration;

use crate::tenant::Cores;

pub const TICK: Duration = Duration::from_millis(10);
/// While tenants take turns, since a call may have to wait for the end of one.
const TURN: Duration = Duration::from_millis(2);

/// A thread of its own, because spinning guests may occupy all of the executor's. It sleeps while
/// no guest runs, and ends with its owner.
pub struct Ticker {
    runs: Option<Arc<AtomicUsize>>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: wasmtime::Engine, cores: Arc<Cores>) -> std::io::Result<Self> {
        let runs = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&runs);
        let tick = move || {
            while let Some(runs) = watched.upgrade().map(|runs| runs.load(SeqCst)) {
                if runs == 0 {
                    thread::park();
                }
                thread::sleep(if cores.are_idle() { TICK } else { TURN });
                engine.increment_epoch();
            }
        };
        let spawned = thread::Builder::new().name("epoch".into()).spawn(tick)?;
        Ok(Self {
            runs: Some(runs),
            thread: spawned.thread().clone(),
        })
    }

    /// Ticks for as long as the result lives.
    pub fn keep_ticking(&self) -> Ticking<'_> {
        let runs = self.runs.as_deref().expect("set until the drop");
        if runs.fetch_add(1, SeqCst) == 0 {
            self.thread.unpark();
        }
        Ticking(runs)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // First, or the thread could wake, find its owner alive, and park for ever.
        self.runs = None;
        self.thread.unpark();
    }
}

pub struct Ticking<'a>(&'a AtomicUsize);

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
