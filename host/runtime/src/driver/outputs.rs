//! Sends outputs and dead letters, and finds out why they are late when they are.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{Instrument, warn};
use wasmill_core::{Content, Delivery, Ticket};
use wasmill_kafka::{Cluster, Report, TopicLimits, drop_elsewhere};
use wasmill_state::Changelogs;

use super::{Driver, Input};
use crate::outputs::{Routes, dead_letter};
use crate::{Reason, Stall, traces};

/// A message that stays unanswered for one to two of these is late.
const ROUND: Duration = Duration::from_secs(1);

/// librdkafka retries a missing leader or too few replicas in silence, so lateness is the only sign.
pub struct Lateness {
    /// By ticket, while it is unanswered.
    sent: Vec<Option<Sent>>,
    round: u32,
    next_round: Instant,
    diagnosing: bool,
    pub causes: Vec<Stall>,
}

#[derive(Clone, Copy)]
struct Sent {
    topic: u32,
    round: u32,
    is_timed: bool,
}

impl Lateness {
    pub fn new(now: Instant) -> Self {
        Self {
            sent: Vec::new(),
            round: 0,
            next_round: now,
            diagnosing: false,
            causes: Vec::new(),
        }
    }

    #[inline]
    fn note_sent(&mut self, Ticket(ticket): Ticket, topic: usize, is_timed: bool) {
        if self.sent.len() <= ticket {
            self.sent.resize(ticket + 1, None);
        }
        self.sent[ticket] = Some(Sent {
            topic: topic as u32,
            round: self.round,
            is_timed,
        });
    }

    fn late_topics(&self) -> BTreeSet<usize> {
        let late = self
            .sent
            .iter()
            .flatten()
            .filter(|sent| sent.round + 1 < self.round);
        late.map(|sent| sent.topic as usize).collect()
    }
}

impl Driver {
    pub(super) fn send_outputs(&mut self) -> Result<()> {
        let now_ms = wasmill_record::timestamp();
        while let Some(outgoing) = self.core.poll_send() {
            let mut letter;
            let (topic, output) = match outgoing.content {
                Content::Output { outputs, index } => (outputs[index].topic(), &outputs[index]),
                Content::DeadLetter { failure, attempts } => {
                    letter = dead_letter::compose(
                        &self.name,
                        outgoing.origin,
                        outgoing.record,
                        failure,
                        attempts,
                        now_ms,
                    );
                    let (topic, record) = (self.routes.dead_letters(), outgoing.record);
                    if let Some(span) = &failure.trace {
                        traces::stamp(&mut letter, record, span, |letter| {
                            self.routes.has_room(topic, letter, record)
                        });
                    }
                    (topic, &letter)
                }
            };
            let is_timed = self.watch.note_sent(outgoing.ticket, outgoing.record);
            self.lateness.note_sent(outgoing.ticket, topic, is_timed);
            let message = self.routes.message(output, outgoing.record, now_ms);
            self.producer
                .send(outgoing.ticket, topic, &message, outgoing.alone)?;
        }
        Ok(())
    }

