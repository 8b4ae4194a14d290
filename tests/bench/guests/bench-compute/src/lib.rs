//! Computes for about 100 µs, then forwards.

use std::hint::black_box;

wasmill_sdk::handler!(|record| {
    let mut state = record.offset().cast_unsigned();
    for _ in 0..60_000 {
        state = (state ^ (state >> 29)).wrapping_mul(0x5851_f42d_4c95_7f2d);
    }
    black_box(state);
    Ok(wasmill_sdk::Verdict::Forward)
});
