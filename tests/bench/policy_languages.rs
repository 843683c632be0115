//! A policy of ten rules in Rego and in Cedar: a call against OPA's server, and a start against one with neither.

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::Client;
use crate::listener::Listener;
use crate::rounds::{self, CALLS_PER_ROUND, Runner, median_and_p99, median_ms};
use crate::server::TOOL;
use crate::{http_client, route, wire};

/// Each rule denies a command that contains one of these. A timed call passes all ten, so none is skipped.
const WORDS: [&str; 10] =
    ["private", "sudo", "curl", "wget", "chmod", "chown", "mkfs", "reboot", "passwd", "ssh"];
const COMMAND: &str = "ls -l src";
const ROUNDS: usize = 20;
const STARTS: usize = 20;

/// One policy, with the folder that has its cache, and what was measured of it.
struct Subject {
    label: &'static str,
    policy: Value,
    /// The `.rego` or `.cedar` file.
    source: Option<PathBuf>,
    folder: TempDir,
    starts: Vec<Duration>,
    /// The median of each round of `plugin run`.
    decisions: Vec<Duration>,
}

pub(crate) fn run() -> io::Result<()> {
    let mut subjects = [
        Subject::new("neither", None)?,
        Subject::new("Rego", Some(("rules.rego", &rego())))?,
        Subject::new("Cedar", Some(("rules.cedar", &cedar())))?,
    ];
    rounds::interleave(&mut subjects, STARTS, |subject| {
        let (_, elapsed) = subject.start(route::INFO)?;
        subject.starts.push(elapsed);
        Ok(())
    })?;

    let (opa, mut opa_times) = (Listener::opa(&rego())?, Vec::new());
    let runners = subjects.iter().map(|subject| Runner::warmed_up(subject.start(route::INFO)?.0));
    let mut runners = runners.collect::<io::Result<Vec<_>>>()?;
    for _ in 0..ROUNDS {
        runners.iter_mut().try_for_each(Runner::round)?;
        subjects.iter_mut().try_for_each(Subject::time_decisions)?;
        if let Some(opa) = &opa {
            opa_times.extend(wire::block_on(opa.within(Duration::from_secs(60), opa_round(opa)))?);
        }
    }

    println!("rego-cedar: ten rules, as medians of {ROUNDS} interleaved rounds and {STARTS} cached starts");
    println!(
        "A decision includes making and dropping its instance. A call is a whole round trip over stdio.\n"
    );
    println!(
        "{:<18}{:>12}{:>8}{:>10}{:>8}{:>17}",
        "", "decision µs", "× OPA", "call µs", "× OPA", "cached start ms"
    );
    let opa_us = median_and_p99(&opa_times).0;
    let cell =
        |number: f64, digits: usize| if number.is_nan() { "-".into() } else { format!("{number:.digits$}") };
    for (subject, runner) in subjects.iter().zip(&runners) {
        let (decision, call) = (median_and_p99(&subject.decisions).0, runner.median_us());
        let [decision_ratio, call_ratio] = [decision, call].map(|us| cell(us / opa_us, 2));
        let (label, decision, start) = (subject.label, cell(decision, 1), median_ms(&subject.starts));
        println!("{label:<18}{decision:>12}{decision_ratio:>8}{call:>10.1}{call_ratio:>8}{start:>17.1}");
    }
    match opa {
        Some(_) => println!("{:<18}{opa_us:>12.1}", "opa run --server"),
        None => println!("opa is not on PATH; tests/bench/run installs it."),
    }
    Ok(())
}

impl Subject {
    /// Writes the policy, fills the cache, and checks that each rule is in force.
    fn new(label: &'static str, file: Option<(&str, &str)>) -> io::Result<Self> {
        let folder = route::scratch_folder()?;
        let source =
            file.map(|(name, text)| route::write_beside_policy(folder.path(), name, text)).transpose()?;
        let plugins: Vec<Value> = source.iter().map(|path| json!({"path": path})).collect();
        let policy = json!({"version": "1", "plugins": plugins});
        let subject = Self { label, policy, source, folder, starts: Vec::new(), decisions: Vec::new() };
        let (mut client, _) = subject.start(route::DEBUG)?;
        if subject.source.is_some() {
            client.expect_denials(&WORDS)?;
            if !client.wait_for_snapshots(1)? {
                return Err(client.failure("a snapshot was not made"));
            }
        }
        Ok(subject)
    }

    /// Also returns the time to the first answer.
    fn start(&self, log_level: &str) -> io::Result<(Client, Duration)> {
        let command = route::over_stdio(self.folder.path(), &self.policy, log_level)?;
        let started = Instant::now();
        let mut client = Client::start(self.label, command, self.folder.path())?;
        client.timed_call()?;
        Ok((client, started.elapsed()))
    }

    fn time_decisions(&mut self) -> io::Result<()> {
        let Some(source) = &self.source else { return Ok(()) };
        let mut command = Command::new(env!("CARGO_BIN_EXE_callgate"));
        command.args(["plugin", "run"]).arg(source).arg(TOOL).arg(json!({"command": COMMAND}).to_string());
        command.args(["--json", "--repeat", &CALLS_PER_ROUND.to_string(), "--state-dir"]);
        let output = command.arg(self.folder.path().join(route::STATE)).output()?;
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let time_us = report.get("time_us").and_then(Value::as_f64).filter(|_| output.status.success());
        let time_us =
            time_us.ok_or_else(|| io::Error::other(format!("`plugin run` did not allow: {output:?}")))?;
        self.decisions.push(Duration::from_secs_f64(time_us / 1e6));
        Ok(())
    }
}

/// Asks OPA over one open connection. Its input has only what the rules read, which is less than a plugin's.
async fn opa_round(opa: &Listener) -> io::Result<Vec<Duration>> {
    let mut connection = http_client::connect(opa.address).await?;
    let head = format!(
        "POST /v1/data/rules/deny HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\n",
        opa.address
    );
    let mut ask = async |command: &str, denials: Value| {
        let question = json!({"input": {"name": TOOL, "arguments": {"command": command}}}).to_string();
        let started = Instant::now();
        connection.send(&head, &question).await?;
        let answer = connection.head().await?;
        let (answer, elapsed) = (connection.body(&answer).await?, started.elapsed());
        if serde_json::from_str::<Value>(&answer)?.get("result") != Some(&denials) {
            return Err(io::Error::other(format!("{command:?} got {answer:?}")));
        }
        Ok(elapsed)
    };
    for word in WORDS {
        ask(word, json!([format!("no {word}")])).await?;
    }
    let mut times = Vec::new();
    for _ in 0..CALLS_PER_ROUND {
        times.push(ask(COMMAND, json!([])).await?);
    }
    Ok(times)
}

fn rego() -> String {
    let rule = |word| {
        format!(
            "deny contains \"no {word}\" if {{\n\tinput.name == \"{TOOL}\"\n\tcontains(input.arguments.command, \"{word}\")\n}}\n"
        )
    };
    format!("package rules\n{}", WORDS.map(rule).concat())
}

/// Cedar also needs a `permit`, since it denies by default.
fn cedar() -> String {
    let rule = |word| {
        format!(
            "forbid(principal, action, resource == Tool::\"{TOOL}\") when {{ context.arguments.command like \"*{word}*\" }};\n"
        )
    };
    format!("permit(principal, action, resource);\n{}", WORDS.map(rule).concat())
}