    pub(super) fn take_deliveries(&mut self) -> Result<()> {
        // A purge that the core has asked for must come first, as it voids the open tickets.
        self.act()?;
        let (mut trouble, mut unwritten, mut committed) = (None, None, None);
        let (mut denied, mut refused) = (None, false);
        let broken = self.producer.poll(|report| match report {
            Report::Trouble(text) => trouble = Some(text),
            Report::Denied(what) => denied = Some(what),
            Report::Committed(failed, reason) => committed = Some((failed, reason)),
            Report::Change(epoch, offset) => {
                if let Some(store) = &mut self.state {
                    store.acknowledge(epoch, offset);
                }
            }
            Report::Delivery(ticket, result) => {
                let sent = self.lateness.sent[ticket.0].take();
                if sent.is_some_and(|sent| sent.is_timed) {
                    self.watch.note_answer(ticket, result.is_ok());
                }
                let delivery = result.map_or_else(
                    |failure| {
                        self.totals.delivery_errors += 1;
                        let text =
                            format!("cannot write to `{}`: {}", failure.topic, failure.reason);
                        if failure.refused {
                            refused = true;
                            return Delivery::Refused(self.calls.refusal(text));
                        }
                        unwritten = Some(text);
                        Delivery::Failed
                    },
                    |()| Delivery::Acknowledged,
                );
                self.core.handle_delivery(ticket, delivery);
            }
        })?;
        if refused {
            tokio::spawn(self.recheck.clone().refresh().in_current_span());
        }
        if let Some(denied) = denied {
            self.fail(denied.into());
        }
        if let Some(text) = trouble {
            self.trouble(text);
        }
        if let Some(text) = unwritten {
            self.stall(Reason::OutputAway, text);
        }
        if let Some((failed, reason)) = committed {
            self.take_commit(&failed, reason);
        }
        if broken {
            self.core.purge();
        }
        Ok(())
    }

    pub(super) fn purge(&mut self) -> Result<()> {
        warn!("discarding unacknowledged messages, and starting a new producer");
        drop_elsewhere(self.producer.purge()?);
        self.lateness.sent.clear();
        self.totals.producer_rebuilds += 1;
        Ok(())
    }

    pub(super) fn check_lateness(&mut self) {
        let lateness = &mut self.lateness;
        if self.now < lateness.next_round {
            return;
        }
        lateness.next_round = self.now + ROUND;
        lateness.round += 1;
        let batch_limit = batch_limit(&self.routes, self.state.is_some());
        self.producer.limit_batches(&self.membership.0, batch_limit);
        let late = lateness.late_topics();
        if late.is_empty() {
            lateness.causes.clear();
        } else if !std::mem::replace(&mut lateness.diagnosing, true) {
            let routes = self.routes.clone();
            self.ask(move |admins| {
                let explain = |cluster: Cluster| {
                    let topics = late.iter().map(|&index| &routes.topics()[index]);
                    topics
                        .map(|(limits, topic)| diagnose(&cluster, topic, &limits.get()))
                        .collect()
                };
                Ok(Input::Diagnosis(admins.cluster.cluster().map_or_else(
                    |error| vec![Reason::OutputAway.because(error.to_string())],
                    explain,
                )))
            });
        }
    }

    pub(super) fn take_diagnosis(&mut self, causes: Vec<Stall>) {
        for cause in causes
            .iter()
            .filter(|cause| !self.lateness.causes.contains(cause))
        {
            warn!("{}", cause.detail);
        }
        self.lateness.diagnosing = false;
        self.lateness.causes = causes;
    }
}

/// The largest batch that every written topic takes, changelogs included.
pub fn batch_limit(routes: &Routes, has_state: bool) -> usize {
    match has_state {
        true => routes.batch_limit().min(Changelogs::BATCH_BYTES),
        false => routes.batch_limit(),
    }
}

fn diagnose(cluster: &Cluster, topic: &str, limits: &TopicLimits) -> Stall {
    let Some(partitions) = cluster.topics.get(topic) else {
        return Reason::OutputAway
            .because(format!("outputs wait for `{topic}`, which does not exist"));
    };
    for partition in partitions {
        let (index, in_sync) = (partition.index, partition.in_sync);
        // Kafka asks for no more replicas than a partition has.
        let needed = limits.min_in_sync.min(partition.replicas);
        if !partition.has_leader {
            return Reason::OutputAway.because(format!(
                "outputs wait for `{topic}`, whose partition {index} has no leader"
            ));
        } else if in_sync < needed {
            return Reason::TooFewReplicas.because(format!(
                "outputs wait for `{topic}`, whose partition {index} has too few in-sync replicas: {in_sync} of {needed}"
            ));
        }
    }
    Reason::OutputSlow.because(format!(
        "outputs wait for the broker to acknowledge writes to `{topic}`"
    ))
}
