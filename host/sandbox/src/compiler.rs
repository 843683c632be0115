//! Compiling, in a child process.
//!
//! The compiler has no limits of its own and cannot be cancelled, and a small hostile module can keep it busy
//! for hours. A child can be capped and killed. It reads a job, and writes the code or else an error.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::budget::{Budget, settings_memory};
use crate::engine::{LoadError, Sandbox};
use crate::guest::Failure;
use crate::layout::{AddressLimit, Layout};
use crate::snapshot;

/// The argument that makes Callgate's binary a compiler.
pub const COMPILE_COMMAND: &str = "compile-for-parent";
const TIME_LIMIT: Duration = Duration::from_secs(120);
const MEMORY_LIMIT: u64 = 2 << 30;
const MAX_CODE_BYTES: u64 = 512 << 20;
const MAX_ERROR_BYTES: u64 = 2000;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// How many copies of a plugin's memory can exist at once while its snapshot is encoded and compiled.
const SNAPSHOT_COPIES: u64 = 6;
/// The exit status of a child whose output is the answer with which `configure` refused the settings.
const REFUSED: u8 = 3;

pub(crate) struct Job {
    pub(crate) source: Vec<u8>,
    /// The settings and the budget to start it with, if a snapshot is wanted.
    pub(crate) snapshot: Option<(Vec<u8>, Budget)>,
}

pub(crate) fn in_child(
    program: &Path,
    job: Job,
    layout: Layout,
    spare_a_core: bool,
) -> Result<Vec<u8>, LoadError> {
    let broken = |error: io::Error| LoadError::Unfinished(format!("its compiler did not run: {error}"));
    let mut command = Command::new(program);
    command.arg(COMPILE_COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    callgate_os::child::clear_environment(&mut command);
    if spare_a_core && let Ok(cores) = thread::available_parallelism() {
        command.env("RAYON_NUM_THREADS", (cores.get() - 1).max(1).to_string());
    }
    let (time_limit, memory_limit, max_code_bytes) =
        (job.time_limit(), job.memory_limit(), job.max_code_bytes());
    let mut child = command.spawn().map_err(broken)?;
    let (pipes, (done, finished)) = (child.stdin.take().zip(child.stdout.take()), mpsc::channel());
    thread::spawn(move || {
        let (input, output) = pipes?;
        job.write(layout, input).ok()?;
        let mut answer = Vec::new();
        output.take(max_code_bytes).read_to_end(&mut answer).ok()?;
        done.send(answer).ok()
    });
    let answer = finished.recv_timeout(time_limit);
    if !answer.as_ref().is_ok_and(|answer| (answer.len() as u64) < max_code_bytes) {
        _ = child.kill();
    }
    match (child.wait().map_err(broken)?.code(), answer) {
        (Some(0), Ok(code)) => Ok(code),
        (Some(1), Ok(error)) => Err(LoadError::Compiler(String::from_utf8_lossy(&error).into_owned())),
        (Some(status), Ok(answer)) if status == i32::from(REFUSED) => Err(LoadError::Refused(answer)),
        (_, Err(mpsc::RecvTimeoutError::Timeout)) => Err(LoadError::Unfinished(format!(
            "compiling it took more than the limit of {} s",
            time_limit.as_secs()
        ))),
        _ => Err(LoadError::Unfinished(format!(
            "its compiler crashed, or passed the limit of {} GiB of memory{}",
            memory_limit >> 30,
            AddressLimit::current().map(|limit| format!(" or {limit}")).unwrap_or_default()
        ))),
    }
}

/// Runs the compiler in the child process. Call it before any thread is started.
pub fn compile_for_parent() -> ExitCode {
    let job = Job::read(io::stdin()).map_err(|error| LoadError::Compiler(error.to_string()));
    callgate_os::process::confine(job.as_ref().map_or(MEMORY_LIMIT, |(job, _)| job.memory_limit()));
    match job.and_then(|(job, layout)| job.run(&Sandbox::unpooled(layout)?)) {
        Ok(code) => answer(&code, ExitCode::SUCCESS),
        Err(LoadError::Refused(refusal)) => answer(&refusal, REFUSED.into()),
        // The module is not at fault, so the parent must not cache this outcome.
        Err(LoadError::Start(Failure::AddressSpace(_))) => ExitCode::from(2),
        Err(error) => {
            _ = io::copy(&mut error.to_string().as_bytes().take(MAX_ERROR_BYTES), &mut io::stdout());
            ExitCode::FAILURE
        }
    }
}

fn answer(bytes: &[u8], status: ExitCode) -> ExitCode {
    io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()).map_or(ExitCode::from(2), |()| status)
}

