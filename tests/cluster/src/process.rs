//! A child process that cannot outlive its owner.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::Result;

use crate::tools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Cont,
    Hup,
    Int,
    Kill,
    Stop,
    Term,
    Usr1,
    Usr2,
}

impl Signal {
    pub(crate) fn send(self, pid: u32) -> Result<()> {
        let name = format!("{self:?}").to_uppercase();
        tools::output(Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]))?;
        Ok(())
    }
}

/// A child that is killed when this value is dropped, or when this process dies in any way.
#[derive(Debug)]
pub struct Process {
    child: Child,
    /// A shell that kills the child once its standard input closes. Only this process holds the
    /// other end, so that happens even after a SIGKILL, which no destructor sees.
    tether: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::null()).spawn();
        let child = child.map_err(|e| tools::not_started(command, e))?;
        let tether = Command::new("sh")
            .args(["-c", &format!("read _; kill -s KILL {}", child.id())])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A Ctrl-C must not end the tether along with its owner.
            .process_group(0)
            .spawn()?;
        Ok(Self { child, tether })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Does nothing if the child has exited.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        match self.exit_status()? {
            Some(_) => Ok(()),
            None => signal.send(self.id()),
        }
    }

    /// How the child ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            self.untether();
        }
        Ok(status)
    }

    /// Sends SIGKILL and waits until the child is gone.
    pub fn kill(&mut self) {
        self.untether();
        // These fail only if the child is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// A reaped child's id may be reused, so the tether must not fire after that.
    fn untether(&mut self) {
        let _ = self.tether.kill();
        let _ = self.tether.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
