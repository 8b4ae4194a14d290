//! Names what holds each partition up.

use std::collections::BTreeMap;

use wasmill_core::Phase;
use wasmill_sandbox::Tenant;

use super::Driver;
use crate::{PartitionStatus, Reason, Stall};

impl Driver {
    /// The stalls that are not about one partition.
    pub(super) fn pipeline_stalls(&self, core: &wasmill_core::Status) -> Vec<Stall> {
        let mut stalls = Vec::new();
        if core.paused {
            stalls.push(Reason::Paused.because("no call starts while the pipeline is paused"));
        }
        if let Some(hold) = core.hold {
            stalls.push(Reason::Hold.because(match hold.needs_operator {
                true => "holding: every waiting record has failed, so this may need an operator",
                false => "holding: every call fails, so records are tried one at a time",
            }));
        }
        let tenant = self.calls.handler().tenant();
        if core.calls_in_flight > 0 && tenant.is_some_and(Tenant::is_at_call_quota) {
            stalls.push(Reason::Quota.because("the tenant's quota of calls is used up"));
        }
        stalls.extend(self.lateness.causes.iter().cloned());
        // Nothing tells of a recovery, but with nothing left to do there must have been one.
        let remains = |stall: &&Stall| match stall.reason.concerns_outputs() {
            true => core.output_bytes > 0,
            false => core.buffered_bytes > 0,
        };
        stalls.extend(self.causes.stalls(self.now).filter(remains).cloned());
        if core.outputs_full {
            let detail = "no call starts until the broker acknowledges more outputs";
            stalls.push(Reason::OutputSlow.because(detail));
        }
        stalls
    }

    pub(super) fn describe_partitions(
        &self,
        core: wasmill_core::Status,
        pipeline_stalls: &[Stall],
    ) -> Vec<PartitionStatus> {
        let mut all_oldest: BTreeMap<_, _> = self.core.oldest().collect();
        let describe = |status: wasmill_core::PartitionStatus| {
            let oldest = all_oldest.remove(&status.partition);
            let phase = oldest.as_ref().map(|oldest| oldest.phase);
            let has_work = phase.is_some() || status.backlog > Some(0);
            let waits_for_outputs = core.outputs_full || phase == Some(Phase::Writing);
            let applies = |stall: &&Stall| {
                has_work && (waits_for_outputs || !stall.reason.concerns_outputs())
            };
            let shared = pipeline_stalls.iter().filter(applies).cloned();
            PartitionStatus {
                stalls: shared.chain(own_stalls(&status)).collect(),
                oldest: oldest.map(Into::into),
                ..status.into()
            }
        };
        core.partitions.into_iter().map(describe).collect()
    }
}

pub fn own_stalls(status: &wasmill_core::PartitionStatus) -> Vec<Stall> {
    let (blocked, retrying) = (status.blocked, status.retrying);
    let conditions = [
        (blocked > 0).then(|| (Reason::BlockedKey, format!("{blocked} blocked key(s)"))),
        (retrying > 0).then(|| {
            (
                Reason::Retrying,
                format!("{retrying} record(s) waiting to be retried"),
            )
        }),
        (status.map_full).then(|| (Reason::FullMap, "a full offset map".into())),
        (status.buffer_full).then(|| (Reason::FullBuffer, "a full buffer".into())),
    ];
    let stall = |(reason, what): (Reason, String)| {
        reason.because(format!("{} has {what}", status.partition))
    };
    conditions.into_iter().flatten().map(stall).collect()
}
