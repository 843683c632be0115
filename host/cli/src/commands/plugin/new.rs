//! `plugin new`: a project with a starter policy and its own copy of the SDK.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::recipe::{CASES, GENERATED, MANIFEST, Manifest, POLICY, Recipe, Sdk, parse_name, renamed};
use crate::terminal::{BOLD, DIM, GOOD, paint, say};

/// What every SDK's starter policy decides.
const STARTER_CASES: &str = r#"# `callgate plugin build` runs these under policy.yaml, and keeps the last module if one fails.
# They describe the starter plugin, so change them as you change what it decides.
- name: an ordinary command runs
  tool: run_command
  arguments: {command: ls -la}
  expect: allow

- name: a recursive delete is denied
  tool: run_command
  arguments: {command: rm -rf build}
  expect: deny
"#;

/// The text of each file of a project, by its path there.
type Files = BTreeMap<String, String>;

#[derive(Args)]
#[command(after_help = "Example: callgate plugin new spend-cap --lang python")]
pub(crate) struct NewArgs {
    /// The plugin's name, and that of the folder to make
    #[arg(value_parser = parse_name)]
    name: String,

    /// rust, go, c, zig, assemblyscript (as), javascript (js), typescript (ts), python (py), rego or cedar
    #[arg(long = "lang", alias = "language", value_name = "LANGUAGE", value_parser = Sdk::find)]
    sdk: Sdk,
}

pub(crate) fn run(args: &NewArgs) -> Result<ExitCode> {
    let name = args.name.as_str();
    let recipe = args.sdk.recipe(name)?;
    create(Path::new(name), &files(name, args.sdk, &recipe)?)?;
    say!("{} Made {}, a plugin in {}. Next:\n", paint(GOOD, "✓"), paint(BOLD, name), args.sdk.language)?;
    show_next_steps(name, &recipe)?;
    Ok(ExitCode::SUCCESS)
}

fn files(name: &str, sdk: Sdk, recipe: &Recipe) -> Result<Files> {
    let mut files: Files =
        sdk.files.iter().map(|(path, text)| (renamed(path, name), renamed(text, name))).collect();
    files.insert(MANIFEST.into(), serde_json::to_string_pretty(&Manifest::new(name, sdk))? + "\n");
    files.entry(POLICY.into()).or_insert_with(|| policy(name));
    files.entry(CASES.into()).or_insert_with(|| STARTER_CASES.into());
    if !recipe.build.is_empty() {
        let ignored = files.entry(".gitignore".into()).or_default();
        *ignored += &format!("/{name}.wasm\n{}/\n", GENERATED.join("/\n"));
    }
    Ok(files)
}

fn policy(name: &str) -> String {
    format!(
        r#"# To enforce this: callgate -c policy.yaml -- YOUR_SERVER
# A running proxy takes up each new build.
version: "1"

plugins:
  - name: "{name}"
    path: {name}.wasm
    # tools: [run_command]    # every tool when absent
    # settings: {{}}
    # data: {{customers: customers.csv}}
    # may: [state]            # also limits, real_paths, rewrite_arguments and rewrite_result
"#
    )
}

/// Makes the whole project or none of it, in a folder that was not there before.
fn create(project: &Path, files: &Files) -> Result<()> {
    match fs::create_dir(project) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} already exists; choose another name, or move it away", project.display())
        }
        made => made.with_context(|| format!("cannot make the folder {}", project.display()))?,
    }
    let written = files.iter().try_for_each(|(path, text)| {
        let path = project.join(path);
        fs::create_dir_all(path.parent().unwrap_or(project))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))
    });
    if written.is_err() {
        _ = fs::remove_dir_all(project);
    }
    written
}

fn show_next_steps(name: &str, recipe: &Recipe) -> io::Result<()> {
    say!("  cd {name}")?;
    say!(
        "  {}",
        paint(DIM, format!("# Write your policy in {} and its cases in {CASES}, then:", recipe.edit))
    )?;
    let is_built = !recipe.build.is_empty();
    if is_built {
        say!("  callgate plugin build")?;
    }
    if let Some(test) = &recipe.test {
        say!("  {test}")?;
    }
    if is_built {
        let arguments = r#"{"command": "rm -rf build"}"#;
        say!("  callgate plugin run {name}.wasm run_command '{arguments}'")?;
    }
    say!("  callgate -c policy.yaml -- YOUR_SERVER")
}

#[cfg(test)]
mod tests;
