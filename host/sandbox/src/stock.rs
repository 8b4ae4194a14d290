//! Something that the process has a fixed amount of, shared out so that no tenant can take it all.
//!
//! Half is reserved for the tenants in equal parts. The rest goes to whoever asks first.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slab::Slab;

pub struct Stock {
    pub total: u64,
    accounts: Mutex<Slab<Account>>,
}

struct Account {
    held: u64,
    quota: u64,
    is_tenant: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Shortage {
    Quota(u64),
    /// Of this total, all is held or reserved.
    Process(u64),
}

impl Stock {
    pub fn new(total: u64) -> Arc<Self> {
        let accounts = Mutex::default();
        Arc::new(Self { total, accounts })
    }

    pub fn used(&self) -> u64 {
        self.accounts().iter().map(|(_, a)| a.held).sum()
    }

    /// Only a tenant's share has a reserve.
    pub fn share(self: &Arc<Self>, is_tenant: bool) -> Share {
        let id = self.accounts().insert(Account {
            held: 0,
            quota: u64::MAX,
            is_tenant,
        });
        let stock = self.clone();
        Share { stock, id }
    }

    fn accounts(&self) -> MutexGuard<'_, Slab<Account>> {
        self.accounts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reserves(&self, accounts: &Slab<Account>) -> impl Fn(&Account) -> u64 + use<> {
        let tenants = accounts.iter().filter(|(_, a)| a.is_tenant).count();
        let part = self.total / 2 / tenants.max(1) as u64;
        move |account| part.min(account.quota) * u64::from(account.is_tenant)
    }
}

pub struct Share {
    stock: Arc<Stock>,
    id: usize,
}

impl Share {
    pub fn held(&self) -> u64 {
        self.stock.accounts()[self.id].held
    }

    pub fn set_quota(&self, quota: Option<u64>) {
        self.stock.accounts()[self.id].quota = quota.unwrap_or(u64::MAX);
    }

    pub fn is_over_quota(&self) -> bool {
        let account = &self.stock.accounts()[self.id];
        account.held > account.quota
    }

    /// Whether it could take `amount` if nobody held anything.
    pub fn could_take(&self, amount: u64) -> Result<(), Shortage> {
        let accounts = self.stock.accounts();
        let reserve = self.stock.reserves(&accounts);
        let withheld = self.others(&accounts).map(reserve).sum();
        self.fit(&accounts[self.id], amount, withheld)
    }

    pub fn take(&self, amount: u64) -> Result<(), Shortage> {
        let mut accounts = self.stock.accounts();
        let reserve = self.stock.reserves(&accounts);
        let own = &accounts[self.id];
        let wanted = own.held.saturating_add(amount);
        // A tenant that came late may find its reserve taken. What comes free is then its own.
        let claim = |other: &Account| match wanted <= reserve(own) {
            true => other.held,
            false => other.held.max(reserve(other)),
        };
        self.fit(own, wanted, self.others(&accounts).map(claim).sum())?;
        accounts[self.id].held = wanted;
        Ok(())
    }

    pub fn give_back(&self, amount: u64) {
        self.stock.accounts()[self.id].held -= amount;
    }

    fn fit(&self, own: &Account, wanted: u64, withheld: u64) -> Result<(), Shortage> {
        if wanted > own.quota {
            Err(Shortage::Quota(own.quota))
        } else if wanted > self.stock.total.saturating_sub(withheld) {
            Err(Shortage::Process(self.stock.total))
        } else {
            Ok(())
        }
    }

    fn others<'a>(&self, accounts: &'a Slab<Account>) -> impl Iterator<Item = &'a Account> {
        let others = accounts.iter().filter(|(id, _)| *id != self.id);
        others.map(|(_, account)| account)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.stock.accounts().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_can_take_all_but_the_others_reserves() {
        let stock = Stock::new(1200);
        let [greedy, modest, small] = [(); 3].map(|()| stock.share(true));
        small.set_quota(Some(50));
        assert_eq!(greedy.could_take(951), Err(Shortage::Process(1200)));
        assert_eq!(greedy.take(950), Ok(()));
        assert_eq!(greedy.take(1), Err(Shortage::Process(1200)));
        assert_eq!(modest.take(200), Ok(()));
        assert_eq!(small.take(51), Err(Shortage::Quota(50)));
        assert_eq!(small.take(50), Ok(()));
        assert_eq!(stock.used(), 1200);
    }

    #[test]
    fn a_late_tenant_gets_what_comes_free_until_it_has_its_reserve() {
        let stock = Stock::new(1000);
        let first = stock.share(true);
        assert_eq!(first.take(1000), Ok(()));
        let late = stock.share(true);
        assert!(late.take(100).is_err());
        first.give_back(100);
        assert!(first.take(100).is_err());
        assert_eq!(late.take(100), Ok(()));
    }
}
