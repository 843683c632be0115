//! `test`: takes cases through the real gate, with no server.

mod case_result;
mod difference;
mod report;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use callgate_gate::{Folders, LoadError, Loader, PolicySnapshot, Simulator, TestCase};
use callgate_mcp::{ItemKind, printable, shorten};
use callgate_policy::{Effect, MAX_FILE_BYTES, Policy, Problems, RuleId, TestCaseSpec};
use clap::Args;

use self::case_result::CaseResult;
use crate::args::PolicyArgs;
use crate::commands::assumed;
use crate::commands::request::Request;
use crate::files::read_capped;
use crate::state::StateArgs;
use crate::terminal;

const MAX_NAMES_BYTES: usize = 1000;

#[derive(Args)]
#[command(after_help = "Exits with 0 if every case passes, and 1 if not.\n\n\
    A file is a list of cases, such as:\n  - {tool: read_file, arguments: {path: a.txt}, expect: allow}\n  \
    - {resource: \"file:///etc/passwd\", expect: deny}")]
pub(crate) struct TestArgs {
    #[command(flatten)]
    policy: PolicyArgs,

    /// Files of cases, in YAML or JSON. Each starts with no counters and no state
    #[arg(value_name = "CASES", required = true)]
    files: Vec<PathBuf>,

    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

/// What became of every case.
pub(crate) struct Results {
    cases: Vec<CaseResult>,
    unreached: Unreached,
}

/// The rules and plugins that no case has reached so far.
struct Unreached {
    /// Each with its name, and its file's if the policy has several.
    rules: BTreeSet<(RuleId, String, Option<String>)>,
    plugins: Vec<String>,
}

pub(crate) async fn run(args: TestArgs, state: &StateArgs) -> Result<ExitCode> {
    let results = run_files(&mut state.loader(&args.policy.config), &args.files, state).await?;
    // A reader that has left must not turn a failure into success.
    _ = if args.json { report::json(&results) } else { report::text(&results) };
    Ok(if results.failed() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs each file of cases against a fresh copy of the loader's policy.
pub(crate) async fn run_files(loader: &mut Loader, paths: &[PathBuf], state: &StateArgs) -> Result<Results> {
    let snapshot = loader.load().await?;
    terminal::problems(&snapshot.policy().warnings());
    let mut files = paths.iter().map(|path| read(path, snapshot.policy())).collect::<Result<Vec<_>>>()?;
    assume_servers(&mut files, &snapshot, loader.path(), state);

    let (mut unreached, mut results) = (Unreached::all_of(&snapshot), Vec::new());
    let mut loaded = Some(snapshot);
    for cases in files {
        let snapshot = match loaded.take() {
            Some(snapshot) => snapshot,
            None => loader.load().await?,
        };
        let simulator = Simulator::new(snapshot)?;
        for (case, test_case) in cases {
            let result = CaseResult::of(case, test_case, &simulator).await;
            unreached.remove_reached(&result);
            results.push(result);
        }
    }
    Ok(Results { cases: results, unreached })
}

fn read(path: &Path, policy: &Policy) -> Result<Vec<(TestCaseSpec, TestCase)>> {
    let bytes =
        read_capped(path, MAX_FILE_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
    let cases =
        TestCaseSpec::parse_all(&path.to_string_lossy(), &bytes, policy).map_err(LoadError::Invalid)?;
    let (mut ready, mut problems) = (Vec::new(), Vec::new());
    for case in cases {
        match test_case(&case, policy) {
            Ok(test_case) => ready.push((case, test_case)),
            Err(cause) => problems.push(case.location.problem("no client can make this call", &cause)),
        }
    }
    if problems.is_empty() {
        Ok(ready)
    } else {
        Err(LoadError::Invalid(Problems::from_iter(problems)).into())
    }
}

/// Takes from the catalog the servers' folders, and the categories that neither a case nor a pin gives.
fn assume_servers(
    files: &mut [Vec<(TestCaseSpec, TestCase)>],
    snapshot: &PolicySnapshot,
    policy_file: &Path,
    state: &StateArgs,
) {
    let (records, mut guessed) = (LazyCell::new(|| assumed::scanned(state)), BTreeSet::new());
    for (case, test_case) in files.iter_mut().flatten() {
        let (server, tool) = (test_case.server.as_deref(), test_case.operation.name());
        if snapshot.reads_folders() {
            test_case.folders = assumed::folders(snapshot.policy(), policy_file, &records, server, tool);
        }
        if case.kind == ItemKind::Tool
            && test_case.category.is_none()
            && snapshot.lacks_category(server, tool)
        {
            test_case.category = assumed::category(&records, server, tool);
            if test_case.category.is_none() {
                guessed.insert(case.item.clone());
            }
        }
    }
    // Plugins are shown the category too, but few read it, so they alone earn no warning.
    if !guessed.is_empty() && has_categories(snapshot.policy()) {
        let names = Vec::from_iter(guessed).join(", ");
        tracing::warn!(
            "classed by name alone, so the proxy may decide otherwise: {}; scan or pin the server, or give `category`",
            printable(&shorten(&names, MAX_NAMES_BYTES))
        );
    }
}

fn test_case(case: &TestCaseSpec, policy: &Policy) -> Result<TestCase, String> {
    let request = Request { kind: case.kind, name: case.item.clone(), arguments: case.arguments.clone() };
    let (server, operation) = request.route(policy, case.server.as_deref(), &case.caller)?;
    Ok(TestCase {
        operation,
        server,
        caller: Arc::new(case.caller.clone()),
        // No two callers share a session.
        session: format!("{}:{}", case.caller.id, case.session.as_deref().unwrap_or_default()),
        call_id: None,
        category: case.category,
        folders: Folders::default(),
        time_ms: case.time_ms,
        taken_ms: case.time_ms,
        approved: case.approved,
        paid: false,
        found: Some(case.found.clone()),
    })
}

impl Results {
    pub(crate) fn total(&self) -> usize {
        self.cases.len()
    }

    pub(crate) fn failed(&self) -> usize {
        self.cases.iter().filter(|result| !result.passed()).count()
    }

    pub(crate) fn show_failed(&self) -> std::io::Result<()> {
        self.cases.iter().filter(|result| !result.passed()).try_for_each(report::case_text)
    }
}

impl Unreached {
    fn all_of(snapshot: &PolicySnapshot) -> Self {
        let file = |id: RuleId| snapshot.policy().file_name(Some(id.file)).map(str::to_owned);
        Self {
            rules: snapshot.policy().rules().map(|(id, name)| (id, name.to_owned(), file(id))).collect(),
            plugins: snapshot.plugin_names().map(|name| printable(name).into_owned()).collect(),
        }
    }

    fn remove_reached(&mut self, result: &CaseResult) {
        self.rules.retain(|(id, ..)| !result.reached.contains(id));
        self.plugins.retain(|name| {
            !result.steps.iter().any(|(step, _)| step.subject == *name && step.effect != Effect::Skip)
        });
    }
}

fn has_categories(policy: &Policy) -> bool {
    policy.has_categories(None)
        || policy.servers().iter().any(|server| policy.has_categories(Some(&server.alias)))
}
