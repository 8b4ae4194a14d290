//! Named values of a record's key.

use super::Guest;
use crate::FailureKind;
use crate::bindings::state::Host;

impl Host for Guest {
    fn get(&mut self, _: u32, _: String) -> wasmtime::Result<Option<Vec<u8>>> {
        not_granted()
    }

    fn set(&mut self, _: u32, _: String, _: Vec<u8>, _: Option<u64>) -> wasmtime::Result<()> {
        not_granted()
    }

    fn delete(&mut self, _: u32, _: String) -> wasmtime::Result<()> {
        not_granted()
    }
}

fn not_granted<T>() -> wasmtime::Result<T> {
    let message = "the handler used state, which it was not granted";
    Err(FailureKind::Trap.because(message).into())
}
