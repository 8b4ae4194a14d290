//! One Kafka process: its settings, its folder and its command line.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::{KAFKA_VERSION, Options, Secured, classpath_of, tools};

const CLUSTER_ID: &str = "d2FzbWlsbC10ZXN0cy0wMQ";
const LONE_CONTROLLER_ID: usize = 100;
const DEADLINE: Duration = Duration::from_secs(180);

/// Kafka's defaults wait for seconds and size for fleets. These change no behaviour that a client
/// relies on, only how long a test waits for it.
const QUICK: &[(&str, &str)] = &[
    ("auto.create.topics.enable", "false"),
    ("broker.heartbeat.interval.ms", "500"),
    ("broker.session.timeout.ms", "4000"),
    ("group.consumer.assignment.interval.ms", "0"),
    ("group.consumer.heartbeat.interval.ms", "500"),
    ("group.consumer.min.heartbeat.interval.ms", "100"),
    ("group.consumer.min.session.timeout.ms", "1000"),
    ("group.consumer.session.timeout.ms", "10000"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "1000"),
    ("log.cleaner.backoff.ms", "500"),
    ("log.cleaner.dedupe.buffer.size", "8388608"),
    ("log.initial.task.delay.ms", "1000"),
    ("log.retention.check.interval.ms", "1000"),
    ("log.segment.delete.delay.ms", "1000"),
    ("offsets.topic.num.partitions", "2"),
    ("replica.lag.time.max.ms", "5000"),
    (
        "transaction.abort.timed.out.transaction.cleanup.interval.ms",
        "500",
    ),
    ("transaction.state.log.num.partitions", "2"),
];

#[derive(Debug)]
pub(crate) struct Node {
    id: usize,
    dir: PathBuf,
    /// Where it answers: clients if it is a broker, otherwise brokers.
    pub address: SocketAddr,
    jvm_flags: Vec<String>,
    version: &'static str,
}

impl Node {
    /// Configures and formats a cluster's nodes under `dir`, the brokers first.
    ///
    /// A single broker is its own controller. Several get a controller in a process of its own,
    /// so that the quorum survives the loss of any number of them.
    pub fn lay_out(
        dir: &Path,
        options: &Options,
        broker_ports: &[u16],
        controller_port: u16,
        archive_flag: &str,
    ) -> Result<Vec<Node>> {
        let combined = broker_ports.len() == 1;
        let controller_id = if combined { 1 } else { LONE_CONTROLLER_ID };
        let controller = loopback(controller_port);
        let replicas = broker_ports.len().min(3);

        let lay_out_one = |id: usize, port: u16, roles: &str, listeners: String| {
            let dir = dir.join(format!("node-{id}"));
            let mut settings: BTreeMap<&str, String> = BTreeMap::from([
                ("node.id", id.to_string()),
                ("process.roles", roles.into()),
                ("listeners", listeners),
                ("log.dirs", dir.join("data").display().to_string()),
                (
                    "listener.security.protocol.map",
                    "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT".into(),
                ),
                ("controller.listener.names", "CONTROLLER".into()),
                (
                    "controller.quorum.voters",
                    format!("{controller_id}@{controller}"),
                ),
                ("offsets.topic.replication.factor", replicas.to_string()),
                (
                    "transaction.state.log.replication.factor",
                    replicas.to_string(),
                ),
                ("transaction.state.log.min.isr", replicas.min(2).to_string()),
            ]);
            // Kafka 3.0 would advertise the controller's listener too.
            if options.version != KAFKA_VERSION && roles.contains("broker") {
                let clients = format!("PLAINTEXT://{}", loopback(port));
                settings.insert("advertised.listeners", clients);
            }
            settings.extend(QUICK.iter().map(|&(name, value)| (name, value.into())));
            settings.extend(
                options
                    .settings
                    .iter()
                    .map(|(n, v)| (n.as_str(), v.clone())),
            );
            let node = Node {
                id,
                dir,
                address: loopback(port),
                jvm_flags: jvm_flags(options, archive_flag),
                version: options.version,
            };
            node.format(&settings, options.secured.as_ref())?;
            anyhow::Ok(node)
        };

        let mut nodes = Vec::new();
        for (id, &port) in (1..).zip(broker_ports) {
            let clients = format!("PLAINTEXT://{}", loopback(port));
            nodes.push(if combined {
                let mut listeners = format!("{clients},CONTROLLER://{controller}");
                listeners.extend(options.secured.as_ref().map(Secured::listeners));
                lay_out_one(id, port, "broker,controller", listeners)?
            } else {
                lay_out_one(id, port, "broker", clients)?
            });
        }
        if !combined {
            let listeners = format!("CONTROLLER://{controller}");
            nodes.push(lay_out_one(
                controller_id,
                controller_port,
                "controller",
                listeners,
            )?);
        }
        Ok(nodes)
    }

