//! Asks the cluster for its metadata, and says why if that does not come.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rdkafka::consumer::Consumer as _;
use rdkafka::metadata::Metadata;

use super::{Admin, TIMEOUT, lock};
use crate::ffi::{Code, Event};
use crate::{log, login};

const GLANCE: Duration = Duration::from_millis(20);
/// How long after a refusal another try, or another broker, may still take the client.
const SECOND_OPINION: Duration = Duration::from_millis(500);

impl Admin {
    /// That of all topics, as asking for one by name can create it.
    pub(super) fn metadata(&self) -> Result<Metadata> {
        let (client, (reply, answer)) = (self.client.clone(), mpsc::channel());
        thread::Builder::new()
            .spawn(move || drop(reply.send(client.as_consumer().fetch_metadata(None, TIMEOUT))))
            .context("cannot start a thread")?;
        let (is_new, mut refused) = (self.is_new.load(Relaxed), None);
        let trouble = loop {
            let (answer, trouble) = (answer.recv_timeout(GLANCE), self.drain_events());
            match (answer, trouble) {
                (Ok(Ok(metadata)), _) => {
                    *lock(&self.last_trouble) = None;
                    self.is_new.store(false, Relaxed);
                    return Ok(metadata);
                }
                (Ok(Err(error)), trouble) => break trouble.unwrap_or_else(|| error.to_string()),
                (Err(_), Some(trouble))
                    if is_new && login::is_refusal(&trouble, &self.settings) =>
                {
                    if refused.get_or_insert_with(Instant::now).elapsed() >= SECOND_OPINION {
                        break trouble;
                    }
                }
                (Err(_), _) => {}
            }
        };
        let brokers = self.settings.brokers();
        let cause = is_new.then(|| login::diagnose(&trouble, &self.settings));
        Err(match cause.flatten() {
            Some(cause) => anyhow!("cannot connect to Kafka at {brokers}: {cause}"),
            None => anyhow!(
                "cannot reach Kafka at {brokers}: {trouble}. Check that the broker is up, and \"bootstrap.servers\" and the login under [kafka]"
            ),
        })
    }

    /// Empties the client's queue, and returns the last trouble that it has had with a broker. The
    /// member logs the same troubles.
    pub(super) fn drain_events(&self) -> Option<String> {
        let mut last = lock(&self.last_trouble);
        while let Some(event) = self.events.poll(Duration::ZERO) {
            match event {
                Event::Error(error) if error.code != Code::AllBrokersDown => {
                    *last = Some(error.text);
                }
                Event::Log { facility, text, .. } => {
                    log::forward(log::DEBUG, &facility, &text);
                    // A broker that hangs up raises no error.
                    if facility == "FAIL"
                        && self.is_new.load(Relaxed)
                        && login::is_refusal(&text, &self.settings)
                    {
                        *last = Some(log::without_thread(&text).into());
                    }
                }
                _ => {}
            }
        }
        last.clone()
    }
}
