//! A member's consumer, and its view of the group.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use wasmill_core::{CommitError, Partition, Rebalance};
use wasmill_guarantees::Event;

use crate::fetching::{Item, Stream};
use crate::group::Partitions;
use crate::journal::trace;
use crate::member::Input;
use crate::world::{MemberId, MemberStep, Step, World};

#[derive(Default)]
pub struct Client {
    /// Tells it from the clients that the member had before.
    pub serial: u32,
    pub generation: u32,
    owned: Partitions,
    /// What it waits to have released, and since when.
    pub revoked: Option<(Partitions, Duration)>,
    /// The grant that it waits to have accepted.
    granted: VecDeque<Partitions>,
    expelled: bool,
    /// When the last news from the coordinator arrives. Nothing overtakes it.
    last_news: Duration,
    pub committing: bool,
    /// It fetches nothing, and says nothing of that.
    pub wedged: bool,
    pub streams: BTreeMap<usize, Stream>,
    pub prefetched: VecDeque<(usize, Item)>,
    pub fetch_is_due: bool,
}

#[derive(Debug)]
pub enum News {
    Granted(Partitions, u32),
    Revoked(Partitions, u32),
    Expelled,
    Committed(Vec<(Partition, CommitError)>),
}

fn named(partitions: &Partitions) -> Vec<Partition> {
    partitions
        .iter()
        .map(|&index| Partition::new("input", index as i32))
        .collect()
}

fn numbered(partitions: &[Partition]) -> Partitions {
    partitions
        .iter()
        .map(|partition| partition.index as usize)
        .collect()
}

impl World {
    pub fn tell(&mut self, member: MemberId, delay: Duration, news: News) {
        let client = &mut self.members[member].client;
        client.last_news = client.last_news.max(self.now + delay);
        let (delay, input) = (
            client.last_news - self.now,
            Input::News(client.serial, news),
        );
        self.after(delay, Step::Of(member, MemberStep::Arrive(input)));
    }

    pub fn take_news(&mut self, member: MemberId, news: News) {
        // What was asked for before this news is not to be judged by it.
        self.act(member);
        trace!(self, "m{member} {news:?}");
        let client = &mut self.members[member].client;
        // What the group has taken without waiting for an answer is no longer the member's.
        let mut gone = client
            .revoked
            .as_ref()
            .map(|(all, _)| all.clone())
            .unwrap_or_default();
        let rebalance = match news {
            News::Committed(failed) => {
                client.committing = false;
                return self.members[member].core.handle_commit(&failed);
            }
            News::Granted(partitions, generation) => {
                client.generation = generation;
                client.owned.extend(&partitions);
                gone.retain(|partition| !client.owned.contains(partition));
                let rebalance = Rebalance::Granted(named(&partitions));
                client.granted.push_back(partitions);
                rebalance
            }
            News::Revoked(partitions, generation) => {
                self.journal.reached.insert("revoke");
                client.generation = generation;
                client
                    .owned
                    .retain(|partition| !partitions.contains(partition));
                client
                    .revoked
                    .get_or_insert((Partitions::new(), self.now))
                    .0
                    .extend(&partitions);
                Rebalance::Revoked(named(&partitions))
            }
            // The client does not notice while it waits for a revoke to be answered.
            News::Expelled if client.revoked.is_some() => return client.expelled = true,
            News::Expelled if client.owned.is_empty() => return self.join(member),
            News::Expelled => {
                self.journal.reached.insert("lost partitions");
                client.expelled = true;
                gone = std::mem::take(&mut client.owned);
                client.revoked = Some((gone.clone(), self.now));
                Rebalance::Lost(named(&gone))
            }
        };
        self.members[member].core.handle_rebalance(rebalance);
        self.disown(member, &gone);
        // The client goes no further until a grant is answered.
        self.act(member);
    }

    pub fn accept(&mut self, member: MemberId, partitions: &[Partition]) {
        let client = &mut self.members[member].client;
        if client.granted.pop_front() != Some(numbered(partitions)) || client.revoked.is_some() {
            self.journal.find(format!(
                "m{member} wedged its client by accepting {partitions:?}"
            ));
        }
    }

    pub fn release(&mut self, member: MemberId, partitions: &[Partition]) {
        let client = &mut self.members[member].client;
        let revoked = client.revoked.take();
        let Some((mut gone, since)) = revoked.filter(|(all, _)| *all == numbered(partitions))
        else {
            return self
                .journal
                .find(format!("m{member} released {partitions:?} unasked"));
        };
        gone.retain(|partition| !client.owned.contains(partition));
        let (generation, expelled) = (client.generation, std::mem::take(&mut client.expelled));
        self.measure_departure(member, "milliseconds to release", since);
        self.disown(member, &gone);
        self.released(member, generation);
        if expelled {
            self.tell(member, Duration::ZERO, News::Expelled);
        }
        self.fetch_soon(member);
    }

    /// Closes the member's client, and readies the next.
    pub fn close_client(&mut self, member: MemberId) {
        self.disown(member, &(0..self.plan.partitions).collect());
        let client = &mut self.members[member].client;
        *client = Client {
            serial: client.serial + 1,
            ..Client::default()
        };
    }

    fn disown(&mut self, member: MemberId, partitions: &Partitions) {
        for &partition in partitions {
            self.halt(member, partition);
            self.members[member].client.streams.remove(&partition);
            let (member, partition) = (member as u32, partition as i32);
            self.journal.note(Event::Released { member, partition });
        }
    }
}
