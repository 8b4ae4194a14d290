//! Does what a record's `do` header says. The cases hold what each order must lead to.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use heck::ToKebabCase;
use wasmill_sdk::http::Request;
use wasmill_sdk::serde_json::{Map, Value};
use wasmill_sdk::{Failure, Header, Output, Record, Result, Verdict};
use wasmill_sdk::{config, log, map_json, metrics, secret};

wasmill_sdk::handler!(handle);

static ALWAYS: LazyLock<Option<String>> = LazyLock::new(|| config("always"));
static ID: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

fn handle(record: &Record) -> Result<Verdict> {
    let header = |name| String::from_utf8(record.header(name).unwrap_or_default());
    let value = record.value().unwrap_or_default();
    let text = |text: String| Verdict::Replace(text.into());
    let or_none = |found: Option<String>| found.unwrap_or("none".into());
    let state = record.state();
    let recall = || (state.get("één")).map_or(Verdict::Tombstone, Verdict::Replace);
    Ok(match &*ALWAYS.clone().map_or_else(|| header("do"), Ok)? {
        "" | "forward" => Verdict::Forward,
        "json" => map_json(record, |mut object: Map<String, Value>| {
            object.insert("seen".into(), true.into());
            Ok(object)
        })?,
        "replace" => Verdict::Replace([value, b"!"].concat()),
        "empty" => Verdict::Replace(Vec::new()),
        "tombstone" => Verdict::Tombstone,
        "skip" => Verdict::Skip,
        "describe" => text(format!(
            "{} {} {} {} {}",
            record.topic(),
            record.partition(),
            record.offset(),
            or_none(record.timestamp().map(|ms| ms.to_string())),
            record.attempt()
        )),
        "copy" => {
            let copy = Output::new().no_key().tombstone().headers(record.headers());
            let copy = record.key().into_iter().fold(copy, Output::key);
            record.emit(record.value().into_iter().fold(copy, Output::value));
            Verdict::Skip
        }
        "emit" => {
            let headers = [("a", Some("1")), ("b", None)].map(|(name, value)| Header {
                name: name.into(),
                value: value.map(Into::into),
            });
            let first = Output::new().topic("other").key("k2").value("één");
            record.emit(first.headers(headers).timestamp(1798944078623));
            record.emit(Output::new().no_key().tombstone().headers([]));
            Verdict::Forward
        }
        "retry" => {
            record.emit(Output::new());
            return Err(Failure::retry_after(Duration::from_millis(1500), "not yet"));
        }
        "reject" => return Err(Failure::reject("never")),
        "settings" => {
            let found = [config("greeting"), secret("token"), config("missing")];
            text(found.map(or_none).join(" "))
        }
        "report" => {
            log::warn("logged");
            println!("printed");
            metrics::count("seen", 2, &[("kind", "a")]);
            metrics::observe("size", 0.25, &[]);
            Verdict::Skip
        }
        "id" => text(ID.to_string()),
        "sleep" => {
            let began = Instant::now();
            std::thread::sleep(Duration::from_millis(20));
            text(began.elapsed().as_millis().to_string())
        }
        "http" => {
            let request = Request::post(header("url")?).header("x-token", "abc");
            let response = request.body(value).send()?;
            let reply = str::from_utf8(response.header("x-reply").unwrap_or_default())?;
            let body = str::from_utf8(&response.body)?;
            text(format!("{} {reply} {body}", response.status))
        }
        "read" => Verdict::Replace(std::fs::read("/data/note.txt")?),
        "library" => text(str::from_utf8(value)?.to_kebab_case()),
        "key" => text(record.idempotency_key()),
        "get" => recall(),
        "set" => {
            state.set("één", value, None);
            recall()
        }
        "set-briefly" => {
            state.set("één", value, Some(Duration::from_millis(1500)));
            Verdict::Skip
        }
        "set-and-reject" => {
            state.set("één", "lost", None);
            return Err(Failure::reject("never"));
        }
        "delete" => {
            state.delete("één");
            recall()
        }
        "tally" => {
            let mut tally: Vec<Value> = state.get_json("tally")?.unwrap_or_default();
            tally.extend(record.json()?);
            state.set_json("tally", &tally, Some(Duration::from_secs(60)))?;
            Verdict::Skip
        }
        _ => panic!("planted"),
    })
}
