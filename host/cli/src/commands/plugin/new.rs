//! `plugin new`: a project with a starter policy and its own copy of the SDK.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::recipe::{GENERATED, MANIFEST, Manifest, Recipe, Sdk, parse_name, renamed};
use crate::terminal::{BOLD, DIM, GOOD, paint, say};

/// The text of each file of a project, by its path there.
type Files = BTreeMap<String, String>;

#[derive(Args)]
#[command(after_help = "Example: callgate plugin new spend-cap --lang python")]
pub(crate) struct NewArgs {
    /// The plugin's name, and that of the folder to make
    #[arg(value_parser = parse_name)]
    name: String,

    /// rust, go, c, zig, assemblyscript (as), javascript (js) or python (py)
    #[arg(long = "lang", alias = "language", value_name = "LANGUAGE", value_parser = Sdk::find)]
    sdk: Sdk,
}

pub(crate) fn run(args: &NewArgs) -> Result<ExitCode> {
    let name = args.name.as_str();
    let recipe = args.sdk.recipe(name)?;
    create(Path::new(name), &files(name, args.sdk)?)?;
    say!("{} Made {}, a plugin in {}. Next:\n", paint(GOOD, "✓"), paint(BOLD, name), args.sdk.language)?;
    show_next_steps(name, &recipe)?;
    Ok(ExitCode::SUCCESS)
}

fn files(name: &str, sdk: Sdk) -> Result<Files> {
    let mut files: Files =
        sdk.files.iter().map(|(path, text)| (renamed(path, name), renamed(text, name))).collect();
    files.insert(MANIFEST.into(), serde_json::to_string_pretty(&Manifest::new(name, sdk))? + "\n");
    files.insert("policy.yaml".into(), policy(name));
    let ignored = files.entry(".gitignore".into()).or_default();
    *ignored += &format!("/{name}.wasm\n{}/\n", GENERATED.join("/\n"));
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
    # may: [state]            # also limits, rewrite_arguments and rewrite_result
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
    say!("  {}", paint(DIM, format!("# Write your policy in {}, then:", recipe.edit)))?;
    say!("  callgate plugin build")?;
    if let Some(test) = &recipe.test {
        say!("  {test}")?;
    }
    let arguments = r#"{"command": "rm -rf build"}"#;
    say!("  callgate plugin run {name}.wasm run_command '{arguments}'")?;
    say!("  callgate -c policy.yaml -- YOUR_SERVER")
}

#[cfg(test)]
mod tests;
