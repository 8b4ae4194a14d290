//! Uses and overuses each capability. A record's value is a command and its argument, and the
//! result replaces it.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{env, fs, mem};

use wasmill_sdk::bindings::wasmill::handler::{outputs, pull};
use wasmill_sdk::http::Request;
use wasmill_sdk::{Failure, Output, Record, Result, Verdict, config, log, metrics, secret};

wasmill_sdk::handler!(handle);

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

fn handle(record: &Record) -> Result<Verdict> {
    CALLS.set(CALLS.get() + 1);
    let Some(command) = record.value() else {
        return Ok(Verdict::Tombstone);
    };
    let command = str::from_utf8(command)?;
    let (verb, argument) = command.split_once(' ').unwrap_or((command, ""));
    let answer = match verb {
        "calls" => CALLS.get().to_string(),
        "config" => format!("{:?}", config(argument)),
        "secret" => format!("{:?}", secret(argument)),
        "idempotency-key" => record.idempotency_key(),
        "environment" => format!("{} {}", env::vars().count(), env::args().count()),
        "random" => RandomState::new().hash_one(0).to_string(),
        "read" => fs::read_to_string(argument)?,
        "connect" => format!("{:?}", std::net::TcpStream::connect(argument)?),
        "get" => {
            let response = Request::get(argument).send()?.success()?;
            String::from_utf8(response.body)?
        }
        "wasi-get" => wasi_status(argument)?.to_string(),
        "header" => {
            let [url, name, value] = argument.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("header takes a URL, a name and a value")
            };
            let request = Request::post(url).header(name, value).body("abc");
            String::from_utf8(request.send()?.body)?
        }
        "length" => Request::get(argument).send()?.body.len().to_string(),
        "post" => {
            let request = Request::post(argument).body(vec![b'x'; 300_000]);
            String::from_utf8(request.send()?.success()?.body)?
        }
        "follow" => {
            let response = Request::get(argument).send()?;
            let location = str::from_utf8(response.header("location").unwrap_or_default())?;
            String::from_utf8(Request::get(location).send()?.body)?
        }
        _ => {
            act(record, verb, argument)?;
            return Ok(Verdict::Skip);
        }
    };
    Ok(Verdict::Replace(answer.into()))
}

fn act(record: &Record, verb: &str, argument: &str) -> Result<()> {
    let token = || secret("token").unwrap_or_default();
    match verb {
        "write" => fs::write(argument, "written")?,
        "log" => log::info(argument),
        "print" => println!("{argument}"),
        "tell-token" => {
            log::warn(format_args!("log {}", token()));
            token().chars().for_each(|piece| eprint!("{piece}"));
            metrics::count("told", 1, &[("token", &token())]);
            match argument {
                "reject" => return Err(Failure::reject(token())),
                _ => panic!("panic {}", token()),
            }
        }
        "count" => metrics::count(argument, 2, &[("b", "say \"hi\""), ("a", "1")]),
        "observe" => metrics::observe(argument, 0.25, &[]),
        "rewrite" => {
            let output = Output::new().topic(argument).key("k").tombstone();
            record.emit(output.header("added", "1").timestamp(42));
            record.emit(Output::new().no_key().value("v").headers([]));
        }
        "timestamp" => record.emit(Output::new().timestamp(argument.parse()?)),
        "delay" => return Err(Failure::retry_after(Duration::from_secs(7), "later")),
        "shout" => return Err(Failure::reject("\x1b".repeat(1 << 20))),
        "panic" => give_up(),
        "exit" => std::process::exit(1),
        "compute" => {
            let until = Instant::now() + Duration::from_millis(argument.parse()?);
            while Instant::now() < until {}
        }
        "sleep" => std::thread::sleep(Duration::from_millis(argument.parse()?)),
        "leak" => _ = black_box(vec![1u8; argument.parse()?].leak()),
        "recurse" => _ = recurse(0),
        "bad-index" => outputs::forward(1),
        "bad-next" => _ = pull::next(None),
        "flood" => (0..u64::MAX).try_for_each(|turn| flood(record, argument, turn))?,
        _ => return Err(Failure::reject(format_args!("unknown command {verb}"))),
    }
    Ok(())
}

fn flood(record: &Record, what: &str, turn: u64) -> Result<()> {
    match what {
        "emit" => record.emit(Output::new().no_key().tombstone()),
        "log" => log::info(turn),
        "print" => println!("{turn}"),
        "series" => metrics::count("flood", 1, &[("turn", &turn.to_string())]),
        "names" => metrics::count(&format!("flood_{turn}"), 1, &[]),
        path => mem::forget(fs::File::open(path)?),
    }
    Ok(())
}

#[inline(never)]
fn give_up() {
    panic!("told to panic");
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX {
        return 0;
    }
    black_box(recurse(depth + 1))
}

/// The status of `/` at a plain HTTP origin, asked through `wasi:http` as other SDKs do.
fn wasi_status(origin: &str) -> Result<u16> {
    use wasip2::http::outgoing_handler::handle;
    use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).unwrap();
    request
        .set_authority(origin.strip_prefix("http://"))
        .unwrap();
    request.set_path_with_query(Some("/")).unwrap();
    let pending = handle(request, None).map_err(Failure::retry)?;
    pending.subscribe().block();
    let response = pending.get().unwrap().unwrap().map_err(Failure::retry)?;
    Ok(response.status())
}
