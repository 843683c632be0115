//! `plugin inspect` and `plugin list`: what a plugin is, before it is trusted with anything.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anstyle::Style;
use anyhow::{Context, Result, anyhow};
use callgate_gate::{BUNDLED, Description, as_source, read_module};
use callgate_mcp::Json;
use callgate_sandbox::{Budget, Plugin, Sandbox};
use clap::Args;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::state::StateArgs;
use crate::terminal::{BOLD, DIM, paint, say};

/// A policy's default budget, with enough output to rewrite the largest message.
const BUDGET: Budget = Budget { time: Duration::from_millis(250), memory: 128 << 20, output: 65 << 20 };

#[derive(Args)]
pub(crate) struct InspectArgs {
    /// A .wasm or .wat file, or the name of a bundled plugin
    file: PathBuf,

    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

pub(super) struct Opened {
    pub(super) plugin: Arc<Plugin>,
    pub(super) code: Vec<u8>,
    hash: [u8; 32],
}

/// Without settings, the plugin can only describe itself.
pub(super) fn open(file: &Path, settings: Option<Json>, state: &StateArgs) -> Result<Opened> {
    let code = match BUNDLED.iter().find(|(name, _)| file == Path::new(name) && !file.is_file()) {
        Some((_, code)) => code.to_vec(),
        None => read_module(file).with_context(|| format!("cannot read {file:?}"))?,
    };
    let hash = Sha256::digest(&code).into();
    let module = Sandbox::new(&state.sandbox())?.load(hash, || Ok(as_source(code.clone())));
    let module = module.with_context(|| format!("{file:?} cannot be used"))?;
    let plugin = match settings {
        Some(settings) => Plugin::new(module, settings, BUDGET),
        None => Plugin::unconfigured(module, BUDGET),
    };
    Ok(Opened { plugin, code, hash })
}

pub(super) async fn describe(plugin: &Arc<Plugin>) -> Result<Description> {
    Description::of(plugin).await.map_err(|cause| anyhow!("the plugin cannot be used: {cause}"))
}

pub(super) async fn inspect(args: &InspectArgs, state: &StateArgs) -> Result<ExitCode> {
    let Opened { plugin, code, hash } = open(&args.file, None, state)?;
    let about = describe(&plugin).await?;
    let facts = json!({
        "name": about.name,
        "version": about.version,
        "description": about.description,
        "kind": plugin.module().kind(),
        "size": code.len(),
        "sha256": hex::encode(hash),
        "hooks": about.hooks.iter().map(|hook| hook.name()).collect::<Vec<_>>(),
        "judges": about.judges.iter().map(|kind| kind.as_str()).collect::<Vec<_>>(),
        "needs": about.needs.iter().map(|grant| grant.as_str()).collect::<Vec<_>>(),
        "imports": plugin.module().imports(),
    });
    let facts = Json::from(facts);
    if args.json {
        say!("{}", facts.with("settings_schema", about.settings_schema.unwrap_or_else(Json::null)))?;
        return Ok(ExitCode::SUCCESS);
    }
    let plain = |value: &Json| value.as_str().map_or_else(|| value.to_string(), Into::into);
    for (key, value) in facts.members().filter(|(_, value)| !value.is_null()) {
        let text = match value.text() {
            "[]" => "none".into(),
            list if list.starts_with('[') => {
                value.elements().map(|item| plain(&item)).collect::<Vec<_>>().join(", ")
            }
            _ => plain(&value),
        };
        say!("{} {}", paint(DIM, format!("{:12}", plain(&key))), paint(Style::new(), text))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn list(state: &StateArgs) -> Result<ExitCode> {
    for (name, _) in BUNDLED {
        let about = describe(&open(Path::new(name), None, state)?.plugin).await?;
        say!("{} {}", paint(BOLD, format!("{name:15}")), about.description.unwrap_or_default())?;
    }
    say!("\nUse one with `plugins: [{{builtin: NAME, settings: {{...}}}}]`.")?;
    Ok(ExitCode::SUCCESS)
}
