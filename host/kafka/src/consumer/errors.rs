//! What librdkafka's errors mean for a member of the group.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use wasmill_core::{CommitError, Offset, Partition};

use super::GroupEvent;
use crate::ffi::{Client, Code, Entry, Error};
use crate::{Denied, Refusal};

pub const NO_KIP_848: &str =
    "the broker lacks KIP-848, which needs Kafka 4.0: remove \"group.protocol\" from [kafka]";

/// Where a truncated log diverges. librdkafka tells this only in its error's text.
pub fn divergence(text: &str) -> Option<Offset> {
    let (_, rest) = text.split_once("truncation detected")?;
    let (_, rest) = rest.split_once("broker end offset is ")?;
    rest.split(' ').next()?.parse().ok()
}

pub fn trouble(client: &Client, error: Error) -> Result<GroupEvent> {
    let fatal = client.fatal_error();
    let cause = fatal.as_ref().unwrap_or(&error);
    // The second is what KIP-848 answers for a group that it cannot convert.
    if let (Code::InconsistentGroupProtocol, _) | (Code::GroupIdNotFound, Some(_)) =
        (cause.code, &fatal)
    {
        bail!(Refusal(format!(
            "cannot join the consumer group: it has live members with another protocol or assignor, such as Kafka Streams'. Stop them all, and start again once the group is empty: one that does not leave as it stops is a member until its session times out. Or choose another [input] group ({cause})"
        )));
    }
    if let Some(denied) = denial(cause, None) {
        return Ok(GroupEvent::Denied(denied));
    }
    match fatal {
        // A broker that knows KIP-848, and has it turned off.
        Some(fatal) if fatal.code == Code::UnsupportedVersion => {
            bail!(Refusal(format!("{NO_KIP_848} ({fatal})")))
        }
        Some(fatal) => bail!("the consumer cannot go on: {fatal}"),
        None => {}
    }
    match error.code {
        Code::InvalidSessionTimeout => {
            bail!(Refusal(format!("cannot join the consumer group: {error}")))
        }
        // The client goes on with the next batch, and the skipped records would count as a gap.
        Code::BadMessage
        | Code::BadCompression
        | Code::CriticalSystemResource
        | Code::NotImplemented => {
            bail!(
                "the input holds a batch that cannot be read, and going on would lose it: {error}"
            )
        }
        _ => Ok(GroupEvent::Trouble(error.text)),
    }
}

/// `topic` is the one that the error came with.
pub fn denial(error: &Error, topic: Option<&str>) -> Option<Denied> {
    match error.code {
        Code::GroupAuthorizationFailed => Some(Denied::Group),
        Code::TopicAuthorizationFailed => {
            let in_text = || {
                error
                    .text
                    .split_once("not available: ")?
                    .1
                    .split(':')
                    .next()
            };
            Some(Denied::Read(topic.or_else(in_text)?.into()))
        }
        _ => None,
    }
}

/// What a commit's answer says is not allowed.
pub fn commit_denial(result: &Result<(), Error>, entries: &[Entry]) -> Option<Denied> {
    let own = |entry: &Entry| denial(entry.result.as_ref().err()?, Some(&entry.partition.topic));
    (entries.iter().find_map(own)).or_else(|| denial(result.as_ref().err()?, None))
}

pub fn commit_error(error: &Error) -> CommitError {
    match error.code {
        Code::OffsetMetadataTooLarge => CommitError::MetadataTooLarge,
        Code::UnknownMemberId
        | Code::IllegalGeneration
        | Code::AssignmentLost
        | Code::FencedInstanceId => CommitError::Fenced,
        _ => CommitError::Other,
    }
}

/// The client reports an error for the whole commit only if no partition got through.
pub fn commit_answer(
    sent: Vec<Partition>,
    result: Result<(), Error>,
    entries: &[Entry],
) -> GroupEvent {
    let own = entries
        .iter()
        .filter_map(|entry| Some((&entry.partition, entry.result.as_ref().err()?)));
    let own: BTreeMap<_, _> = own.collect();
    let mut reason = None;
    let failed = sent.into_iter().filter_map(|partition| {
        let error = own.get(&partition).copied().or(result.as_ref().err())?;
        reason = Some(error.text.clone());
        Some((partition, commit_error(error)))
    });
    let failed = failed.collect();
    GroupEvent::Committed(failed, reason)
}
