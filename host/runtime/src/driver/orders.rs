//! Carries out an operator's orders.

use anyhow::{Result, ensure};
use tracing::info;
use wasmill_core::{Order as Step, Steered};

use super::Driver;
use crate::orders::{Obeyed, Order, Reached};

impl Driver {
    pub(super) fn obey(&mut self, order: Order) -> Result<Obeyed> {
        let (order, choice) = match order {
            Order::Retry(choice) => (Step::Retry, choice),
            Order::DeadLetter(choice) => (Step::DeadLetter, choice),
            Order::EndHold => {
                let hold_ended = self.core.end_hold();
                info!(order = "EndHold", hold_ended, "an operator gave an order");
                return Ok(Obeyed {
                    hold_ended,
                    ..Obeyed::default()
                });
            }
        };
        ensure!(
            order == Step::Retry || self.routes.takes_dead_letters(),
            "the pipeline started without a dead-letter topic: create that topic, set [retry] on-failure to \"block-key\" or \"dead-letter\", and start it again"
        );
        let unknown = self.calls.given_up();
        let steered = self
            .core
            .steer(order, &unknown, |partition, offset, record| {
                choice.includes(partition, offset, record.key())
            });
        info!(?order, records = steered.len(), "an operator gave an order");
        let reached = |steered: Steered| Reached {
            topic: steered.partition.topic.to_string(),
            partition: steered.partition.index,
            offset: steered.offset,
            running: steered.running,
        };
        Ok(Obeyed {
            records: steered.into_iter().map(reached).collect(),
            hold_ended: false,
        })
    }
}
