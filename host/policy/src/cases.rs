//! A file of test cases for a policy.

use callgate_mcp::{Json, decode_text};

use crate::caller::Caller;
use crate::category::Category;
use crate::policy::{MAX_FILE_BYTES, Policy};
use crate::problem::{Finding, Location, Problems, Source, Span};
use crate::read;

/// One call, and what should become of it.
#[derive(Clone, Debug)]
pub struct TestCaseSpec {
    /// Where its `tool` is written.
    pub location: Location,
    /// What reports call it.
    pub name: Option<String>,
    /// The policy's name for the tool.
    pub tool: String,
    /// An object.
    pub arguments: Json,
    /// Who makes it.
    pub caller: Caller,
    /// Which of the caller's sessions it is in.
    pub session: Option<String>,
    /// The tool's category, if the case gives one.
    pub category: Option<Category>,
    /// All the time that has passed since the start of the file.
    pub elapsed_ms: u64,
    /// Whether a person approves it, should it need that.
    pub approved: bool,
    /// What the server answers.
    pub result: Option<Json>,
    /// What should become of it.
    pub expect: Expectation,
}

/// What a case asks for. At least one part is set, and each that is must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expectation {
    /// `allow`, `deny` or `require_approval`.
    pub decision: Option<&'static str>,
    /// The denial's code.
    pub code: Option<&'static str>,
    /// The rule or plugin that objects.
    pub rule: Option<String>,
    /// Some part of the reason.
    pub reason: Option<String>,
}

impl TestCaseSpec {
    /// Reads the cases of a YAML or JSON file. A caller that `policy` names has its groups from there.
    pub fn parse_all(file_name: &str, bytes: &[u8], policy: &Policy) -> Result<Vec<Self>, Problems> {
        let (message, fix) = match decode_text(bytes) {
            _ if bytes.len() > MAX_FILE_BYTES => {
                (format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20), "split it")
            }
            Ok(text) => return read::cases(&Source::new(file_name, text), policy),
            Err(error) => (format!("the file is not text: {error}"), "save it as UTF-8"),
        };
        let error = Finding::new(Span::START, message, fix);
        Err(Problems::errors(&Source::new(file_name, String::new()), [error]))
    }
}
