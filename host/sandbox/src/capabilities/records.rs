//! The parts of a record that a guest reads on demand.

use sha2::{Digest, Sha256};
use wasmill_record::Record;

use super::Guest;
use crate::bindings::records::{Header, Host};
use crate::progress;

impl Host for Guest {
    fn topic(&mut self) -> wasmtime::Result<String> {
        Ok(progress::with(|progress| (*progress.run.topic).to_owned()))
    }

    fn headers(&mut self, index: u32) -> wasmtime::Result<Vec<Header>> {
        progress::with(|progress| {
            let headers = progress.record(index)?.headers();
            let headers = headers.map(|(name, value)| Header {
                name: name.to_vec(),
                value: value.map(<[u8]>::to_vec),
            });
            Ok(headers.collect())
        })
    }

    fn header_value(&mut self, index: u32, name: Vec<u8>) -> wasmtime::Result<Option<Vec<u8>>> {
        progress::with(|progress| {
            let headers = progress.record(index)?.headers();
            let last = headers.filter(|header| header.0 == name).last();
            Ok(last.and_then(|(_, value)| value).map(<[u8]>::to_vec))
        })
    }

    fn idempotency_key(&mut self, index: u32) -> wasmtime::Result<String> {
        let group = &self.services.settings.group;
        progress::with(|progress| {
            let (run, record) = (&progress.run, progress.record(index)?);
            Ok(idempotency_key(group, &run.topic, run.partition, record))
        })
    }
}

/// Servers store these, so they must never change; `docs/formats.md` has the recipe.
///
/// The timestamp and contents count too, because a recreated topic uses its offsets again.
fn idempotency_key(group: &str, topic: &str, partition: i32, record: &Record) -> String {
    let mut hash = Sha256::new();
    let timestamp = record.timestamp().unwrap_or(-1);
    for number in [partition.into(), record.offset(), timestamp] {
        hash.update(number.to_be_bytes());
    }
    let (group, topic) = (Some(group.as_bytes()), Some(topic.as_bytes()));
    for bytes in [group, topic, record.key(), record.value()] {
        hash.update(bytes.map_or(-1, |bytes| bytes.len() as i64).to_be_bytes());
        hash.update(bytes.unwrap_or_default());
    }
    let hash: [u8; 32] = hash.finalize().into();
    let uuid = uuid::Builder::from_custom_bytes(std::array::from_fn(|at| hash[at]));
    uuid.into_uuid().to_string()
}
