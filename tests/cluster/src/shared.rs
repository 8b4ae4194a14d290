//! The background cluster on fixed ports that `cargo xtask kafka up` starts.

use std::fs;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cluster::use_archive;
use crate::node::{Node, answers, loopback};
use crate::{Cluster, Listener, Options, Signal, tools};

pub const BOOTSTRAP: &str = "127.0.0.1:19092";

const BROKER_PORTS: [u16; 3] = [19092, 29092, 39092];
const CONTROLLER_PORT: u16 = 19093;
/// One for each [`Listener`].
const SECURE_PORTS: [u16; 5] = [19094, 19095, 19096, 19097, 19098];
const PIDS: &str = "pids";

pub fn is_up() -> bool {
    answers(loopback(BROKER_PORTS[0]))
}

/// Starts one broker at [`BOOTSTRAP`] that ends with the returned value.
pub fn start_owned() -> Result<Cluster> {
    Cluster::start(
        &Options::default(),
        &BROKER_PORTS[..1],
        CONTROLLER_PORT,
        &use_archive()?,
    )
}

/// Starts an empty cluster that outlives this process, and returns its `bootstrap.servers`.
/// If that many brokers are up already, they are left as they are.
pub fn up(brokers: usize) -> Result<String> {
    ensure!(
        (1..=BROKER_PORTS.len()).contains(&brokers),
        "--brokers must be 1, 2 or 3"
    );
    let ports = &BROKER_PORTS[..brokers];
    if !ports.iter().all(|&port| answers(loopback(port))) {
        start_afresh(&Options::default(), ports)?;
    }
    let addresses: Vec<_> = ports
        .iter()
        .map(|&port| loopback(port).to_string())
        .collect();
    Ok(addresses.join(","))
}

/// As [`up`], for one broker that has every [`Listener`] too. Returns a client's properties file for
/// each of them.
pub fn up_secured() -> Result<Vec<PathBuf>> {
    let (options, secured) = Options::default().secured_on(&SECURE_PORTS)?;
    if !is_up() || !answers(secured.address(Listener::SaslPlaintext)) {
        start_afresh(&options, &BROKER_PORTS[..1])?;
    }
    let write = |listener: Listener| {
        let user = match listener {
            Listener::MutualTls => "alice",
            _ => "admin",
        };
        let file = dir()?.join(format!("{listener:?}.properties"));
        fs::write(&file, secured.client_properties(listener, user))?;
        Ok(file)
    };
    Listener::ALL.into_iter().map(write).collect()
}

fn start_afresh(options: &Options, ports: &[u16]) -> Result<()> {
    for &port in ports.iter().chain(&[CONTROLLER_PORT]) {
        TcpListener::bind(loopback(port)).with_context(|| {
            format!("port {port} is taken; if by Kafka, run `cargo xtask kafka down` first")
        })?;
    }
    start(options, ports).inspect_err(|_| drop(down()))
}

fn start(options: &Options, ports: &[u16]) -> Result<()> {
    let dir = dir()?;
    tools::empty_dir(&dir)?;
    let nodes = Node::lay_out(&dir, options, ports, CONTROLLER_PORT, &use_archive()?)?;
    let mut children = Vec::new();
    let mut pids = String::new();
    for node in &nodes {
        let child = node
            .command()?
            .stdin(Stdio::null())
            .process_group(0)
            .spawn()?;
        pids += &format!("{}\n", child.id());
        fs::write(dir.join(PIDS), &pids)?;
        children.push(child);
    }
    for (node, child) in nodes.iter().zip(&mut children) {
        node.await_ready(|| Ok(child.try_wait()?.is_some()))?;
    }
    Ok(())
}

/// Ends what [`up`] started and deletes its data. Returns how many processes that was.
pub fn down() -> Result<usize> {
    let dir = dir()?;
    let pids = fs::read_to_string(dir.join(PIDS)).unwrap_or_default();
    let mut ended = 0;
    for pid in pids.lines() {
        let pid = pid.parse()?;
        if runs_in(pid, &dir) {
            Signal::Kill.send(pid)?;
            while runs_in(pid, &dir) {
                sleep(Duration::from_millis(50));
            }
            ended += 1;
        }
    }
    tools::empty_dir(&dir)?;
    Ok(ended)
}

/// Whether `pid` is still one of our nodes. After a reboot it may be anything.
fn runs_in(pid: u32, dir: &Path) -> bool {
    let mut ps = Command::new("ps");
    ps.args(["-ww", "-o", "command=", "-p", &pid.to_string()]);
    tools::output(&mut ps).is_ok_and(|command| command.contains(&*dir.to_string_lossy()))
}

fn dir() -> Result<PathBuf> {
    Ok(tools::cache_dir()?.join("shared-cluster"))
}
