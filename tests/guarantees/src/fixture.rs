//! Shorthand for the checkers' own tests. Everything happens on partition 0.

use crate::{CallEnd, Commit, Event, History, Input, Member, Record, RecordId};

/// One input per character of `keys`, at offsets from 0.
pub fn history(keys: &str, events: impl IntoIterator<Item = Event>) -> History {
    let input = |(offset, key): (i64, u8)| Input::new(id(offset), Record::new([key], "value"));
    History {
        inputs: (0..).zip(keys.bytes()).map(input).collect(),
        events: events.into_iter().collect(),
        ..History::default()
    }
}

pub fn id(offset: i64) -> RecordId {
    RecordId {
        partition: 0,
        offset,
    }
}

pub fn granted(member: Member, epoch: u64) -> Event {
    Event::Granted {
        member,
        partition: 0,
        epoch,
    }
}

/// Member 1 starts a call in epoch 1.
pub fn started(offset: i64, attempt: u32) -> Event {
    Event::CallStarted {
        member: 1,
        id: id(offset),
        epoch: 1,
        attempt,
    }
}

pub fn ended(offset: i64, end: CallEnd) -> Event {
    Event::CallEnded {
        member: 1,
        id: id(offset),
        end,
    }
}

pub fn output(offset: i64) -> Event {
    Event::Output {
        id: id(offset),
        index: 0,
        log: 0,
        forwarded: None,
    }
}

pub fn dead_letter(offset: i64) -> Event {
    Event::DeadLetter {
        id: id(offset),
        stored: None,
    }
}

pub fn committed(offset: i64, done: &[i64]) -> Event {
    let done = done.iter().map(|&offset| offset..offset + 1).collect();
    Event::Committed(Commit {
        partition: 0,
        offset,
        done,
    })
}

#[track_caller]
pub fn assert_passes(findings: Vec<String>) {
    assert!(findings.is_empty(), "{findings:?}");
}

#[track_caller]
pub fn assert_finds(findings: Vec<String>, text: &str) {
    assert!(
        findings.iter().any(|f| f.contains(text)),
        "no {text:?} in {findings:?}"
    );
}
