//! The `spend-cap` example in each language: its size, how soon a proxy answers with it, and a call's cost.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde_json::{Value, json};

use crate::client::Client;
use crate::rounds::median_ms;
use crate::{route, server};

const LANGUAGES: [&str; 7] = ["rust", "c", "zig", "assemblyscript", "go", "javascript", "python"];
/// The language with the largest module, which is also started many times at once.
const LARGEST: &str = "python";
const AT_ONCE: usize = 10;
const CACHED_STARTS: usize = 9;
const CALLS: usize = 2_000;
const CAP: u64 = 100;

/// One language's module, and the folder with its policy and its cache.
struct Subject<'a> {
    language: &'static str,
    module: PathBuf,
    folder: &'a Path,
}

pub(crate) fn run() -> io::Result<()> {
    let modules = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("languages");
    if !modules.is_dir() {
        return Err(io::Error::other("no plugins are built yet: run `tests/run languages` first"));
    }
    println!("languages: a start lasts from the proxy's launch to the answer to its first call");
    println!("Medians of {CACHED_STARTS} cached starts and {CALLS} calls, each in a fresh instance.\n");
    println!("{:<18}{:>10}{:>16}{:>17}{:>10}", "", "size KB", "first start ms", "cached start ms", "call µs");
    for language in LANGUAGES {
        let module = modules.join(format!("{language}.wasm"));
        if module.is_file() {
            let folder = route::scratch_folder()?;
            Subject { language, module, folder: folder.path() }.report()?;
        } else {
            println!("{language:<18}not built: run `LANGUAGES={language} tests/run languages`");
        }
    }
    Ok(())
}

impl Subject<'_> {
    fn report(&self) -> io::Result<()> {
        let size = fs::metadata(&self.module)?.len() as f64 / 1e3;
        let (mut client, first) = self.start(self.proxy(route::DEBUG)?)?;
        let note = if client.wait_for_snapshots(1)? { "" } else { "  (no snapshot)" };
        drop(client);

        let mut cached = Vec::new();
        for _ in 0..CACHED_STARTS {
            cached.push(self.start(self.proxy(route::INFO)?)?.1);
        }
        let (first, cached, call) = (first.as_secs_f64() * 1e3, median_ms(&cached), self.call_us()?);
        println!("{:<18}{size:>10.1}{first:>16.0}{cached:>17.1}{call:>10.1}{note}", self.language);

        if self.language == LARGEST {
            let times = self.start_at_once()?;
            let slowest = times.iter().max().map_or(f64::NAN, |time| time.as_secs_f64() * 1e3);
            let median = median_ms(&times);
            println!(
                "\n{AT_ONCE} cached starts at once, {LARGEST}: median {median:.0} ms, slowest {slowest:.0} ms"
            );
        }
        Ok(())
    }

    fn proxy(&self, log_level: &str) -> io::Result<Command> {
        let plugin = json!({"name": "spend-cap", "path": self.module, "settings": {"cap": CAP}, "may": ["state", "real_paths"]});
        route::over_stdio(self.folder, &route::policy(json!([plugin])), log_level)
    }

    /// Times a start, and then shows that the plugin is in force.
    fn start(&self, proxy: Command) -> io::Result<(Client, Duration)> {
        let started = Instant::now();
        let mut client = Client::start(self.language, proxy, self.folder)?;
        client.timed_call()?;
        let elapsed = started.elapsed();
        client.expect_denial(server::TOOL, &json!({"command": "ls", "amount": CAP + 1}))?;
        Ok((client, elapsed))
    }

    fn start_at_once(&self) -> io::Result<Vec<Duration>> {
        let proxies = (0..AT_ONCE).map(|_| self.proxy(route::INFO)).collect::<io::Result<Vec<_>>>()?;
        let started: io::Result<Vec<(Client, Duration)>> = thread::scope(|scope| {
            let threads: Vec<_> =
                proxies.into_iter().map(|proxy| scope.spawn(move || self.start(proxy))).collect();
            let panicked = |_| Err(io::Error::other("a client panicked"));
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(panicked)).collect()
        });
        Ok(started?.into_iter().map(|(_, time)| time).collect())
    }

    /// As `plugin run` times it: a fresh instance, a call that reads and writes state, and the teardown.
    fn call_us(&self) -> io::Result<f64> {
        let output = Command::new(env!("CARGO_BIN_EXE_callgate"))
            .args(["plugin", "run"])
            .arg(&self.module)
            .args([server::TOOL, r#"{"amount":5}"#, "--state", r#"{"spent":10}"#, "--json"])
            .arg(format!("--settings={}", json!({"cap": CAP})))
            .arg(format!("--repeat={CALLS}"))
            .arg("--state-dir")
            .arg(self.folder.join(route::STATE))
            .output()?;
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let is_right = report.pointer("/verdict/state/spent").and_then(Value::as_u64) == Some(15);
        report.get("time_us").and_then(Value::as_f64).filter(|_| is_right).ok_or_else(|| {
            let log = String::from_utf8_lossy(&output.stderr);
            io::Error::other(format!("{}: `plugin run` reported {report}\n{log}", self.language))
        })
    }
}
