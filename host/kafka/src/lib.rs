//! wasmill's Kafka clients, on librdkafka.
//!
//! [`Consumer`] and [`Producer`] never block: they wake the thread that made them when they have
//! something for it. [`Admin`] asks the questions that wait for a broker. [`Feed`] and
//! [`Appender`] read and write a fleet's own topics.

mod admin;
mod appender;
mod client;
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
mod settings;
mod subscription;
mod topics;
mod transactor;
mod waves;
mod writer;

pub use admin::{Admin, Cluster, Group, Member, PartitionHealth, Rights, TopicShape};
pub use appender::{Appended, Appender};
pub use client::Config;
pub use consumer::{Consumer, Fetch, GroupEvent};
pub use denied::Denied;
pub use embedded::{EmbeddedBroker, Tail};
pub use feed::{Feed, Item};
pub use ffi::Generation;
pub use producer::{Changelog, Producer, Report, Undelivered};
pub use reader::{Read, Reader};
pub use settings::Settings;
pub use subscription::{Subscription, check_name};
pub use topics::{Fit, TopicAdmin, TopicLimits};
pub use transactor::Ending;
pub use writer::{Writer, WriterOptions};
