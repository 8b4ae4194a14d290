//! Whose turn it is on a core: weighted fair queueing between tenants, and first come, first
//! served within each. It has no clock and no threads.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::time::Duration;

use slab::Slab;

/// How much of its share a tenant can save up. It covers the gaps between one run and the next,
/// and puts a tenant that wants little ahead of those that want all they can get.
const SAVINGS: Duration = Duration::from_millis(20);

/// `W` is whatever waits for a turn.
pub struct Rota<W> {
    cores: usize,
    /// Nothing waits while a core is free.
    free: usize,
    /// The most service with which any tenant has begun a turn.
    front: u128,
    accounts: Slab<Account<W>>,
}

struct Account<W> {
    weight: NonZeroU32,
    /// The CPU that it has used, over its weight. The least served goes first.
    service: u128,
    used: Duration,
    queue: VecDeque<W>,
}

impl<W> Account<W> {
    fn worth(&self, cpu: Duration) -> u128 {
        (cpu.as_nanos() << u32::BITS) / u128::from(self.weight.get())
    }
}

impl<W> Rota<W> {
    pub fn new(cores: usize) -> Self {
        Self {
            cores,
            free: cores,
            front: 0,
            accounts: Slab::new(),
        }
    }

    pub fn join(&mut self, weight: NonZeroU32) -> usize {
        self.accounts.insert(Account {
            weight,
            service: self.front,
            used: Duration::ZERO,
            queue: VecDeque::new(),
        })
    }

    pub fn leave(&mut self, id: usize) {
        self.accounts.remove(id);
    }

    pub fn set_weight(&mut self, id: usize, weight: NonZeroU32) {
        let account = &mut self.accounts[id];
        if std::mem::replace(&mut account.weight, weight) != weight {
            // What it owes was reckoned at the old weight.
            account.service = account.service.min(self.front);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.free == self.cores
    }

    pub fn used(&self, id: usize) -> Duration {
        self.accounts[id].used
    }

    pub fn used_by_all(&self) -> Duration {
        self.accounts.iter().map(|(_, account)| account.used).sum()
    }

    pub fn charge(&mut self, id: usize, cpu: Duration) {
        let account = &mut self.accounts[id];
        account.used += cpu;
        account.service += account.worth(cpu);
    }

    /// Begins a turn if a core is free.
    pub fn take_core(&mut self, id: usize) -> bool {
        if self.free == 0 {
            return false;
        }
        self.free -= 1;
        self.front = self.front.max(self.limit_savings(id).service);
        true
    }

    /// Only while no core is free.
    pub fn enqueue(&mut self, id: usize, waiter: W) {
        self.limit_savings(id).queue.push_back(waiter);
    }

    /// Ends a turn. Its core is offered to waiters in order, until `offer` says that one took it.
    pub fn hand_on(&mut self, mut offer: impl FnMut(W) -> bool) {
        loop {
            let accounts = self.accounts.iter_mut().map(|(_, account)| account);
            let waiting = accounts.filter(|account| !account.queue.is_empty());
            let Some(next) = waiting.min_by_key(|account| account.service) else {
                self.free += 1;
                return;
            };
            if next.queue.pop_front().is_some_and(&mut offer) {
                self.front = self.front.max(next.service);
                return;
            }
        }
    }

    fn limit_savings(&mut self, id: usize) -> &mut Account<W> {
        let account = &mut self.accounts[id];
        let least = self.front.saturating_sub(account.worth(SAVINGS));
        account.service = account.service.max(least);
        account
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLICE: Duration = Duration::from_millis(2);

    /// Tenants whose calls compute without end.
    struct Machine {
        rota: Rota<usize>,
        running: VecDeque<usize>,
    }

    impl Machine {
        /// Each tenant is a weight and a number of calls.
        fn new(cores: usize, tenants: &[(u32, usize)]) -> Self {
            let (rota, running) = (Rota::new(cores), VecDeque::new());
            let mut machine = Self { rota, running };
            for &(weight, calls) in tenants {
                let id = machine.rota.join(weight.try_into().unwrap());
                machine.start(id, calls);
            }
            machine
        }

        fn start(&mut self, id: usize, calls: usize) {
            for _ in 0..calls {
                match self.rota.take_core(id) {
                    true => self.running.push_back(id),
                    false => self.rota.enqueue(id, id),
                }
            }
        }

        /// The percentage of the next 10,000 turns that each tenant gets.
        fn shares(&mut self) -> Vec<usize> {
            let mut turns = vec![0; self.rota.accounts.len()];
            for _ in 0..10_000 {
                let id = self.running.pop_front().unwrap();
                turns[id] += 1;
                self.rota.charge(id, SLICE);
                self.rota.enqueue(id, id);
                self.rota.hand_on(|next| {
                    self.running.push_back(next);
                    true
                });
            }
            turns.iter().map(|turns| (turns + 50) / 100).collect()
        }
    }

    #[test]
    fn shares_follow_weights_however_many_calls_a_tenant_has() {
        assert_eq!(Machine::new(2, &[(100, 500), (100, 2)]).shares(), [50, 50]);
        assert_eq!(Machine::new(1, &[(9, 1), (1, 1)]).shares(), [90, 10]);
        let tenants = [(1, 40), (2, 4), (7, 4)];
        assert_eq!(Machine::new(4, &tenants).shares(), [10, 20, 70]);
    }

    #[test]
    fn what_a_tenant_cannot_use_goes_to_the_others_and_is_not_owed_to_it() {
        let mut machine = Machine::new(4, &[(100, 1), (100, 8), (100, 0)]);
        assert_eq!(machine.shares(), [25, 75, 0]);
        machine.start(0, 7);
        machine.start(2, 8);
        assert_eq!(machine.shares(), [33, 33, 33]);
    }

    #[test]
    fn a_new_weight_applies_at_once() {
        let mut machine = Machine::new(2, &[(1, 4), (99_999, 4)]);
        assert_eq!(machine.shares(), [0, 100]);
        machine.rota.set_weight(0, 33_333.try_into().unwrap());
        assert_eq!(machine.shares(), [25, 75]);
    }

    #[test]
    fn a_tenant_that_wants_little_goes_next_and_waiters_that_left_are_passed_over() {
        let mut machine = Machine::new(1, &[(100, 100), (100, 0)]);
        machine.shares();
        machine.start(1, 2);
        let mut offers = Vec::new();
        machine.rota.hand_on(|id| {
            offers.push(id);
            false
        });
        assert_eq!(offers[..3], [1, 1, 0]);
        assert!(machine.rota.is_idle());
    }
}
