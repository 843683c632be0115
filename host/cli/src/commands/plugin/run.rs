//! `plugin run`: one call to one plugin, with every grant and no policy.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anstyle::Style;
use anyhow::{Result, anyhow};
use callgate_gate::{InputKind, as_source, sample_input};
use callgate_mcp::{Bounds, ItemKind, Json};
use callgate_policy::{
    Call, Caller, Decision, Grant, Item, Stage, Verdict, accepts_settings, plugin_charges,
};
use callgate_sandbox::{Hook, Run};
use clap::Args;
use serde_json::json;

use super::examine::{Opened, describe, open};
use crate::commands::request::{Request, json_value, object};
use crate::state::StateArgs;
use crate::terminal::{self, BAD, DIM, GOOD, WARY, paint, say};

const GRANTS: [Grant; 4] = [Grant::RewriteArguments, Grant::RewriteResult, Grant::Limits, Grant::State];

#[derive(Args)]
#[command(after_help = "Exits with 0 for allow, 1 for deny or a failure, and 3 for require_approval.")]
pub(crate) struct RunArgs {
    /// A .wasm or .wat file, or the name of a bundled plugin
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
    let operation = request.operation().map_err(anyhow::Error::msg)?;
    let (hook, stage) = if args.result.is_some() {
        (Hook::Inspect, Stage::Inspect)
    } else {
        (Hook::Evaluate, Stage::Evaluate)
    };
    let input = sample_input(&operation, args.state, args.result);
    let now = input.get("time_ms").and_then(|time| time.as_u64()).unwrap_or_default();

    let started = Instant::now();
    let Opened { plugin, code, .. } = open(&args.file, Some(args.settings), state)?;
    let Run { output, mut logs, .. } = plugin.call(Hook::Configure, "", now).await;
    let configured = output.map_err(|failure| format!("while starting, {failure}"));
    let configured = configured
        .and_then(|answer| accepts_settings(answer).map_err(|why| format!("it refuses its settings: {why}")));
    let load_ms = started.elapsed().as_millis();
    let description = describe(&plugin).await?;
    if !description.hooks.contains(&hook) {
        return Err(anyhow!("the plugin has no `{}`", hook.name()));
    }
    if !description
        .judges
        .iter()
        .any(|judged| matches!(judged, InputKind::Item(kind) if *kind == request.kind))
    {
        let kind = request.kind.as_str();
        return Err(anyhow!(
            "the plugin does not judge {kind}s: the `judges` of its `describe` lacks \"{kind}\""
        ));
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
            operation
                .clone()
                .with_arguments(arguments, Bounds::default())
                .map_err(|cause| format!("its arguments are refused: {cause}"))?;
        }
        let sample = Call {
            item: Item { kind: request.kind, name: operation.name(), server: None },
            arguments: operation.arguments(),
            caller: &Caller::anonymous(),
            session: "",
            category: None,
            time_ms: 0,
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
