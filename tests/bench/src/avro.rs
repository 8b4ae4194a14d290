//! The orders of the `avro` workload, before and after, encoded here so that no system under test
//! has a hand in what is expected of it.

use std::sync::LazyLock;

use wasmill_e2e::Registry;

use crate::load::{DIGITS, Texts};
use crate::order::BYTES;

/// The wire format's mark, the schema's id, and the length of the order's own id.
const HEAD: &[u8] = &[0, 0, 0, 0, 1, 2 * DIGITS as u8];
const VARIANTS: u64 = 4000;
const ITEMS: i64 = 8;
pub const SCHEMA: &str = include_str!("order.avsc");
pub const SUBJECT: &str = "orders";

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let registry = Registry::start();
    registry.add(SUBJECT, SCHEMA);
    registry
});

pub fn orders(is_masked: bool) -> Texts {
    Texts {
        head: HEAD,
        tails: (0..VARIANTS).map(|seed| tail(seed, is_masked)).collect(),
    }
}

/// What follows an order's id.
fn tail(seed: u64, is_masked: bool) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut letters = rng.fork();
    let mut word = |length| -> String { (0..length).map(|_| letters.lowercase()).collect() };
    let before = [long(1_799_064_000_000 + seed as i64), string(&word(14))].concat();
    let email = |user: &str| string(&format!("{user}@example.com"));
    let plain = email(&word(10));
    let card = format!("4000 0000 0000 {}", rng.u32(1000..10_000));
    let postcode = rng.u32(10_000..100_000).to_string();
    let texts = [card, word(20), word(10), postcode, "DE".into()];
    let mut after = texts.map(|text| string(&text)).concat();
    after.extend([long(rng.i64(0..3)), long(ITEMS)].concat());
    for _ in 0..ITEMS {
        after.extend([string(&word(8)), string(&word(16))].concat());
        after.extend([long(rng.i64(1..10)), long(rng.i64(100..20_000))].concat());
    }
    // The end of the items, and the union's branch for a note, whose length takes two bytes.
    after.extend([long(0), long(1)].concat());
    let used = HEAD.len() + DIGITS + before.len() + plain.len() + after.len() + 2;
    after.extend(string(&word(BYTES - used)));
    [before, if is_masked { email("***") } else { plain }, after].concat()
}

fn long(number: i64) -> Vec<u8> {
    integer_encoding::VarInt::encode_var_vec(number)
}

fn string(text: &str) -> Vec<u8> {
    [&long(text.len() as i64), text.as_bytes()].concat()
}
