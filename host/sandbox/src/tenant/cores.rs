//! Turns on the executor's threads. A tenant's guest is polled only during one, and so is all that
//! it makes the host do: starting an instance, reading a file, explaining a trap.

use std::num::NonZeroU32;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Quota;
use super::rota::Rota;

/// Tokio serves its timers, sockets and new tasks when a thread runs out of work, or else after 61
/// polls. So the call that follows a turn of this length steps aside once before it computes.
const LONG_TURN: Duration = Duration::from_micros(100);

/// Tells a call that its turn has come, and how long the one before it was.
type Waiter = oneshot::Sender<Duration>;

pub struct Cores(Mutex<Rota<Waiter>>);

impl Cores {
    pub fn new(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Rota::new(count))))
    }

    /// Whether no tenant is having a turn.
    pub fn are_idle(&self) -> bool {
        self.rota().is_idle()
    }

    pub fn used(&self) -> Duration {
        self.rota().used_by_all()
    }

    pub fn join(self: &Arc<Self>) -> Member {
        let id = self.rota().join(Quota::default().weight);
        let cores = self.clone();
        Member { cores, id }
    }

    fn rota(&self) -> MutexGuard<'_, Rota<Waiter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A tenant's place on the rota.
pub struct Member {
    cores: Arc<Cores>,
    id: usize,
}

impl Member {
    pub fn set_weight(&self, weight: NonZeroU32) {
        self.cores.rota().set_weight(self.id, weight);
    }

    pub fn charge(&self, cpu: Duration) {
        self.cores.rota().charge(self.id, cpu);
    }

    pub fn used(&self) -> Duration {
        self.cores.rota().used(self.id)
    }

    pub fn seat(&self) -> Seat<'_> {
        Seat {
            member: self,
            state: State::Away,
        }
    }

    fn enqueue(&self, rota: &mut Rota<Waiter>) -> State {
        let (waiter, turn) = oneshot::channel();
        rota.enqueue(self.id, waiter);
        State::Queued(Instant::now(), turn)
    }

    fn end_turn(&self, length: Duration, wants_more: bool) -> State {
        let mut rota = self.cores.rota();
        rota.charge(self.id, length);
        // Before the core is handed on, as it may well be this call's turn again.
        let next = wants_more.then(|| self.enqueue(&mut rota));
        rota.hand_on(|waiter| waiter.send(length).is_ok());
        next.unwrap_or(State::Away)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.cores.rota().leave(self.id);
    }
}

/// One run's turns. Dropping it ends the current one.
pub struct Seat<'a> {
    member: &'a Member,
    state: State,
}

enum State {
    Away,
    Queued(Instant, oneshot::Receiver<Duration>),
    /// It has a core, after queueing since then.
    Admitted(Instant),
    /// Since this reading of the thread's CPU clock.
    Computing(Duration),
}

impl Seat<'_> {
    /// Begins a turn, and tells how long it was waited for. The task must not suspend during it.
    pub fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Duration> {
        let waited = loop {
            match &mut self.state {
                State::Away => {
                    let mut rota = self.member.cores.rota();
                    if rota.take_core(self.member.id) {
                        break Duration::ZERO;
                    }
                    self.state = self.member.enqueue(&mut rota);
                }
                State::Queued(since, turn) => {
                    let last = ready!(Pin::new(turn).poll(cx)).unwrap_or_default();
                    self.state = State::Admitted(*since);
                    if last >= LONG_TURN {
                        ready!(pin!(tokio::task::yield_now()).poll(cx));
                    }
                }
                State::Admitted(since) => break since.elapsed(),
                State::Computing(_) => return Poll::Ready(Duration::ZERO),
            }
        };
        self.state = State::Computing(thread_cpu());
        Poll::Ready(waited)
    }

    /// `wants_more` is for a guest that was interrupted, and waits for nothing but its next turn.
    pub fn end_turn(&mut self, wants_more: bool) {
        if let State::Computing(began) = self.state {
            let length = thread_cpu().saturating_sub(began);
            self.state = self.member.end_turn(length, wants_more);
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.end_turn(false);
        let has_core = match &mut self.state {
            State::Queued(_, turn) => {
                turn.close();
                turn.try_recv().is_ok()
            }
            State::Admitted(_) => true,
            State::Away | State::Computing(_) => false,
        };
        if has_core {
            self.member.end_turn(Duration::ZERO, false);
        }
    }
}

/// The CPU that the calling thread has used.
pub fn thread_cpu() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
