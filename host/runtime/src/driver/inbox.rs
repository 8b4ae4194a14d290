//! How other threads reach the driver.

use std::sync::mpsc::Sender;
use std::thread::Thread;

use tokio::sync::oneshot;
use wasmill_core::{CallResult, Epoch, Log, Partition, Question, RunId, Slow, Start};

use super::calls::Ended;
use super::{Live, Swap};
use crate::orders::{Obeyed, Order};
use crate::{Stall, Status};

#[allow(
    clippy::large_enum_variant,
    reason = "the large one is also the usual one"
)]
pub enum Input {
    SlowCall(RunId, Vec<CallResult<Live>>, Slow),
    RunEnded(RunId, Ended),
    Starts(Vec<(Epoch, Partition, Start)>),
    Logs(Vec<(Question, Log)>),
    /// A question to the cluster went unanswered.
    Trouble(String),
    /// Why outputs are late.
    Diagnosis(Vec<Stall>),
    /// Whether the rest of the group has reached the end of a bounded job.
    OthersDone(bool),
    State(wasmill_state::Event),

    ShutDown,
    Pause,
    Resume,
    Swap(Box<Swap>),
    Order(Order, oneshot::Sender<anyhow::Result<Obeyed>>),
    Status(oneshot::Sender<Status>),
}

#[derive(Clone)]
pub struct Inbox {
    sender: Sender<Input>,
    driver: Thread,
}

impl Inbox {
    pub fn new(sender: Sender<Input>, driver: Thread) -> Self {
        Self { sender, driver }
    }

    /// Does nothing once the driver has ended.
    pub fn send(&self, input: Input) {
        if self.sender.send(input).is_ok() {
            self.driver.unpark();
        }
    }
}
