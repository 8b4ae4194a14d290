//! Turns a component into native code, in this process or in a child.
//!
//! The child reads one byte that says whether to keep source lines, and then the component, from
//! its standard input. It writes the code to its standard output, or an error to its standard error.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::{HostFailure, machine};

/// On a busy core this gives the child about a tenth.
const NICENESS: i32 = 10;
/// So by the clock it may take this many times its limit.
const SLOWDOWN: u32 = 10;
const INSPECTION_INTERVAL: Duration = Duration::from_millis(5);
const MAX_ERROR_BYTES: u64 = 4 << 10;

#[derive(Clone, Debug, Default)]
pub enum Compiler {
    /// With no limit on time or memory, so only for components that are trusted.
    #[default]
    InProcess,
    Child(ChildCompiler),
}

/// A program that calls [`compile_for_parent`]. What it writes is run as native code, so it must be
/// trusted as this program is, and is best this very program.
#[derive(Clone, Debug)]
pub struct ChildCompiler {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// CPU time, over all cores. Default 5 minutes.
    pub time: Duration,
    /// Resident bytes, which are known only on Linux. By default a quarter of the cgroup's limit or
    /// of the machine's memory, and from 1 to 4 GiB.
    pub memory: u64,
}

impl Compiler {
    pub(crate) fn compile(&self, bytes: &[u8], source_lines: bool) -> Result<Vec<u8>> {
        match self {
            Self::InProcess => precompile(bytes, source_lines),
            Self::Child(child) => child.compile(bytes, source_lines),
        }
    }
}

impl ChildCompiler {
    pub fn new(program: PathBuf, args: Vec<OsString>) -> Self {
        Self {
            program,
            args,
            time: Duration::from_secs(5 * 60),
            memory: (machine::memory().unwrap_or(u64::MAX) / 4).clamp(1 << 30, 4 << 30),
        }
    }

    fn compile(&self, bytes: &[u8], source_lines: bool) -> Result<Vec<u8>> {
        let mut child = Command::new(&self.program)
            .args(&self.args)
            // The environment holds secrets, and signals to the host's group are not for the child.
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| {
                HostFailure(format!(
                    "cannot start the compiler {}",
                    self.program.display()
                ))
            })?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(mut stdout), Some(mut stderr)) = pipes else {
            unreachable!("all three are piped");
        };
        let (mut code, mut error) = (Vec::new(), Vec::new());
        let status = thread::scope(|scope| {
            // A child that does not read it all has failed, and its status says so.
            scope.spawn(move || io::copy(&mut [source_lines.into()].chain(bytes), &mut stdin));
            let reading = scope.spawn(|| stdout.read_to_end(&mut code));
            scope.spawn(|| {
                (&mut stderr)
                    .take(MAX_ERROR_BYTES)
                    .read_to_end(&mut error)?;
                io::copy(&mut stderr, &mut io::sink())
            });
            let status = self.wait(&mut child).inspect_err(|_| {
                _ = child.kill();
                _ = child.wait();
            })?;
            reading.join().expect("reading does not panic")?;
            anyhow::Ok(status)
        })?;
        let error = String::from_utf8_lossy(&error);
        match status.code() {
            Some(0) => Ok(code),
            Some(1) => bail!("{}", error.trim()),
            // As by a system that is short of memory. The limits have errors of their own.
            None if status.signal() == Some(rustix::process::Signal::KILL.as_raw()) => {
                bail!(HostFailure(format!("the compiler was killed ({status})")))
            }
            _ => bail!("the compiler crashed on it ({status}) {}", error.trim()),
        }
    }

    /// Its memory is watched rather than capped, as the allocator reserves far more than it uses.
    fn wait(&self, child: &mut Child) -> Result<ExitStatus> {
        let began = Instant::now();
        let remedy = "build it optimised and without debug information, or make it smaller";
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let (cpu, resident) = machine::process_usage(child.id()).unwrap_or_default();
            ensure!(
                cpu.max(began.elapsed() / SLOWDOWN) <= self.time,
                "it takes longer to compile than the limit of {:?}; {remedy}",
                self.time
            );
            ensure!(
                resident <= self.memory,
                "it takes more memory to compile than the limit of {} MiB; {remedy}",
                self.memory >> 20
            );
            thread::sleep(INSPECTION_INTERVAL);
        }
    }
}

/// The whole of a [`ChildCompiler`]'s `main`. Call it before any thread is started, as threads
/// inherit the priority that it lowers.
pub fn compile_for_parent() -> ExitCode {
    // None of these is worth failing for.
    _ = rustix::process::nice(NICENESS);
    #[cfg(target_os = "linux")]
    {
        _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
        _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    }
    let compile = || {
        let mut request = Vec::new();
        io::stdin().read_to_end(&mut request)?;
        let (&source_lines, bytes) = request.split_first().context("no component came")?;
        let mut stdout = io::stdout();
        stdout.write_all(&precompile(bytes, source_lines != 0)?)?;
        anyhow::Ok(stdout.flush()?)
    };
    compile().map_or_else(
        |error| {
            _ = writeln!(io::stderr(), "{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// The same for compiling as for running, or the code would not load.
pub(crate) fn wasmtime_engine(source_lines: bool) -> Result<wasmtime::Engine> {
    let details = match source_lines {
        true => wasmtime::WasmBacktraceDetails::Enable,
        false => wasmtime::WasmBacktraceDetails::Disable,
    };
    Ok(wasmtime::Engine::new(
        wasmtime::Config::new()
            .epoch_interruption(true)
            // It more than doubles the cost of a call, and only WASI 0.3 needs it.
            .concurrency_support(false)
            .wasm_backtrace_details(details)
            .wasm_backtrace_max_frames(NonZeroUsize::new(32)),
    )?)
}

fn precompile(bytes: &[u8], source_lines: bool) -> Result<Vec<u8>> {
    (wasmtime_engine(source_lines)?.precompile_component(bytes))
        .map_err(anyhow::Error::from)
        .context("it is damaged, or needs more than WASI 0.2; build it again")
}
