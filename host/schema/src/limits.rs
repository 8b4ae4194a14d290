//! The limits that `docs/schemas.md` states.

use crate::misfit::{Misfit, Result};

/// Of a key or a value, as JSON and encoded.
pub const MAX_BYTES: usize = 16 << 20;
/// Objects and arrays, one within another.
pub const MAX_DEPTH: usize = 100;
/// Of a decimal, and of its scale.
pub const MAX_DIGITS: usize = 1000;
/// Of a schema's text, with all that it refers to.
pub const MAX_SCHEMA_BYTES: usize = 2 << 20;
/// The schemas that one refers to, at any remove.
pub const MAX_REFERENCES: usize = 100;
/// Of the compiled schemas in a manifest's files, in its subjects, in a cache or in a session.
pub const MAX_TOTAL_BYTES: usize = 64 << 20;

#[cold]
pub fn too_large() -> Misfit {
    Misfit::new(format!("it is over the limit of {} MiB", MAX_BYTES >> 20))
}

#[cold]
pub fn too_deep() -> Misfit {
    Misfit::new(format!("it nests past the limit of {MAX_DEPTH} levels"))
}

/// The depth within an object or an array that lies at `depth`.
#[inline]
pub fn descend(depth: usize) -> Result<usize> {
    match depth < MAX_DEPTH {
        true => Ok(depth + 1),
        false => Err(too_deep()),
    }
}
