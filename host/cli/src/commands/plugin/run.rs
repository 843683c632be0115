//! `plugin run`: one call to one plugin, with every grant and no policy.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anstyle::Style;
use anyhow::{Result, ensure};
use callgate_gate::{InputKind, answer_lookups, now_ms, sample_input};
use callgate_mcp::{Bounds, ItemKind, Json, Operation};
use callgate_policy::{Call, Caller, Decision, Grant, Item, Stage, Verdict, parse_time, plugin_charges};
use callgate_sandbox::{Hook, LogLine, Plugin};
use clap::Args;
use serde_json::json;

use super::file::{PluginFile, Started, describe};
use super::settings::SettingsArgs;
use crate::commands::check::caller;
use crate::commands::request::{Request, json_value, object};
use crate::state::StateArgs;
use crate::terminal::{self, BAD, DIM, GOOD, WARY, paint, say};

#[derive(Args)]
#[command(after_help = "Exits with 0 for allow, 1 for deny or a failure, and 3 for require_approval.")]
pub(crate) struct RunArgs {
    /// A .wasm, .wat, .rego or .cedar file, or the name of a bundled plugin
    file: PathBuf,

    /// The tool's name [default: tool]
    tool: Option<String>,

    /// Its arguments, as a JSON object [default: {}]
    #[arg(value_name = "ARGS_JSON", value_parser = object)]
    arguments: Option<Json>,

    /// Give it a read of this resource, instead of a tool call
    #[arg(long, value_name = "URI", conflicts_with_all = ["tool", "prompt"])]
    resource: Option<String>,

    /// Give it a request for this prompt, with ARGS_JSON and no TOOL
    #[arg(long, value_name = "NAME", conflicts_with = "arguments")]
    prompt: Option<String>,

    #[command(flatten)]
    settings: SettingsArgs,

    /// Who calls: {"id": "ana", "groups": ["finance"], "claims": {}} [default: anonymous]
    #[arg(long, value_name = "JSON", value_parser = caller)]
    caller: Option<Caller>,

    /// When the call is made, such as 2026-03-02T09:00:00+09:00 [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    time: Option<u64>,

    /// The answers to its lookups, by name: {"billing/customers/42": {"status": 200, "body": {}}}
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = object)]
    found: Json,

    /// What the plugin stored last
    #[arg(long, value_name = "JSON", default_value = "null", value_parser = json_value)]
    state: Json,

    /// Call `inspect` with this result, instead of `evaluate`
    #[arg(long, value_name = "JSON", value_parser = object)]
    result: Option<Json>,

    /// Take a snapshot as the proxy does, call it this many times, and show the median time
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    repeat: Option<u32>,

    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

/// The call that the plugin is given.
struct Sample {
    kind: ItemKind,
    operation: Operation,
    caller: Caller,
    time_ms: u64,
    hook: Hook,
}

/// The result of one run of the plugin.
struct Report {
    /// Its decision and its whole verdict, or why it failed.
    outcome: Result<(Decision, Json), String>,
    logs: Vec<LogLine>,
    time: Duration,
    memory: usize,
}

pub(super) async fn run(args: RunArgs, state: &StateArgs) -> Result<ExitCode> {
    let is_tool = args.resource.is_none() && args.prompt.is_none();
    let first = args.tool.or_else(|| is_tool.then(|| "tool".to_owned()));
    let flags = [(ItemKind::Resource, args.resource), (ItemKind::Prompt, args.prompt)];
    let request = match Request::from_command_line(flags, first, args.arguments) {
        Ok(request) => request,
        Err(cause) => {
            terminal::error(&cause);
            return Ok(ExitCode::from(2));
        }
    };
    let sample = Sample {
        kind: request.kind,
        operation: request.operation().map_err(anyhow::Error::msg)?,
        caller: args.caller.unwrap_or_else(Caller::anonymous),
        time_ms: args.time.unwrap_or_else(now_ms),
        hook: if args.result.is_some() { Hook::Inspect } else { Hook::Evaluate },
    };
    let settings = args.settings.read()?;

    let started = Instant::now();
    let file = PluginFile::open(&args.file, state)?;
    let Started { plugin, logs } = file.start(settings, sample.time_ms).await?;
    let load_time = started.elapsed();
    let mut report = match plugin {
        Ok(plugin) => {
            sample.check_is_for(&plugin).await?;
            if args.repeat.is_some() && plugin.lacks_snapshot() {
                plugin.take_snapshot(file.code());
            }
            let input = sample.input(args.state, args.result);
            match answer_lookups(&plugin, sample.hook, input, &args.found).await {
                Ok(input) => sample.measure(&plugin, &input, args.repeat.unwrap_or(1)).await,
                Err(cause) => Report::failed(cause),
            }
        }
        Err(cause) => Report::failed(cause),
    };
    report.logs.splice(..0, logs);
    report.show(load_time, args.json)
}

