//! Closing a client blocks: for a tenth of a second, or for a session if the broker is away.

use std::ops::Deref;
use std::sync::mpsc::{self, Receiver};

/// The receiver disconnects when they are closed.
pub fn drop_elsewhere(clients: impl Send + 'static) -> Receiver<()> {
    let (closed, wait) = mpsc::channel();
    // If no thread can be had, they are dropped here after all.
    _ = std::thread::Builder::new().spawn(move || drop((clients, closed)));
    wait
}

/// A client that is always dropped elsewhere.
pub struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        drop_elsewhere(self.0.take());
    }
}
