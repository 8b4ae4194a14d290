//! Masks one field of an order. What it does not change, it passes on as the JSON that it was.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use wasmill_sdk::map_json;

#[derive(Deserialize, Serialize)]
struct Order<'a> {
    id: &'a RawValue,
    placed: &'a RawValue,
    #[serde(borrow)]
    customer: Customer<'a>,
    currency: &'a RawValue,
    items: &'a RawValue,
    note: &'a RawValue,
}

#[derive(Deserialize, Serialize)]
struct Customer<'a> {
    name: &'a RawValue,
    #[serde(borrow)]
    email: Cow<'a, str>,
    card: &'a RawValue,
    address: &'a RawValue,
}

wasmill_sdk::handler!(|record| map_json(record, |mut order: Order| {
    let email = &mut order.customer.email;
    *email = ["***@", email.rsplit('@').next().unwrap_or_default()]
        .concat()
        .into();
    Ok(order)
}));
