//! Apache Kafka on loopback, for tests and benchmarks.
//!
//! A [`Cluster`] belongs to the test that started it, which may kill, freeze and restart its
//! brokers. The [`shared`] cluster runs in the background on fixed ports, for every test that
//! leaves the brokers alone.

pub mod apicurio;
mod cluster;
pub mod drivers;
mod install;
mod node;
mod process;
pub mod programs;
mod scripts;
mod secure;
pub mod shared;
pub mod tools;

pub use cluster::{Cluster, Options};
pub use install::{KAFKA_VERSION, OLDEST_KAFKA_VERSION, classpath, classpath_of};
pub use process::{Process, Signal};
pub use scripts::scripts;
pub use secure::{Listener, STORE_PASSWORD, Secured};
