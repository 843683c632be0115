//! A file of test cases for a policy.

use callgate_mcp::{ItemKind, Json};

use crate::caller::Caller;
use crate::category::Category;
use crate::policy::Policy;
use crate::problem::{Location, Problems};
use crate::read;

/// Each file starts at 2026-01-01T00:00:00Z, which is also the start of every fixed window.
pub(crate) const START_MS: u64 = 1_767_225_600_000;

/// One request, and what should become of it.
#[derive(Clone, Debug)]
pub struct TestCaseSpec {
    /// Where its `tool`, `resource` or `prompt` is written.
    pub location: Location,
    /// What reports call it.
    pub name: Option<String>,
    /// Whether it uses a tool, a resource or a prompt.
    pub kind: ItemKind,
    /// The policy's name for the tool or prompt, or the resource's URI.
    pub item: String,
    /// For a resource, the alias of its server: the one that the case names, or else the policy's only one.
    pub server: Option<String>,
    /// An object.
    pub arguments: Json,
    /// Who makes it.
    pub caller: Caller,
    /// Which of the caller's sessions it is in.
    pub session: Option<String>,
    /// The tool's category, if the case gives one.
    pub category: Option<Category>,
    /// When it is made, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// The answers to its plugins' lookups: an object, by the name of each request.
    pub found: Json,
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
    /// All of the arguments that the server gets.
    pub arguments: Option<Json>,
    /// The whole result that the client gets.
    pub result: Option<Json>,
}

impl TestCaseSpec {
    /// Reads the cases of a YAML or JSON file. A caller that `policy` names has its groups from there.
    pub fn parse_all(file_name: &str, bytes: &[u8], policy: &Policy) -> Result<Vec<Self>, Problems> {
        read::cases(&read::source(file_name, bytes, "split it")?, policy)
    }
}

/// Reads the time of a case or of `--time`, as milliseconds since the Unix epoch. The offset is required, so that
/// the time is the same on every machine.
pub fn parse_time(text: &str) -> Result<u64, &'static str> {
    let time = text.parse::<jiff::Timestamp>().ok();
    time.and_then(|time| u64::try_from(time.as_millisecond()).ok())
        .ok_or("write a date from 1970 on, a time and an offset, such as 2026-03-02T09:00:00+09:00")
}
