//! Why work waits, in a form that programs can tell apart.

use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stall {
    pub reason: Reason,
    /// In words. Only that of [`Reason::StateUnreadable`] quotes a key.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Paused,
    Hold,
    BlockedKey,
    Retrying,
    FullMap,
    FullBuffer,
    OutputAway,
    TooFewReplicas,
    OutputSlow,
    Restoring,
    StateUnreadable,
    Quota,
    Registry,
}

impl Reason {
    pub const ALL: [Self; 13] = [
        Self::Paused,
        Self::Hold,
        Self::BlockedKey,
        Self::Retrying,
        Self::FullMap,
        Self::FullBuffer,
        Self::OutputAway,
        Self::TooFewReplicas,
        Self::OutputSlow,
        Self::Restoring,
        Self::StateUnreadable,
        Self::Quota,
        Self::Registry,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Hold => "hold",
            Self::BlockedKey => "blocked-key",
            Self::Retrying => "retrying",
            Self::FullMap => "full-map",
            Self::FullBuffer => "full-buffer",
            Self::OutputAway => "output-away",
            Self::TooFewReplicas => "too-few-replicas",
            Self::OutputSlow => "output-slow",
            Self::Restoring => "restoring",
            Self::StateUnreadable => "state-unreadable",
            Self::Quota => "quota",
            Self::Registry => "registry",
        }
    }

    pub(crate) fn because(self, detail: impl Into<String>) -> Stall {
        Stall {
            reason: self,
            detail: detail.into(),
        }
    }

    pub(crate) fn concerns_outputs(self) -> bool {
        matches!(
            self,
            Self::OutputAway | Self::TooFewReplicas | Self::OutputSlow
        )
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
