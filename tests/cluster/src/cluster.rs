//! A private cluster whose brokers a test may break.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, process, thread};

use anyhow::{Context, Result};

use crate::install::class_archive;
use crate::node::{Node, loopback};
use crate::{KAFKA_VERSION, Listener, Process, Secured, Signal};

/// What kind of cluster to start. By default: one broker, tuned to start quickly.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) brokers: usize,
    pub(crate) settings: Vec<(String, String)>,
    pub(crate) full_speed: bool,
    parent_dir: PathBuf,
    pub(crate) secured: Option<Secured>,
    pub(crate) version: &'static str,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            brokers: 1,
            settings: Vec::new(),
            full_speed: false,
            parent_dir: env::temp_dir(),
            secured: None,
            version: KAFKA_VERSION,
        }
    }
}

impl Options {
    pub fn brokers(mut self, count: usize) -> Self {
        self.brokers = count;
        self
    }

    /// Adds a line to every node's `server.properties`.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// Gives the JVMs a larger heap and the optimising compiler, for benchmarks.
    pub fn full_speed(mut self) -> Self {
        self.full_speed = true;
        self
    }

    /// Puts the brokers' folder in this one, not among the temporary files.
    pub fn under(mut self, dir: PathBuf) -> Self {
        self.parent_dir = dir;
        self
    }

    /// Runs another release of Kafka.
    pub fn version(mut self, version: &'static str) -> Self {
        self.version = version;
        self
    }

    /// Gives a single broker every [`Listener`] besides its usual one.
    pub fn secured(self) -> Result<(Self, Secured)> {
        let ports = Listener::ALL.iter().map(|_| free_port());
        self.secured_on(&ports.collect::<Result<Vec<_>>>()?)
    }

    pub(crate) fn secured_on(mut self, ports: &[u16]) -> Result<(Self, Secured)> {
        let secured = Secured::at(ports.iter().copied().map(loopback).collect())?;
        self.settings.extend(secured.settings());
        self.secured = Some(secured.clone());
        Ok((self, secured))
    }

    /// Starts the cluster on free ports and waits until every broker answers.
    pub fn start(&self) -> Result<Cluster> {
        match self.version {
            KAFKA_VERSION => self.start_on_free_ports(&use_archive()?),
            _ => self.start_on_free_ports("-Xshare:auto"),
        }
    }

    pub(crate) fn start_on_free_ports(&self, archive_flag: &str) -> Result<Cluster> {
        let ports = (0..self.brokers).map(|_| free_port());
        let ports = ports.collect::<Result<Vec<_>>>()?;
        Cluster::start(self, &ports, free_port()?, archive_flag)
    }
}

/// Running Apache Kafka nodes, which end with this value. Broker ids count from 1.
#[derive(Debug)]
pub struct Cluster {
    dir: PathBuf,
    brokers: usize,
    nodes: Vec<(Node, Process)>,
}

impl Cluster {
    pub fn options() -> Options {
        Options::default()
    }

    pub(crate) fn start(
        options: &Options,
        ports: &[u16],
        controller_port: u16,
        archive_flag: &str,
    ) -> Result<Self> {
        let name = format!("wasmill-kafka-{}-{controller_port}", process::id());
        let mut cluster = Self {
            dir: options.parent_dir.join(name),
            brokers: options.brokers,
            nodes: Vec::new(),
        };
        for node in Node::lay_out(&cluster.dir, options, ports, controller_port, archive_flag)? {
            let process = Process::spawn(&mut node.command()?)?;
            cluster.nodes.push((node, process));
        }
        for (node, process) in &mut cluster.nodes {
            node.await_ready(|| Ok(process.exit_status()?.is_some()))?;
        }
        Ok(cluster)
    }

    /// The value for `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        let addresses: Vec<_> = (1..=self.brokers)
            .map(|id| self.address(id).to_string())
            .collect();
        addresses.join(",")
    }

    pub fn address(&self, broker: usize) -> SocketAddr {
        self.nodes[..self.brokers][broker - 1].0.address
    }

    /// Ends a broker with SIGKILL. Its data stays for [`restart`](Self::restart).
    pub fn kill(&mut self, broker: usize) {
        self.broker(broker).1.kill();
    }

    /// Shuts a broker down cleanly, so that it hands over its partitions first.
    pub fn stop(&mut self, broker: usize) -> Result<()> {
        let (node, process) = self.broker(broker);
        process.signal(Signal::Term)?;
        node.await_that("stop", || Ok(process.exit_status()?.is_some()))
    }

    /// Suspends a broker: its connections stay open and nothing is answered.
    pub fn freeze(&mut self, broker: usize) -> Result<()> {
        self.broker(broker).1.signal(Signal::Stop)
    }

    pub fn thaw(&mut self, broker: usize) -> Result<()> {
        self.broker(broker).1.signal(Signal::Cont)
    }

    /// Starts a broker again on its port and data, killing it first if it still runs, and waits
    /// until it answers.
    pub fn restart(&mut self, broker: usize) -> Result<()> {
        let (node, process) = self.broker(broker);
        process.kill();
        *process = Process::spawn(&mut node.command()?)?;
        node.await_ready(|| Ok(process.exit_status()?.is_some()))
    }

    fn broker(&mut self, id: usize) -> &mut (Node, Process) {
        &mut self.nodes[..self.brokers][id - 1]
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.nodes.clear();
        if thread::panicking() {
            eprintln!("The brokers' logs and data are in {}", self.dir.display());
        } else {
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

pub(crate) fn use_archive() -> Result<String> {
    Ok(format!(
        "-XX:SharedArchiveFile={}",
        class_archive()?.display()
    ))
}

/// A free port below the range that the kernel hands out, so that no outgoing connection takes it
/// while its broker is down. Each process starts its search at a different place.
pub(crate) fn free_port() -> Result<u16> {
    const FIRST: u32 = 20_000;
    const COUNT: u32 = 9_000;
    static TRIED: AtomicU32 = AtomicU32::new(0);
    (0..COUNT)
        .map(|_| process::id().wrapping_mul(101) % COUNT + TRIED.fetch_add(1, Ordering::Relaxed))
        .map(|n| (FIRST + n % COUNT) as u16)
        .find(|&port| TcpListener::bind(loopback(port)).is_ok())
        .context("no loopback port is free")
}
