//! Counts each key's records in the state value `count`, and then acts as `puppet`. So a record
//! that is told to fail has written state before it does. An output's value is the count, as text.
//!
//! It knows more values of `do`, which count nothing:
//!
//! | `do` | |
//! |---|---|
//! | `get=NAME` | writes the value's length, or `none` |
//! | `set=NAME:BYTES`, `delete=NAME` | changes a value |
//! | `flood=BYTES` | sets one value of that size without end |
//! | `hoard=BYTES` | sets new values of that size without end |
//!
//! In `[config]`, `ttl = "MS"` is the time to live of every value. With `counts = "TOPIC"` the
//! count goes to that topic, and the record is forwarded as it is.

use std::sync::LazyLock;
use std::time::Duration;

use wasmill_sdk::{Output, Record, Result, Verdict, config};

static TTL: LazyLock<Option<Duration>> =
    LazyLock::new(|| config("ttl").map(|ms| Duration::from_millis(ms.parse().unwrap())));
static COUNTS: LazyLock<Option<String>> = LazyLock::new(|| config("counts"));

wasmill_sdk::handler!(handle);

fn handle(record: &Record) -> Result<Verdict> {
    let state = record.state();
    let order = String::from_utf8(record.header("do").unwrap_or_default())?;
    match order.split_once('=').unwrap_or_default() {
        ("get", name) => {
            let length = state.get(name).map(|value| value.len().to_string());
            return Ok(Verdict::Replace(length.unwrap_or("none".into()).into()));
        }
        ("set", value) => {
            let (name, bytes) = value.split_once(':').unwrap_or_default();
            state.set(name, vec![b'x'; bytes.parse()?], *TTL);
        }
        ("delete", name) => state.delete(name),
        ("flood", bytes) => loop {
            state.set("flood", vec![0; bytes.parse()?], *TTL);
        },
        ("hoard", bytes) => {
            for name in 0u64.. {
                state.set(&format!("{:020}", !name), vec![0; bytes.parse()?], *TTL);
            }
        }
        _ => return count(record),
    }
    Ok(Verdict::Skip)
}

fn count(record: &Record) -> Result<Verdict> {
    let count = puppet_strings::next_count(record)?;
    record.state().set("count", &count, *TTL);
    puppet_strings::begin_call()?;
    Ok(match (puppet_strings::obey(record)?, &*COUNTS) {
        (verdict, Some(topic)) => {
            record.emit(Output::new().topic(topic).value(count));
            verdict
        }
        (Verdict::Forward, None) => Verdict::Replace(count.into()),
        (verdict, None) => verdict,
    })
}
