//! Follows a script as the shell would run it, and lists what it could do.
//!
//! The walk knows the values that the script gives its own variables, and the folders that `cd` may have led to.
//! Where two paths through the script meet, it keeps only what holds for both.

mod command;
mod expand;
mod output;
mod scope;
mod trace;

use crate::programs::Role;
use crate::syntax::{Body, Chain, Command, Joint, List, Pipeline, Redirect};
use crate::word::{Part, Shape, Word};
use crate::{Checked, parse};
pub(crate) use output::found_by_find;
use scope::Scope;
pub(crate) use trace::{File, Folders, Run, Trace};

/// Loops and variables can make far more of a script than was written, so the work is counted, in bytes.
const MAX_WORK: usize = 2 * 1024 * 1024;
const WORK_PER_COMMAND: usize = 128;

/// Walks a script that starts in `folder`.
pub(crate) fn trace(script: &str, folder: &Word) -> Checked<Trace> {
    let mut walk = Walk::default();
    walk.list(&parse::script(script)?, Scope::new(folder), &Input::default())?;
    Ok(walk.trace)
}

#[derive(Default)]
struct Walk {
    trace: Trace,
    work: usize,
    /// How many programs such as `env` or `sh -c` stand in front of the present command.
    wrappers: usize,
    downloads: usize,
    /// How many loops are around the present command, and what holds at each `break` and `continue` in them.
    loops: usize,
    jumps: Option<Scope>,
}

/// What a command reads on standard input.
#[derive(Clone, Default)]
struct Input {
    is_download: bool,
    /// What each line is, where that is known.
    lines: Option<Word>,
}

/// How things stand after a command.
struct Flow {
    on_success: Scope,
    on_failure: Scope,
    /// What each line of its output is, where that is known.
    lines: Option<Word>,
}

impl Flow {
    fn plain(scope: Scope) -> Self {
        Self { on_success: scope.clone(), on_failure: scope, lines: None }
    }

    fn either(&self) -> Scope {
        self.on_success.join(&self.on_failure)
    }
}

impl Walk {
    fn list(&mut self, list: &List, scope: Scope, input: &Input) -> Checked<Flow> {
        let mut flow = Flow::plain(scope);
        for chain in list {
            let before = flow.either();
            flow = self.chain(chain, before.clone(), input)?;
            if chain.in_background {
                flow = Flow::plain(before);
            }
        }
        Ok(Flow { lines: flow.lines.filter(|_| list.len() == 1), ..flow })
    }

    fn chain(&mut self, chain: &Chain, scope: Scope, input: &Input) -> Checked<Flow> {
        let mut flow = self.pipeline(&chain.first, scope, input)?;
        for (joint, pipeline) in &chain.rest {
            flow = match joint {
                Joint::And => {
                    let next = self.pipeline(pipeline, flow.on_success, input)?;
                    Flow { on_failure: next.on_failure.join(&flow.on_failure), lines: None, ..next }
                }
                Joint::Or => {
                    let next = self.pipeline(pipeline, flow.on_failure, input)?;
                    Flow { on_success: next.on_success.join(&flow.on_success), lines: None, ..next }
                }
            };
        }
        Ok(flow)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, scope: Scope, input: &Input) -> Checked<Flow> {
        let (mut input, downloads) = (input.clone(), self.downloads);
        let mut flow = Flow::plain(scope.clone());
        for command in &pipeline.commands {
            flow = self.command(command, scope.clone(), &input)?;
            let is_download = input.is_download || self.downloads > downloads;
            input = Input { is_download, lines: flow.lines.clone() };
        }
        if pipeline.commands.len() > 1 {
            // Some shells run the last command in the main process, and others in a copy.
            flow = Flow { lines: input.lines, ..Flow::plain(scope.join(&flow.either())) };
        }
        if pipeline.is_negated {
            std::mem::swap(&mut flow.on_success, &mut flow.on_failure);
        }
        Ok(flow)
    }