impl Sample {
    /// Fails if a proxy would never give this call to the plugin.
    async fn check_is_for(&self, plugin: &Arc<Plugin>) -> Result<()> {
        let (description, kind) = (describe(plugin).await?, self.kind.as_str());
        ensure!(description.hooks.contains(&self.hook), "the plugin has no `{}`", self.hook.name());
        ensure!(
            description.judges.contains(&InputKind::Item(self.kind)),
            "the plugin does not judge {kind}s: the `judges` of its `describe` lacks \"{kind}\""
        );
        Ok(())
    }

    fn input(&self, state: Json, result: Option<Json>) -> Json {
        let caller = Json::object([
            ("id", Json::string(&self.caller.id)),
            ("groups", Json::array(self.caller.groups.iter().map(|group| Json::string(group)))),
            ("claims", self.caller.claims.clone()),
        ]);
        sample_input(&self.operation, state, result).with("caller", caller).with("time_ms", self.time_ms)
    }

    /// Reports the first run, with the median time of all.
    async fn measure(&self, plugin: &Arc<Plugin>, input: &Json, runs: u32) -> Report {
        let run = plugin.measure(self.hook, input.text().into(), self.time_ms).await;
        let mut times = vec![run.elapsed];
        for _ in 1..runs {
            times.push(plugin.measure(self.hook, input.text().into(), self.time_ms).await.elapsed);
        }
        times.sort_unstable();
        Report {
            outcome: run
                .output
                .map_err(|failure| failure.to_string())
                .and_then(|output| self.verdict(output)),
            logs: run.logs,
            time: times.get(times.len() / 2).copied().unwrap_or_default(),
            memory: run.memory,
        }
    }

    /// Refuses each verdict that a proxy would refuse.
    fn verdict(&self, output: Vec<u8>) -> Result<(Decision, Json), String> {
        let stage = if self.hook == Hook::Inspect { Stage::Inspect } else { Stage::Evaluate };
        let Verdict { decision, arguments, limits, .. } = Verdict::parse(output.clone(), stage, &Grant::ALL)?;
        if let Some(arguments) = arguments {
            self.operation
                .clone()
                .with_arguments(arguments, Bounds::default())
                .map_err(|cause| format!("its arguments are refused: {cause}"))?;
        }
        let call = Call {
            item: Item { kind: self.kind, name: self.operation.name(), server: None },
            arguments: self.operation.arguments(),
            caller: &self.caller,
            session: "",
            category: None,
            time_ms: self.time_ms,
        };
        plugin_charges("", &limits.unwrap_or_else(Json::null), &call, false)?;
        Ok((decision, serde_json::from_slice::<Json>(&output).map_err(|error| error.to_string())?))
    }
}

impl Report {
    fn failed(cause: String) -> Self {
        Self { outcome: Err(cause), logs: Vec::new(), time: Duration::ZERO, memory: 0 }
    }

    fn show(self, load_time: Duration, as_json: bool) -> Result<ExitCode> {
        let Self { outcome, logs, time, memory } = self;
        let (time_us, load_ms) = (time.as_nanos() as f64 / 1000.0, load_time.as_millis());
        let (style, word, status) = match outcome {
            Ok((Decision::Allow, _)) => (GOOD, "allow", 0),
            Ok((Decision::Deny, _)) => (BAD, "deny", 1),
            Ok((Decision::RequireApproval, _)) => (WARY, "require_approval", 3),
            Err(_) => (BAD, "failed", 1),
        };
        let level = |line: &LogLine| format!("{:?}", line.level).to_lowercase();
        if as_json {
            let logs: Vec<_> =
                logs.iter().map(|line| json!({"level": level(line), "text": line.text})).collect();
            let facts = json!({
                "error": outcome.as_ref().err(),
                "logs": logs,
                "time_us": time_us,
                "memory_bytes": memory,
                "load_ms": load_ms,
            });
            let verdict = outcome.map_or_else(|_| Json::null(), |(_, verdict)| verdict);
            say!("{}", Json::from(facts).with("verdict", verdict))?;
        } else {
            for line in &logs {
                say!("{} {}", paint(DIM, format!("{:>5}", level(line))), paint(Style::new(), &line.text))?;
            }
            let text = outcome.map_or_else(|cause| cause, |(_, verdict)| verdict.to_string());
            say!("{} {}", paint(style, word), paint(Style::new(), text))?;
            let figures = format!("{time_us:.0} µs, {} KiB of memory, loaded in {load_ms} ms", memory >> 10);
            say!("{}", paint(DIM, figures))?;
        }
        Ok(status.into())
    }
}
