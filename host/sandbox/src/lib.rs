//! wasmill's guest sandbox, on wasmtime.
