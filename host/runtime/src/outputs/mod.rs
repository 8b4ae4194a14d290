//! Where a call's outputs go, and what goes in their place when it fails for good.

pub mod dead_letter;
mod recheck;
mod routes;

pub use recheck::Recheck;
pub use routes::Routes;
