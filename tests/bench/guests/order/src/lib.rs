//! The work of the `json` workload, for wasmill's guest and Bento's.

#![no_std]

extern crate alloc;

use alloc::borrow::Cow;
use alloc::format;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Order<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    placed: Cow<'a, str>,
    #[serde(borrow)]
    customer: Customer<'a>,
    #[serde(borrow)]
    currency: Cow<'a, str>,
    #[serde(borrow)]
    items: Vec<Item<'a>>,
    #[serde(borrow)]
    note: Cow<'a, str>,
    #[serde(default)]
    total: u64,
}

#[derive(Deserialize, Serialize)]
struct Customer<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    email: Cow<'a, str>,
    #[serde(borrow)]
    card: Cow<'a, str>,
    #[serde(borrow)]
    address: Address<'a>,
}

#[derive(Deserialize, Serialize)]
struct Address<'a> {
    #[serde(borrow)]
    street: Cow<'a, str>,
    #[serde(borrow)]
    city: Cow<'a, str>,
    #[serde(borrow)]
    postcode: Cow<'a, str>,
    #[serde(borrow)]
    country: Cow<'a, str>,
}

#[derive(Deserialize, Serialize)]
struct Item<'a> {
    #[serde(borrow)]
    sku: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    quantity: u64,
    cents: u64,
}

impl Order<'_> {
    /// With the email address and the card number masked, and the total added.
    pub fn masked(mut self) -> Self {
        let Customer { email, card, .. } = &mut self.customer;
        *email = format!("***@{}", email.rsplit('@').next().unwrap_or_default()).into();
        *card = format!("**** {}", card.rsplit(' ').next().unwrap_or_default()).into();
        self.total = (self.items.iter().map(|item| item.quantity * item.cents)).sum();
        self
    }
}
