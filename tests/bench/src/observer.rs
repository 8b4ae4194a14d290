//! Does to a process what an eager Prometheus and an open status page do.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use wasmill_e2e::{Run, http_get};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Observer {
    _until_dropped: Sender<()>,
    thread: JoinHandle<()>,
}

impl Observer {
    pub fn start(run: &Run) -> Self {
        let address = run.address().to_owned();
        let (_until_dropped, ended) = mpsc::channel();
        let thread = thread::spawn(move || {
            let is_answered = |path| {
                let answer = http_get(&address, path, &[("host", &address)]);
                answer.is_ok_and(|(status, _)| status == 200)
            };
            while ["/metrics", "/status"].into_iter().all(is_answered)
                && ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout)
            {}
        });
        Self {
            _until_dropped,
            thread,
        }
    }

    pub fn stop(self) {
        assert!(
            !self.thread.is_finished(),
            "a request of the observer's failed"
        );
    }
}
