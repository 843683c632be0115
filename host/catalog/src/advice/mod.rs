//! Chooses how the recommended policy handles one tool.

mod exceptions;
mod inputs;
#[cfg(test)]
mod tests;

use callgate_mcp::Json;
use callgate_policy::{Category, Class, Risk, Vocabulary, classify};
use serde::{Deserialize, Serialize};

pub use self::exceptions::{Exception, Trigger};
pub(crate) use self::inputs::Inputs;

const MAX_EXCEPTIONS: usize = 8;
/// How much of a description says what the tool is, before examples begin.
const OPENING_WORDS: usize = 12;
const BROWSERS: Vocabulary = Vocabulary("browser playwright puppeteer page tab");
const BROWSER_ACTIONS: Vocabulary = Vocabulary(
    "navigate click hover type fill press select scroll drag resize wait dialog tab close screenshot snapshot new mouse emulate",
);
const TRANSFERS: Vocabulary = Vocabulary("upload send post import attach");
/// With one of these arguments, a path is in a service and not on this machine.
const HOSTED: Vocabulary = Vocabulary("owner project_id bucket site_id drive_id");
const QUERIES: Vocabulary = Vocabulary("run execute exec query read select explain");

/// How the recommended policy handles a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    /// What its calls get.
    pub handling: Handling,
    /// The arguments that make a call wait all the same.
    pub exceptions: Vec<Exception>,
    /// Whether it takes a command, at any depth.
    pub takes_command: bool,
    /// Whether it may take SQL, at any depth.
    pub takes_sql: bool,
}

/// What a tool's calls get, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    /// They run, since they only read.
    Read,
    /// They run if path-guard passes the files that they change.
    Edit,
    /// They run if url-guard passes where they go.
    Browse,
    /// They run, within a rate limit.
    Write,
    /// They run if sql-guard passes their statements.
    Sql,
    /// They run if shell-guard passes their commands.
    Command,
    /// They wait for a person.
    #[default]
    Approval,
}

impl Advice {
    /// `class` is the class of `tool`, and `inputs` are its arguments.
    pub(crate) fn new(tool: &Json, class: &Class, inputs: &Inputs) -> Self {
        let handling = handling(tool, class, inputs);
        let exceptions = exceptions::find(handling, inputs);
        let can_be_written =
            exceptions.len() <= MAX_EXCEPTIONS && exceptions.iter().all(Exception::has_plain_key);
        let (handling, exceptions) = if can_be_written { (handling, exceptions) } else { Default::default() };
        Self {
            handling,
            exceptions,
            takes_command: class.category != Category::Read && inputs.takes_command(),
            takes_sql: inputs.may_take_sql(),
        }
    }
}

fn handling(tool: &Json, class: &Class, inputs: &Inputs) -> Handling {
    // Servers mark every edit and click as destructive, so for those only the definition's words count.
    let by_words = classify(&tool.without("annotations"));
    let is_ordinary = |class: &Class| class.risk < Risk::High;
    let hint = |name| tool.at(&["annotations", name]).and_then(|hint| hint.as_bool());
    match (class.category, by_words.category) {
        (Category::Execute, _) if is_shell(inputs) => Handling::Command,
        (_, Category::Destructive | Category::Financial) => Handling::Approval,
        (category, _) if category != Category::Read && inputs.takes_command() => Handling::Approval,
        (_, Category::Execute) if is_query(inputs) => Handling::Sql,
        (Category::Execute, _)
            if class.risk < Risk::Critical && runs_a_read(inputs, hint("readOnlyHint")) =>
        {
            Handling::Read
        }
        (Category::Read, _) if is_ordinary(class) => Handling::Read,
        (Category::Other, _) if is_ordinary(class) && exceptions::pipeline(inputs).is_some() => {
            Handling::Read
        }
        _ if is_browsing(&by_words, inputs) => Handling::Browse,
        (_, Category::Write) if is_ordinary(&by_words) && is_edit(inputs) => Handling::Edit,
        _ if !is_ordinary(class) => Handling::Approval,
        (Category::Write, _) => Handling::Write,
        // A hint decides only where nothing else in the definition speaks.
        _ if !class.is_unexplained() => Handling::Approval,
        _ if hint("readOnlyHint") == Some(true) => Handling::Read,
        _ if hint("destructiveHint") == Some(false) => Handling::Write,
        _ => Handling::Approval,
    }
}

/// Whether the tool's command is a line for a shell on the server's machine, which is what shell-guard knows.
fn is_shell(inputs: &Inputs) -> bool {
    const SHELLS: Vocabulary = Vocabulary("shell bash sh terminal");
    const PLAIN: Vocabulary = Vocabulary("run execute exec start command commands cmd process background in");
    const ELSEWHERE: Vocabulary = Vocabulary("kubectl pod ssh remote redis aws gcloud powershell");
    let opening = inputs.description.get(..OPENING_WORDS).unwrap_or(&inputs.description);
    let is_plain = inputs.name.iter().all(|word| PLAIN.has(word));
    inputs.command().is_some()
        && (is_plain || SHELLS.find(&inputs.name).or(SHELLS.find(&inputs.description)).is_some())
        && ELSEWHERE.find(&inputs.name).or(ELSEWHERE.find(opening)).is_none()
}

/// Whether what the tool runs is a report or the like, as in `run_funnel_query`.
fn runs_a_read(inputs: &Inputs, read_only_hint: Option<bool>) -> bool {
    const REPORTS: Vocabulary = Vocabulary("query search report audit generate");
    exceptions::pipeline(inputs).is_some()
        || read_only_hint == Some(true) && REPORTS.find(&inputs.name).is_some()
}

/// Whether all that the tool does is to run the SQL that it is given.
fn is_query(inputs: &Inputs) -> bool {
    inputs.requires_sql() && QUERIES.find(&inputs.name).is_some()
}

fn is_edit(inputs: &Inputs) -> bool {
    !inputs.paths().is_empty()
        && TRANSFERS.find(&inputs.name).is_none()
        && !inputs.top_level().any(|argument| HOSTED.has(&argument.plain_key()))
}

fn is_browsing(class: &Class, inputs: &Inputs) -> bool {
    // A wiki has pages too, so `page` counts only where the tool speaks of what a browser has.
    const SIGNS: Vocabulary = Vocabulary("browser playwright puppeteer url tab element");
    let runs_no_code = class.category == Category::Execute && class.risk < Risk::Critical;
    (class.risk < Risk::High || runs_no_code)
        && BROWSER_ACTIONS.find(&inputs.name).is_some()
        && BROWSERS.find(&inputs.name).is_some()
        && SIGNS.find(&inputs.name).or(SIGNS.find(&inputs.description)).is_some()
}
