//! What can be recorded. Fields are borrowed, and long ones are cut as they are written.

use callgate_mcp::Json;

use crate::{Decision, Outcome, Stage};

/// Something to record.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A tool call was decided.
    Call(&'a Call<'a>),
    /// A call that was allowed has ended.
    Outcome(&'a OutcomeEvent<'a>),
    /// A request for approval was made or ended.
    Approval(&'a Approval<'a>),
    /// Some other message was denied or refused.
    Request(&'a Request<'a>),
    /// The policy was loaded again, or failed to load.
    Reload(&'a Reload<'a>),
}

/// The decision on a tool call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call<'a> {
    /// The id that plugins saw.
    pub call_id: &'a str,
    /// The policy's name for the tool.
    pub tool: &'a str,
    /// What became of the call.
    pub decision: Decision,
    /// The server's alias.
    pub server: Option<&'a str>,
    /// The denial's code.
    pub code: Option<&'a str>,
    /// The rule that decided.
    pub rule: Option<&'a str>,
    /// The plugin that decided.
    pub plugin: Option<&'a str>,
    /// Why.
    pub reason: Option<&'a str>,
    /// The caller's id.
    pub caller: Option<&'a str>,
    /// The session's label.
    pub session: Option<&'a str>,
    /// The digest of the policy that judged.
    pub policy: Option<&'a str>,
    /// The request for approval that the call made or used.
    pub approval_id: Option<&'a str>,
    /// Who approved it.
    pub approved_by: Option<&'a str>,
    /// What to keep of the arguments.
    pub arguments: Arguments<'a>,
    /// Verdicts that were recorded and not applied.
    pub monitored: &'a [Monitored<'a>],
    /// What a replay needs besides.
    pub context: Option<&'a Json>,
    /// Plugins' names, each with the `meta` of its verdict.
    pub meta: &'a [(&'a str, &'a Json)],
}

/// The end of a call that was allowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct OutcomeEvent<'a> {
    /// That of its [`Call`].
    pub call_id: &'a str,
    /// The policy's name for the tool.
    pub tool: &'a str,
    /// How it ended.
    pub outcome: Outcome,
    /// How long it took, in microseconds.
    pub duration_us: u64,
    /// The plugin that withheld the result.
    pub plugin: Option<&'a str>,
    /// Why.
    pub reason: Option<&'a str>,
    /// Verdicts on the result that were recorded and not applied.
    pub monitored: &'a [Monitored<'a>],
    /// What plugins stored on seeing the result, for a replay.
    pub states: Option<&'a Json>,
    /// Plugins' names, each with the `meta` of its verdict on the result.
    pub meta: &'a [(&'a str, &'a Json)],
}

/// A step in a request for approval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Approval<'a> {
    /// The request's id.
    pub approval_id: &'a str,
    /// The policy's name for the tool.
    pub tool: &'a str,
    /// The caller's id.
    pub caller: &'a str,
    /// What happened.
    pub stage: Stage,
    /// Who answered.
    pub by: Option<&'a str>,
    /// Why.
    pub reason: Option<&'a str>,
}

/// What to keep of a call's arguments.
#[derive(Clone, Copy, Debug, Default)]
pub enum Arguments<'a> {
    /// Nothing.
    #[default]
    None,
    /// The SHA-256 of their compact text.
    Hash(&'a Json),
    /// The arguments themselves, or their hash if they are over 1 MiB.
    Full(&'a Json),
    /// The hash of all, and some in full.
    Partial {
        /// What is hashed.
        all: &'a Json,
        /// What is written out.
        kept: &'a Json,
    },
}

/// A verdict given in monitor mode.
#[derive(Clone, Copy, Debug)]
pub struct Monitored<'a> {
    /// Who gave it.
    pub source: Source<'a>,
    /// What it would have done.
    pub decision: Decision,
    /// Why.
    pub reason: Option<&'a str>,
}

/// Who gave a verdict.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// The rule of this name.
    Rule(&'a str),
    /// The plugin of this name.
    Plugin(&'a str),
}

/// The decision on a message that is not a tool call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// Its method, or nothing if it could not be read.
    pub method: &'a str,
    /// What became of it.
    pub decision: Decision,
    /// Why.
    pub reason: Option<&'a str>,
}

/// An attempt to load the policy again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reload<'a> {
    /// The digest of the policy in force afterwards.
    pub policy: Option<&'a str>,
    /// Why it failed. The record's `ok` is true when there is no error.
    pub error: Option<&'a str>,
}
