//! Turns an order such as `tea,kettle` into its total, at the prices of the program that runs it.

use wasmill_sdk::{Failure, Record, Result, Verdict};

use crate::example::shop::catalog;

wit_bindgen::generate!({ path: "../wit" });
wasmill_sdk::handler!(price);

fn price(record: &Record) -> Result<Verdict> {
    let order = String::from_utf8_lossy(record.value().unwrap_or_default());
    let mut cents = 0;
    for item in order.split(',') {
        let unknown = || Failure::reject(format!("{item:?} is not for sale"));
        cents += u64::from(catalog::price(item).ok_or_else(unknown)?);
    }
    Ok(Verdict::Replace(cents.to_string().into_bytes()))
}
