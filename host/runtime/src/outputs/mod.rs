//! Where a call's outputs go, and what goes in their place when it fails for good.

pub mod dead_letter;
mod routes;

pub use routes::Routes;
