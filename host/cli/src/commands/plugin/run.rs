//! `plugin run`: one call to one plugin, with every grant and no policy.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anstyle::Style;
use anyhow::{Result, anyhow};
use callgate_gate::{as_source, sample_input};
use callgate_mcp::{Bounds, Json, ToolCall};
use callgate_policy::{Call, Caller, Decision, Grant, Stage, Verdict, accepts_settings, plugin_charges};
use callgate_sandbox::{Hook, Run};
use clap::Args;
use serde_json::json;

use super::examine::{Opened, describe, open};
use crate::commands::check::{json_value, object};
use crate::state::StateArgs;
use crate::terminal::{BAD, DIM, GOOD, WARY, paint, say};

const GRANTS: [Grant; 4] = [Grant::RewriteArguments, Grant::RewriteResult, Grant::Limits, Grant::State];

#[derive(Args)]
#[command(after_help = "Exits with 0 for allow, 1 for deny or a failure, and 3 for require_approval.")]
pub(crate) struct RunArgs {
    /// A .wasm or .wat file, or the name of a bundled plugin
    file: PathBuf,

    /// The tool's name
    #[arg(default_value = "tool")]
    tool: String,

    /// Its arguments, as a JSON object
    #[arg(value_name = "ARGS_JSON", default_value = "{}", value_parser = object)]
    arguments: Json,

    /// The plugin's settings
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = json_value)]
    settings: Json,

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

pub(super) async fn run(args: RunArgs, state: &StateArgs) -> Result<ExitCode> {
    let call = ToolCall::new(&args.tool, args.arguments).map_err(anyhow::Error::msg)?;
    let (hook, stage) = if args.result.is_some() {
        (Hook::Inspect, Stage::Inspect)
    } else {
        (Hook::Evaluate, Stage::Evaluate)
    };
    let input = sample_input(&call, args.state, args.result);
    let now = input.get("time_ms").and_then(|time| time.as_u64()).unwrap_or_default();

    let started = Instant::now();
    let Opened { plugin, code, .. } = open(&args.file, args.settings, state)?;
    let Run { output, mut logs, .. } = plugin.call(Hook::Configure, "", now).await;
    let configured = output.map_err(|failure| format!("while starting, {failure}"));
    let configured = configured
        .and_then(|answer| accepts_settings(answer).map_err(|why| format!("it refuses its settings: {why}")));
    let load_ms = started.elapsed().as_millis();
    if !describe(&plugin).await?.hooks.contains(&hook) {
        return Err(anyhow!("the plugin has no `{}`", hook.name()));
    }
    if args.repeat.is_some() && plugin.lacks_snapshot() {
        plugin.take_snapshot(as_source(code));
    }

    let mut run = plugin.measure(hook, input.text().into(), now).await;
    let mut times = vec![run.elapsed];
    for _ in 1..args.repeat.unwrap_or(1) {
        times.push(plugin.measure(hook, input.text().into(), now).await.elapsed);
    }
    times.sort_unstable();
    let time_us = times.get(times.len() / 2).map_or(0.0, |time| time.as_nanos() as f64 / 1000.0);
    logs.append(&mut run.logs);
    let outcome = configured.and(run.output.map_err(|failure| failure.to_string())).and_then(|output| {
        let Verdict { decision, arguments, limits, .. } = Verdict::parse(output.clone(), stage, &GRANTS)?;
        if let Some(arguments) = arguments {
            call.clone()
                .with_arguments(arguments, Bounds::default())
                .map_err(|cause| format!("its arguments are refused: {cause}"))?;
        }
        let sample = Call {
            tool: call.name(),
            arguments: call.arguments(),
            caller: &Caller::anonymous(),
            session: "",
            category: None,
        };
        plugin_charges("", &limits.unwrap_or_else(Json::null), &sample, false)?;
        Ok((decision, serde_json::from_slice::<Json>(&output).map_err(|error| error.to_string())?))
    });
    let (style, word, status) = match outcome {
        Ok((Decision::Allow, _)) => (GOOD, "allow", 0),
        Ok((Decision::Deny, _)) => (BAD, "deny", 1),
        Ok((Decision::RequireApproval, _)) => (WARY, "require_approval", 3),
        Err(_) => (BAD, "failed", 1),
    };

    let level = |line: &callgate_sandbox::LogLine| format!("{:?}", line.level).to_lowercase();
    if args.json {
        let logs: Vec<_> = logs.iter().map(|line| json!({"level": level(line), "text": line.text})).collect();
        let facts = json!({"error": outcome.as_ref().err(), "logs": logs, "time_us": time_us, "memory_bytes": run.memory, "load_ms": load_ms});
        say!(
            "{}",
            Json::from(facts).with("verdict", outcome.map_or_else(|_| Json::null(), |(_, verdict)| verdict))
        )?;
    } else {
        for line in &logs {
            say!("{} {}", paint(DIM, format!("{:>5}", level(line))), paint(Style::new(), &line.text))?;
        }
        say!(
            "{} {}",
            paint(style, word),
            paint(Style::new(), outcome.map_or_else(|cause| cause, |(_, verdict)| verdict.to_string()))
        )?;
        say!(
            "{}",
            paint(
                DIM,
                format!("{time_us:.0} µs, {} KiB of memory, loaded in {load_ms} ms", run.memory >> 10)
            )
        )?;
    }
    Ok(status.into())
}
