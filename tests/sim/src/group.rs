//! The group's coordinator, under each of the three protocols.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use wasmill_guarantees::Disruption;

use crate::consumer::News;
use crate::journal::trace;
use crate::plan::{Fault, Protocol, pick};
use crate::world::{MemberId, Step, World};

pub type Partitions = BTreeSet<usize>;

#[derive(Default)]
pub struct Group {
    generation: u32,
    seats: BTreeMap<MemberId, Seat>,
    /// Who is to have each partition, once that is worked out for the present members.
    target: Option<Vec<MemberId>>,
    unsettled: bool,
}

#[derive(Default)]
struct Seat {
    holds: Partitions,
    /// What it has been asked to give up, and in which generation.
    revoking: Option<(Partitions, u32)>,
    /// The oldest generation that it may commit under.
    since: u32,
    /// The generation in which it was last granted each partition.
    granted_in: BTreeMap<usize, u32>,
}

impl Group {
    pub fn has_granted(&self, member: MemberId, partition: usize) -> bool {
        self.seats
            .get(&member)
            .is_some_and(|seat| seat.has(partition))
    }
}

impl Seat {
    fn has(&self, partition: usize) -> bool {
        let revoking = self.revoking.as_ref();
        self.holds.contains(&partition) || revoking.is_some_and(|(all, _)| all.contains(&partition))
    }
}

impl World {
    pub fn join(&mut self, member: MemberId) {
        let since = self.group.generation + 1;
        self.group.seats.insert(
            member,
            Seat {
                since,
                ..Seat::default()
            },
        );
        self.reassign();
    }

    pub fn leave(&mut self, member: MemberId) {
        if self.group.seats.remove(&member).is_some() {
            self.reassign();
        }
    }

    /// The member's session expires, and it hears of that late.
    pub fn expel(&mut self, member: MemberId) {
        if self.group.seats.contains_key(&member) {
            self.journal.disrupt(Disruption::Replay, "expulsion");
            self.leave(member);
            let most = pick(&mut self.rng, [1, 1, 3_000]);
            let delay = self.up_to(most);
            self.tell(member, delay, News::Expelled);
        }
    }

    pub fn reassign(&mut self) {
        self.group.target = None;
        self.reconcile_soon();
    }

    /// The member has answered every revoke up to this generation.
    pub fn released(&mut self, member: MemberId, generation: u32) {
        if let Some(seat) = self.group.seats.get_mut(&member)
            && seat.revoking.take_if(|(_, of)| *of <= generation).is_some()
        {
            self.reconcile_soon();
        }
    }

    /// The broker asks only whether the member is current, never whether it owns the partition.
    pub fn accepts_commit(&self, member: MemberId, generation: u32) -> bool {
        self.group
            .seats
            .get(&member)
            .is_some_and(|seat| match self.plan.protocol {
                Protocol::Consumer => generation >= seat.since,
                _ => generation >= seat.since && generation == self.group.generation,
            })
    }

    /// Under KIP-848, giving a partition up moves the member's epoch on.
    pub fn accepts_transaction(&self, member: MemberId, generation: u32, partition: usize) -> bool {
        let has_kept =
            |seat: &Seat| seat.has(partition) && seat.granted_in[&partition] <= generation;
        self.accepts_commit(member, generation)
            && (self.plan.protocol != Protocol::Consumer || has_kept(&self.group.seats[&member]))
    }

    /// The classic client rejoins without waiting for its revoke to be answered.
    pub fn supersede(&mut self) {
        let revoking = self.group.seats.iter_mut();
        let revoking: Vec<_> = revoking
            .filter_map(|(member, seat)| Some((*member, seat.revoking.take()?.0)))
            .collect();
        if revoking.is_empty() {
            return;
        }
        trace!(self, "superseding {revoking:?}");
        self.journal
            .disrupt(Disruption::Replay, "superseded revoke");
        if self.plan.protocol == Protocol::Eager && self.rng.u8(..3) == 0 {
            self.group.generation += 1;
            for (member, partitions) in revoking {
                self.revoke(member, partitions);
            }
        } else {
            self.group.target = None;
            self.group.unsettled = true;
            self.reconcile();
        }
    }

    pub fn reconcile(&mut self) {
        let protocol = self.plan.protocol;
        let members: Vec<MemberId> = self.group.seats.keys().copied().collect();
        let waits = self
            .group
            .seats
            .values()
            .any(|seat| seat.revoking.is_some());
        if members.is_empty() || !self.group.unsettled || (waits && protocol != Protocol::Consumer)
        {
            return;
        }
        self.group.unsettled = false;
        if protocol == Protocol::Eager
            && self.group.seats.values().any(|seat| !seat.holds.is_empty())
        {
            for member in members {
                let all = self.group.seats[&member].holds.clone();
                if !all.is_empty() {
                    self.revoke(member, all);
                }
            }
            return;
        }
        self.group.generation += 1;
        let draw = |_| members[self.rng.usize(..members.len())];
        let drawn = || (0..self.plan.partitions).map(draw).collect();
        let target = self.group.target.get_or_insert_with(drawn).clone();
        for member in members {
            self.move_towards(member, &target);
        }
    }

    fn move_towards(&mut self, member: MemberId, target: &[MemberId]) {
        let seat = &self.group.seats[&member];
        if seat.revoking.is_some() {
            return;
        }
        let excess: Partitions = seat
            .holds
            .iter()
            .copied()
            .filter(|&p| target[p] != member)
            .collect();
        if !excess.is_empty() {
            return self.revoke(member, excess);
        }
        let is_taken = |partition| self.group.seats.values().any(|seat| seat.has(partition));
        let free: Partitions = (0..target.len())
            .filter(|&p| target[p] == member && !is_taken(p))
            .collect();
        self.seat(member).holds.extend(&free);
        let (latency, generation) = (self.latency(), self.group.generation);
        let granted = free.iter().map(|&partition| (partition, generation));
        self.seat(member).granted_in.extend(granted);
        self.tell(member, latency, News::Granted(free, generation));
    }

    fn revoke(&mut self, member: MemberId, partitions: Partitions) {
        let generation = self.group.generation;
        let seat = self.seat(member);
        seat.holds
            .retain(|partition| !partitions.contains(partition));
        seat.revoking = Some((partitions.clone(), generation));
        let latency = self.latency();
        self.tell(member, latency, News::Revoked(partitions, generation));
        if self.spoils(Fault::Supersede, 2) {
            let most = pick(&mut self.rng, [3, 30, 500]);
            let delay = latency + self.up_to(most);
            self.after(delay, Step::Supersede);
        }
    }

    fn reconcile_soon(&mut self) {
        self.group.unsettled = true;
        let delay = self.latency() + Duration::from_millis(5);
        self.after(delay, Step::Reconcile);
    }

    fn seat(&mut self, member: MemberId) -> &mut Seat {
        self.group
            .seats
            .get_mut(&member)
            .expect("it is in the group")
    }
}
