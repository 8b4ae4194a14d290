//! The orders of the `json` workload, before and after. Every system writes fields in the order of
//! their declaration, so outputs are compared byte for byte.

use crate::load::{DIGITS, Texts};

pub const BYTES: usize = 1024;
const HEAD: &[u8] = br#"{"id":""#;
const VARIANTS: u64 = 4000;
const ITEMS: usize = 8;

pub fn plain() -> Texts {
    texts(|(plain, _)| plain)
}

pub fn masked() -> Texts {
    texts(|(_, masked)| masked)
}

fn texts(pick: fn((String, String)) -> String) -> Texts {
    Texts {
        head: HEAD,
        tails: (0..VARIANTS).map(|seed| pick(tails(seed)).into()).collect(),
    }
}

/// What follows an order's id: as it is, and masked.
fn tails(seed: u64) -> (String, String) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut letters = rng.fork();
    let mut word = |length| -> String { (0..length).map(|_| letters.lowercase()).collect() };
    let mut total = 0;
    let item = |_| {
        let (quantity, cents) = (rng.u64(1..10), rng.u64(100..20_000));
        total += quantity * cents;
        let (sku, name) = (word(8), word(16));
        format!(r#"{{"sku":"{sku}","name":"{name}","quantity":{quantity},"cents":{cents}}}"#)
    };
    let items = (0..ITEMS).map(item).collect::<Vec<_>>().join(",");
    let (name, street, city) = (word(14), word(20), word(10));
    let (postcode, last_four) = (rng.u32(10_000..100_000), rng.u32(1000..10_000));
    let tail = |user: &str, card: &str, note: &str, end: &str| {
        [
            r#"","placed":"2027-01-04T12:00:00Z","customer":{"#,
            &format!(
                r#""name":"{name}","email":"{user}@example.com","card":"{card} {last_four}","#
            ),
            &format!(r#""address":{{"street":"{street}","city":"{city}","postcode":"{postcode}","#),
            &format!(
                r#""country":"DE"}}}},"currency":"EUR","items":[{items}],"note":"{note}"{end}}}"#
            ),
        ]
        .concat()
    };
    let (user, card) = (word(10), "4000 0000 0000");
    let note = word(BYTES - HEAD.len() - DIGITS - tail(&user, card, "", "").len());
    (
        tail(&user, card, &note, ""),
        tail("***", "****", &note, &format!(r#","total":{total}"#)),
    )
}