    fn format(&self, settings: &BTreeMap<&str, String>, secured: Option<&Secured>) -> Result<()> {
        tools::empty_dir(&self.dir)?;
        let lines: Vec<_> = settings.iter().map(|(n, v)| format!("{n}={v}\n")).collect();
        fs::write(self.properties(), lines.concat())?;
        let mut format = self.java("kafka.tools.StorageTool")?;
        format.args(["format", "--cluster-id", CLUSTER_ID]);
        format.args(secured.into_iter().flat_map(Secured::format_args));
        tools::output(format.arg("--config").arg(self.properties()))?;
        Ok(())
    }

    /// The command that runs this node, with its output appended to its log.
    pub fn command(&self) -> Result<Command> {
        let log = File::options().create(true).append(true).open(self.log())?;
        let mut command = self.java("kafka.Kafka")?;
        command
            .arg(self.properties())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(command)
    }

    fn java(&self, main_class: &str) -> Result<Command> {
        let mut java = Command::new("java");
        java.args(&self.jvm_flags)
            .arg("-cp")
            .arg(classpath_of(self.version)?)
            .arg(main_class);
        Ok(java)
    }

    fn properties(&self) -> PathBuf {
        self.dir.join("server.properties")
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join("server.log")
    }

    /// Waits until the node answers requests.
    pub fn await_ready(&self, mut has_exited: impl FnMut() -> Result<bool>) -> Result<()> {
        self.await_that("start", || {
            if has_exited()? {
                bail!("Kafka node {} exited:\n{}", self.id, self.log_tail());
            }
            Ok(answers(self.address))
        })
    }

    pub fn await_that(&self, verb: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        while !done()? {
            if start.elapsed() > DEADLINE {
                let (id, log) = (self.id, self.log_tail());
                bail!("Kafka node {id} did not {verb} within {DEADLINE:?}:\n{log}");
            }
            sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn log_tail(&self) -> String {
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}

fn jvm_flags(options: &Options, archive_flag: &str) -> Vec<String> {
    let tuning: &[&str] = if options.full_speed {
        &["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"]
    } else {
        // A test's broker lives for seconds, too short to repay the optimising compiler.
        &[
            "-Xms128m",
            "-Xmx768m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
        ]
    };
    let common = [
        archive_flag,
        "-XX:-UsePerfData",
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
    ];
    tuning
        .iter()
        .chain(&common)
        .map(|&flag| flag.into())
        .collect()
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Whether Kafka at `address` answers an ApiVersions request. An open port is not enough: a
/// broker serves requests only once the controller has admitted it.
pub(crate) fn answers(address: SocketAddr) -> bool {
    // Size, API key 18, version 0, correlation id 7, no client id.
    const REQUEST: [u8; 14] = [0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 7, 0xff, 0xff];
    let ask = || -> io::Result<bool> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.write_all(&REQUEST)?;
        let mut reply = [0; 10];
        stream.read_exact(&mut reply)?;
        Ok(reply[4..] == [0, 0, 0, 7, 0, 0])
    };
    ask().unwrap_or(false)
}