    fn command(&mut self, command: &Command, scope: Scope, input: &Input) -> Checked<Flow> {
        self.spend(WORK_PER_COMMAND + scope.size())?;
        let (input, keeps_output) = self.redirects(command, &scope, input)?;
        let mut flow = match &command.body {
            Body::Simple { assignments, words } => self.simple(assignments, words, scope.clone(), &input)?,
            Body::Subshell(list) => {
                self.list(list, scope.clone(), &input)?;
                Flow::plain(scope.clone())
            }
            Body::Group(list) => self.list(list, scope.clone(), &input)?,
            Body::If { branches, otherwise } => {
                self.conditional(branches, otherwise, scope.clone(), &input)?
            }
            Body::For { name, words, body } => self.for_loop(name, words, body, scope.clone(), &input)?,
            Body::While { condition, body } => Flow::plain(self.repeat(scope.clone(), |walk, scope| {
                let tested = walk.list(condition, scope, &input)?;
                Ok(walk.list(body, tested.on_success, &input)?.either().join(&tested.on_failure))
            })?),
        };
        if !command.redirects.is_empty() {
            // When a redirection fails, the command does not run at all.
            flow.on_failure = flow.on_failure.join(&scope);
        }
        Ok(Flow { lines: flow.lines.filter(|_| keeps_output), ..flow })
    }

    /// Returns the command's input, and whether its output is still only its own.
    fn redirects(&mut self, command: &Command, scope: &Scope, input: &Input) -> Checked<(Input, bool)> {
        let mut scope = scope.clone();
        // Shells differ on whether a redirection sees the assignments of its own command.
        if let Body::Simple { assignments, .. } = &command.body {
            assignments.iter().for_each(|assignment| scope.blur(&assignment.name));
        }
        let (mut input, downloads) = (input.clone(), self.downloads);
        let mut keeps_output = true;
        for redirect in &command.redirects {
            let (word, role) = match redirect {
                Redirect::Read(word) => (Some(word), Role::Read),
                Redirect::Write(word) => (Some(word), Role::Write),
                Redirect::Text(text) => (text.get(), Role::Text),
                Redirect::Duplicate => (None, Role::Text),
            };
            keeps_output &= word.is_some_and(|word| word.is("/dev/null"));
            let Some(word) = word else { continue };
            let word = self.expand(word, &scope)?;
            if !word.is("/dev/null") {
                input.lines = None;
            }
            if role != Role::Text {
                self.trace.redirects.push(File { word, role, folders: scope.folders() });
            }
        }
        input.is_download |= self.downloads > downloads;
        Ok((input, keeps_output))
    }

    fn conditional(
        &mut self,
        branches: &[(List, List)],
        otherwise: &List,
        mut scope: Scope,
        input: &Input,
    ) -> Checked<Flow> {
        let mut ends = Vec::new();
        for (condition, body) in branches {
            let tested = self.list(condition, scope, input)?;
            ends.push(self.list(body, tested.on_success, input)?.either());
            scope = tested.on_failure;
        }
        let last = self.list(otherwise, scope, input)?.either();
        Ok(Flow::plain(ends.iter().fold(last, |all, end| all.join(end))))
    }

    fn for_loop(
        &mut self,
        name: &str,
        words: &[Word],
        body: &List,
        scope: Scope,
        input: &Input,
    ) -> Checked<Flow> {
        let values = words.iter().map(|word| self.expand(word, &scope)).collect::<Checked<Vec<_>>>()?;
        // The body is judged even if it would never run.
        let values = if values.is_empty() { vec![Part::Unknown(Shape::One).into()] } else { values };
        self.trace.assigned.push(name.to_owned());
        let after = self.repeat(scope, |walk, entry| {
            values.iter().try_fold(entry.clone(), |after, value| {
                let mut scope = entry.clone();
                scope.assign(name, value.clone());
                Ok(after.join(&walk.list(body, scope, input)?.either()))
            })
        })?;
        Ok(Flow::plain(after))
    }

    /// Walks a loop's body until another round would change nothing that is known.
    fn repeat(
        &mut self,
        mut scope: Scope,
        round: impl Fn(&mut Self, Scope) -> Checked<Scope>,
    ) -> Checked<Scope> {
        self.loops += 1;
        loop {
            let next = scope.join(&round(self, scope.clone())?);
            let next = self.jumps.iter().fold(next, |next, jump| next.join(jump));
            if next == scope {
                break;
            }
            scope = next;
        }
        self.loops -= 1;
        if self.loops == 0 {
            self.jumps = None;
        }
        Ok(scope)
    }

    fn spend(&mut self, work: usize) -> Checked {
        self.work += work;
        if self.work > MAX_WORK {
            return Err("the command's loops and variables make it too long to check; split it up".into());
        }
        Ok(())
    }
}
