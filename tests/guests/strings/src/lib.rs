//! What `puppet` and `batch-puppet` do with a record, as told by its `do` header.
//!
//! | `do` | |
//! |---|---|
//! | `trap`, `spin`, `hog` | panics; computes without end; allocates without end |
//! | `retry`, `reject` | fails so |
//! | `sleep=MS` | waits, then forwards |
//! | `fail=N` | retries on the first N attempts, then forwards |
//! | `until=UNIX_MS` | retries until that time, then forwards |
//! | `route=TOPIC` | writes the record to that topic |
//! | `emit=N` | writes N copies |
//! | `big=BYTES` | replaces the value with that many incompressible bytes |
//! | `sandwich=BYTES` | writes a copy, one as `big` makes it, and another copy |
//! | `skip` | writes nothing |
//! | `echo` | writes the key and the value as the guest saw them |
//! | `say=TEXT` | replaces the value with that text |
//! | `describe` | replaces the value with JSON that says what the guest saw |
//!
//! In `[config]`, `obey = "false"` ignores the header, `sleep = "MS"` waits in every call, and
//! `fail-until = "UNIX_MS"` makes every call a retry until that time.

use std::hint::black_box;
use std::str::FromStr;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use wasmill_sdk::serde_json::json;
use wasmill_sdk::{Failure, Output, Record, Result, Verdict, config, to_json};

struct Config {
    obey: bool,
    sleep: Option<Duration>,
    fail_until: Option<u128>,
}

static CONFIG: LazyLock<Config> = LazyLock::new(|| Config {
    obey: config("obey").is_none_or(|obey| obey != "false"),
    sleep: config("sleep").map(|ms| Duration::from_millis(number(&ms))),
    fail_until: config("fail-until").map(|ms| number(&ms)),
});

/// What the configuration asks of each call, whether of one record or a batch.
pub fn begin_call() -> Result<()> {
    if let Some(time) = CONFIG.sleep {
        sleep(time);
    }
    CONFIG.fail_until.map_or(Ok(()), retry_until)
}

pub fn obey(record: &Record) -> Result<Verdict> {
    let Some(order) = CONFIG.obey.then(|| record.header("do")).flatten() else {
        return Ok(Verdict::Forward);
    };
    let order = String::from_utf8_lossy(&order);
    match order.split_once('=').unwrap_or((&order, "")) {
        ("trap", _) => panic!("puppet was told to trap"),
        ("spin", _) => loop {
            black_box(());
        },
        ("hog", _) => loop {
            black_box(vec![1u8; 1 << 20].leak());
        },
        ("retry", _) => return Err(Failure::retry("puppet was told to retry")),
        ("reject", _) => return Err(Failure::reject("puppet was told to reject")),
        ("sleep", ms) => sleep(Duration::from_millis(number(ms))),
        ("fail", attempts) if record.attempt() <= number(attempts) => {
            return Err(Failure::retry("puppet was told to fail this attempt"));
        }
        ("until", ms) => retry_until(number(ms))?,
        ("route", topic) => {
            record.emit(Output::new().topic(topic));
            return Ok(Verdict::Skip);
        }
        ("emit", copies) => {
            (0..number::<u64>(copies)).for_each(|_| record.emit(Output::new()));
            return Ok(Verdict::Skip);
        }
        ("big", bytes) => return Ok(Verdict::Replace(noise(number(bytes), record.offset()))),
        ("sandwich", bytes) => {
            record.emit(Output::new());
            record.emit(Output::new().value(noise(number(bytes), record.offset())));
            record.emit(Output::new());
            return Ok(Verdict::Skip);
        }
        ("skip", _) => return Ok(Verdict::Skip),
        ("echo", _) => {
            let output = Output::new();
            let output = record.key().into_iter().fold(output, Output::key);
            record.emit(record.value().into_iter().fold(output, Output::value));
            return Ok(Verdict::Skip);
        }
        ("say", text) => return Ok(Verdict::Replace(text.into())),
        ("describe", _) => return describe(record).map(Verdict::Replace),
        _ => {}
    }
    Ok(Verdict::Forward)
}

/// One more than the state value `count` of the record's key, as text.
pub fn next_count(record: &Record) -> Result<String> {
    let count = record.state().get("count").unwrap_or(b"0".into());
    Ok((str::from_utf8(&count)?.parse::<u64>()? + 1).to_string())
}

fn retry_until(unix_ms: u128) -> Result<()> {
    if UNIX_EPOCH.elapsed()?.as_millis() < unix_ms {
        return Err(Failure::retry("puppet was told to fail for now"));
    }
    Ok(())
}

fn describe(record: &Record) -> Result<Vec<u8>> {
    let hex = |bytes: &[u8]| bytes.iter().map(|b| format!("{b:02x}")).collect::<String>();
    to_json(&json!({
        "topic": record.topic(),
        "partition": record.partition(),
        "offset": record.offset(),
        "attempt": record.attempt(),
        "timestamp": record.timestamp(),
        "key": record.key().map(hex),
        "value": record.value().map(hex),
    }))
}

fn noise(len: usize, seed: i64) -> Vec<u8> {
    let mut state = seed.cast_unsigned();
    let mut next = || {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..len).map(|_| next()).collect()
}

fn number<T: FromStr>(text: &str) -> T {
    (text.parse()).unwrap_or_else(|_| panic!("puppet needs a number, not {text:?}"))
}