impl Job {
    /// A job that starts a plugin with these settings, and saves it. `budget` is that of the plugin's calls.
    pub(crate) fn snapshot(source: Vec<u8>, settings: &[u8], budget: Budget) -> Self {
        Self { source, snapshot: Some((settings.into(), budget.for_start(settings.len()))) }
    }

    pub(crate) fn run(self, sandbox: &Sandbox) -> Result<Vec<u8>, LoadError> {
        if self.source.starts_with(GZIP_MAGIC) {
            return Err(LoadError::Archive);
        }
        let binary = wat::parse_bytes(&self.source).map_err(|error| LoadError::Invalid(wat_error(&error)))?;
        match self.snapshot {
            None => precompile(sandbox, &binary),
            Some((settings, budget)) => {
                precompile(sandbox, &snapshot::take(sandbox, &binary, settings, budget)?)
            }
        }
    }

    fn time_limit(&self) -> Duration {
        TIME_LIMIT + self.snapshot.as_ref().map_or(Duration::ZERO, |(_, budget)| budget.time)
    }

    fn memory_limit(&self) -> u64 {
        MEMORY_LIMIT + SNAPSHOT_COPIES * self.settings_memory()
    }

    fn max_code_bytes(&self) -> u64 {
        MAX_CODE_BYTES + self.settings_memory()
    }

    fn settings_memory(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |(settings, _)| settings_memory(settings.len()) as u64)
    }

    /// Writes the job as four numbers, the settings and the source. A time budget of zero means that no snapshot
    /// is wanted.
    fn write(self, layout: Layout, mut to: impl Write) -> io::Result<()> {
        let (settings, time, memory) = self
            .snapshot
            .map_or_else(Default::default, |(settings, budget)| (settings, budget.time, budget.memory));
        let is_compact = u64::from(layout == Layout::Compact);
        for number in [is_compact, time.as_millis() as u64, memory as u64, settings.len() as u64] {
            to.write_all(&number.to_le_bytes())?;
        }
        to.write_all(&settings)?;
        to.write_all(&self.source)
    }

    fn read(mut from: impl Read) -> io::Result<(Self, Layout)> {
        let mut numbers = [[0; 8]; 4];
        from.read_exact(numbers.as_flattened_mut())?;
        let [is_compact, time, memory, length] = numbers.map(u64::from_le_bytes);
        let (mut settings, mut source) = (Vec::new(), Vec::new());
        from.by_ref().take(length).read_to_end(&mut settings)?;
        from.read_to_end(&mut source)?;
        let budget = Budget {
            time: Duration::from_millis(time),
            time_per_mib: Duration::ZERO,
            memory: memory as usize,
            output: Budget::SMALL_OUTPUT,
        };
        let layout = if is_compact == 1 { Layout::Compact } else { Layout::Wide };
        Ok((Self { source, snapshot: (time > 0).then_some((settings, budget)) }, layout))
    }
}

pub(crate) fn is_component(binary: &[u8]) -> bool {
    binary.get(6..8) == Some(&[1, 0])
}

fn precompile(sandbox: &Sandbox, binary: &[u8]) -> Result<Vec<u8>, LoadError> {
    Ok(if is_component(binary) {
        sandbox.engine.precompile_component(binary)
    } else {
        sandbox.engine.precompile_module(binary)
    }?)
}

/// Returns an error's message and location, without the source excerpt that follows them.
fn wat_error(error: &wat::Error) -> String {
    let text = error.to_string();
    let mut lines = text.lines();
    let cause = lines.next().unwrap_or_default();
    match lines.next().and_then(|place| place.split_once("<anon>:")) {
        Some((_, place)) => format!("{cause} (at {place})"),
        None => cause.to_owned(),
    }
}
