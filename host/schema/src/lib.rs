//! Records in the Schema Registry's wire format, as JSON. `docs/schemas.md` spells each type.
//!
//! A [`Source`] compiles to a [`Schema`], which gives [`Decoder`]s and [`Encoder`]s. A
//! [`Translator`] finds those that a manifest's [`Schemas`] call for, in a [`Registry`]. A
//! [`Rehearsal`] stands in for it where there are only files.

mod avro;
mod binding;
mod cache;
mod chains;
mod config;
mod decimal;
mod json;
mod json_schema;
mod layout;
mod limits;
mod misfit;
mod protobuf;
mod registry;
mod rehearsal;
mod schema;
mod shelf;
mod translator;
mod wire;

pub use config::{Choice, Longs, Part, Parts, Reference, Schemas};
pub use misfit::Misfit;
pub use registry::{Connection, Login, Registry, Trouble};
pub use rehearsal::Rehearsal;
pub use schema::{Decoder, Encoder, Format, Schema, Source};
pub use translator::{Session, Translator};
