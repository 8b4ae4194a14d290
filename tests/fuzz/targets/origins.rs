//! The origins to which HTTP is granted.

#![no_main]

#[path = "../../../host/sandbox/src/capabilities/http/origin.rs"]
mod origin;

use origin::Origin;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse().map(|uri| Origin::of(&uri));
    if let Ok(origin) = text.parse::<Origin>() {
        assert_eq!(origin.to_string().parse(), Ok(origin));
    }
});
