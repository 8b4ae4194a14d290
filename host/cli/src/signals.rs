//! What each signal asks of a pipeline.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::warn;

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Stop,
    Swap,
    Pause,
    Resume,
}

pub struct Signals {
    signals: [(Signal, Request); 5],
    stopping: bool,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let signals = [
            (signal(SignalKind::terminate())?, Request::Stop),
            (signal(SignalKind::interrupt())?, Request::Stop),
            (signal(SignalKind::hangup())?, Request::Swap),
            (signal(SignalKind::user_defined1())?, Request::Pause),
            (signal(SignalKind::user_defined2())?, Request::Resume),
        ];
        Ok(Self {
            signals,
            stopping: false,
        })
    }

    /// The next request. A second one to stop ends the process at once.
    pub async fn next(&mut self) -> Request {
        let request = std::future::poll_fn(|context| {
            let mut signals = self.signals.iter_mut();
            let raised = signals.find_map(|(signal, request)| {
                signal.poll_recv(context).is_ready().then_some(*request)
            });
            raised.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        let request = request.await;
        if request == Request::Stop && std::mem::replace(&mut self.stopping, true) {
            warn!("exiting at once: records finished since the last commit will run again");
            std::process::exit(INTERRUPTED);
        }
        request
    }

    /// Waits for a request to stop, and ignores the others.
    pub async fn stop(&mut self) {
        while self.next().await != Request::Stop {}
    }
}
