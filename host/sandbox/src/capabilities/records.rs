//! The parts of a record that a guest reads on demand.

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
}
