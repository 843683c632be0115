//! `plugin build`: drives a language's toolchain, as its recipe says.

mod watch;

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;

use self::watch::Sources;
use super::recipe::{BuildStep, Manifest, Recipe, STAGING, Sdk};
use crate::terminal::{self, BOLD, DIM, GOOD, paint, say};

#[derive(Args)]
#[command(after_help = "Writes DIR/NAME.wasm. A build that fails leaves the last module in place.")]
pub(crate) struct BuildArgs {
    /// The project that `callgate plugin new` made
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// Build again whenever a file changes
    #[arg(long)]
    watch: bool,
}

pub(crate) fn run(args: &BuildArgs) -> Result<ExitCode> {
    let manifest = Manifest::read(&args.dir)?;
    let project = Project {
        folder: path::absolute(&args.dir)?,
        module: format!("{}.wasm", manifest.name),
        recipe: Sdk::find(&manifest.language)?.recipe(&manifest.name)?,
    };
    if !args.watch {
        project.build()?;
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        // Read first, so that an edit made during the build is not missed.
        let sources = Sources::read(&project.folder);
        if let Err(error) = project.build() {
            terminal::error(&error);
        }
        say!("{}", paint(DIM, "Watching for changes. Ctrl-C stops."))?;
        sources.wait_for_change(&project.folder);
    }
}

struct Project {
    folder: PathBuf,
    /// The name of the file to make.
    module: String,
    recipe: Recipe,
}

impl Project {
    fn build(&self) -> Result<()> {
        let started = Instant::now();
        for need in &self.recipe.needs {
            let program = &need.program;
            ensure!(self.locate(program).is_some(), "`{program}` is not on the PATH. {}", need.install);
        }

        // Inside the project, so that a rename puts the module in place and no proxy reads half of it.
        let staging = self.folder.join(STAGING);
        let staging = fs::create_dir_all(&staging)
            .and_then(|()| tempfile::tempdir_in(&staging))
            .with_context(|| format!("cannot write in {}", staging.display()))?;
        let out = staging.path().join(&self.module);
        for step in &self.recipe.build {
            if step.unless.as_ref().is_none_or(|path| !self.folder.join(path).exists()) {
                self.run_step(step, &out)?;
            }
        }
        let size = self.install(&out)?;

        let figures = format!("({} KB, {:.1} s)", size.div_ceil(1000), started.elapsed().as_secs_f64());
        // A reader that has left does not undo the build.
        _ = say!("{} Built {} {}", paint(GOOD, "✓"), paint(BOLD, &self.module), paint(DIM, figures));
        Ok(())
    }

    fn run_step(&self, step: &BuildStep, out: &Path) -> Result<()> {
        let (program, arguments) = step.run.split_first().context("a step of the recipe is empty")?;
        let hint = step.hint.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
        let file = self.locate(program).with_context(|| format!("`{program}` was not found{hint}"))?;
        let fill = |word: &str| word.replace("{out}", &out.to_string_lossy());

        _ = say!("{}", paint(DIM, format!("$ {}", step.run.join(" ").replace("{out}", &self.module))));
        let status = Command::new(file)
            .args(arguments.iter().map(|word| fill(word)))
            .current_dir(&self.folder)
            // The user's own choice would leave the recipe's `output` missing or, worse, stale.
            .env("CARGO_TARGET_DIR", self.folder.join("target"))
            .envs(step.env.iter().map(|(key, value)| (key, fill(value))))
            .stdin(Stdio::null())
            .status()
            .with_context(|| format!("cannot start `{program}`"))?;
        ensure!(status.success(), "`{program}` failed ({status}){hint}");
        Ok(())
    }

    /// Puts the new module in place, and returns its size.
    fn install(&self, out: &Path) -> Result<u64> {
        if let Some(output) = &self.recipe.output {
            fs::copy(self.folder.join(output), out)
                .with_context(|| format!("the toolchain did not write {output}"))?;
        }
        let mut magic = [0; 4];
        let read = File::open(out).and_then(|mut file| file.read_exact(&mut magic));
        ensure!(read.is_ok() && magic == *b"\0asm", "the toolchain wrote no WebAssembly module");

        let module = self.folder.join(&self.module);
        fs::rename(out, &module).with_context(|| format!("cannot replace {}", module.display()))?;
        Ok(fs::metadata(module)?.len())
    }

    /// A program's file: in the project if its name is a path, and otherwise on the PATH.
    fn locate(&self, program: &str) -> Option<PathBuf> {
        let folders: Vec<PathBuf> = if program.contains('/') {
            vec![self.folder.clone()]
        } else {
            env::split_paths(&env::var_os("PATH")?).collect()
        };
        path::absolute(callgate_os::places::find_program(program.as_ref(), folders)?).ok()
    }
}

#[cfg(test)]
mod tests;
