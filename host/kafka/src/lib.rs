//! wasmill's Kafka clients, on librdkafka.
//!
//! | Reads | Writes | For | Waits |
//! |---|---|---|---|
//! | [`Consumer`] | [`Producer`] | a pipeline, in its group | never: they wake the thread that made them |
//! | [`Reader`] | [`Writer`] | restores and operators' commands | by blocking, and they give up |
//! | [`Feed`] | [`Appender`] | a fleet's own topics, with no right to a group | as futures |
//!
//! [`Admin`] and [`TopicAdmin`] ask the questions that wait for a broker.

mod admin;
mod appender;
mod client;
mod closing;
mod consumer;
mod denied;
mod embedded;
mod feed;
#[allow(unsafe_code)]
mod ffi;
mod log;
mod login;
mod pattern;
mod producer;
pub mod properties;
mod reader;
mod refusal;
mod settings;
mod subscription;
mod topics;
mod transactor;
mod waves;
mod writer;

pub use admin::{Admin, Cluster, Group, Member, PartitionHealth, Rights, TopicShape};
pub use appender::{Appended, Appender};
pub use client::Config;
pub use closing::drop_elsewhere;
pub use consumer::{Consumer, Fetch, GroupEvent};
pub use denied::Denied;
pub use embedded::{EmbeddedBroker, Tail};
pub use feed::{Feed, Item};
pub use ffi::Generation;
pub use producer::{Changelog, Producer, Report, Undelivered};
pub use reader::{Read, Reader};
pub use refusal::Refusal;
pub use settings::Settings;
pub use subscription::{Subscription, check_name};
pub use topics::{Fit, SharedLimits, TopicAdmin, TopicLimits};
pub use transactor::Ending;
pub use writer::{Writer, WriterOptions};
