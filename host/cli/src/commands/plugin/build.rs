//! `plugin build`: compiles a project, runs its cases on the new module, and only then puts that in place.

mod toolchain;
mod watch;

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use callgate_gate::{LoadError, Loader};
use clap::Args;

use self::toolchain::Toolchain;
use self::watch::Watcher;
use super::recipe::{CASES, Manifest, POLICY, Recipe, STAGING, Sdk};
use crate::commands::test;
use crate::state::StateArgs;
use crate::terminal::{self, BOLD, DIM, GOOD, count, paint, say, warn};

#[derive(Args)]
#[command(
    after_help = "Writes DIR/NAME.wasm. A build that fails, or that fails a case in DIR/cases.yaml, leaves the \
    last module in place."
)]
pub(crate) struct BuildArgs {
    /// The project that `callgate plugin new` made
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// Build again whenever a source, the policy, its data or its cases change
    #[arg(long)]
    watch: bool,

    /// Replace the module without running the project's cases
    #[arg(long)]
    skip_cases: bool,
}

struct Project<'a> {
    args: &'a BuildArgs,
    state: &'a StateArgs,
    /// An absolute path.
    folder: PathBuf,
    /// The name of the file to make.
    module: String,
    recipe: Recipe,
    /// The files that the policy read when it was last loaded, as absolute paths.
    policy_files: Vec<PathBuf>,
}

pub(crate) async fn run(args: &BuildArgs, state: &StateArgs) -> Result<ExitCode> {
    let manifest = Manifest::read(&args.dir)?;
    let mut project = Project {
        args,
        state,
        folder: path::absolute(&args.dir)?,
        module: format!("{}.wasm", manifest.name),
        recipe: Sdk::find(&manifest.language)?.recipe(&manifest.name)?,
        policy_files: Vec::new(),
    };
    if !args.watch {
        project.build().await?;
        return Ok(ExitCode::SUCCESS);
    }
    let state_folder = state.folder().ok().and_then(|folder| path::absolute(folder).ok());
    let mut watcher = Watcher::start(&project.folder, &project.recipe.edit, state_folder);
    loop {
        if let Err(error) = project.build().await {
            terminal::error(&error);
        }
        watcher.wait_for_edit(&project.policy_files)?;
    }
}

impl Project<'_> {
    async fn build(&mut self) -> Result<()> {
        if self.recipe.build.is_empty() {
            return self.check_source().await;
        }
        let started = Instant::now();
        // Inside the project, so that a rename puts the module in place and no proxy reads half of it.
        let staging = self.folder.join(STAGING);
        let staging = fs::create_dir_all(&staging)
            .and_then(|()| tempfile::tempdir_in(&staging))
            .with_context(|| format!("cannot write in {}", staging.display()))?;
        let (staged, module) = (staging.path().join(&self.module), self.folder.join(&self.module));
        Toolchain { folder: &self.folder, recipe: &self.recipe }.compile(&staged)?;

        if self.has_cases() {
            let loader = self.loader().substituting(module.clone(), staged.clone());
            if let Err(cause) = self.run_cases(loader).await {
                bail!(
                    "{} was not written, because {cause:#}. To build without the cases, add --skip-cases",
                    self.module
                );
            }
            if !self.policy_files.contains(&staged) {
                warn(&format!(
                    "{POLICY} does not name {}, so its cases did not try the new module",
                    self.module
                ));
            }
        }
        fs::rename(&staged, &module).with_context(|| format!("cannot replace {}", module.display()))?;

        let size = fs::metadata(module)?.len();
        let figures = format!("({} KB, {:.1} s)", size.div_ceil(1000), started.elapsed().as_secs_f64());
        // A reader that has left does not undo the build.
        _ = say!("{} Built {} {}", paint(GOOD, "✓"), paint(BOLD, &self.module), paint(DIM, figures));
        Ok(())
    }

    /// For a language that has no build, because a proxy reads the source itself.
    async fn check_source(&mut self) -> Result<()> {
        let mut loader = self.loader();
        if self.has_cases() {
            self.run_cases(loader).await?;
        } else {
            let loaded = loader.load().await;
            self.note_files(&loader);
            loaded.map_err(|error| with_problems_shown(error.into()))?;
        }
        _ = say!("{} {} loads, and needs no build", paint(GOOD, "✓"), paint(BOLD, &self.recipe.edit));
        Ok(())
    }

    fn has_cases(&self) -> bool {
        !self.args.skip_cases && self.folder.join(CASES).exists()
    }

    fn loader(&self) -> Loader {
        self.state.loader(&self.as_given(POLICY))
    }

    /// A file of the project, by the path that the user would write.
    fn as_given(&self, name: &str) -> PathBuf {
        if self.args.dir == Path::new(".") { name.into() } else { self.args.dir.join(name) }
    }

    async fn run_cases(&mut self, mut loader: Loader) -> Result<()> {
        let results = test::run_files(&mut loader, &[self.as_given(CASES)], self.state).await;
        self.note_files(&loader);
        let results = results.map_err(with_problems_shown)?;
        _ = results.show_failed();
        let total = count(results.total(), "case", "cases");
        ensure!(
            results.failed() == 0,
            "{} of {total} failed. If you changed what the plugin should decide, change {CASES} to match; \
             otherwise fix {}",
            results.failed(),
            self.recipe.edit
        );
        _ = say!("{} {total} passed", paint(GOOD, "✓"));
        Ok(())
    }

    fn note_files(&mut self, loader: &Loader) {
        self.policy_files = loader.files().filter_map(|file| path::absolute(file).ok()).collect();
    }
}

/// Prints the mistakes in a policy or its cases with their lines, and returns an error that refers to them.
fn with_problems_shown(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(LoadError::Invalid(problems)) => {
            terminal::problems(problems);
            anyhow::anyhow!("the plugin cannot be tried under {POLICY}. Fix the mistakes above")
        }
        _ => error,
    }
}
