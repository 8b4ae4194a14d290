//! The two ways for a record to fail.

use std::error::Error;
use std::fmt::{Display, Write};
use std::panic::Location;
use std::time::Duration;

use crate::bindings::wasmill::handler::types::{self, RetryRequest};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a record failed. Whatever was emitted for it is discarded.
///
/// `?` turns any error into a retry that names its source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub(crate) types::Failure);

impl Failure {
    /// The record may succeed later. Spends an attempt.
    pub fn retry(message: impl Display) -> Self {
        Self::retry_request(None, message)
    }

    /// A retry that comes no sooner than `delay`.
    pub fn retry_after(delay: Duration, message: impl Display) -> Self {
        let ms = delay.as_millis().try_into().unwrap_or(u32::MAX);
        Self::retry_request(Some(ms), message)
    }

    /// The record will never succeed.
    pub fn reject(message: impl Display) -> Self {
        Self(types::Failure::Reject(message.to_string()))
    }

    fn retry_request(after_ms: Option<u32>, message: impl Display) -> Self {
        let message = message.to_string();
        Self(types::Failure::Retry(RetryRequest { after_ms, message }))
    }
}

impl<E: Error> From<E> for Failure {
    #[track_caller]
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            _ = write!(message, ": {cause}");
        }
        Self::retry(format_args!("{message}, at {}", Location::caller()))
    }
}
