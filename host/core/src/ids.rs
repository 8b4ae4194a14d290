//! Names for the things that the core keeps apart.

use std::fmt;
use std::sync::Arc;

pub type Offset = i64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: impl Into<Arc<str>>, index: i32) -> Self {
        let topic = topic.into();
        Self { topic, index }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.topic, self.index)
    }
}

/// The id that Kafka gives a topic at its creation. All zeros, the default, is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicId(pub [u8; 16]);

impl TopicId {
    /// Whether these are surely two topics, though they have one name.
    pub fn contradicts(self, other: Self) -> bool {
        self != other && self != Self::default() && other != Self::default()
    }
}

/// One spell of owning one partition. It is never reused, so work that carries an old one is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);

/// Records of a partition with equal lane keys run one at a time, in offset order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneKey(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub u64);

/// Stands for one message while the producer has it. It is reused once it has been answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub usize);

/// A place in a partition's log. With the leader epoch, the broker can tell whether the log has
/// been truncated below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub offset: Offset,
    pub leader_epoch: Option<i32>,
}

impl Position {
    pub fn at(offset: Offset) -> Self {
        Self {
            offset,
            leader_epoch: None,
        }
    }
}
