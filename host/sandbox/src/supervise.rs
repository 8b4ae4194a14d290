//! Watches over a guest as it runs: its timeout, a stop, and calls that turn out to be slow.
//!
//! All of that is looked at only when the guest suspends, which a computing guest does once a
//! tick. So a quick call costs no clock read and no timer. Time that a tenant's guest spends
//! waiting for a turn on a core is left out of all of it.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};
use wasmtime::UpdateDeadline;

use crate::progress::{self, Progress};
use crate::tenant::Seat;
use crate::ticker::TICK;
use crate::{Settings, Stop, Waiting};

/// Why a guest did not return. Its instance cannot be used again.
pub enum Interruption {
    Trapped(wasmtime::Error),
    TimedOut,
    Stopped,
}

pub struct Supervisor<'a, W> {
    timeout: Duration,
    stop: &'a Stop,
    waiting: Option<W>,
    /// The last turn lasts until this is dropped, so that it covers clearing up after the guest.
    seat: Option<Seat<'a>>,
    /// The guest has suspended on I/O.
    pub waited: bool,
}

/// What a guest does when a tick has passed.
pub fn on_tick() -> UpdateDeadline {
    // That tick probably passed while the guest waited, and it has only just got its turn.
    if progress::with(|progress| mem::take(&mut progress.rested)) {
        return UpdateDeadline::Continue(1);
    }
    progress::with(|progress| progress.yielded = true);
    // Unlike a plain wake, this lets tokio serve its timers and sockets first.
    UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))
}

impl<'a, W: FnOnce(Waiting)> Supervisor<'a, W> {
    pub fn new(settings: &'a Settings, stop: &'a Stop, waiting: W) -> Self {
        Self {
            timeout: settings.limits.timeout,
            seat: (settings.tenant.as_ref()).map(|tenant| tenant.0.cores.seat()),
            stop,
            waiting: Some(waiting),
            waited: false,
        }
    }

    pub async fn drive<T>(
        &mut self,
        progress: &mut Progress,
        guest: impl Future<Output = wasmtime::Result<T>>,
    ) -> Result<T, Interruption> {
        let mut began = Instant::now();
        let stop = self.stop;
        let mut guest = pin!(guest);
        let mut stopped = pin!(stop.0.cancelled());
        let mut timer = pin!(None::<Sleep>);
        poll_fn(|cx| {
            if stop.is_triggered() {
                return Poll::Ready(Err(Interruption::Stopped));
            }
            if let Some(seat) = &mut self.seat {
                let Poll::Ready(queued) = seat.poll_turn(cx) else {
                    return (stopped.as_mut().poll(cx)).map(|()| Err(Interruption::Stopped));
                };
                began += queued;
                progress.excuse(queued);
            }
            // The guest goes before the timer, so that a quick call that only queued behind
            // spinning ones finishes rather than times out.
            if let Poll::Ready(result) = progress.lend(|| guest.as_mut().poll(cx)) {
                return Poll::Ready(result.map_err(Interruption::Trapped));
            }
            if stopped.as_mut().poll(cx).is_ready() {
                return Poll::Ready(Err(Interruption::Stopped));
            }
            let now = Instant::now();
            let seen = self.on_suspension(progress, now, now - began);
            let poll = match seen.checked_add(self.timeout) {
                Some(deadline) if deadline <= now => Poll::Ready(Err(Interruption::TimedOut)),
                Some(deadline) => {
                    (set(timer.as_mut(), deadline).poll(cx)).map(|()| Err(Interruption::TimedOut))
                }
                None => Poll::Pending,
            };
            if let (Poll::Pending, Some(seat)) = (&poll, &mut self.seat) {
                seat.end_turn(!progress.rested);
            }
            poll
        })
        .await
    }

    /// Returns when the current call was first seen suspended.
    fn on_suspension(&mut self, progress: &mut Progress, now: Instant, age: Duration) -> Instant {
        let on_io = !mem::take(&mut progress.yielded);
        progress.rested = on_io;
        let seen = *progress.notes().seen.get_or_insert(now);
        // The first tick to find a call computing says nothing of how long it has lasted.
        let slow = on_io || now - seen >= TICK / 2;
        if !progress.in_call() {
            return seen;
        }
        self.waited |= on_io;
        // A tick may fall at any point of a run, and one that has only just begun goes on.
        if slow || age >= TICK / 2 {
            progress.end_after_call();
        }
        if let Some(waiting) = self.waiting.take_if(|_| slow && !progress.is_batch()) {
            waiting(Waiting {
                done: mem::take(&mut progress.done),
                computing: !on_io,
            });
        }
        seen
    }
}

fn set(mut timer: Pin<&mut Option<Sleep>>, deadline: Instant) -> Pin<&mut Sleep> {
    if Option::as_ref(&timer).map(Sleep::deadline) != Some(deadline) {
        timer.set(Some(sleep_until(deadline)));
    }
    timer.as_pin_mut().expect("just set")
}
